from .api.benches import Candidate
from .api.checkouts import BenchResults, Bisection, bench, bisect, review
from .api.comparing import Comparison, DeviceComparison, across, compare
from .api.explaining import Explanation, explain
from .api.exporting import Bundle, export
from .api.measuring import Device, ceilings, compile, devices, fit, matmul, paths, replay, sweep, tune
from .api.models import ModelResults, model
from .api.panel import Panel
from .api.reports import report
from .api.results import Results, read, recorded
from .api.workbench import Race, Trial, Workbench
from .errors import (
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
from .quants.weights import Weights
from .run.checkouts.checkout import Checkout
from .spec.device import Ceilings
from .version import __version__

__all__ = [
    "BenchResults", "Bisection", "Bundle", "Candidate", "Ceilings", "Checkout", "Comparison", "CompileError", "Device",
    "DeviceComparison", "DeviceError", "Explanation", "FileError", "InputError", "LabError", "LabWarning",
    "ModelResults", "Panel", "Race", "Results", "SetupError", "Trial", "UnsupportedError", "Weights", "Workbench",
    "WrongResultError", "__version__", "across", "bench", "bisect", "ceilings", "compare", "compile", "devices",
    "explain", "export", "fit", "matmul", "model", "paths", "read", "recorded", "replay", "report", "review", "sweep",
    "tune",
]  # fmt: skip
