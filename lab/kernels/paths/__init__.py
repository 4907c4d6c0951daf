"""The paths. Each is one module that defines PATH, and `auto` prefers those that are listed first."""

import importlib

from lab.kernels.path import Path
from lab.spec import HALVES, Q8_1, Plan

_LISTED = (
    "coopmat2",
    "coopmat",
    "scalar",
    "matvec",
    "fragment",
    "intdot",
    "fragment_int8",
)

EVERY_PATH: list[Path] = [importlib.import_module(f"{__name__}.{module}").PATH for module in _LISTED]
PATHS_FOR = {kind: {path.name: path for path in EVERY_PATH if path.activations == kind} for kind in (HALVES, Q8_1)}
PATHS = PATHS_FOR[HALVES]
PATH_NAMES = list(dict.fromkeys(path.name for path in EVERY_PATH))


def path_of(plan: Plan) -> Path:
    return PATHS_FOR[Q8_1 if plan.precision.quantises_b else HALVES][plan.path]
