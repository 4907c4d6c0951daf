"""Vulkan compute, with no knowledge of matmul. Importing this package loads no Vulkan library."""

import threading
from typing import TYPE_CHECKING

from lab.spec import DeviceFacts

if TYPE_CHECKING:
    from lab.gpu.device import Device as Device  # for annotations, which must not load Vulkan
    from lab.gpu.instance import Instance
    from lab.gpu.memory import Region as Region

_opening = threading.Lock()
_instance: "Instance | None" = None


def current_instance() -> "Instance":
    """A process has one, which all its devices share."""
    global _instance
    with _opening:
        if _instance is None:
            from lab.gpu.instance import open_instance  # loads the Vulkan library

            _instance = open_instance()
        return _instance


def all_facts() -> list[DeviceFacts]:
    return [adapter.facts for adapter in current_instance().adapters]


def facts_at_a_glance() -> list[DeviceFacts]:
    """Leaves no instance behind that was not there, since even an idle one takes some of a card's memory."""
    was_open, found = _instance is not None, all_facts()
    if not was_open:
        close_instance()
    return found


def close_instance() -> None:
    """Every device must have been closed. The next use starts afresh."""
    global _instance
    if _instance is not None:
        _instance.close()
        _instance = None
