"""Notices a GPU that the system has and Vulkan does not show, so that lavapipe never stands in silently."""

import contextlib
from pathlib import Path

from lab.spec import DeviceFacts

_GPU_VENDORS = {"0x10de": "NVIDIA", "0x1002": "AMD", "0x8086": "Intel"}
_DISPLAY_CONTROLLER = "0x03"


def unusable_gpu_notice(devices: list[DeviceFacts], pci_devices: Path = Path("/sys/bus/pci/devices")) -> str | None:
    if not all(device.software for device in devices):
        return None
    for slot in sorted(pci_devices.glob("*")):
        with contextlib.suppress(OSError):
            vendor = _GPU_VENDORS.get((slot / "vendor").read_text().strip())
            if vendor and (slot / "class").read_text().startswith(_DISPLAY_CONTROLLER):
                return (
                    f"this machine has an {vendor} GPU that Vulkan cannot use, so kernels run in software "
                    f"on the CPU; install {vendor}'s Vulkan driver, or give this container access to it"
                )
    return None
