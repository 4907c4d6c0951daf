"""Starts one of Mesa's drivers for a chip that is absent. It then compiles as it would there, and can run nothing."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lab.errors import SetupError
from lab.files import as_path

_LIBRARY_FOLDERS = ("usr/lib/*-gnu", "usr/lib64", "usr/lib", "lib/*-gnu", "lib64", "lib", "")


@dataclass(frozen=True)
class Driver:
    library: str
    shim: str  # stands in for the kernel's driver
    chip_variable: str  # that the shim reads


RADV = Driver("libvulkan_radeon.so", "libamdgpu_noop_drm_shim.so", "AMDGPU_GPU_ID")
ANV = Driver("libvulkan_intel.so", "libintel_noop_drm_shim.so", "INTEL_STUB_GPU_PLATFORM")


class Chip(NamedTuple):
    driver: Driver
    id: str  # as its shim knows it
    in_its_name: str
    family: str | None = None  # for RADV_FORCE_FAMILY, which needs no shim, and which Mesa 26 dropped


class Launch(NamedTuple):
    environment: Mapping[str, str]
    through: tuple[str, ...]  # the program that Python is an argument of


def launches(chip: Chip, folder: Path) -> Iterator[Launch]:
    """Lists the ways that may work, best first. They need files, which go into `folder`."""
    driver, libraries = chip.driver, _own_libraries(chip.driver)
    library, shim = (str(libraries / name) if libraries else name for name in (driver.library, driver.shim))
    manifest = folder / "driver.json"
    described = {"library_path": library, "api_version": "1.3.0"}
    manifest.write_text(json.dumps({"file_format_version": "1.0.0", "ICD": described}), encoding="utf-8")
    # A layer that orders the devices would ask them more than they can answer.
    alone = {"VK_DRIVER_FILES": str(manifest), "VK_ICD_FILENAMES": str(manifest), "NODEVICE_SELECT": "1"}
    ways = [({driver.chip_variable: chip.id}, shim)]
    ways += [({"RADV_FORCE_FAMILY": chip.family}, "")] if chip.family else []
    for variables, preloaded in ways:
        environment = alone | variables
        # A newer system's Mesa needs that system's C library, and so its own loader of programs.
        if loader := libraries and next(libraries.glob("ld-linux*"), None):
            preload = ("--preload", preloaded) if preloaded else ()
            yield Launch(environment, (str(loader), "--library-path", str(libraries), *preload))
        else:
            searched = os.pathsep.join(filter(None, (str(libraries or ""), os.environ.get("LD_LIBRARY_PATH"))))
            yield Launch(environment, ("env", f"LD_LIBRARY_PATH={searched}", f"LD_PRELOAD={preloaded}"))


def _own_libraries(driver: Driver) -> Path | None:
    if not (named := os.environ.get("LAB_MESA")):
        return None
    root = as_path(named).absolute()
    found = (file for place in _LIBRARY_FOLDERS for file in root.glob(str(Path(place, driver.library))))
    if not (file := next(found, None)):
        raise SetupError(f"LAB_MESA={named} holds no {driver.library}; name the folder that Mesa was unpacked into")
    return file.parent
