"""A lab for Vulkan matrix multiplication on ggml's quantised weights.

The names below are the public interface. Every submodule is internal, and may change.
"""

from lab.api import Device, Panel, Results, ceilings, compare, devices, matmul, paths, read, sweep, tune
from lab.bench.ceilings import Ceilings
from lab.errors import (
    CompileError,
    DeviceError,
    FileError,
    InputError,
    LabError,
    LabWarning,
    SetupError,
    UnsupportedError,
    WrongResultError,
)
from lab.quants.weights import Weights
from lab.version import __version__

__all__ = [
    "Ceilings",
    "CompileError",
    "Device",
    "DeviceError",
    "FileError",
    "InputError",
    "LabError",
    "LabWarning",
    "Panel",
    "Results",
    "SetupError",
    "UnsupportedError",
    "Weights",
    "WrongResultError",
    "__version__",
    "ceilings",
    "compare",
    "devices",
    "matmul",
    "paths",
    "read",
    "sweep",
    "tune",
]
