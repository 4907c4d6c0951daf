"""A real Dask cluster on loopback, whose workers are processes that a test may kill."""

import contextlib
import dataclasses
import os
import time

from children import running
from distributed import Client, LocalCluster

import lab
from lab import gpu
from lab.api.session import default_session
from lab.cli import main
from lab.run import timer
from lab.run.bench import Bench
from lab.run.progress import ProgressBar


class TestCluster(contextlib.ExitStack):
    __test__ = False

    def __init__(self):
        super().__init__()
        own = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
        self.address = self.enter_context(LocalCluster(n_workers=0, **own)).scheduler_address
        self.client = self.enter_context(Client(self.address, set_as_default=False))
        self.workers = {}

    def add(self, *names, card=None, version=None, **environment):
        """`card` has facts that stand in for the device's own, so that one lavapipe can pass for several cards."""
        for name in names:
            started = running(_work, self.address, name, card or {}, version, **environment)
            self.workers[name] = self.enter_context(started)[0]
        self._settle()

    def kill(self, *names):
        for name in names:
            self.workers.pop(name).kill()

    def keep_only(self, *names):
        self.kill(*(set(self.workers) - set(names)))
        self.add(*(set(names) - set(self.workers)))

    def busy(self):
        names = {address: one["name"] for address, one in self.client.scheduler_info(-1)["workers"].items()}
        return [names[address] for address, tasks in self.client.processing().items() if tasks]

    def _settle(self):
        wait_until(
            lambda: {one["name"] for one in self.client.scheduler_info(-1)["workers"].values()} == set(self.workers)
        )


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def _work(send, address, name, card, version):
    timer._SOFTWARE_BUDGET_S = 0
    adapter = gpu.current_instance().adapters[default_session().index]
    adapter.facts = default_session()._queried_facts = dataclasses.replace(adapter.facts, **card)
    if version:
        lab.version.__version__ = version
    measured = Bench._measured

    def unhurried(*arguments):
        time.sleep(float(os.environ.get("PAUSE_S", 0)))
        return measured(*arguments)

    Bench._measured = unhurried
    main(["worker", address, "--name", name])


def slow_down(seconds):
    """It is run on the workers, so that a test can strike in the midst of a sweep."""
    os.environ["PAUSE_S"] = str(seconds)


def sweep(send, arguments):
    ProgressBar.measured = lambda self, records: send(records[0].problem.n)
    lab.sweep(**arguments)
