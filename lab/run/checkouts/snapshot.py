"""A tree's files at one moment, in memory, so that what is built is what was hashed however the user goes on."""

import functools
import hashlib
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from lab.errors import FileError, InputError
from lab.files import file_errors
from lab.gpu.sources import includes_of
from lab.run.checkouts import git
from lab.spec.variant import KERNELS, Tree

_MARKS = {"ggml/": "ggml/include/ggml.h", "": "include/ggml.h"}  # by where ggml lies: in llama.cpp, or alone
_SHADERS, _SHADER_ENDINGS = "src/ggml-vulkan/vulkan-shaders/", (".comp", ".glsl")
_LARGEST_FILE, _LARGEST_TREE = 2**24, 2**30  # bytes. Larger files are models or programs
_PLAIN, _BUILD_FOLDER_MARK = "100644", "CMakeCache.txt"
_PROJECT = re.compile(r'^\s*project\s*\(\s*"?([\w.-]{1,40})', re.MULTILINE | re.IGNORECASE)


class File(NamedTuple):
    mode: str
    content: bytes


@dataclass(frozen=True, eq=False)
class Snapshot:
    folder: Path
    files: Mapping[str, File]
    commit: str | None  # that it is, or was made from
    edited: bool = False
    has_kernels: bool = False

    @property
    def version(self) -> str | None:
        """Names it as `git describe` would, with no folder."""
        described = self.commit and self.commit[: git.SHORT] + ("-dirty" if self.edited else "")
        return f"{described or ''}+{KERNELS}" if self.has_kernels else described

    @property
    def name(self) -> str:
        return " ".join(filter(None, (self.folder.name, self.version)))

    @property
    def project(self) -> str:
        return found[1] if (found := _PROJECT.search(self.text("CMakeLists.txt"))) else "ggml"

    @functools.cached_property
    def ggml(self) -> str:
        return next(place for place, mark in _MARKS.items() if mark in self.files)

    @property
    def shaders_folder(self) -> str:
        return self.ggml + _SHADERS

    def is_a_shader(self, path: str) -> bool:
        return path.startswith(self.shaders_folder) and path.endswith(_SHADER_ENDINGS) and "feature-tests/" not in path

    @property
    def of_the_libraries(self) -> list[str]:
        """Lists the files that can change ggml. Most commits of llama.cpp change none."""
        return [path for path in self.of_the_programs if path.startswith((self.ggml, "cmake/", "CMakeLists.txt"))]

    @property
    def of_the_programs(self) -> list[str]:
        return sorted(path for path in self.files if not path.endswith(".md"))

    def with_includes(self, shaders: Iterable[str]) -> set[str]:
        """Adds all that they may include, under whatever condition."""
        found, pending = set[str](), list(shaders)
        while pending:
            found.add(path := pending.pop())
            included = {posixpath.normpath(f"{path}/../{name}") for name in includes_of(self.text(path))}
            pending += (included & self.files.keys()) - found
        return found

    def names_type(self, type: str) -> bool:
        return f'"{type.lower()}"' in self.text(f"{self.ggml}src/ggml.c").lower()

    def text(self, path: str) -> str:
        return self.files[path].content.decode(errors="replace") if path in self.files else ""

    def digest(self, paths: Iterable[str]) -> str:
        hashes = [(path, hashlib.sha256(self.files[path].content).digest()) for path in paths]
        return hashlib.sha256(ascii(hashes).encode()).hexdigest()

    def changes_from(self, other: "Snapshot") -> list[str]:
        """Lists the files of ggml that differ."""
        paths = sorted({*self.of_the_libraries, *other.of_the_libraries})
        return [path for path in paths if self.files.get(path, (0,))[1:] != other.files.get(path, (0,))[1:]]

    def with_texts(self, texts: Mapping[str, str]) -> "Snapshot":
        """Each file keeps its own line ends."""
        ends = {path: "\r\n" if "\r\n" in self.text(path) else "\n" for path in texts}
        changed = {
            path: File(_PLAIN, text.replace("\r\n", "\n").replace("\n", ends[path]).encode(errors="replace"))
            for path, text in texts.items()
            if text.splitlines() != self.text(path).splitlines()
        }
        return replace(self, files={**self.files, **changed}, edited=self.edited or bool(changed))

    def write_into(self, folder: Path, within: str = "") -> None:
        """Makes the folder equal to it. A file that is already right keeps its date, and so is not built again."""
        wanted = {path: file for path, file in self.files.items() if path.startswith(within)}
        for path in list(_walked(folder)):
            if _read(folder / path) != wanted.get(path):
                (folder / path).unlink()
        for inner, _, _ in os.walk(folder, topdown=False):  # a file may take a folder's place
            if not os.listdir(inner):  # noqa: PTH208
                Path(inner).rmdir()
        for path, (mode, content) in wanted.items():
            if not os.path.lexists(file := folder / path):
                file.parent.mkdir(parents=True, exist_ok=True)
                if mode == git.LINK:
                    file.symlink_to(os.fsdecode(content))
                else:
                    file.write_bytes(content)
                    file.chmod(0o755 if mode == git.EXECUTABLE else 0o644)


def is_a_tree(folder: Path) -> bool:
    return any(os.path.isfile(folder / mark) for mark in _MARKS.values())  # noqa: PTH113 - Path's own can raise


def top_of(folder: Path) -> Path:
    """Takes any folder in a tree. llama.cpp's own ggml/ looks like one, and does not build alone."""
    if not os.path.isdir(folder):  # noqa: PTH112
        raise InputError(f"there is no folder {folder}; name the top of a checkout of llama.cpp or ggml")
    if not (top := next(filter(is_a_tree, (folder, *folder.parents)), None)):
        raise _no_ggml(str(folder))
    return top.parent if top.name == "ggml" and os.path.isfile(top.parent / "CMakeLists.txt") else top  # noqa: PTH113


def snapshot_of(tree: Tree) -> Snapshot:
    """It is the user's own source, without any bundle."""
    folder = Path(tree.folder)
    if tree.commit:
        return Snapshot(folder, _with_ggml(_files_at(folder, tree.commit), f"{folder} at that commit"), tree.commit)
    with file_errors("read", folder):
        files = _with_ggml(_working_files(folder), str(folder))
    head = git.head_of(folder)
    return Snapshot(folder, files, head, edited=bool(head and files != _files_at(folder, head)))


def _with_ggml(files: dict[str, File], where: str) -> dict[str, File]:
    if "CMakeLists.txt" not in files or files.keys().isdisjoint(_MARKS.values()):
        raise _no_ggml(where)
    return files


def _no_ggml(where: str) -> InputError:
    return InputError(
        f"{where} is no tree of llama.cpp or ggml: it needs CMakeLists.txt and {' or '.join(_MARKS.values())}; "
        "name the top of a checkout"
    )


def _files_at(folder: Path, commit: str) -> dict[str, File]:
    blobs = [blob for blob in git.blobs_at(folder, commit) if _is_source(blob.path, blob.size)]
    _require_small(folder, sum(blob.size for blob in blobs))
    contents = git.contents_of(folder, blobs)
    return {blob.path: File(blob.mode, content) for blob, content in zip(blobs, contents, strict=True)}


def _working_files(folder: Path) -> dict[str, File]:
    paths = git.working_files(folder) if git.is_tracked(folder) else list(_walked(folder))
    builds = tuple(path.removesuffix(_BUILD_FOLDER_MARK) for path in paths if path.endswith(f"/{_BUILD_FOLDER_MARK}"))
    found = {path: folder / path for path in paths if not path.startswith(builds)}
    sizes = {path: file.lstat().st_size for path, file in found.items() if file.is_file() or file.is_symlink()}
    sizes = {path: size for path, size in sizes.items() if _is_source(path, size)}
    _require_small(folder, sum(sizes.values()))
    return {path: _read(found[path]) for path in sizes}


def _is_source(path: str, size: int) -> bool:
    return size <= _LARGEST_FILE and not path.endswith(".gguf") and {"..", ".git"}.isdisjoint(PurePosixPath(path).parts)


def _require_small(folder: Path, size: int) -> None:
    if size > _LARGEST_TREE:
        raise FileError(f"{folder} holds over 1 GiB of files that git does not ignore; ignore what is no source")


def _walked(folder: Path) -> Iterator[str]:
    for inner, folders, files in os.walk(folder):
        links = [name for name in folders if Path(inner, name).is_symlink()]
        folders[:] = [name for name in folders if name != ".git"]
        yield from (Path(inner, name).relative_to(folder).as_posix() for name in files + links)


def _read(file: Path) -> File:
    if file.is_symlink():
        return File(git.LINK, os.fsencode(file.readlink()))
    return File(git.EXECUTABLE if file.stat().st_mode & 0o100 else _PLAIN, file.read_bytes())
