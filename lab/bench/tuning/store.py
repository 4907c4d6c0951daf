"""Tuning files: JSON Lines, one problem a line. docs/tuning.md describes the format."""

import dataclasses
import functools
import json
import math
import os
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import platformdirs

from lab.errors import LabWarning, UnsupportedError
from lab.files import DATA, as_path, file_errors, require_writable, write_atomically
from lab.gpu.compiler import compile_shader
from lab.gpu.facts import DeviceFacts
from lab.gpu.work import Kernel
from lab.kernels import fragment, matvec
from lab.kernels.plan import Plan
from lab.kernels.planner import AUTO, PATHS, make_plan
from lab.kernels.problem import Problem
from lab.kernels.variant import Tile, Variant
from lab.version import __version__

FORMAT = 1
SHIPPED = DATA / "tuning"
_SETUPS = {"fragment": fragment.Setup, "matvec": matvec.Setup}


@dataclass(frozen=True)
class Entry:
    """How far the search for one problem has got, on one device and driver."""

    device: str
    driver: str
    problem: Problem
    winner: Variant
    pipelines: tuple[str, ...]  # the winner's hashes
    time_us: float
    planned_us: float | None  # the planner's choice, timed in turn with the winner; None if that was wrong
    tried: dict[str, float | None]  # a rough time for each candidate's fingerprint; None if it was wrong
    date: str

    @property
    def key(self) -> tuple[str, str, Problem]:
        return self.device, self.driver, self.problem


def device_slug(name: str) -> str:
    return re.sub(r"\W+", "-", name.lower()).strip("-")


def own_file(facts: DeviceFacts) -> Path:
    """Among the user's data, not in the cache: it took time on the device, and cannot be had again without it."""
    folder = os.environ.get("LAB_TUNING_DIR") or platformdirs.user_data_path("vulkan-matmul-lab") / "tuning"
    return as_path(folder).absolute() / f"{device_slug(facts.name)}.jsonl"


def pipeline_hashes(*kernels: Kernel) -> tuple[str, ...]:
    return tuple(kernel.digest(compile_shader(kernel.shader)) for kernel in kernels)


def choose_plan(problem: Problem, variant: Variant, facts: DeviceFacts) -> Plan:
    """The planner's plan, unless the variant leaves the choice open and a winner is on file."""
    if variant.open_to_choice and variant.tuning and (entry := find_entry(problem, facts)):
        return dataclasses.replace(make_plan(problem, entry.winner, facts), tuned=True)
    return make_plan(problem, variant, facts)


def find_entry(problem: Problem, facts: DeviceFacts) -> Entry | None:
    """The user's own, or else one that came with the lab."""
    shipped = SHIPPED / f"{device_slug(facts.name)}.jsonl"
    return _valid_entry(own_file(facts), problem, facts) or _valid_entry(shipped, problem, facts)


def _valid_entry(file: Path, problem: Problem, facts: DeviceFacts) -> Entry | None:
    """A winner holds only for the very pipelines that were checked and timed."""
    entry = read_entries(file).get((facts.name, facts.driver, problem))
    try:
        holds = entry and pipeline_hashes(*make_plan(problem, entry.winner, facts).kernels) == entry.pipelines
        return entry if holds else None
    except UnsupportedError:
        return None


def read_entries(file: Path) -> dict[tuple[str, str, Problem], Entry]:
    """A file that cannot be used costs speed, never a result."""
    try:
        return _parse(file, file.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        warnings.warn(f"cannot read {file} ({error.strerror}), so its tuning is ignored", LabWarning, stacklevel=2)
        return {}


def prepare_file(file: Path) -> None:
    remedy = "set LAB_TUNING_DIR to a folder of yours"
    with file_errors("write", file, remedy):
        file.parent.mkdir(parents=True, exist_ok=True)
    require_writable(file, remedy)


def save_entry(file: Path, entry: Entry) -> None:
    """Replaces that problem's line. Every other line stays as it is, even one that this lab cannot read."""
    line = json.dumps(_as_record(entry), separators=(",", ":")).encode()
    start = line[: line.index(b',"winner":')]
    with file_errors("write", file), filelock.FileLock(file.with_name(f".{file.name}.lock")):
        others = [old for old in file.read_bytes().splitlines() if not old.startswith(start)] if file.exists() else []
        write_atomically(file, b"\n".join([*others, line, b""]))


@functools.lru_cache(4)
def _parse(file: Path, content: bytes) -> dict[tuple[str, str, Problem], Entry]:
    entries, unread = {}, []
    for number, line in enumerate(content.splitlines(), 1):
        try:
            if line.strip():
                entry = _as_entry(json.loads(line))
                entries[entry.key] = entry
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            unread.append(number)
    if unread:
        warnings.warn(
            f"{file}: ignored what is damaged or from a newer lab, on line {', '.join(map(str, unread[:10]))}; "
            "upgrade the lab, or delete that and tune again",
            LabWarning,
            stacklevel=2,
        )
    return entries


def _as_record(entry: Entry) -> dict[str, Any]:
    winner = entry.winner
    choice = vars(winner.setup) if winner.setup else {"tile": winner.tile, "split_k": winner.split_k}
    return {
        "format": FORMAT,
        "device": entry.device,
        "driver": entry.driver,
        "problem": vars(entry.problem),
        "winner": {"path": winner.path, **choice},
        **{name: getattr(entry, name) for name in ("pipelines", "time_us", "planned_us", "tried", "date")},
        "lab_version": __version__,
    }


def _as_entry(record: dict[str, Any]) -> Entry:
    choice = dict(record["winner"])
    path = choice.pop("path")
    numbers = list(choice.values()) if path in _SETUPS else [*choice["tile"], choice["split_k"]]
    least = 0 if path in _SETUPS else 1
    if record["format"] != FORMAT or path not in PATHS or not all(isinstance(x, int) and x >= least for x in numbers):
        raise ValueError
    if not all(0 < us < math.inf for us in (record["time_us"], record["planned_us"] or 1)):
        raise ValueError
    if path in _SETUPS:
        winner = Variant(AUTO, path, setup=_SETUPS[path](**choice))
    else:
        winner = Variant(AUTO, path, tile=Tile(*choice["tile"]), split_k=choice["split_k"])
    return Entry(
        device=record["device"],
        driver=record["driver"],
        problem=Problem(**record["problem"]),
        winner=winner,
        pipelines=tuple(record["pipelines"]),
        time_us=float(record["time_us"]),
        planned_us=record["planned_us"] and float(record["planned_us"]),
        tried=dict(record["tried"]),
        date=record["date"],
    )
