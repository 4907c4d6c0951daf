"""Builds a snapshot with CMake. All trees of one project share a workspace, so only what differs is built again."""

import hashlib
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lab.errors import CompileError, FileError, InputError, LabError, SetupError
from lab.files import file_errors
from lab.gpu.compiler import Diagnostic
from lab.run.checkouts import cache
from lab.run.checkouts.hooking import source_to_build
from lab.run.checkouts.snapshot import Snapshot
from lab.run.checkouts.toolchain import Toolchain, find_toolchain
from lab.run.checkouts.variants import record_variants
from lab.run.programs import run_program
from lab.run.progress import Progress
from lab.spec.variant import Origin, Peer

LLAMA_BENCH = "llama-bench"

_HELPERS = _GLSLC, _HOOK, _ = "recording-glslc.sh", "replaceable-shaders.cmake", "replaceable-shaders.h"
_ON = ("BUILD_SHARED_LIBS", "CMAKE_BUILD_RPATH_USE_ORIGIN")
_OFF = ("GGML_CCACHE", "GGML_BUILD_TESTS", "GGML_BUILD_EXAMPLES", "LLAMA_BUILD_TESTS", "LLAMA_BUILD_EXAMPLES")
_OFF_THE_NETWORK = ("LLAMA_BUILD_SERVER", "LLAMA_BUILD_APP", "LLAMA_USE_PREBUILT_UI", "LLAMA_OPENSSL", "LLAMA_CURL")
_ON_FOR = {"LLAMA_BUILD_SERVER": ("llama-server", "llama-cli"), "LLAMA_BUILD_TESTS": ("test-",)}  # by a target's name
_STEP = re.compile(rb"^\[lab (\d+)/(\d+)\]", re.MULTILINE)
_AT_A_LINE = re.compile(r"^(.+?):(\d+):(?:\d+:)? (?:fatal )?error: (.*)", re.MULTILINE)
_OF_CMAKE = re.compile(r"^CMake Error at (.+?):(\d+).*:\n\s*(.*)", re.MULTILINE)
_OTHERWISE = re.compile(r"^.*(?:undefined reference|\berror\b|\bError\b).*", re.MULTILINE)
_FULL_DISK = re.compile("No space left on device|Disk quota exceeded|File too large|File size limit exceeded")
_KILLED = re.compile("Killed signal|virtual memory exhausted|out of memory|Cannot allocate memory")
_NO_TARGET = re.compile(r"ninja: error: unknown target '(?!ggml-)([^']*)'")
_LEAST_ROOM = 2**24  # bytes. With less, the log may not have taken the error


class BuildFailed(CompileError):
    """The source is at fault, and not this machine."""

    def __init__(self, message: str, diagnostics: Sequence[Diagnostic] = ()) -> None:
        super().__init__(message)
        self.diagnostics = list(diagnostics)


@dataclass(frozen=True)
class Built:
    entry: Path
    origin: Origin

    @property
    def folder(self) -> Path:
        return self.entry / "bin"

    def as_peer(self, peer: Peer) -> Peer:
        return replace(peer, source=str(self.folder), tree=None, origin=self.origin)


def built_peer(peer: Peer, progress: Progress, programs: Sequence[str] = ()) -> Peer:
    """Gives a peer that stays what it is, however its tree changes."""
    return build(source_to_build(peer.tree), peer.backend, progress, programs).as_peer(peer) if peer.tree else peer


def build(snapshot: Snapshot, backend: str, progress: Progress, programs: Sequence[str] = ()) -> Built:
    """Builds the backend's library, and `programs` with it, unless the cache has them."""
    if snapshot.has_kernels and backend != Peer.backend:
        raise InputError(f"a bundle goes into the {Peer.backend} backend, and not into {backend}; leave one out")
    tools = find_toolchain(backend)
    helpers = [Path(__file__).with_name(name).read_bytes() for name in _HELPERS]
    setting = _key(tools.identity, backend, helpers, _ON, _OFF)
    sources = snapshot.of_the_programs if programs else snapshot.of_the_libraries
    entry = cache.place_of(cache.BUILD, _key(setting, sorted(programs), snapshot.digest(sources)))
    if not cache.is_there(entry):
        with cache.locked(progress) as lock:
            if not cache.is_there(entry):
                folder = cache.place_of(cache.WORKSPACE, f"{snapshot.project}-{backend}-{setting[:8]}")
                workspace = _Workspace(folder, snapshot, tools, lock, progress)
                workspace.build(backend, [f"ggml-{backend}", *programs], entry)
    on_the_host = [path for path in snapshot.of_the_libraries if not snapshot.is_a_shader(path)]
    return Built(entry, Origin(snapshot.version, _key(setting, snapshot.digest(on_the_host))))


def diagnostics_in(log: str, source: Path) -> list[Diagnostic]:
    """Each file is named from the top of the tree, so that it is the user's and not the copy."""
    log = log.replace(f"{source}/", "")
    found = dict.fromkeys(_OF_CMAKE.findall(log) + _AT_A_LINE.findall(log))
    placed = [Diagnostic(os.path.normpath(file), int(line), message.strip()) for file, line, message in found]
    last_words = _OTHERWISE.findall(log)[:1] or log.strip().splitlines()[-1:] or ["it gave no reason"]
    return [one for one in placed if "compilation terminated" not in one.message] or [
        Diagnostic(None, None, last_words[0].strip()[:300])
    ]


def _key(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


class _Workspace:
    def __init__(self, folder: Path, snapshot: Snapshot, tools: Toolchain, lock: int, progress: Progress) -> None:
        self._folder, self._snapshot, self._tools, self._lock, self._progress = folder, snapshot, tools, lock, progress
        self._source, self._build, self._bin = folder / "source", folder / "build", folder / "build" / "bin"

    def build(self, backend: str, targets: list[str], entry: Path) -> None:
        log = cache.place_of(cache.LOGS) / f"{entry.name}.log"
        with file_errors("write", self._folder, cache.NO_ROOM):
            self._prepare(log)
            self._progress.found(f"Building {self._snapshot.name}")
            self._run("Configuring", ["-S", self._source, "-B", self._build, *self._options(backend, targets)], log)
            self._run("Building", ["--build", self._build, "--target", *targets], log)
        with cache.making(entry, f"{self._snapshot.name}: {', '.join(targets)}") as folder:
            shutil.copytree(self._bin, folder / "bin", symlinks=True)
            shutil.copy(log, folder / "build.log")
            record_variants(self._build, self._source, folder)
        log.unlink()

    def _prepare(self, log: Path) -> None:
        for folder in (self._folder, log.parent):
            folder.mkdir(exist_ok=True)
            os.utime(folder)
        log.write_bytes(b"")
        self._snapshot.write_into(self._source)
        self._date_shaders_by_their_includes()
        for name in _HELPERS:
            if not (helper := self._folder / name).exists():
                shutil.copy(Path(__file__).with_name(name), partial := self._folder / "partial")
                partial.chmod(0o755)
                partial.rename(helper)
        # The last tree's defaults must not become this one's, nor its libraries.
        (self._build / "CMakeCache.txt").unlink(missing_ok=True)
        shutil.rmtree(self._bin, ignore_errors=True)

    def _date_shaders_by_their_includes(self) -> None:
        """ggml notes the includes of a shader's first variant only, and so misses an edit that just others reach."""
        for path in filter(self._snapshot.is_a_shader, self._snapshot.files):
            newest = max((self._source / one).lstat().st_mtime_ns for one in self._snapshot.with_includes([path]))
            if path.endswith(".comp") and newest > (self._source / path).lstat().st_mtime_ns:
                os.utime(self._source / path, follow_symlinks=False)

    def _options(self, backend: str, targets: Sequence[str]) -> list[str]:
        tools = self._tools
        values: dict[str, object] = dict.fromkeys((*_ON, f"GGML_{backend.upper()}"), "ON")
        values |= dict.fromkeys((*_OFF, *_OFF_THE_NETWORK), "OFF")
        values |= {option: "ON" for option, starts in _ON_FOR.items() if any(one.startswith(starts) for one in targets)}
        values |= {"CMAKE_BUILD_TYPE": "Release", "CMAKE_MAKE_PROGRAM": tools.ninja}
        values |= {"CMAKE_C_COMPILER": tools.cc, "CMAKE_CXX_COMPILER": tools.cxx}
        values |= {f"CMAKE_{kind}_OUTPUT_DIRECTORY": self._bin for kind in ("LIBRARY", "RUNTIME")}
        values |= {f"CMAKE_{name}_COMPILER_LAUNCHER": tools.ccache for name in ("C", "CXX", "CUDA") if tools.ccache}
        if vulkan := tools.vulkan:
            values |= {"Vulkan_GLSLC_EXECUTABLE": self._folder / _GLSLC, "CMAKE_PROJECT_INCLUDE": self._folder / _HOOK}
            values |= {"Vulkan_LIBRARY": vulkan.loader, "Vulkan_INCLUDE_DIR": vulkan.sdk / "include"}
            values |= {"CMAKE_PREFIX_PATH": vulkan.sdk}
        defines = [f"-D{name}={value}" for name, value in values.items()]
        return ["-G", "Ninja", "--no-warn-unused-cli", *defines, *tools.options]

    def _run(self, doing: str, arguments: Sequence[str | Path], log: Path) -> None:
        def report() -> None:
            done, total = [(0, 1), *_STEP.findall(log.read_bytes())][-1]
            self._progress.stage(f"{doing} {self._snapshot.name}", int(done), int(total))
            self._progress.checkpoint()

        # ggml's trials of the compiler write into the current folder, which is often the user's tree.
        command, place = [self._tools.cmake, *arguments], self._folder
        if run_program(command, self._environment(), report, log, inherited=[self._lock], folder=place):
            raise self._failure(log)

    def _environment(self) -> dict[str, str]:
        own = {"NINJA_STATUS": "[lab %f/%t] ", "LC_ALL": "C", "CCACHE_DIR": str(cache.place_of(cache.COMPILER_CACHE))}
        own["GIT_CEILING_DIRECTORIES"] = str(self._folder)  # the cache may lie in some other repository
        own["PATH"] = f"{os.environ.get('PATH', '')}{os.pathsep}{Path(self._tools.ninja).parent}"
        own |= {"LAB_GLSLC": self._tools.vulkan.glslc} if self._tools.vulkan else {}
        return {name: value for name, value in os.environ.items() if not name.startswith("GIT_")} | own

    def _failure(self, log: Path) -> LabError:
        said, name = log.read_text(errors="replace"), self._snapshot.name
        if _FULL_DISK.search(said) or shutil.disk_usage(self._folder).free < _LEAST_ROOM:
            cache.discard(self._folder)  # ggml's generator of shaders carries on after a write has failed
            return FileError(f"the disk ran out of room while {name} was being built; {cache.NO_ROOM}")
        if _KILLED.search(said):
            return SetupError(f"the compiler ran out of memory on {name}; set CMAKE_BUILD_PARALLEL_LEVEL=1")
        if unknown := _NO_TARGET.search(said):
            return InputError(f"{name} has no program {unknown[1]}; name targets of its CMake files")
        diagnostics = diagnostics_in(said, self._source)
        return BuildFailed(f"{name} does not build: {diagnostics[0]}; the log is {log}", diagnostics)
