"""One user of a card at a time. Each notebook is a process of its own, so a lock between threads is not enough."""

import contextlib
import hashlib
import itertools
import platform
import threading
from collections.abc import Iterator

import filelock

from lab.errors import LabError
from lab.files import switched_on, writable_cache_folder
from lab.run.progress import Progress

SHARING = {"LAB_SHARE_DEVICE": "1"}  # in the environment of a process that need not wait for others
_POLL_S = 0.1


class DeviceLock:
    def __init__(self, uuid: str) -> None:
        self.among_threads = threading.RLock()
        # Several machines may share a home folder.
        self._name = hashlib.sha256(f"{platform.node()} {uuid}".encode()).hexdigest()[:16]
        self._is_held = False

    @contextlib.contextmanager
    def held(self, progress: Progress) -> Iterator[bool]:
        """Yields whether this is the outermost holding. `progress` hears of any wait, and may raise to end it."""
        polls = itertools.count()
        with contextlib.ExitStack() as leaving:
            while not self.among_threads.acquire(timeout=_POLL_S):
                progress.waiting(first_time=next(polls) == 0)
            leaving.callback(self.among_threads.release)
            outermost = not self._is_held
            while outermost and not any(map(switched_on, SHARING)):
                try:
                    file = writable_cache_folder() / "turns" / self._name
                    leaving.enter_context(filelock.FileLock(file).acquire(timeout=_POLL_S))
                    break
                except filelock.Timeout:
                    progress.waiting(first_time=next(polls) == 0)
                except (OSError, NotImplementedError, LabError):  # no place for a lock is no reason to refuse the work
                    break
            self._is_held = True
            try:
                yield outermost
            finally:
                self._is_held = not outermost


_locks: dict[str, DeviceLock] = {}


def lock_for(uuid: str) -> DeviceLock:
    return _locks.setdefault(uuid, DeviceLock(uuid))
