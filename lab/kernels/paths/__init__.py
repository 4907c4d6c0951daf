"""The paths. Each is one module that defines PATH, and `auto` prefers those that are listed first."""

import importlib

from lab.kernels.path import Path

_LISTED = (
    "coopmat2",
    "coopmat",
    "scalar",
    "matvec",
    "fragment",
)

PATHS: dict[str, Path] = {name: importlib.import_module(f"{__name__}.{name}").PATH for name in _LISTED}
