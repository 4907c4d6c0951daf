"""What tests run in other processes. They are forked from one that has imported the lab and not opened Vulkan."""

import contextlib
import multiprocessing
import os
import time
import warnings

import numpy as np

import lab
from lab.api.session import default_session
from lab.run import timer
from lab.run.progress import ProgressBar

_FORKING = multiprocessing.get_context("forkserver")
_FORKING.set_forkserver_preload([__name__, "lab.api.measuring"])


@contextlib.contextmanager
def running(work, *arguments, **environment):
    """Yields the child, and the pipe that `work` sends into. The child is killed at the end."""
    listening, sending = _FORKING.Pipe(duplex=False)
    child = _FORKING.Process(target=_start, args=(os.environ | environment, work, sending.send, *arguments))
    child.start()
    sending.close()
    try:
        yield child, listening
    finally:
        child.kill()
        child.join()


def _start(environment, work, *arguments):
    os.environ.update(environment)
    warnings.simplefilter("ignore", lab.LabWarning)
    work(*arguments)


def sweep(send, arguments):
    timer._SOFTWARE_BUDGET_S = 0
    ProgressBar.measured = lambda self, records: send(records[0].problem.n)
    lab.sweep(**arguments, resume=True)


def hold_the_device(send):
    with default_session().turn():
        send("held")
        time.sleep(600)


def multiply(send):
    send(lab.matmul(lab.Weights.random("q4_0", 4, 32), np.ones((1, 32))).tolist())
