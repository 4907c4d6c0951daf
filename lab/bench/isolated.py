"""Runs work on the device in a child process, which is killed if it falls silent."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from lab.bench.progress import Progress, sole_use_of_device
from lab.errors import LabError
from lab.files import write_atomically
from lab.gpu.building import start_child

_Argument = TypeVar("_Argument")
_Result = TypeVar("_Result")
_POLL_S = 0.1
_START_S = 120  # for Python and the device to come up, which is not the work's fault
_DYING_S = 0.3


class ChildFailure(Exception):
    """It crashed, or ran out of time."""


def run_isolated(
    work: Callable[[_Argument, Progress], _Result], argument: _Argument, time_limit_s: float, progress: Progress
) -> _Result:
    """The limit is on the time between two of the work's reports of progress. A LabError passes through."""
    with sole_use_of_device(progress), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "work").write_bytes(pickle.dumps((work, argument)))
        with (folder / "log").open("wb") as log:
            child = start_child(__name__, folder, stdin=subprocess.PIPE, stdout=log, stderr=log)
        try:
            _watch(child, folder, time_limit_s, progress)
        finally:
            child.kill()
            # A driver can take seconds to let go of a shader that is still running.
            reaper = threading.Thread(target=child.communicate, daemon=True)
            reaper.start()
            reaper.join(_DYING_S)
        answer: _Result | LabError = pickle.loads((folder / "answer").read_bytes())
    if isinstance(answer, LabError):
        raise answer
    return answer


def _watch(child: "subprocess.Popen[bytes]", folder: Path, time_limit_s: float, progress: Progress) -> None:
    heard, deadline = b"", time.monotonic() + _START_S
    progress.stage("Starting a child process", 0, 1)
    while not (folder / "answer").exists():
        if child.poll() is not None and not (folder / "answer").exists():
            raise ChildFailure(f"it crashed ({_last_words(child.returncode, folder / 'log')})")
        if (folder / "stage").exists() and (latest := (folder / "stage").read_bytes()) != heard:
            heard, deadline = latest, time.monotonic() + time_limit_s
            progress.stage(*pickle.loads(heard)[0])
        if time.monotonic() > deadline:
            raise ChildFailure(f"it did not finish a run in {time_limit_s:g} s")
        progress.checkpoint()
        time.sleep(_POLL_S)


def _last_words(status: int, log: Path) -> str:
    how = signal.strsignal(-status) if status < 0 else f"status {status}"
    return ", ".join([str(how).lower(), *log.read_text(errors="replace").strip().splitlines()[-1:]])


class _Heartbeat(Progress):
    def __init__(self, file: Path) -> None:
        self._file, self._stage, self._written_at = file, ("Starting", 0, 1), 0.0

    def stage(self, name: str, done: int, total: int) -> None:
        self._stage, self._written_at = (name, done, total), 0.0
        self.checkpoint()

    def checkpoint(self) -> None:
        if time.monotonic() - self._written_at > _POLL_S:
            self._written_at = time.monotonic()
            try:
                write_atomically(self._file, pickle.dumps((self._stage, self._written_at)))
            except PermissionError:  # Windows, while the parent reads it
                return


def serve() -> None:
    """A child's whole life."""
    folder = Path(sys.argv[1])
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    work, argument = pickle.loads((folder / "work").read_bytes())
    answer: Any
    try:
        answer = work(argument, _Heartbeat(folder / "stage"))
    except LabError as error:
        answer = error
    write_atomically(folder / "answer", pickle.dumps(answer))
    os._exit(0)


def _end_with_the_parent() -> None:
    """A notebook that is restarted must not leave an endless loop behind."""
    os.read(0, 1)
    os._exit(1)
