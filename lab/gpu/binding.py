"""The `vulkan` package with a loader behind it, and the structures that the package lacks.

The package keeps alive only what is passed directly to a constructor. Every structure that is nested
in another, or linked by `chain`, must stay in a variable until the call that uses it returns.
"""

import contextlib
import importlib
import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cffi

from lab.errors import DeviceError, OutOfMemoryError, SetupError
from lab.gpu.fetch import LOADER, fetch

_LOADER_FILE = {"win32": "bin/vulkan-1.dll", "darwin": "lib/libvulkan.dylib"}.get(sys.platform, "lib/libvulkan.so.1")


def _import_vulkan() -> tuple[Any, str | None]:
    """Gives the package, and the loader's file unless it is the system's."""
    with contextlib.suppress(OSError):
        return importlib.import_module("vulkan"), None
    in_sdk = Path(os.environ.get("VULKAN_SDK", ""), _LOADER_FILE)
    loader = in_sdk if in_sdk.is_absolute() and in_sdk.exists() else fetch(LOADER) / _LOADER_FILE
    try:
        return _import_with(loader), str(loader)
    except OSError as error:
        raise SetupError(f"the Vulkan loader at {loader} does not load ({error}); {LOADER.remedy}") from error


def _import_with(loader: Path) -> Any:
    """The package asks for the loader by its bare name. On macOS that does not find even one that is loaded."""
    declarations: Any = sys.modules["vulkan._vulkancache"]  # the import that failed got this far
    own = declarations.ffi
    redirected = SimpleNamespace(**{name: getattr(own, name) for name in dir(own) if not name.startswith("_")})
    redirected.dlopen = lambda name: own.dlopen(str(loader))
    declarations.ffi = redirected
    try:
        return importlib.import_module("vulkan")
    finally:
        declarations.ffi = own


vk, LOADER_PATH = _import_vulkan()
ffi = vk.ffi

_extra_ffi = cffi.FFI()
_extra_ffi.cdef("""
    typedef struct {
        uint32_t sType; void *pNext;
        uint32_t cooperativeMatrixWorkgroupScope, cooperativeMatrixFlexibleDimensions, cooperativeMatrixReductions,
                 cooperativeMatrixConversions, cooperativeMatrixPerElementOperations,
                 cooperativeMatrixTensorAddressing, cooperativeMatrixBlockLoads;
    } VkPhysicalDeviceCooperativeMatrix2FeaturesNV;
    typedef struct {
        uint32_t sType; void *pNext;
        uint32_t maxWorkgroupSize, maxDimension, reservedSharedMemory;
    } VkPhysicalDeviceCooperativeMatrix2PropertiesNV;
    typedef struct {
        uint32_t sType; void *pNext;
        uint32_t MGranularity, NGranularity, KGranularity, AType, BType, CType, ResultType,
                 saturatingAccumulation, scope, workgroupInvocations;
    } VkCooperativeMatrixFlexibleDimensionsPropertiesNV;
""")
_EXTRA_STRUCTURE_TYPES = {
    "VkPhysicalDeviceCooperativeMatrix2FeaturesNV": 1000593000,
    "VkCooperativeMatrixFlexibleDimensionsPropertiesNV": 1000593001,
    "VkPhysicalDeviceCooperativeMatrix2PropertiesNV": 1000593002,
}


def structures(name: str, count: int = 1) -> Any:
    """Gives a zeroed array of a Vulkan structure, with sType set."""
    if name in _EXTRA_STRUCTURE_TYPES:
        return _extra_ffi.new(f"{name}[]", [{"sType": _EXTRA_STRUCTURE_TYPES[name]}] * count)
    template = getattr(vk, name)()
    return ffi.new(f"{name}[]", [{"sType": template.sType}] * count)


def chain(*links: Any) -> Any:
    """Links arrays from `structures` through pNext and returns the first."""
    for link, following in itertools.pairwise(links):
        link[0].pNext = following
    return links[0]


def extension_function(instance: Any, name: str, signature: str | None = None) -> Any:
    address = vk.lib.vkGetInstanceProcAddr(instance, name.encode())
    return ffi.cast(signature or f"PFN_{name}", address)


def enumerate_structures(function: Any, name: str, *arguments: Any) -> Any:
    """Calls a count-then-fill function."""
    count = ffi.new("uint32_t *")
    require_success(function(*arguments, count, ffi.NULL))
    found = structures(name, count[0])
    require_success(function(*arguments, count, found))
    return found


def require_success(result: int) -> None:
    if result < 0:
        raise vk.exception_codes.get(result, vk.VkError)()


def text(characters: Any) -> str:
    return str(ffi.string(characters).decode(errors="replace"))


@contextlib.contextmanager
def driver_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except (vk.VkErrorOutOfDeviceMemory, vk.VkErrorOutOfHostMemory) as error:
        raise OutOfMemoryError(f"out of memory while {doing}; use a smaller shape or close other programs") from error
    except vk.VkErrorDeviceLost as error:
        raise DeviceError(f"the device was lost while {doing}; try again, with a smaller shape if it recurs") from error
    except (vk.VkError, vk.VkException) as error:
        raise DeviceError(f"the driver gave {type(error).__name__} while {doing}; try a newer driver") from error
