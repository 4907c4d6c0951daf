"""One user of a device at a time. Each notebook is a process of its own, so a lock between threads is not enough."""

import contextlib
import hashlib
import platform
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import filelock

from lab import gpu
from lab.errors import DeviceError, LabError, OutOfMemoryError
from lab.files import switched_on, writable_cache_folder

if TYPE_CHECKING:
    from lab.gpu.device import Device

SHARING = {"LAB_SHARE_DEVICE": "1"}  # in the environment of a process that need not wait for others
_POLL_S = 0.1

_in_a_turn = False  # guarded by gpu.exclusive


@contextlib.contextmanager
def turn(waiting: Callable[[], None], index: int | None = None) -> Iterator["Device"]:
    """That device, or the default. `waiting` is called while another has it, and may raise. Turns can be nested."""
    global _in_a_turn
    with contextlib.ExitStack() as leaving:
        while not gpu.exclusive.acquire(timeout=_POLL_S):
            waiting()
        leaving.callback(gpu.exclusive.release)
        device, nested = gpu.default_device() if index is None else gpu.open_device(index), _in_a_turn
        if not nested:
            leaving.enter_context(_between_processes(device, waiting))
            leaving.callback(device.pipelines.trim)
        try:
            _in_a_turn = True
            yield device
        except DeviceError:
            device.failed = True
            raise
        except MemoryError as error:
            device.failed = True  # which frees its pipelines
            raise OutOfMemoryError("this computer is out of memory; reduce m, n or k") from error
        finally:
            _in_a_turn = nested


@contextlib.contextmanager
def _between_processes(device: "Device", waiting: Callable[[], None]) -> Iterator[None]:
    with contextlib.ExitStack() as held:
        # Several machines may share a home folder.
        name = hashlib.sha256(f"{platform.node()} {device.uuid}".encode()).hexdigest()[:16]
        while not any(map(switched_on, SHARING)):
            try:
                file = writable_cache_folder() / "turns" / name
                held.enter_context(filelock.FileLock(file).acquire(timeout=_POLL_S))
                break
            except filelock.Timeout:
                waiting()
            except (OSError, NotImplementedError, LabError):  # no place for a lock is no reason to refuse the work
                break
        yield
