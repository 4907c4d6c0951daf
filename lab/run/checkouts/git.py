"""What the lab asks of a user's repository. None of these commands writes to it."""

import io
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lab.errors import InputError, SetupError, shown

EXECUTABLE, LINK = "100755", "120000"
SHORT = 9  # letters of a commit's name
_TRUNKS = [f"{remote}{name}" for remote in ("upstream/", "origin/", "") for name in ("master", "main")]
_SET_BY_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class Commit(NamedTuple):
    id: str
    subject: str

    def __str__(self) -> str:
        return f"{self.id[:SHORT]} ({self.subject})"


class Blob(NamedTuple):
    path: str
    mode: str
    id: str
    size: int


def is_tracked(folder: Path) -> bool:
    """A folder that only lies inside some repository is not."""
    try:
        return bool(_git(folder, "ls-files", "--", "CMakeLists.txt"))
    except (InputError, SetupError):
        return False


def commit_of(folder: Path, ref: str) -> str:
    _git(folder, "rev-parse", "--git-dir")
    if not (found := _commit_or_none(folder, ref)):
        raise InputError(f"{folder} has no commit, branch or tag {shown(ref)}; fetch it, or name another")
    return found


def head_of(folder: Path) -> str | None:
    return _commit_or_none(folder, "HEAD") if is_tracked(folder) else None


def merge_base(folder: Path, ref: str, trunk: str | None) -> str:
    """With no trunk named, it is the latest that it shares with any usual one. The branch at hand counts last."""
    head = commit_of(folder, ref)
    if trunk is None:
        branch = _git(folder, "rev-parse", "--abbrev-ref", ref).decode().strip()
        found = {name: commit for name in _TRUNKS if (commit := _commit_or_none(folder, name))}
        trunks = [commit for name, commit in found.items() if name != branch] or list(found.values())
        if not trunks:
            raise InputError(f"{folder} has no branch master or main; name the one that it goes into with --base")
    else:
        trunks = [commit_of(folder, trunk)]
    try:
        return _git(folder, "merge-base", head, *trunks).decode().strip()
    except InputError:
        raise InputError(f"{ref[:SHORT]} has no history in common with {trunk or 'master'}; fetch all of it") from None


def history(folder: Path, first: str, last: str) -> list[Commit]:
    """Follows first parents, so a merge stands for all that it brings. Both ends are included."""
    if first == last or _git(folder, "rev-list", "-1", first, f"^{last}"):
        raise InputError(f"{first[:SHORT]} does not come before {last[:SHORT]}; name the older commit first")
    listing = ("rev-list", "--first-parent", "--reverse", "--format=%s")
    text = _git(folder, *listing, "-1", first) + _git(folder, *listing, last, f"^{first}")
    entries = (f"\n{text.decode(errors='replace')}").split("\ncommit ")[1:]
    return [Commit(id, subject.strip()) for id, _, subject in (entry.partition("\n") for entry in entries)]


def working_files(folder: Path) -> list[str]:
    """Lists those that are tracked, and those that are new and not ignored."""
    return _paths(_git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard"))


def blobs_at(folder: Path, commit: str) -> Iterator[Blob]:
    for entry in _paths(_git(folder, "ls-tree", "-r", "-z", "--long", commit)):
        about, _, path = entry.partition("\t")
        mode, kind, id, size = about.split()
        if kind == "blob":
            yield Blob(path, mode, id, int(size))


def contents_of(folder: Path, blobs: list[Blob]) -> Iterator[bytes]:
    answer = io.BytesIO(_git(folder, "cat-file", "--batch", given="".join(f"{blob.id}\n" for blob in blobs).encode()))
    for blob in blobs:
        if answer.readline().endswith(b"missing\n"):
            raise InputError(f"{folder} lacks the contents of {blob.path} at that commit; fetch them")
        yield answer.read(blob.size + 1)[:-1]


def _commit_or_none(folder: Path, ref: str) -> str | None:
    try:
        found = _git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    except InputError:
        return None
    return found.decode().strip() if found.strip().isalnum() else None


def _paths(listing: bytes) -> list[str]:
    return [os.fsdecode(path) for path in listing.split(b"\0") if path]


def _git(folder: Path, *arguments: str, given: bytes = b"") -> bytes:
    environment = {name: value for name, value in os.environ.items() if name not in _SET_BY_A_HOOK}
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", "-C", folder, *arguments],
            input=given,
            capture_output=True,
            env=environment,
            start_new_session=True,  # or interrupting a cell would end a panel's git
        )
    except FileNotFoundError:
        raise SetupError("git was not found; install it, or use a tree as it stands, with no ref") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")
        raise InputError(f"git cannot read {folder}: {said}")
    return done.stdout
