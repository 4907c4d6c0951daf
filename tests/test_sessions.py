"""Sessions and their workers."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from support import FASTEST

import lab
from lab.run.ggml.library import Library
from lab.run.progress import Progress
from lab.run.session import Session
from lab.run.sweep import run_sweep
from lab.run.worker import Worker, WorkerFailure
from lab.tools.multiply import multiply
from lab.tools.requests import make_request

SMALL = {"type": "q4_K", "m": 32, "k": 256}


@pytest.fixture
def two(session):
    with contextlib.closing(Session(session.index)) as one, contextlib.closing(Session(session.index)) as other:
        yield one, other


def test_two_sessions_live_in_one_process_and_one_outlives_the_other(two, monkeypatch):
    monkeypatch.setenv("LAB_DEVICE", "Voodoo")  # so that any reach for a default device fails
    one, other = two
    weights, b = lab.Weights.random("q4_0", 4, 32), np.ones((1, 32))
    first = multiply(one, weights, b, FASTEST)
    assert one.device is not other.device and len(one.device.pipelines) > len(other.device.pipelines) == 0
    assert np.array_equal(multiply(other, weights, b, FASTEST), first)
    kept = other.device
    one.close()
    assert run_sweep(other, make_request(**SMALL, n=9), Progress())[0].time_us and other.device is kept


def test_two_sessions_on_one_card_take_turns(two):
    one, other = two
    waited = threading.Event()

    class Heard(Progress):
        def waiting(self, first_time):
            waited.set()

    records = []
    sweeping = threading.Thread(target=lambda: records.extend(run_sweep(other, make_request(**SMALL, n=9), Heard())))
    assert other.facts
    with one.turn():
        sweeping.start()
        assert waited.wait(60) and not records
    sweeping.join()
    assert len(records) == 1


def test_a_crash_is_the_workers_alone(session):
    class Crash:
        def __reduce__(self):
            return signal.raise_signal, (signal.SIGSEGV,)

    with contextlib.closing(session.worker(Progress())) as worker:
        assert worker.call(getattr, "uuid") == session.uuid
        with pytest.raises(WorkerFailure, match=r"it crashed \(segmentation fault"):
            worker.call(print, Crash())


def test_a_worker_for_ggml_loads_no_numpy():
    with contextlib.closing(Worker(Library, {}, Progress())) as worker:
        assert worker.call(getattr, "__class__") is Library
        assert "numpy" not in Path(f"/proc/{worker._process.pid}/maps").read_text()


def test_a_worker_does_not_run_the_users_script_again(tmp_path):
    script = tmp_path / "unguarded.py"
    script.write_text(
        "from lab.run.progress import Progress\nfrom lab.run.worker import Worker\n"
        "open(__file__ + '.runs', 'a').write('x')\nprint(Worker(list, {}, Progress()).call(len))"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, env=os.environ)
    assert (done.stdout, done.stderr, script.with_suffix(".py.runs").read_text()) == ("0\n", "", "x")


def test_a_daemon_may_start_a_worker(monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    with contextlib.closing(Worker(list, {}, Progress())) as worker:
        assert worker.call(len) == 0 and multiprocessing.current_process().daemon
