"""A user's own copies of shaders, and diffs of them, on disk."""

import re
from collections.abc import Sequence
from pathlib import Path

from lab.errors import FileError, InputError
from lab.files import decode_text, file_errors, require_new_or_own, write_atomically
from lab.gpu.diffs import patched
from lab.gpu.sources import includes_of, shader_files
from lab.tools.workbench.candidates import shader_like

_MAX_SOURCE_BYTES = 2**20
DIFF = re.compile(r"^--- .*\n\+\+\+ .*\n@@ ", re.MULTILINE)
_ENDINGS = (".comp", ".glsl")


def write_copy(path: Path, source: str) -> None:
    with file_errors("write", path):
        if path.exists():
            raise FileError(f"{path} exists, and may hold your edits; choose another name")
        with path.open("x", encoding="utf-8", errors="replace") as file:
            file.write(source)


def require_patch_path(path: Path) -> None:
    require_new_or_own(path, b"--- ", "a patch")


def write_patch(path: Path, diff: str) -> None:
    if not diff:
        raise InputError("there is no edit to save as a patch; change a shader first")
    require_patch_path(path)
    with file_errors("write", path):
        write_atomically(path, diff.encode(errors="replace"))


def read_source(path: Path) -> str:
    with file_errors("read", path):
        if path.stat().st_size > _MAX_SOURCE_BYTES or not path.is_file():
            raise FileError(f"{path} is not a shader: it must be a text file of at most 1 MiB")
        text = decode_text(path.read_bytes())
    if "\0" in text:
        raise FileError(f"{path} is not a shader: it is not text; save it as UTF-8")
    return text.replace("\r\n", "\n")


def texts_in(text: str, name: str, shader: str) -> dict[str, str]:
    """A diff names its own files, and any other text stands for `shader`."""
    return patched(text, name) if DIFF.search(text) else {shader: text}


def read_files(paths: Sequence[Path], shader: str | None = None) -> list[dict[str, str]]:
    """Gives for each file, diff or folder its texts, under the names of the shaders that they stand for."""
    inside = {path: _shaders_in(path) for path in paths}
    sources = {file: read_source(file) for files in inside.values() for file in files}
    added = {name for text in sources.values() for name in includes_of(text)} - set(shader_files())

    def texts_of(file: Path, text: str) -> dict[str, str]:
        if DIFF.search(text):
            return patched(text, str(file))
        alone = shader if file in paths else None
        if not (name := file.name if file.name in added else alone or shader_like(file.name, text)):
            raise FileError(f"{file} is like none of the lab's shaders; name it after one, or say which with --shader")
        return {name: text}

    return [joined([texts_of(file, sources[file]) for file in inside[path]], str(path)) for path in paths]


def joined(parts: Sequence[dict[str, str]], what: str) -> dict[str, str]:
    names = [name for part in parts for name in part]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise FileError(f"{what} has two versions of {twice}; make each a candidate of its own")
    return {name: text for part in parts for name, text in part.items()}


def _shaders_in(path: Path) -> list[Path]:
    with file_errors("read", path):
        if not path.is_dir():
            return [path]
        found = [file for pattern in ("*", "*/*") for file in sorted(path.glob(pattern)) if file.suffix in _ENDINGS]
    if not (files := [file for file in found if not any(part[0] == "." for part in file.relative_to(path).parts)]):
        raise FileError(f"{path} holds no shader; their names end with {' or '.join(_ENDINGS)}")
    return files
