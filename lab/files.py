"""Where the lab's own files are, and how it writes a file without ever leaving half of one."""

import contextlib
import itertools
import math
import mimetypes
import os
import re
import stat
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import platformdirs

from lab.errors import FileError, InputError, SetupError, shown

FileName = str | os.PathLike[str]

HOLE = "\0"
_NULS = re.compile(r"(\0(?:[^\0]{1,2}\0(?!\0\0)){3,}+)|\0+")
_LONGEST_NAME, _LONGEST_PATH = 255, 4095  # bytes
_MORE_ENDINGS = (".md", ".xlsx", ".docx", ".webp", ".ipynb", ".jsonl", ".parquet", ".gguf")  # than Python knows
_PACKAGE = Path(__file__).parent
# A wheel carries these folders inside the package; a checkout has them beside it.
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent

SHADERS = _ROOT / "shaders"
DATA = _ROOT / "data"
NOTEBOOKS = _ROOT / "notebooks"
RUNNER = _ROOT / "runner"


def cache_folder() -> Path:
    return Path(os.environ.get("LAB_CACHE_DIR") or platformdirs.user_cache_dir("vulkan-matmul-lab")).absolute()


def can_write_in(folder: Path) -> bool:
    """A folder that is not there must be possible to make."""
    nearest = next(one for one in (folder, *folder.absolute().parents) if os.path.lexists(one))
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)  # noqa: PTH112 - Path's own can raise


def writable_cache_folder() -> Path:
    """Where the home folder is read-only, it is a private one among the temporary files."""
    usual = cache_folder()
    if can_write_in(usual):
        return usual
    user = os.getuid() if hasattr(os, "getuid") else None  # Windows gives each user a temporary folder
    with contextlib.suppress(OSError):
        spare = Path(tempfile.gettempdir(), f"vulkan-matmul-lab-{user or 0}")
        spare.mkdir(0o700, exist_ok=True)
        # Programs are run from it, so nobody else may have made it.
        if user is None or ((found := spare.lstat()).st_uid, found.st_mode) == (user, stat.S_IFDIR | 0o700):
            return spare
    raise SetupError(f"cannot write to {usual}, nor to a private temporary folder; set LAB_CACHE_DIR to one of yours")


def switched_on(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")


def as_path(name: object) -> Path:
    if not isinstance(name, str | os.PathLike) or "\0" in str(name):
        raise InputError(f"a file's name must be text or a path, not {shown(name)}")
    path = Path(os.path.expanduser(name))  # noqa: PTH111 - Path's own raises on an unknown user
    try:
        too_long = len(bytes(path)) > _LONGEST_PATH or any(len(os.fsencode(one)) > _LONGEST_NAME for one in path.parts)
    except UnicodeEncodeError:
        raise FileError(f"{shown(str(name))} has a character that no file's name can") from None
    if too_long:
        raise FileError(f"{shown(str(name))} is too long for the name of a file or folder, which has up to 255 bytes")
    return path


@contextlib.contextmanager
def file_errors(verb: str, path: Path, remedy: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = (error.strerror or str(error)).lower()
        raise FileError(f"cannot {verb} {path}: {cause}" + (f"; {remedy}" if remedy else "")) from error


@dataclass(frozen=True)
class SizeLimit:
    most: int  # bytes
    what: str
    remedy: str

    def require(self, size: int, name: object) -> None:
        if size > self.most:
            stated = f"{self.most / 2**30:g} GiB" if self.most >= 2**30 else f"{self.most / 2**20:g} MiB"
            raise FileError(f"{name} is too large: the limit for {self.what} is {stated}; {self.remedy}")

    def read(self, path: Path) -> bytearray:
        """A file that is too large is refused unread. A pipe has no size, and is read up to the limit."""
        with file_errors("read", path), path.open("rb") as file:
            return self.read_on(file, path, os.fstat(file.fileno()).st_size)

    def read_on(self, file: BinaryIO, name: object, size: int, head: bytes = b"") -> bytearray:
        self.require(size, name)
        content = bytearray(head)
        while piece := file.read(2**20):
            content += piece
            self.require(len(content), name)
        return content


def decode_text(content: bytes | bytearray) -> str:
    """Takes the first encoding that is valid. Judging by how the text looks would mistake colour codes for Chinese."""
    from charset_normalizer import from_bytes

    encodings = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
    return str(from_bytes(content, 1, 1, math.inf, cp_isolation=encodings, preemptive_behaviour=False).best())


def with_holes_marked(text: str) -> str:
    """A power cut leaves NULs where text was. They stay, two at most, since closing the hole would join two lines.

    PowerShell's >> adds UTF-16 to a file that is not, with a NUL beside every letter. Those are dropped.
    """
    return (
        _NULS.sub(lambda found: found[0].replace(HOLE, "") if found[1] else found[0][:2], text)
        if HOLE in text
        else text
    )


def write_under_a_free_name(name: str, content: bytes) -> Path:
    """Writes in the current folder. After report.html comes report-2.html."""
    first = path = Path(name)
    with file_errors("write", first):
        for number in itertools.count(2):
            with contextlib.suppress(FileExistsError), path.open("xb") as file:
                file.write(content)
                break
            path = first.with_stem(f"{first.stem}-{number}")
    return path


def require_writable(path: Path, remedy: str = "choose another place") -> None:
    """It is asked before long work, so that the work is not lost at its end."""
    with file_errors("write", path):
        if path.is_dir() or not path.parent.is_dir():
            raise FileError(f"cannot write {path}: it must name a file in a folder that exists")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise FileError(f"cannot write {path}: permission denied; {remedy}")


def is_a_picture(path: Path) -> bool:
    return path.suffix.lower() in (".png", ".svg")


def misleading_ending(path: Path, *own: str) -> bool:
    """Says whether its ending promises another kind of file than any of these do."""
    return (ending := path.suffix.lower()) not in own and (ending in mimetypes.types_map or ending in _MORE_ENDINGS)


def require_ending(path: Path, what: str, *own: str) -> None:
    if misleading_ending(path, *own):
        raise FileError(f"{path} would hold {what}, whatever it is called; end its name with {own[0]}")


def require_new_or_own(path: Path, start: bytes, what: str) -> None:
    """A report may replace an earlier one, which it knows by its start, but no other kind of file."""
    require_writable(path)
    with file_errors("write", path):
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(start)).lower() not in (start.lower(), b""):
                    raise FileError(f"{path} exists and is not {what}; choose another name")


def write_atomically(path: Path, content: bytes) -> None:
    if path.exists() and not path.is_file():  # a pipe or a device, which must not be replaced
        path.write_bytes(content)
        return
    path = path.resolve()  # replace a link's target, not the link
    partial = path.with_name(f".{path.name[:32]}.{uuid.uuid4().hex}")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
