"""Finds a build of ggml on disk, or fetches conda-forge's."""

import hashlib
import itertools
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from lab.errors import SetupError
from lab.files import as_path, file_errors
from lab.gpu.fetch import GGML, fetch

CONDA_FORGE = "conda-forge"

_PLACES = ("", "bin", "lib", "build/bin", "bin/Release", "build/bin/Release")  # within the folder that is named
# A backend that ggml loads at run time is a module, and ends in .so on macOS too.
_FILE_NAMES = {"win32": ("{}.dll", "lib{}.dll"), "darwin": ("lib{}.dylib", "lib{}.0.dylib", "lib{}.so")}
_LINUX_FILE_NAMES = ("lib{}.so", "lib{}.so.0")


@dataclass(frozen=True)
class Build:
    base: Path
    vulkan: Path

    def digest(self) -> str:
        """Of both libraries. The shaders are compiled into the second."""
        digests = b""
        for library in (self.base, self.vulkan):
            with file_errors("read", library), library.open("rb") as file:
                digests += hashlib.file_digest(file, "sha256").digest()
        return hashlib.sha256(digests).hexdigest()[:16]


def default_source() -> str | None:
    """Nothing is fetched unasked, but what was fetched before is used again."""
    return os.environ.get("GGML_LIB_DIR") or (CONDA_FORGE if GGML.installed else None)


def find_build(source: str | None) -> Build:
    """`source` is a folder or `conda-forge`."""
    origin = " (from GGML_LIB_DIR)" * (not source)
    source = source or default_source()
    if not source:
        raise SetupError(
            "path ggml needs a build of ggml: set GGML_LIB_DIR to the folder with its libraries, "
            f'or have one fetched with --ggml {CONDA_FORGE} (in Python, ggml="{CONDA_FORGE}")'
        )
    folder = fetch(GGML) if source == CONDA_FORGE else as_path(source).absolute()
    with file_errors("read", folder):
        if not folder.is_dir():
            raise SetupError(f"there is no folder {folder}{origin}; name the one that holds ggml's libraries")
        base, vulkan = (_library(folder, name) for name in ("ggml-base", "ggml-vulkan"))
    return Build(base, vulkan)


def _library(folder: Path, name: str) -> Path:
    file_names = [pattern.format(name) for pattern in _FILE_NAMES.get(sys.platform, _LINUX_FILE_NAMES)]
    for place, file_name in itertools.product(_PLACES, file_names):
        if (folder / place / file_name).is_file():
            return folder / place / file_name
    raise SetupError(f"{folder} has no {file_names[0]}; build llama.cpp with -DGGML_VULKAN=ON -DBUILD_SHARED_LIBS=ON")
