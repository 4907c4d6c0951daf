"""A source tree, as users name it."""

import contextlib
import os
from pathlib import Path

from lab.errors import InputError, one_of, shown
from lab.files import FileName, as_path
from lab.run.checkouts import git
from lab.run.checkouts.building import build
from lab.run.checkouts.practice import write_practice_tree
from lab.run.checkouts.snapshot import snapshot_of, top_of
from lab.run.ggml.builds import BACKENDS
from lab.run.progress import ProgressBar
from lab.spec.variant import Tree


class Checkout:
    """This is a source tree of llama.cpp or ggml, as it stands when it is used, or at a git ref. It is only read."""

    def __init__(self, folder: FileName, ref: str | None = None) -> None:
        self.folder, self.ref = top_of(as_path(folder).resolve()), ref
        if ref is not None and not (isinstance(ref, str) and ref.strip() and ref.isprintable()):
            raise InputError(f"a ref is the name of a commit, a branch or a tag, not {shown(ref)}")
        self.commit = None if ref is None else git.commit_of(self.folder, ref.strip())

    @classmethod
    def practice(cls, folder: FileName) -> "Checkout":
        """Writes a small stand-in for llama.cpp with a short history, which builds in seconds, unless it is there."""
        write_practice_tree(as_path(folder))
        return cls(folder)

    def at(self, ref: str) -> "Checkout":
        return Checkout(self.folder, ref)

    def build(self, backend: str = "vulkan") -> Path:
        """Gives the folder of its libraries, in the lab's cache. Whatever takes a Checkout does this by itself."""
        with contextlib.closing(ProgressBar()) as progress:
            return build(snapshot_of(self._tree), one_of("backend", backend, BACKENDS), progress).folder

    def __repr__(self) -> str:
        return f"Checkout({str(self.folder)!r})" + ("" if self.ref is None else f".at({self.ref!r})")

    @property
    def _tree(self) -> Tree:
        return Tree(str(self.folder), self.commit)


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
