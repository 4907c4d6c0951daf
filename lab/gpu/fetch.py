"""Installs a missing tool from conda-forge into the user's cache."""

import asyncio
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import filelock

from lab.errors import SetupError
from lab.files import cache_folder, switched_on, writable_cache_folder, write_atomically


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
        usual = cache_folder() / "tools" / self.folder
        return usual if _is_whole(usual) else writable_cache_folder() / "tools" / self.folder

    @property
    def root(self) -> Path:
        """This is the folder that holds bin/, lib/ and share/."""
        return self.prefix / "Library" if sys.platform == "win32" else self.prefix

    @property
    def installed(self) -> bool:
        return _is_whole(self.prefix)


_SIZES = ".sizes"  # of the files that matter. It is written last
_UNLISTED = ".complete"  # marks a tool that an earlier release fetched, which may be all that an offline machine has
_FILES_THAT_MATTER = ("bin/*", "lib/*", "Library/bin/*", "share/vulkan/*/*")
_SDK = "install the Vulkan SDK"

COMPILER = Tool(
    "glslc",
    "a recent glslc",
    ("shaderc>=2026.3", "spirv-tools>=2026.4"),
    f"{_SDK} (1.4 or later) or conda-forge's shaderc, and put its glslc on PATH",
)
LOADER = Tool("loader", "the Vulkan loader", ("libvulkan-loader",), f"{_SDK}, or libvulkan1 on Debian and Ubuntu")
LAVAPIPE = Tool(
    "lavapipe",
    "a Vulkan driver",
    ("mesa-lavapipe",),
    "install your GPU's Vulkan driver, or mesa-vulkan-drivers on Debian and Ubuntu",
)
VALIDATION_LAYER = Tool("validation", "the Vulkan validation layer", ("vulkan-validation-layers",), _SDK)
LLAMA_CPP = Tool(
    "ggml",
    "ggml",
    ("llama.cpp[build='^(cpu|vulkan).*$']",),  # its "cpu" builds carry the Vulkan backend too
    "build llama.cpp with Vulkan and set GGML_LIB_DIR",
    # The rest is for its BLAS backend and its programs, and is ten times the size.
    only=("llama.cpp", "libgomp", "libgcc", "libstdcxx", "libcxx", "vc14_runtime"),
)


def fetch(tool: Tool) -> Path:
    """Gives the tool's root, installed first if it is missing or damaged."""
    if tool.installed:
        return tool.root
    if switched_on("LAB_NO_DOWNLOAD"):
        raise _missing(tool, "LAB_NO_DOWNLOAD forbids fetching it")
    try:
        tool.prefix.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{tool.prefix}.lock"):
            if not tool.installed:
                if (tool.prefix / _SIZES).exists():  # its files are links into the downloads, which share the damage
                    shutil.rmtree(_downloads(), ignore_errors=True)
                shutil.rmtree(tool.prefix, ignore_errors=True)
                # A notebook's thread already runs an event loop, and cannot start another.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(asyncio.run, _install(tool)).result()
                _mark_whole(tool.prefix)
    except Exception as error:  # rattler's errors share no base class
        raise _missing(tool, f"fetching it failed ({' '.join(str(error).split())[:200]})") from error
    return tool.root


def _missing(tool: Tool, why_not_fetched: str) -> SetupError:
    """The compiler is needed last, so a person with no network hears of it along with whatever is missed first."""
    next_need = tool in (LOADER, LAVAPIPE) and not (shutil.which("glslc") or COMPILER.installed)
    also = f". glslc is missing too; {COMPILER.remedy}" if next_need else ""
    state = "is damaged" if (tool.prefix / _SIZES).exists() else "was not found"
    return SetupError(f"{tool.description} {state} and {why_not_fetched}; {tool.remedy}{also}")


def _mark_whole(prefix: Path) -> None:
    files = (file for pattern in _FILES_THAT_MATTER for file in prefix.glob(pattern) if file.is_file())
    sizes = {str(file.relative_to(prefix)): file.stat().st_size for file in files}
    write_atomically(prefix / _SIZES, json.dumps(sizes).encode())


def _is_whole(prefix: Path) -> bool:
    try:
        sizes = {} if (prefix / _UNLISTED).exists() else json.loads((prefix / _SIZES).read_bytes())
        return all((prefix / name).stat().st_size == size for name, size in sizes.items())
    except (OSError, ValueError, AttributeError):
        return False


def _downloads() -> Path:
    return writable_cache_folder() / "downloads"


async def _install(tool: Tool) -> None:
    import rattler

    downloads = _downloads()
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
