"""GLSL to SPIR-V with glslc, cached by the content of the shader and all that it includes."""

import functools
import graphlib
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from lab.errors import CompileError, SetupError
from lab.gpu import cache
from lab.gpu.fetch import COMPILER, fetch
from lab.gpu.sources import includes_of, sources_of
from lab.gpu.tracing import traced
from lab.spec import Kernel, Shader

_EXTENSION = re.compile(r"^\s*#\s*extension\s+(\w+)", re.MULTILINE)
_DIAGNOSTIC = re.compile(r"^(?:\./)?(\S+?):(\d+): error: (.*)", re.MULTILINE)
_LIMIT_S = 120
_choosing = threading.Lock()


def _require_no_loop(sources: dict[str, str]) -> None:
    """glslc would follow one for ever."""
    try:
        graphlib.TopologicalSorter({name: includes_of(text) for name, text in sources.items()}).prepare()
    except graphlib.CycleError as loop:
        raise CompileError(f"the includes form a loop: {' includes '.join(reversed(loop.args[1]))}") from None


@dataclass(frozen=True)
class Diagnostic:
    file: str | None
    line: int | None
    message: str

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.message}" if self.line else self.message


def diagnostics_of(error: CompileError) -> list[Diagnostic]:
    """Lists one at least. An error of the whole program, such as a missing main, has no line."""
    found = _DIAGNOSTIC.findall("\n".join(getattr(error, "__notes__", ())))
    diagnostics = [Diagnostic(file, int(line), message.strip()) for file, line, message in found]
    return [one for one in diagnostics if "compilation terminated" not in one.message] or [
        Diagnostic(None, None, str(error).rpartition(" does not compile: ")[2])
    ]


def pipeline_hash(kernel: Kernel) -> str:
    return kernel.digest(compile_shader(kernel.shader))


@dataclass(frozen=True)
class Compiled:
    spirv: bytes
    time_ms: float  # that glslc took, however long ago


def compile_shader(shader: Shader) -> bytes:
    return compiled(shader).spirv


def compile_side_by_side(kernels: Iterable[Kernel]) -> None:
    """It only fills the cache."""
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        list(threads.map(compile_shader, {kernel.shader for kernel in kernels}))


def source_key(shader: Shader) -> str:
    """It covers all that decides what glslc gives."""
    sources = sources_of(shader)
    version = _version(_compiler_of(sources))
    return hashlib.sha256(repr((version, _flags(shader), shader.file, sorted(sources.items()))).encode()).hexdigest()


def compiled(shader: Shader) -> Compiled:
    key = source_key(shader)
    spirv, time_ms = cache.load(f"spirv/{key}"), cache.load(f"compile-times/{key}")
    if spirv is None or time_ms is None:
        fresh = compile_afresh(shader)
        cache.store(f"spirv/{key}", spirv := fresh.spirv)
        cache.store(f"compile-times/{key}", time_ms := str(fresh.time_ms).encode())
    return Compiled(traced(spirv, shader.trace) if shader.trace and shader.trace.lines else spirv, float(time_ms))


def compile_afresh(shader: Shader) -> Compiled:
    _require_no_loop(sources := sources_of(shader))
    glslc, started = _compiler_of(sources), time.perf_counter()
    spirv = _run(glslc, shader.file, sources, _flags(shader))
    return Compiled(spirv, round(1000 * (time.perf_counter() - started), 1))


def _flags(shader: Shader) -> list[str]:
    flags = [f"--target-env=vulkan{shader.vulkan}", *(f"-D{name}={value}" for name, value in shader.defines)]
    return flags + (["-g"] if shader.trace else ["-O"] if shader.optimize else [])  # optimizing would drop lines


def _run(glslc: str, file: str, sources: dict[str, str], flags: list[str]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        for name, source in sources.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(source.encode(errors="replace"))
        command = [glslc, "-fshader-stage=compute", "-I.", *flags, file, "-o", "shader.spv"]
        try:
            done = subprocess.run(
                command,
                cwd=folder,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_LIMIT_S,
                start_new_session=True,  # or interrupting a cell would kill a panel's glslc, and blame its shader
            )
        except subprocess.TimeoutExpired:
            raise CompileError(f"{file} does not compile in {_LIMIT_S} s; undo the last change to it") from None
        if done.returncode:
            said = "; ".join(done.stderr.splitlines()[:4]) or f"glslc crashed with status {done.returncode}"
            error = CompileError(f"{file} does not compile: {said}")
            error.add_note(done.stderr)
            raise error
        return Path(folder, "shader.spv").read_bytes()


@functools.cache
def _compiler_for(extensions: frozenset[str]) -> str:
    """Gives the system's glslc if it knows these extensions, else a fetched one."""
    probe = "\n".join(["#version 460", *(f"#extension {name} : require" for name in extensions), "void main() {}"])
    sdk = os.environ.get("VULKAN_SDK")
    for glslc in filter(None, (shutil.which("glslc"), sdk and shutil.which("glslc", path=Path(sdk, "bin")))):
        try:
            _run(glslc, "probe.comp", {"probe.comp": probe}, ["--target-env=vulkan1.3"])
        except (CompileError, OSError):
            continue
        return glslc
    fetched = shutil.which("glslc", path=fetch(COMPILER) / "bin")
    if fetched is None:
        raise SetupError(f"the fetched glslc is damaged; delete {COMPILER.prefix} and it will be fetched again")
    return fetched


def glslc_for(extensions: frozenset[str]) -> str:
    with _choosing:
        return _compiler_for(extensions)


def compiler_version(shader: Shader) -> str:
    """It is that of the glslc that this shader gets."""
    return _version(_compiler_of(sources_of(shader))).partition("\n")[0]


def _compiler_of(sources: dict[str, str]) -> str:
    return glslc_for(frozenset(_EXTENSION.findall("\n".join(sources.values()))))


@functools.cache
def _version(glslc: str) -> str:
    return subprocess.run([glslc, "--version"], capture_output=True, text=True).stdout
