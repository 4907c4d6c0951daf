"""A user's own copy of a shader, on disk."""

from pathlib import Path

from lab.errors import FileError
from lab.files import decode_text, file_errors

_MAX_SOURCE_BYTES = 2**20


def write_copy(path: Path, source: str) -> None:
    with file_errors("write", path):
        if path.exists():
            raise FileError(f"{path} exists, and may hold your edits; choose another name")
        with path.open("x", encoding="utf-8", errors="replace") as file:
            file.write(source)


def read_source(path: Path) -> str:
    with file_errors("read", path):
        if path.stat().st_size > _MAX_SOURCE_BYTES or not path.is_file():
            raise FileError(f"{path} is not a shader: it must be a text file of at most 1 MiB")
        text = decode_text(path.read_bytes())
    if "\0" in text:
        raise FileError(f"{path} is not a shader: it is not text; save it as UTF-8")
    return text.replace("\r\n", "\n")
