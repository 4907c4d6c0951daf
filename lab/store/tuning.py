"""Tuning files: JSON Lines, one problem a line. docs/tuning.md describes the format."""

import contextlib
import functools
import json
import os
import re
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import filelock
import msgspec
import platformdirs

from lab.errors import LabWarning, UnsupportedError
from lab.files import DATA, as_path, decode_text, file_errors, require_writable, write_atomically
from lab.gpu.compiler import pipeline_hash
from lab.kernels.paths import PATHS
from lab.kernels.planner import make_plan
from lab.spec import AUTO, Chooser, Config, DeviceFacts, Plan, Problem, TileConfig, Variant
from lab.spec.device import Rate
from lab.store.codec import unpacked
from lab.store.formats import LEFT_OUT_OF_A_PROBLEM
from lab.version import __version__

SHIPPED = DATA / "tuning"


@dataclass(frozen=True, kw_only=True)
class Entry:
    """This is how far the search for one problem has got, on one device and driver."""

    format: Literal[1, 2]  # 2 with experts or heads, which an older lab would take for a plain matmul
    device: str
    driver: str
    problem: Problem
    winner: Config
    pipelines: tuple[str, ...]  # the winner's hashes
    time_us: Rate
    planned_us: Rate | None  # the planner's choice, timed in turn with the winner; None if that was wrong
    tried: dict[str, float | None]  # a rough time for each candidate's fingerprint; None if it was wrong
    date: str
    lab_version: str = __version__

    def __post_init__(self) -> None:
        winner = self.winner
        if winner.path not in PATHS or (isinstance(winner, TileConfig) and not (winner.tile and winner.split_k)):
            raise ValueError("the winner is not spelled out")


_Entries = dict[tuple[str, str, Problem], Entry]  # by device, driver and problem


class TuningFiles:
    """Reads each file once, and again only when it has changed, as when another process has tuned."""

    def __init__(self) -> None:
        self._read: dict[Path, tuple[Hashable, _Entries]] = {}

    def winners(self, facts: DeviceFacts) -> "Winners":
        """The user's own come before those that came with the lab."""
        files = own_file(facts), SHIPPED / f"{device_slug(facts.name)}.jsonl"
        return Winners(facts, [self._entries(file) for file in files])

    def _entries(self, file: Path) -> _Entries:
        """A file that cannot be used costs speed, never a result."""
        try:
            status = file.stat()
            version = status.st_ino, status.st_size, status.st_mtime_ns
            if file not in self._read or self._read[file][0] != version:
                self._read[file] = version, read_entries(file)
            return self._read[file][1]
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except OSError as error:
            warnings.warn(f"cannot read {file} ({error.strerror}), so its tuning is ignored", LabWarning, stacklevel=2)
            return {}


class Winners:
    """It holds a device's stored winners for one piece of work, and does not see a shader change meanwhile."""

    def __init__(self, facts: DeviceFacts, files: Sequence[_Entries]) -> None:
        self._facts, self._files = facts, files
        self._hash_of = functools.cache(pipeline_hash)  # a long sweep has few kernels, and a hash reads their sources

    def hashes(self, plan: Plan) -> tuple[str, ...]:
        return tuple(map(self._hash_of, plan.kernels))

    def find(self, problem: Problem) -> tuple[Entry, Plan] | None:
        """A winner holds only for the very pipelines that were checked and timed."""
        for entries in self._files:
            if entry := entries.get((self._facts.name, self._facts.driver, problem)):
                with contextlib.suppress(UnsupportedError):
                    plan = make_plan(problem, Variant(AUTO, entry.winner), self._facts)
                    if self.hashes(plan) == entry.pipelines:
                        return entry, replace(plan, tuned=True)
        return None

    def plan(self, problem: Problem, variant: Variant) -> Plan:
        """Gives the planner's plan, unless the variant leaves the choice open and a winner is on file."""
        found = variant.open_to_choice and variant.chooser is Chooser.TUNING and self.find(problem)
        return found[1] if found else make_plan(problem, variant, self._facts)


def device_slug(name: str) -> str:
    return re.sub(r"\W+", "-", name.lower()).strip("-")


def own_file(facts: DeviceFacts) -> Path:
    """It lies among the user's data, not in the cache, since it cannot be had again without time on the device."""
    folder = os.environ.get("LAB_TUNING_DIR") or platformdirs.user_data_path("vulkan-matmul-lab") / "tuning"
    return as_path(folder).absolute() / f"{device_slug(facts.name)}.jsonl"


def read_entries(file: Path) -> _Entries:
    entries, unread = {}, []
    decoder = msgspec.json.Decoder(Entry, dec_hook=unpacked)
    for number, line in enumerate(decode_text(file.read_bytes()).splitlines(), 1):
        try:
            if line.strip():
                entry = decoder.decode(line)
                entries[entry.device, entry.driver, entry.problem] = entry
        except (ValueError, AttributeError, RecursionError):
            unread.append(number)
    if unread:
        warnings.warn(
            f"{file}: ignored what is damaged or from a newer lab, on line {', '.join(map(str, unread[:10]))}; "
            "upgrade the lab, or delete that and tune again",
            LabWarning,
            stacklevel=2,
        )
    return entries


def prepare_file(file: Path) -> None:
    remedy = "set LAB_TUNING_DIR to a folder of yours"
    with file_errors("write", file, remedy):
        file.parent.mkdir(parents=True, exist_ok=True)
    require_writable(file, remedy)


def save_entry(file: Path, entry: Entry) -> None:
    """Replaces that problem's line. Every other line stays as it is, even one that this lab cannot read."""
    fields = msgspec.to_builtins(entry)
    fields["problem"] = dict(item for item in fields["problem"].items() if item not in LEFT_OUT_OF_A_PROBLEM)
    line = json.dumps(fields, separators=(",", ":"))
    start = line[: line.index(',"winner":')]
    with file_errors("write", file), filelock.FileLock(file.with_name(f".{file.name}.lock")):
        earlier = decode_text(file.read_bytes()).splitlines() if file.exists() else []
        write_atomically(file, "\n".join([*(old for old in earlier if not old.startswith(start)), line, ""]).encode())
