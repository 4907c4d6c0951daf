"""What one measurement's record says about its time: the facts, and a paragraph made from them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from lab.results.causes import last_column_is_clamped
from lab.results.measurement import Measurement, tile_text
from lab.results.words import counted

_PASS_TEXT = {"convert": "converting B", "convert A": "converting A", "reduce": "adding the parts of K"}
# Drivers name their statistics as they like. These are NVIDIA's, then those of Mesa's and AMD's drivers.
_REGISTERS = ("Register Count", "VGPRs", "numUsedVgprs")
_SHARED_BYTES = ("Shared Memory Size", "LDS size", "ldsUsageSizeInBytes")
_SPILLED_BYTES = ("Local Memory Size", "Scratch size", "scratchMemUsageInBytes")


@dataclass(frozen=True)
class Region:
    """A block of tiles of one kind, as it lies on D."""

    kind: str  # full, narrow or clamped
    rows: range
    tokens: range


@dataclass(frozen=True)
class Waves:
    workgroups: int
    cores: int

    @property
    def count(self) -> int:
        return math.ceil(self.workgroups / self.cores)

    @property
    def busy_in_last(self) -> int:
        return self.workgroups - (self.count - 1) * self.cores


class _Pass(NamedTuple):
    name: str
    shader: str
    time_us: float
    workgroups: int
    registers: int | None
    shared_bytes: int | None
    spilled_bytes: int | None


def tile_regions(measurement: Measurement) -> list[Region]:
    """Where K is split, a tile is shown as its first part runs."""
    if not (tiling := measurement.plan["tiling"]):
        return []
    tile_m, tile_n, _ = tiling["tile"]
    last_column, all_rows = (tiling["columns"] - 1) * tile_n, tiling["rows"] * tile_m
    unclamped_rows = measurement.problem["m"] // tile_m * tile_m if tiling["clamped"] else all_rows
    unclamped_rows *= bool(tiling["full"] + tiling["narrow"])
    last_kind = "clamped" if last_column_is_clamped(tiling) else "narrow" if tiling["narrow"] else "full"
    regions = [
        Region("full", range(unclamped_rows), range(last_column)),
        Region(last_kind, range(unclamped_rows), range(last_column, last_column + tiling["last_width"])),
        Region("clamped", range(unclamped_rows, all_rows), range(last_column + tile_n)),
    ]
    return [region for region in regions if region.rows and region.tokens]


def waves_of(measurement: Measurement) -> Waves | None:
    cores, tiling = measurement.device.get("cores"), measurement.plan["tiling"]
    workgroups = _workgroups(measurement) if not tiling else tiling["rows"] * tiling["columns"] * tiling["splits"]
    return Waves(workgroups, cores) if cores and workgroups else None


def passes_frame(measurement: Measurement) -> pd.DataFrame:
    frame = pd.DataFrame(_passes(measurement), columns=_Pass._fields).rename(columns={"name": "pass"})
    return frame.astype(dict.fromkeys(_Pass._fields[3:], "Int64"))


def _passes(measurement: Measurement) -> list[_Pass]:
    """Shared memory is the driver's figure where it gives one, and otherwise the planner's."""
    statistics = {pipeline["pass"]: pipeline["statistics"] for pipeline in measurement.pipelines}
    rows = []
    for step in measurement.plan["passes"]:
        known = statistics.get(step["name"], {})
        planned = measurement.plan.get("shared_bytes") if step["name"] == "matmul" else None
        registers, shared, spilled = (
            next((int(known[name]) for name in names if name in known), otherwise)
            for names, otherwise in ((_REGISTERS, None), (_SHARED_BYTES, planned), (_SPILLED_BYTES, None))
        )
        time_us = measurement.pass_us.get(step["name"], math.nan)
        rows.append(_Pass(step["name"], step["shader"], time_us, math.prod(step["groups"]), registers, shared, spilled))
    return rows


def paragraph(measurement: Measurement) -> str:
    return " ".join(_sentences(measurement))


def _sentences(measurement: Measurement) -> Iterator[str]:
    n, path, time_us = measurement.problem["n"], measurement.plan["path"], measurement.time_us
    on_path = f" on {path}" * (path != measurement.label)
    if time_us:
        rate = f"{measurement.flops / time_us.value / 1e6:.3g} TFLOPS"
        yield f"At n={n}, {measurement.label} takes {time_us.value:,.1f} µs{on_path} ({rate})."
    else:
        yield f"At n={n}, {measurement.label} is wrong{on_path}, and has no time: {measurement.error}."
    if measurement.plan["tiling"]:
        yield from _about_tiles(measurement)
    elif measurement.plan["passes"]:
        yield f"It has no tiles: each of {_workgroups(measurement):,} workgroups takes a few rows of A, and all of B."
    else:
        yield "It plans for itself, so its tiles and passes are not known."
    if waves := waves_of(measurement):
        in_last = "busy" if waves.count == 1 else "busy in the last"
        yield (
            f"{counted(waves.workgroups, 'workgroup')} on {waves.cores} cores make {counted(waves.count, 'wave')}, "
            f"with {waves.busy_in_last} of the cores {in_last}."
        )
    total_us = sum(measurement.pass_us.values())
    if others := [
        f"{text} takes {us / total_us:.0%}"
        for name, text in _PASS_TEXT.items()
        if (us := measurement.pass_us.get(name))
    ]:
        yield f"Of the time, {' and '.join(others)}."
    if spilled := sum(step.spilled_bytes or 0 for step in _passes(measurement)):
        yield f"Its registers overflow into memory, by {spilled:,} bytes."
    if time_us and (floor := measurement.floor):
        yield f"The limit here is {floor[0]}, and it reaches {floor[1] / time_us.value:.0%} of that."


def _about_tiles(measurement: Measurement) -> Iterator[str]:
    tiling, n = measurement.plan["tiling"], measurement.problem["n"]
    split = f", with K split {tiling['splits']} ways" * (tiling["splits"] > 1)
    wasted, width = tiling["wasted_columns"], tiling["last_width"]
    yield f"It runs {counted(tiling['columns'], 'column')} of {tile_text(tiling['tile'])} tiles{split}."
    narrow = f" runs narrow, {width} wide, and" * bool(tiling["narrow"])
    if wasted:
        yield (
            f"The last column{narrow} holds {counted(width - wasted, 'token')} in {width} places, "
            f"so {wasted / (n + wasted):.0%} of all the arithmetic is padding."
        )
    else:
        yield f"The last column{narrow} is full, so no token is padding."
    if tiling["clamped"]:
        edge = "B" if last_column_is_clamped(tiling) else "A"
        yield f"{counted(tiling['clamped'], 'tile')} over the edge of {edge} must check bounds."


def _workgroups(measurement: Measurement) -> int:
    return sum(math.prod(step["groups"]) for step in measurement.plan["passes"] if step["name"] == "matmul")
