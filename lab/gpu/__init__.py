"""Vulkan compute, with no knowledge of matmul. Importing this package loads no Vulkan library."""

import atexit
import os
import threading
from typing import TYPE_CHECKING

from lab.gpu.facts import DeviceFacts, choose_device

if TYPE_CHECKING:
    from lab.gpu.device import Device
    from lab.gpu.instance import Instance

# Held by whoever uses a device, so that two threads neither race on a queue nor skew each other's times.
exclusive = threading.RLock()

_opening = threading.RLock()
_instance: "Instance | None" = None
_open_devices: dict[int, "Device"] = {}


def current_instance() -> "Instance":
    global _instance
    with _opening:
        if _instance is None:
            from lab.gpu.instance import open_instance  # loads the Vulkan library

            _instance = open_instance()
        return _instance


def all_facts() -> list[DeviceFacts]:
    return [adapter.facts for adapter in current_instance().adapters]


def default_facts() -> DeviceFacts:
    return choose_device(all_facts(), os.environ.get("LAB_DEVICE", ""))


def loader_file() -> str | None:
    """The Vulkan loader in use, unless it is the system's."""
    from lab.gpu.binding import LOADER_PATH

    return LOADER_PATH


def default_device() -> "Device":
    return open_device(default_facts().index)


def open_device(index: int) -> "Device":
    """A device stays open. One that has failed is opened afresh."""
    from lab.gpu.device import Device

    with _opening:
        if index in _open_devices and _open_devices[index].failed:
            _open_devices.pop(index).close()
        if index not in _open_devices:
            _open_devices[index] = Device(current_instance(), current_instance().adapters[index])
        return _open_devices[index]


@atexit.register
def release() -> None:
    """Destroys every Vulkan object. The next use starts afresh."""
    global _instance
    # A daemon thread may still be measuring at exit; destroying the device under it would crash.
    if not exclusive.acquire(timeout=2):
        return
    try:
        while _open_devices:
            _open_devices.popitem()[1].close()
        if _instance is not None:
            _instance.close()
            _instance = None
    finally:
        exclusive.release()
