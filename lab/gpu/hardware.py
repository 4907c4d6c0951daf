"""Notices a GPU that the system has and Vulkan does not show, so that lavapipe never stands in silently."""

import contextlib
import sys
from pathlib import Path

from lab.spec import DeviceFacts

_GPU_VENDORS = {"0x10de": "NVIDIA", "0x1002": "AMD", "0x8086": "Intel"}
_DISPLAY_CONTROLLER = "0x03"
_LENT_BY_WINDOWS = "0x1414", "0x0302"  # vendor and class. Hyper-V's plain screen has the vendor too
_IN_SOFTWARE = "so kernels run in software on the CPU"
_REMEDIES = {
    "darwin": "install MoltenVK, which comes with the Vulkan SDK",
    "win32": "install the driver from your GPU's maker",
}


def unusable_gpu_notice(
    devices: list[DeviceFacts], pci_devices: Path = Path("/sys/bus/pci/devices"), system: str = sys.platform
) -> str | None:
    if not all(device.software for device in devices):
        return None
    if system in _REMEDIES:  # these have no such folder, and nearly always a GPU
        return f"Vulkan finds no GPU, {_IN_SOFTWARE}; {_REMEDIES[system]}"
    for slot in sorted(pci_devices.glob("*")):
        with contextlib.suppress(OSError):
            vendor, kind = ((slot / name).read_text().strip() for name in ("vendor", "class"))
            if (vendor, kind[:6]) == _LENT_BY_WINDOWS:
                return f"WSL2 has a GPU that Vulkan cannot use, {_IN_SOFTWARE}; run the lab in Windows itself"
            if (name := _GPU_VENDORS.get(vendor)) and kind.startswith(_DISPLAY_CONTROLLER):
                remedy = f"install {name}'s Vulkan driver, or give this container access to it"
                return f"this machine has an {name} GPU that Vulkan cannot use, {_IN_SOFTWARE}; {remedy}"
    return None
