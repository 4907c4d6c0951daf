"""A source tree, as users name it."""

import contextlib
import copy
import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from lab.errors import FileError, InputError, one_of, shown
from lab.files import FileName, as_path, can_write_in, file_errors
from lab.run.checkouts import git
from lab.run.checkouts.building import build
from lab.run.checkouts.hooking import source_to_build
from lab.run.checkouts.practice import write_practice_tree
from lab.run.checkouts.snapshot import snapshot_of, top_of
from lab.run.ggml.builds import BACKENDS
from lab.run.progress import ProgressBar
from lab.spec.variant import Tree

_PROGRAMS = {"llama-server": "tools/server/", "llama-cli": "tools/cli/", "llama-bench": "tools/llama-bench"}


class Checkout:
    """This is a source tree of llama.cpp or ggml, as it stands when it is used, or at a git ref. It is only read."""

    def __init__(self, folder: FileName, ref: str | None = None) -> None:
        self.folder, self.ref = top_of(as_path(folder).resolve()), ref
        if ref is not None and not (isinstance(ref, str) and ref.strip() and ref.isprintable()):
            raise InputError(f"a ref is the name of a commit, a branch or a tag, not {shown(ref)}")
        self.commit = None if ref is None else git.commit_of(self.folder, ref.strip())
        self.kernels: Path | None = None

    @classmethod
    def practice(cls, folder: FileName) -> "Checkout":
        """Writes a small stand-in for llama.cpp with a short history, which builds in seconds, unless it is there."""
        write_practice_tree(as_path(folder))
        return cls(folder)

    def at(self, ref: str) -> "Checkout":
        other = Checkout(self.folder, ref)
        return other.with_kernels(self.kernels) if self.kernels else other

    def with_kernels(self, bundle: FileName) -> "Checkout":
        """Its builds offer each matmul to that bundle first. A tree that cannot take one is refused now."""
        other = copy.copy(self)
        other.kernels = as_path(bundle).absolute()
        source_to_build(other._tree)
        return other

    def build(
        self, backend: str = "vulkan", programs: str | Iterable[str] | None = None, out: FileName | None = None
    ) -> Path:
        """Gives the folder of its libraries and programs: one in the lab's cache, or else a copy at `out`.

        With kernels, the programs are by default llama-server, llama-cli and llama-bench.
        """
        backend, source = one_of("backend", backend, BACKENDS), source_to_build(self._tree)
        targets = (self._usual_programs if self.kernels else []) if programs is None else _targets(programs)
        copied = None if out is None else _new_folder(out)
        with contextlib.closing(ProgressBar()) as progress:
            folder = build(source, backend, progress, targets).folder
        return _copied(folder, copied) if copied else folder

    def __repr__(self) -> str:
        kernels = f".with_kernels({str(self.kernels)!r})" if self.kernels else ""
        return f"Checkout({str(self.folder)!r})" + ("" if self.ref is None else f".at({self.ref!r})") + kernels

    @property
    def _tree(self) -> Tree:
        return Tree(str(self.folder), self.commit, str(self.kernels) if self.kernels else None)

    @property
    def _usual_programs(self) -> list[str]:
        files = snapshot_of(self._tree).files
        return [name for name, place in _PROGRAMS.items() if any(path.startswith(place) for path in files)]

    @property
    def _own_tree(self) -> Tree:
        """It is for work on ggml's own shaders, which a bundle would stand in for."""
        if self.kernels:
            raise InputError("this works on ggml's own kernels; give the tree without with_kernels")
        return self._tree


def as_checkout(source: "Checkout | FileName") -> Checkout:
    """Takes FOLDER, FOLDER@ or FOLDER@REF too."""
    return source if isinstance(source, Checkout) else checkout_named(source) or Checkout(source)


def checkout_named(source: FileName) -> Checkout | None:
    """Gives None unless it is FOLDER@REF or FOLDER@. A folder's name may hold an @, and so may a ref."""
    if not isinstance(source, str) or "@" not in source or os.path.isdir(as_path(source)):  # noqa: PTH112
        return None
    parts = [(source[:place], source[place + 1 :]) for place, letter in enumerate(source) if letter == "@"]
    folder, ref = next((one for one in reversed(parts) if os.path.isdir(as_path(one[0]))), parts[-1])  # noqa: PTH112
    return Checkout(folder, ref or None)


def _targets(programs: str | Iterable[str]) -> list[str]:
    names = [str(name).strip() for name in (programs.split(",") if isinstance(programs, str) else programs)]
    if odd := [name for name in names if not re.fullmatch(r"\w[\w.+-]*", name)]:
        raise InputError(f"{shown(odd[0])} is no program's name; write it as in llama-server,llama-cli")
    return list(dict.fromkeys(names))


def _new_folder(out: FileName) -> Path:
    with file_errors("write", folder := as_path(out).absolute()):
        if not can_write_in(folder) or (folder.exists() and any(folder.iterdir())):
            raise FileError(f"cannot put a build into {folder}; name a folder of yours that is new or empty")
    return folder


def _copied(built: Path, folder: Path) -> Path:
    with file_errors("write", folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as outer:
            return Path(shutil.copytree(built, Path(outer, "build"), symlinks=True)).rename(folder)
