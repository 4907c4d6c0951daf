"""ggml's backends, and how a build is found on disk or fetched from conda-forge."""

import hashlib
import itertools
import os
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

from lab.errors import SetupError
from lab.files import as_path, file_errors
from lab.gpu.fetch import LLAMA_CPP, fetch

CONDA_FORGE = "conda-forge"

_PLACES = ("", "bin", "lib", "build/bin", "bin/Release", "build/bin/Release")  # within the folder that is named
# A backend that ggml loads at run time is a module, and ends in .so on macOS too.
_FILE_NAMES = {"win32": ("{}.dll", "lib{}.dll"), "darwin": ("lib{}.dylib", "lib{}.0.dylib", "lib{}.so")}
_LINUX_FILE_NAMES = ("lib{}.so", "lib{}.so.0")


@dataclass(frozen=True)
class Backend:
    registry: str  # the function that gives its devices
    visible: dict[str, str]  # the environment that shows it the lab's card alone; empty if it runs elsewhere
    builds_pipelines: bool = False  # when it first meets a case, which can take most of a minute
    replays_graphs: bool = False  # but only one that is the same as the last two

    def showing(self, index: int, card: str) -> dict[str, str]:
        return {name: value.format(index=index, uuid=uuid.UUID(card)) for name, value in self.visible.items()}


BACKENDS = {
    # By Vulkan's own numbering. It also lets ggml use a software device, which it would skip.
    "vulkan": Backend("ggml_backend_vk_reg", {"GGML_VK_VISIBLE_DEVICES": "{index}"}, builds_pipelines=True),
    # CUDA numbers the cards in its own way, but shares their UUIDs with Vulkan.
    "cuda": Backend("ggml_backend_cuda_reg", {"CUDA_VISIBLE_DEVICES": "GPU-{uuid}"}, replays_graphs=True),
    "cpu": Backend("ggml_backend_cpu_reg", {}),
}


@dataclass(frozen=True)
class Build:
    base: Path
    backends: tuple[Path, ...]  # one, or the CPU's in a form for each generation of processor
    shaders: Path | None = None  # a library that stands in for some of them

    def digest(self) -> str:
        """The kernels are compiled into the backend's library."""
        digests = b""
        for library in filter(None, (self.base, *self.backends, self.shaders)):
            with file_errors("read", library), library.open("rb") as file:
                digests += hashlib.file_digest(file, "sha256").digest()
        return hashlib.sha256(digests).hexdigest()[:16]

    def reads(self, variable: str) -> bool:
        with file_errors("read", self.base.parent):
            return any(f"{variable}\0".encode() in library.read_bytes() for library in (self.base, *self.backends))


def default_source() -> str | None:
    """Nothing is fetched unasked, but what was fetched before is used again."""
    return os.environ.get("GGML_LIB_DIR") or (CONDA_FORGE if LLAMA_CPP.installed else None)


def find_build(source: str | None, backend: str = "vulkan") -> Build:
    """`source` is a folder or `conda-forge`."""
    origin = "" if source else " (from GGML_LIB_DIR)"
    source = source or default_source()
    if not source:
        raise SetupError(
            "path ggml needs a build of ggml: set GGML_LIB_DIR to the folder with its libraries, "
            f'or have one fetched with --ggml {CONDA_FORGE} (in Python, ggml="{CONDA_FORGE}")'
        )
    folder = fetch(LLAMA_CPP) if source == CONDA_FORGE else as_path(source).absolute()
    with file_errors("read", folder):
        if not folder.is_dir():
            raise SetupError(f"there is no folder {folder}{origin}; name the one that holds ggml's libraries")
        return Build(_libraries(folder, "ggml-base", backend)[0], _libraries(folder, f"ggml-{backend}", backend))


def _libraries(folder: Path, name: str, backend: str) -> tuple[Path, ...]:
    patterns = _FILE_NAMES.get(sys.platform, _LINUX_FILE_NAMES)
    for stem, place, pattern in itertools.product((name, f"{name}-*"), _PLACES, patterns):
        if found := sorted(file for file in (folder / place).glob(pattern.format(stem)) if file.is_file()):
            return tuple(found)
    flags = f"-DGGML_{backend.upper()}=ON -DBUILD_SHARED_LIBS=ON"
    raise SetupError(f"{folder} has no {patterns[0].format(name)}; build llama.cpp with {flags}")
