"""A small project of the lab's own that builds and runs as llama.cpp does, with a history to bisect."""

import os
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from lab.errors import FileError, SetupError
from lab.files import DATA, file_errors
from lab.quants.random_model import write_empty_matrix
from lab.run.checkouts.snapshot import Snapshot, snapshot_of
from lab.spec.variant import Tree

_SOURCE = DATA / "practice"
_DECODERS = "ggml/src/ggml-vulkan/vulkan-shaders/decoders.glsl"
_BACKEND = "ggml/src/ggml-vulkan/ggml-vulkan.c"
_ONE_LOAD = "    int level = bitfieldExtract(int(byte_of(row, block + 2 + i % 32)), 0, 8);\n"
_BIT_BY_BIT = """    int level = 0;
    for (uint bit = 0; bit < 8; bit++) {
        level += (bit == 7 ? -128 : 1 << bit) * int(byte_of(row, block + 2 + (i + bit * p.k) % 32) >> bit & 1);
    }
"""
# Each is a subject, a file, and a text with what replaces it.
_HISTORY = (
    ("Say how a block of q4_0 lies", _DECODERS, "// q4_0\n", "// q4_0: a half, then 32 nibbles\n"),
    ("Name the queue's priority", _BACKEND, "&(float){1}", "&priority"),
    ("Put the priority back, since it was never declared", _BACKEND, "&priority", "&(float){1}"),
    ("Read the sign of q8_0 by hand", _DECODERS, _ONE_LOAD, _BIT_BY_BIT),
    ("Say how a block of q8_0 lies", _DECODERS, "// q8_0\n", "// q8_0: a half, then 32 bytes\n"),
    ("Mention the history", "README.md", "It is not llama.cpp", "It has a history. It is not llama.cpp"),
)
_FIRST_TAG = "v1"
_TIMED_BY_ITS_BENCH = "q8_0", 128, 256


def practice_snapshot() -> Snapshot:
    """It has no commit, even where the lab itself lies in a repository."""
    return replace(snapshot_of(Tree(str(_SOURCE))), commit=None, edited=False)


def write_practice_tree(folder: Path) -> None:
    with file_errors("write", folder):
        if (folder / _DECODERS).is_file():
            return
        if folder.exists():
            raise FileError(f"{folder} exists, and is no practice tree; name a new folder")
        with tempfile.TemporaryDirectory(dir=folder.absolute().parent) as outer:
            practice_snapshot().write_into(tree := Path(outer, "tree"))
            write_empty_matrix(tree / "model.gguf", "Practice", *_TIMED_BY_ITS_BENCH)
            _git(tree, "init")
            _git(tree, "symbolic-ref", "HEAD", "refs/heads/master")
            commit_all(tree, "Multiply four types")
            _git(tree, "tag", _FIRST_TAG)
            for subject, file, old, new in _HISTORY:
                (tree / file).write_text((tree / file).read_text().replace(old, new))
                commit_all(tree, subject)
            tree.rename(folder)


def commit_all(tree: Path, subject: str) -> None:
    _git(tree, "add", "--all")
    _git(tree, "-c", "user.name=matmul-lab", "-c", "user.email=", "commit", "--allow-empty", "--message", subject)


def _git(tree: Path, *arguments: str) -> None:
    """The user's own settings could ask for a signature, or run hooks."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    try:
        subprocess.run(["git", "-C", tree, *arguments], env=environment, capture_output=True, check=True)
    except FileNotFoundError:
        raise SetupError("the practice tree needs git, which was not found; install it") from None
    except subprocess.CalledProcessError as error:
        raise FileError(f"git cannot write the practice tree: {error.stderr.decode(errors='replace')}") from None
