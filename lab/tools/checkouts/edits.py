"""A tree's shaders by their names, and an edit of them as texts, files or a patch."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from lab.errors import FileError, InputError, one_of
from lab.gpu.diffs import applied, unified
from lab.gpu.sources import includes_of
from lab.run.checkouts.snapshot import Snapshot, snapshot_of
from lab.spec.variant import Tree
from lab.tools.workbench.files import DIFF, read_source

_OF_MATMULS = ("mul_m", "quantize_q8_1")
_WATCHED, _POLL_S = (".comp", ".glsl", ".cpp", ".c", ".h"), 0.3


def matmul_shaders(snapshot: Snapshot) -> list[str]:
    """Names the matmuls' own, and all that those include."""
    own = tuple(snapshot.shaders_folder + start for start in _OF_MATMULS)
    paths = snapshot.with_includes(path for path in snapshot.files if path.startswith(own))
    found = [path.removeprefix(snapshot.shaders_folder) for path in paths if snapshot.is_a_shader(path)]
    if not found:
        raise InputError(f"{snapshot.name} has no matmul shaders in {snapshot.shaders_folder}; use a newer tree")
    return sorted(found)


def shader_in(snapshot: Snapshot, name: object) -> str:
    """Takes a name with or without its folders and ending, or that of a copy, as in my-mul_mm.comp. Gives its path."""
    given = PurePosixPath(str(name).strip()).name.removeprefix("my-")
    for path in (snapshot.shaders_folder + given + ending for ending in ("", ".comp", ".glsl")):
        if path in snapshot.files:
            return path
    return snapshot.shaders_folder + one_of("shader", given, matmul_shaders(snapshot))


def with_shaders(snapshot: Snapshot, texts: Mapping[str, str]) -> Snapshot:
    """A shader that the tree lacks must be included by one of the others."""
    included = {name for text in texts.values() for name in includes_of(text) if PurePosixPath(name).name == name}
    paths = {name: snapshot.shaders_folder + name if name in included else shader_in(snapshot, name) for name in texts}
    return snapshot.with_texts({paths[name]: text for name, text in texts.items()})


def with_text(snapshot: Snapshot, text: str, name: str, shader: str | None) -> Snapshot:
    """A diff names its own files, and any other text stands for `shader`, or else for its namesake."""
    if not DIFF.search(text):
        return snapshot.with_texts({shader or shader_in(snapshot, name): text})

    def find(path: PurePosixPath) -> tuple[str, str | None]:
        own = str(PurePosixPath(*path.parts[1:]) if path.parts[0] in ("a", "b") else path)
        if str(path) == os.devnull:
            raise FileError(f"{name} removes a file; apply it, and try the tree itself")
        if path.is_absolute() or ".." in path.parts:
            raise FileError(f"{name} changes {path}, which is outside the tree; make it with `git diff`")
        return own, snapshot.text(own).replace("\r\n", "\n") if own in snapshot.files else None

    return snapshot.with_texts(applied(text, name, find, f"the files of {snapshot.name}"))


def with_file(snapshot: Snapshot, file: Path, shader: str | None) -> Snapshot:
    return with_text(snapshot, read_source(file), str(file), shader)


def patch_of(original: Snapshot, edited: Snapshot) -> str:
    """`git apply` takes it at the top of the tree."""
    return "".join(
        unified(path, *(one.text(path) if path in one.files else None for one in (original, edited)))
        for path in edited.changes_from(original)
    )


def saves_of(tree: Tree, on_waiting: Callable[[], None]) -> Iterator[None]:
    """Yields now, and whenever a file of ggml has been saved and then left alone, since editors save in steps."""
    folder = Path(tree.folder, snapshot_of(tree).ggml, "src")
    tried = seen = _dates_in(folder)
    while True:
        yield
        on_waiting()
        earlier = None
        while seen == tried or seen != earlier:
            time.sleep(_POLL_S)
            earlier, seen = seen, _dates_in(folder)
        tried = seen


def _dates_in(folder: Path) -> dict[Path, int]:
    dates: dict[Path, int] = {}
    for file in folder.rglob("*"):
        with contextlib.suppress(OSError):  # an editor's own files come and go
            dates |= {file: file.stat().st_mtime_ns} if file.suffix in _WATCHED else {}
    return dates
