"""Tuning files: JSON Lines, one problem a line. docs/tuning.md describes the format."""

import json
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import filelock
import msgspec
import platformdirs

from lab.errors import LabWarning
from lab.files import DATA, as_path, decode_text, file_errors, require_writable, write_atomically
from lab.kernels.paths import PATHS_FOR
from lab.spec import Config, DeviceFacts, Precision, Problem, TileConfig
from lab.spec.device import Rate
from lab.store.codec import unpacked
from lab.store.formats import LEFT_OUT_OF_A_PROBLEM
from lab.version import __version__

SHIPPED = DATA / "tuning"


@dataclass(frozen=True, kw_only=True)
class Entry:
    """This is how far the search for one problem has got, on one device and driver."""

    format: Literal[1, 2, 3]
    device: str
    driver: str
    problem: Problem
    precision: Precision = field(default_factory=Precision)  # that was asked for
    winner: Config
    pipelines: tuple[str, ...]  # the winner's hashes
    time_us: Rate
    planned_us: Rate | None  # the planner's choice, timed in turn with the winner; None if that was wrong
    tried: dict[str, float | None]  # a rough time for each candidate's fingerprint; None if it was wrong
    date: str
    lab_version: str = __version__

    def __post_init__(self) -> None:
        winner = self.winner
        if winner.path not in PATHS_FOR.get(self.precision.activations, ()) or (
            isinstance(winner, TileConfig) and not (winner.tile and winner.split_k)
        ):
            raise ValueError("the winner is not spelled out")


def format_for(problem: Problem, precision: Precision) -> Literal[1, 2, 3]:
    """An older lab must refuse a line that it would take for a plain matmul, or for the usual precision."""
    if precision != Precision():
        return 3
    return 2 if problem.stack else 1


_Entries = dict[tuple[str, str, Problem, Precision], Entry]  # by device, driver and the rest


class TuningFile:
    def __init__(self, file: Path | None = None) -> None:
        """With no file, it is empty."""
        self._curves = defaultdict[tuple[str, Problem, Precision], list[Entry]](list)
        for entry in read_entries(file).values() if file else ():
            self._curves[entry.device, entry.problem.without("n"), entry.precision].append(entry)

    def along_n(self, device: str, problem: Problem, precision: Precision) -> Sequence[Entry]:
        """Lists the entries, of any driver, that differ from the problem in n at most."""
        return self._curves.get((device, problem.without("n"), precision), ())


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
                entries[entry.device, entry.driver, entry.problem, entry.precision] = entry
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
    if entry.precision == Precision():
        del fields["precision"]
    line = json.dumps(fields, separators=(",", ":"))
    start = line[: line.index(',"winner":')]
    with file_errors("write", file), filelock.FileLock(file.with_name(f".{file.name}.lock")):
        earlier = decode_text(file.read_bytes()).splitlines() if file.exists() else []
        write_atomically(file, "\n".join([*(old for old in earlier if not old.startswith(start)), line, ""]).encode())
