"""The environment in which a child process runs under Khronos's validation layer.

It must be a child: conda-forge's layer needs a newer libstdc++ than the one that numpy has already
loaded, and only LD_LIBRARY_PATH at start-up changes which one that is.
"""

import json
import os
from pathlib import Path

from lab.gpu.fetch import VALIDATION_LAYER, fetch

LAYER = "VK_LAYER_KHRONOS_validation"
NOT_ABOUT_THE_LAB = (
    # The layer's remarks on its own configuration, such as features that it turns on for its instrumentation.
    "VALIDATION-SETTINGS",
    "WARNING-Setting-Limit-Adjusted",
    # The lab never calls this function. Loader 1.3.239 does, wrongly, for a video function newer than itself.
    "WARNING-vkGetDeviceProcAddr-device",
)

_REQUEST = "_LAB_VALIDATING"
_MANIFESTS = "share/vulkan/explicit_layer.d"


def requested() -> bool:
    return _REQUEST in os.environ


def child_settings(checked_loads: bool) -> dict[str, str]:
    """Gives what to add to the child's environment."""
    manifest = _find_manifest(_installed_folders()) or _find_manifest(_folders_in(fetch(VALIDATION_LAYER)))
    # Without GPU-assisted validation, the layer misses reads out of bounds.
    environment = {_REQUEST: "1", "VK_LAYER_VALIDATE_SYNC": "1", "VK_LAYER_GPUAV_ENABLE": str(int(checked_loads))}
    # Otherwise it checks one range for all the loads through a type of pointer, though their addresses differ.
    environment["VK_LAYER_GPUAV_SAFE_MODE"] = "1"
    if manifest is None:
        return environment  # the loader may know of one; if not, the child says so
    environment["VK_ADD_LAYER_PATH"] = str(manifest.parent)
    library = Path(json.loads(manifest.read_text())["layer"]["library_path"])
    for folder in (manifest.parent / library.parent, manifest.parent / "../../../lib"):
        if (folder / library.name).exists():
            folders = [str(folder.resolve()), os.environ.get("LD_LIBRARY_PATH")]
            environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
            break
    return environment


def _installed_folders() -> list[Path]:
    listed = os.pathsep.join(os.environ.get(name, "") for name in ("VK_LAYER_PATH", "VK_ADD_LAYER_PATH"))
    roots = filter(None, (os.environ.get("VULKAN_SDK"), "/usr/local", "/usr"))
    named = [Path(folder) for folder in listed.split(os.pathsep) if folder]
    return named + [folder for root in roots for folder in _folders_in(Path(root))]


def _folders_in(root: Path) -> list[Path]:
    return [root / _MANIFESTS, root / "bin"]  # Windows keeps a manifest beside its library


def _find_manifest(folders: list[Path]) -> Path | None:
    return next((manifest for folder in folders for manifest in folder.glob("*validation.json")), None)
