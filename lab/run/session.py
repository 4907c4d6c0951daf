"""A Session owns one open device, and all that is known about it. Whatever runs anything is handed one."""

import atexit
import contextlib
import functools
from collections.abc import Hashable, Iterator, Mapping
from typing import TYPE_CHECKING

from lab import gpu
from lab.errors import DeviceError, OutOfMemoryError
from lab.run.ceilings import with_matrices_judged
from lab.run.device_lock import SHARING, lock_for
from lab.run.ggml.observer import Seen
from lab.run.lane_probe import with_byte_lanes, with_lane_layout
from lab.run.progress import Progress
from lab.run.worker import Worker
from lab.spec import DeviceFacts, Kernel, Problem
from lab.store.learned import Learned
from lab.store.winners import Winners

if TYPE_CHECKING:
    from lab.gpu.device import Device

_with_an_open_device: set["Session"] = set()


class Session:
    def __init__(self, index: int) -> None:
        adapter = gpu.current_instance().adapters[index]
        self.index, self.uuid, self._queried_facts = index, adapter.uuid, adapter.facts
        self.lock = lock_for(adapter.uuid)
        self.kernels_found_right: set[tuple[Kernel, ...]] = set()
        self.ggml_pipelines: dict[Hashable, dict[Problem, list[Seen]]] = {}  # by a build and how it is run
        self._learned = Learned()
        self._device: Device | None = None
        self._facts: DeviceFacts | None = None

    @property
    def facts(self) -> DeviceFacts:
        """Adds to what the driver says what only running shaders can tell, and any fit."""
        if self._facts is None:
            probed = with_byte_lanes(with_lane_layout(self._queried_facts, self.turn), self.turn)
            self._facts = self._learned.with_rates(with_matrices_judged(probed, self.turn))
        return self._facts

    @property
    def device(self) -> "Device":
        """It stays open, and is opened afresh after a failure. Use it only during a turn."""
        from lab.gpu.device import Device

        if self._device and self._device.failed:
            self.close()
        if self._device is None:
            instance = gpu.current_instance()
            self._device = Device(instance, instance.adapters[self.index])
            _with_an_open_device.add(self)
        return self._device

    def winners(self) -> Winners:
        """Each piece of work starts with this, so a new fit is taken up here too, and never in the midst of one."""
        self._facts = self._learned.with_rates(self.facts)
        return self._learned.winners(self._facts)

    @contextlib.contextmanager
    def turn(self, progress: Progress | None = None) -> Iterator["Device"]:
        """Waits until no other thread, Session or process of the lab is using the card. Turns can be nested."""
        with self.lock.held(progress or Progress()) as outermost:
            device = self.device
            try:
                yield device
            except DeviceError:
                device.failed = True
                raise
            except MemoryError as error:
                device.failed = True  # which frees its pipelines
                raise OutOfMemoryError("this computer is out of memory; reduce m, n or k") from error
            finally:
                if outermost:
                    device.pipelines.trim()

    def worker(self, progress: Progress, environment: Mapping[str, str] | None = None) -> Worker["Session"]:
        """Starts a process with a Session of its own on this card. It works during this one's turn."""
        return Worker(functools.partial(Session, self.index), {**SHARING, **(environment or {})}, progress)

    def close(self) -> None:
        """The next use opens the device again."""
        _with_an_open_device.discard(self)
        if device := self._device:
            self._device = None
            device.close()


@atexit.register
def release_vulkan() -> None:
    """Destroys every Vulkan object. The next use starts afresh."""
    with contextlib.ExitStack() as held:
        for session in list(_with_an_open_device):
            # A daemon thread may still be measuring at exit; destroying the device under it would crash.
            if not session.lock.among_threads.acquire(timeout=2):
                return
            held.callback(session.lock.among_threads.release)
            session.close()
        gpu.close_instance()
