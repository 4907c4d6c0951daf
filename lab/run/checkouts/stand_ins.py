"""A small library of SPIR-V that stands in for some of a build's shaders, so that an edit needs no build."""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab.files import file_errors
from lab.gpu.compiler import compile_shader
from lab.run.checkouts.building import BuildFailed, diagnostics_in
from lab.run.checkouts.small_libraries import library_of
from lab.run.checkouts.snapshot import Snapshot
from lab.run.checkouts.toolchain import find_toolchain
from lab.run.checkouts.variants import ShaderVariant
from lab.spec import Shader

_EMPTY = "#version 460\nlayout(local_size_x = 128) in;\nvoid main() {}\n"  # whole subgroups of any size
_FIRST_MARK = 0xFFFF0000  # in place of the generator's number; no registered one is so high
_LIMIT_S = 120


def stand_in_library(spirv: Mapping[str, bytes]) -> Path:
    """It takes each variant's code by the variant's name."""
    lines = (
        f"_Alignas(4) const unsigned char {name}_data[] = {{{','.join(map(str, code))}}};\n"
        f"const unsigned long long {name}_len = {len(code)};\n"
        for name, code in spirv.items()
    )
    return library_of("".join(lines))


def marked_stubs(names: Iterable[str]) -> tuple[Path, dict[int, str]]:
    """Gives shaders that do nothing, and the name for each one's mark. The marks that a case meets are its own."""
    empty = compile_shader(Shader("empty.comp", overlay=(("empty.comp", _EMPTY),)))
    marks = dict(enumerate(names, _FIRST_MARK))
    stubs = {name: empty[:8] + mark.to_bytes(4, "little") + empty[12:] for mark, name in marks.items()}
    return stand_in_library(stubs), marks


def compile_variants(snapshot: Snapshot, variants: Mapping[str, ShaderVariant]) -> dict[str, bytes]:
    tools = find_toolchain("vulkan").vulkan
    assert tools
    with file_errors("write", Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as folder:
        snapshot.write_into(source := Path(folder, "source"), snapshot.shaders_folder)

        def compile(variant: ShaderVariant) -> bytes:
            command: list[str | Path] = [tools.glslc, *variant.flags, source / variant.source, "-o", "-"]
            try:
                done = subprocess.run(command, capture_output=True, timeout=_LIMIT_S, start_new_session=True)
                said = done.stderr.decode(errors="replace")
            except subprocess.TimeoutExpired:
                said = f"error: {variant.source} does not compile in {_LIMIT_S} s"
            if said or done.returncode:  # ggml's own build stops at a warning too
                diagnostics = diagnostics_in(said, source)
                raise BuildFailed(f"{snapshot.name} does not build: {diagnostics[0]}", diagnostics)
            return done.stdout

        with ThreadPoolExecutor(os.cpu_count()) as threads:
            return dict(zip(variants, threads.map(compile, variants.values()), strict=True))
