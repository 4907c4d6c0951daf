"""The programs and headers that a build needs: the system's where they will do, and otherwise fetched."""

import ctypes
import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

from lab.errors import InputError, LabWarning, SetupError
from lab.gpu.compiler import glslc_for
from lab.gpu.fetch import Tool, fetch

_CMAKE = Tool("cmake", "CMake 3.19 or later", ("cmake",), "install cmake")
_NINJA = Tool("ninja", "Ninja", ("ninja",), "install ninja-build")
_CCACHE = Tool("ccache", "ccache", ("ccache",), "install ccache")
_HEADER_PACKAGES = ("libvulkan-headers", "spirv-headers")
_HEADERS = Tool(
    "headers",
    "a set of Vulkan's headers",
    _HEADER_PACKAGES,
    "install the Vulkan SDK and set VULKAN_SDK",
    _HEADER_PACKAGES,
)
_OLDEST_CMAKE = (3, 19)
# With a compiler that lacks these, ggml would build, and silently leave out its quickest shaders.
_EXTENSIONS = frozenset({"GL_NV_cooperative_matrix2", "GL_EXT_integer_dot_product", "GL_EXT_bfloat16"})
_FLAGS_FROM_OUTSIDE = ("CFLAGS", "CXXFLAGS", "CUDAFLAGS", "LDFLAGS", "CUDACXX")


@dataclass(frozen=True)
class VulkanTools:
    glslc: str
    sdk: Path  # holds include/ and share/
    loader: str


@dataclass(frozen=True)
class Toolchain:
    cmake: str
    ninja: str
    ccache: str | None
    cc: str
    cxx: str
    vulkan: VulkanTools | None
    options: tuple[str, ...]  # the user's own, for CMake

    @property
    def identity(self) -> str:
        """It changes whenever the same source would give another build."""
        programs = [self.cc, self.cxx, *([self.vulkan.glslc] if self.vulkan else [])]
        headers = self.vulkan and (self.vulkan.sdk / "include/vulkan/vulkan_core.h").stat().st_size
        flags = [os.environ.get(name) for name in _FLAGS_FROM_OUTSIDE]
        return ascii((list(map(_version, programs)), headers, self.options, flags))


class _LibraryInfo(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3))


def find_toolchain(backend: str) -> Toolchain:
    if sys.platform != "linux":
        raise SetupError("the lab builds a checkout on Linux only; build it yourself, and name the build's folder")
    cc, cxx = c_compiler(), _on_path(os.environ.get("CXX") or "c++")
    if not (cc and cxx):  # one that was fetched would not match the system's C++ library, which the driver uses
        raise SetupError("building ggml needs a C and a C++ compiler; install g++, or name them in CC and CXX")
    try:
        options = tuple(shlex.split(os.environ.get("LAB_CMAKE_ARGS", "")))
    except ValueError as error:
        raise InputError(f"cannot read LAB_CMAKE_ARGS: {str(error).lower()}") from None
    vulkan = VulkanTools(glslc_for(_EXTENSIONS), _sdk(), _loader()) if backend == "vulkan" else None
    return Toolchain(_cmake(), _program("ninja", _NINJA), _ccache(), cc, cxx, vulkan, options)


def c_compiler() -> str | None:
    return _on_path(os.environ.get("CC") or "cc") if sys.platform == "linux" else None


def _on_path(name: str) -> str | None:
    """A build runs in another folder."""
    return str(Path(found).absolute()) if (found := shutil.which(name)) else None


def _cmake() -> str:
    found = _on_path("cmake")
    recent = found and tuple(map(int, re.findall(r"\d+", _version(found))[:2])) >= _OLDEST_CMAKE
    return found if found and recent else str(fetch(_CMAKE) / "bin" / "cmake")


def _program(name: str, tool: Tool) -> str:
    return _on_path(name) or str(fetch(tool) / "bin" / name)


@functools.cache
def _ccache() -> str | None:
    try:
        return _program("ccache", _CCACHE)
    except SetupError as error:
        warnings.warn(f"builds have no compiler cache, since {error}", LabWarning, stacklevel=2)
        return None


def _sdk() -> Path:
    """A distribution's headers are passed over: with old ones, ggml silently leaves out coopmat2."""
    named = Path(os.environ.get("VULKAN_SDK", ""))
    return named if named.is_absolute() and (named / "include/vulkan/vulkan_core.h").is_file() else fetch(_HEADERS)


def _loader() -> str:
    """Gives the file of the loader that the lab itself has loaded."""
    import lab.gpu.binding  # noqa: F401

    info = _LibraryInfo()
    ctypes.CDLL(None).dladdr(ctypes.CDLL("libvulkan.so.1").vkGetInstanceProcAddr, ctypes.byref(info))
    return os.fsdecode(info.file)


@functools.cache
def _version(program: str) -> str:
    return subprocess.run([program, "--version"], capture_output=True, text=True).stdout
