"""A lab for Vulkan matrix multiplication on ggml's quantised weights.

The names below are the public interface. Every submodule is internal, and may change.
"""

from lab.api.comparing import Comparison, compare
from lab.api.explaining import Explanation, explain
from lab.api.measuring import Device, ceilings, devices, matmul, paths, replay, sweep, tune
from lab.api.models import ModelResults, model
from lab.api.panel import Panel
from lab.api.reports import report
from lab.api.results import Results, read, recorded
from lab.api.workbench import Trial, Workbench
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
    "Comparison",
    "CompileError",
    "Device",
    "DeviceError",
    "Explanation",
    "FileError",
    "InputError",
    "LabError",
    "LabWarning",
    "ModelResults",
    "Panel",
    "Results",
    "SetupError",
    "Trial",
    "UnsupportedError",
    "Weights",
    "Workbench",
    "WrongResultError",
    "__version__",
    "ceilings",
    "compare",
    "devices",
    "explain",
    "matmul",
    "model",
    "paths",
    "read",
    "recorded",
    "replay",
    "report",
    "sweep",
    "tune",
]
