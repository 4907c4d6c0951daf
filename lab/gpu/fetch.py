"""Installs a missing tool from conda-forge into the user's cache."""

import asyncio
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import filelock

from lab.errors import SetupError
from lab.files import cache_folder


@dataclass(frozen=True)
class Tool:
    """Each tool has a prefix of its own: the validation layer pins a spirv-tools too old for the compiler."""

    folder: str
    description: str
    packages: tuple[str, ...]
    remedy: str
    only: tuple[str, ...] = ()  # if given, no other package is installed

    @property
    def prefix(self) -> Path:
        return cache_folder() / "tools" / self.folder

    @property
    def root(self) -> Path:
        """The folder that holds bin/, lib/ and share/."""
        return self.prefix / "Library" if sys.platform == "win32" else self.prefix

    @property
    def installed(self) -> bool:
        return (self.prefix / _COMPLETE).exists()


_COMPLETE = ".complete"
_SDK = "install the Vulkan SDK"

COMPILER = Tool("glslc", "a recent glslc", ("shaderc>=2026.3", "spirv-tools>=2026.4"), f"{_SDK} (1.4 or later)")
LOADER = Tool("loader", "the Vulkan loader", ("libvulkan-loader",), f"{_SDK} or your system's libvulkan1")
LAVAPIPE = Tool("lavapipe", "a Vulkan driver", ("mesa-lavapipe",), "install your GPU's driver or Mesa's lavapipe")
VALIDATION_LAYER = Tool("validation", "the Vulkan validation layer", ("vulkan-validation-layers",), _SDK)
GGML = Tool(
    "ggml",
    "ggml",
    ("llama.cpp[build='^(cpu|vulkan).*$']",),  # its "cpu" builds carry the Vulkan backend too
    "build llama.cpp with Vulkan and set GGML_LIB_DIR",
    # The rest is for its CPU backend and its programs, and is ten times the size.
    only=("llama.cpp", "libgcc", "libstdcxx", "libcxx", "vc14_runtime"),
)


def fetch(tool: Tool) -> Path:
    """The tool's root, installed first if it is not there yet."""
    if tool.installed:
        return tool.root
    if os.environ.get("LAB_NO_DOWNLOAD", "") not in ("", "0"):
        raise SetupError(f"{tool.description} was not found and LAB_NO_DOWNLOAD forbids fetching it; {tool.remedy}")
    try:
        tool.prefix.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{tool.prefix}.lock"):
            if not tool.installed:
                shutil.rmtree(tool.prefix, ignore_errors=True)
                # A notebook's thread already runs an event loop, and cannot start another.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(asyncio.run, _install(tool)).result()
                (tool.prefix / _COMPLETE).touch()
    except Exception as error:  # rattler's errors share no base class
        cause = " ".join(str(error).split())[:200]
        raise SetupError(f"{tool.description} was not found and fetching it failed ({cause}); {tool.remedy}") from error
    return tool.root


async def _install(tool: Tool) -> None:
    import rattler

    downloads = cache_folder() / "downloads"
    print(
        f"Missing {tool.description}: looking up {tool.packages[0].partition('[')[0]} on conda-forge", file=sys.stderr
    )
    records = await rattler.solve(
        ["conda-forge"],
        tool.packages,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    records = [record for record in records if not tool.only or record.name.normalized in tool.only]
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"Fetching {len(records)} packages ({megabytes:.0f} MB) into {tool.prefix}", file=sys.stderr)
    await rattler.install(records, tool.prefix, cache_dir=downloads / "packages", show_progress=sys.stderr.isatty())
