"""The one kind of child process. It holds one object, runs what it is sent on that, and may be killed at any time.

Work goes there if it may crash or hang, needs another environment, or is something that a driver does one at a time
in a process. This file and its imports load no numpy, whose libstdc++ can be older than the one that ggml needs.
"""

import functools
import math
import multiprocessing
import os
import shlex
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from lab.errors import LabError
from lab.run.progress import Progress

_Held = TypeVar("_Held")
_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")

_POLL_S = 0.1
_START_S = 120  # for Python and the device to come up, which is not the work's fault
_DYING_S = 0.3  # a driver can take seconds to let go of a shader that is still running
_MOST_AT_ONCE = 16
_STAGE, _ALIVE, _RESULT, _ERROR = range(4)  # the kinds of message that a worker sends

_starting = threading.Lock()
_to_the_parent: Connection


class WorkerFailure(Exception):
    """It crashed, or ran out of time."""


class Worker(Generic[_Held]):
    """`progress` may raise to stop a call. `time_limit_s` bounds the time between two reports through a Relay.

    `through` is a program, with its arguments, that starts Python.
    """

    def __init__(
        self, make: Callable[[], _Held], environment: Mapping[str, str], progress: Progress, through: Sequence[str] = ()
    ) -> None:
        from loky.backend.process import LokyProcess  # unlike multiprocessing's, it never runs the user's script again

        self.progress, self.time_limit_s, self.start_s = progress, math.inf, _START_S
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._log = Path(self._folder.name, "log")
        self._log.touch()
        self._pipe, its_end = multiprocessing.Pipe()
        its_lifeline, self._lifeline = multiprocessing.Pipe(duplex=False)
        environment = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1", **environment}
        arguments = make, its_end, its_lifeline, self._log
        self._process = LokyProcess(target=_serve, args=arguments, env=environment, daemon=True)
        with _starting, its_end, its_lifeline:
            # A daemon may have no children, lest they outlive it. These end with their parent whatever it is.
            parent = multiprocessing.current_process()
            was_daemon, parent.daemon = parent.daemon, False
            python, sys.executable = sys.executable, self._script_for(through) if through else sys.executable
            try:
                self._process.start()
            finally:
                parent.daemon, sys.executable = was_daemon, python

    def call(
        self,
        work: Callable[Concatenate[_Held, _Arguments], _Result],
        *arguments: _Arguments.args,
        **options: _Arguments.kwargs,
    ) -> _Result:
        """A LabError passes through. After any other failure the worker is gone."""
        try:
            self._pipe.send((work, arguments, options))
            kind, content = self._answer()
        except (EOFError, OSError):
            raise WorkerFailure(f"it crashed ({self._last_words()})") from None
        except BaseException:
            self.close()
            raise
        if kind == _ERROR:
            raise content
        return content  # type: ignore[no-any-return]

    def close(self, wait_s: float = _DYING_S) -> None:
        self._process.terminate()
        self._process.join(wait_s)
        for end in (self._pipe, self._lifeline):
            end.close()
        self._folder.cleanup()

    def _script_for(self, through: Sequence[str]) -> str:
        """loky can start nothing but `sys.executable`."""
        script = Path(self._folder.name, "python")
        command = f'exec {shlex.join([*through, sys.executable])} "$@" 2>{shlex.quote(str(self._log))}'
        script.write_text(f"#!/bin/sh\n{command}\n", encoding="utf-8")
        script.chmod(0o700)
        return str(script)

    def _answer(self) -> tuple[int, Any]:
        deadline = time.monotonic() + max(self.start_s, self.time_limit_s)
        while time.monotonic() < deadline:
            self.progress.checkpoint()
            if self._pipe.poll(_POLL_S):
                kind, content = self._pipe.recv()
                if kind in (_RESULT, _ERROR):
                    return kind, content
                deadline = time.monotonic() + self.time_limit_s
                if kind == _STAGE:
                    self.progress.stage(*content)
        raise WorkerFailure(f"it did not finish a run in {self.time_limit_s:g} s")

    def _last_words(self) -> str:
        self._process.join(10)
        status = self._process.exitcode or 0
        said = self._log.read_text(errors="replace").strip().splitlines() if self._log.exists() else []
        cause = [line for line in said if "ASSERT" in line or "what():" in line][:1] or said[-1:]
        how = str(signal.strsignal(-status)).lower() if status < 0 else f"status {status}"
        return ", ".join([how, *(line.strip()[:200] for line in cause)])


class Relay(Progress):
    """Given to work in a worker, it reports to the progress of that worker's owner."""

    _heard_at = 0.0

    def stage(self, name: str, done: int, total: int) -> None:
        _to_the_parent.send((_STAGE, (name, done, total)))

    def checkpoint(self) -> None:
        if time.monotonic() - self._heard_at > _POLL_S:
            self._heard_at = time.monotonic()
            _to_the_parent.send((_ALIVE, None))


def workers_at_once() -> int:
    """There is one for each core, up to a limit, since each opens the device."""
    return min(os.cpu_count() or 1, _MOST_AT_ONCE)


class _Abandoned(Progress):
    has_been = False

    def checkpoint(self) -> None:
        if self.has_been:
            raise WorkerFailure("its work was abandoned")


def run_together(
    jobs: Sequence[Callable[[Progress], _Result]], at_once: int, report: Callable[[int], None]
) -> list[_Result]:
    """Each job gives its Progress to a worker. `report` hears how many are done; if anything raises, all stop."""
    abandoned, threads = _Abandoned(), ThreadPoolExecutor(at_once)
    try:
        futures = [threads.submit(job, abandoned) for job in jobs]
        while True:
            done, waiting = wait(futures, _POLL_S, FIRST_EXCEPTION)
            for future in done:
                future.result()
            report(len(done))
            if not waiting:
                return [future.result() for future in futures]
    finally:
        abandoned.has_been = True
        threads.shutdown(cancel_futures=True)


def _serve(make: Callable[[], object], pipe: Connection, lifeline: Connection, log: Path) -> None:
    global _to_the_parent
    _to_the_parent = pipe
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what an interrupt stops
    with log.open("wb") as file:  # ggml and drivers print where they like
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    threading.Thread(target=_end_with_the_parent, args=(lifeline,), daemon=True).start()
    held = functools.cache(make)
    while True:
        try:
            work, arguments, options = pipe.recv()
        except EOFError:
            os._exit(0)  # ggml's destructors can crash once the driver has been unloaded
        try:
            pipe.send((_RESULT, work(held(), *arguments, **options)))
        except LabError as error:
            pipe.send((_ERROR, error))


def _end_with_the_parent(lifeline: Connection) -> None:
    """A notebook that is restarted must not leave an endless loop behind."""
    lifeline.poll(None)
    os._exit(1)
