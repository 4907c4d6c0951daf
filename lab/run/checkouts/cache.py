"""The folder of builds. An entry appears by one rename, so it is whole or absent."""

import contextlib
import datetime
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from lab.files import as_path, file_errors, writable_cache_folder
from lab.run.progress import Progress

BUILD, MODEL, WORKSPACE, COMPILER_CACHE, LIBRARIES, LOGS, BISECTIONS = KINDS = (
    "build", "model", "workspace", "ccache", "libraries", "logs", "bisections",
)  # fmt: skip
NO_ROOM = "free some space, as with `matmul-lab builds --prune 0`, or set LAB_BUILDS_DIR to a larger disk"
_LABEL, _UNFINISHED = "entry.json", "unfinished"
_POLL_S = 0.2


@dataclass(frozen=True)
class _Label:
    about: str
    sizes: dict[str, int]


@dataclass(frozen=True)
class Entry:
    kind: str
    about: str
    size: int
    used: datetime.datetime
    folder: Path


def builds_folder() -> Path:
    named = os.environ.get("LAB_BUILDS_DIR")
    return as_path(named).absolute() if named else writable_cache_folder() / "builds"


def place_of(kind: str, key: str = "") -> Path:
    return builds_folder() / f"{kind}-{key or 'all'}"


def is_there(entry: Path) -> bool:
    """It also counts as a use. One that has lost a file since is not."""
    try:
        sizes = msgspec.json.decode((entry / _LABEL).read_bytes(), type=_Label).sizes
        whole = all((entry / name).stat().st_size == size for name, size in sizes.items())
    except (OSError, msgspec.DecodeError):
        return False
    with contextlib.suppress(OSError):
        os.utime(entry)
    return whole


@contextlib.contextmanager
def making(entry: Path, about: str) -> Iterator[Path]:
    """Yields a folder to fill, which then becomes the entry. Hold the lock meanwhile."""
    _remove_unfinished()
    with (
        file_errors("write", entry, NO_ROOM),
        tempfile.TemporaryDirectory(prefix=f"{_UNFINISHED}-", dir=builds_folder()) as outer,
    ):
        (folder := Path(outer, "entry")).mkdir()
        yield folder
        sizes = {str(file.relative_to(folder)): file.stat().st_size for file in folder.rglob("*") if file.is_file()}
        (folder / _LABEL).write_bytes(msgspec.json.encode(_Label(about.encode(errors="replace").decode(), sizes)))
        shutil.rmtree(entry, ignore_errors=True)
        folder.rename(entry)


@contextlib.contextmanager
def locked(progress: Progress) -> Iterator[int]:
    """Yields a descriptor for a build's programs to inherit. Then even those of a killed lab hold the next one off."""
    import fcntl

    with file_errors("write", builds_folder(), NO_ROOM):
        builds_folder().mkdir(parents=True, exist_ok=True)
        file = (builds_folder() / "lock").open("ab")
    with file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                progress.stage("Waiting for another build to finish", 0, 1)
                time.sleep(_POLL_S)
        yield file.fileno()


def entries() -> list[Entry]:
    """The one that was used last comes first."""
    found = []
    for kind in (*KINDS, _UNFINISHED):
        for folder in builds_folder().glob(f"{kind}-*"):
            with contextlib.suppress(FileNotFoundError):  # a build is at work
                size = sum(file.lstat().st_size for file in folder.rglob("*") if not file.is_dir())
                used = datetime.datetime.fromtimestamp(folder.stat().st_mtime)
                found.append(Entry(kind, _about(folder), size, used, folder))
    return sorted(found, key=lambda entry: entry.used, reverse=True)


def prune(days: float, progress: Progress) -> list[Entry]:
    """Removes what has not been used for so long, and gives that."""
    with locked(progress):
        age = {entry: (datetime.datetime.now() - entry.used).total_seconds() / 86400 for entry in entries()}
        old = [entry for entry in age if age[entry] >= days or entry.kind == _UNFINISHED]
        for entry in old:
            discard(entry.folder)
    return old


def discard(folder: Path) -> None:
    """It is renamed first, so that an interrupt leaves nothing that could pass for it."""
    with file_errors("remove", folder):
        shutil.rmtree(folder.rename(folder.with_name(f"{_UNFINISHED}-{time.time_ns()}")))


def _about(folder: Path) -> str:
    try:
        return msgspec.json.decode((folder / _LABEL).read_bytes(), type=_Label).about
    except (OSError, msgspec.DecodeError):
        return ""


def _remove_unfinished() -> None:
    for folder in builds_folder().glob(f"{_UNFINISHED}-*"):
        shutil.rmtree(folder, ignore_errors=True)
