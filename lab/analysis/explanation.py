"""What one measurement's record says about its time: the facts, and a paragraph made from them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from lab.plurals import counted
from lab.spec import MATMUL, Record, Tiling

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


def tile_regions(record: Record) -> list[Region]:
    """Where K is split, a tile is shown as its first part runs."""
    if not (tiling := record.plan.tiling):
        return []
    tile_m, tile_n, _ = tiling.tile
    last_column, all_rows = (tiling.columns - 1) * tile_n, tiling.rows * tile_m
    whole_rows = record.problem.m // tile_m * tile_m if tiling.clamped else all_rows
    unclamped_rows = whole_rows if tiling.full or tiling.narrow else 0
    last_kind = "clamped" if tiling.last_column_is_clamped else "narrow" if tiling.narrow else "full"
    regions = [
        Region("full", range(unclamped_rows), range(last_column)),
        Region(last_kind, range(unclamped_rows), range(last_column, last_column + tiling.last_width)),
        Region("clamped", range(unclamped_rows, all_rows), range(last_column + tile_n)),
    ]
    return [region for region in regions if region.rows and region.tokens]


def waves_of(record: Record) -> Waves | None:
    cores, tiling = record.device.cores, record.plan.tiling
    workgroups = tiling.workgroups if tiling else _workgroups(record)
    return Waves(workgroups, cores) if cores and workgroups else None


def passes_frame(record: Record) -> pd.DataFrame:
    frame = pd.DataFrame(_passes(record), columns=_Pass._fields).rename(columns={"name": "pass"})
    return frame.astype(dict.fromkeys(_Pass._fields[3:], "Int64"))


def _passes(record: Record) -> list[_Pass]:
    """Shared memory is the driver's figure where it gives one, and otherwise the planner's."""
    statistics = {pipeline.step: pipeline.statistics for pipeline in record.pipelines}
    rows, times_us = [], _pass_times_us(record)
    for step in record.plan.passes:
        known = statistics.get(step.name, {})
        planned = record.plan.shared_bytes if step.name == MATMUL else None
        registers, shared, spilled = (
            next((int(known[name]) for name in names if name in known), otherwise)
            for names, otherwise in ((_REGISTERS, None), (_SHARED_BYTES, planned), (_SPILLED_BYTES, None))
        )
        time_us = times_us.get(step.name, math.nan)
        rows.append(_Pass(step.name, step.shader, time_us, math.prod(step.groups), registers, shared, spilled))
    return rows


def _pass_times_us(record: Record) -> dict[str, float]:
    """Shares the whole time out among the passes, whose own times each hold the cost of a timestamp too."""
    if not (record.time_us and sum(record.pass_us.values())):
        return {}
    scale = record.time_us.value / sum(record.pass_us.values())
    return {name: us * scale for name, us in record.pass_us.items()}


def hover_lines(record: Record) -> list[str]:
    """Says in brief how the work was shared out, and which switches took part."""
    plan, lines = record.plan, []
    if tiling := plan.tiling:
        kinds = {"full": tiling.full, "narrow": tiling.narrow, "clamped": tiling.clamped}
        counts = ", ".join(f"{count} {kind}" for kind, count in kinds.items() if count)
        lines.append(f"{tiling.tile} tiles: {counts}; {tiling.wasted_columns} columns wasted")
        lines += [f"K split {tiling.splits} ways"] if tiling.splits > 1 else []
    if record.peer:
        lines.append(f"{record.peer}, library {record.peer.hash}")
    elif plan.tuned:
        lines.append("chosen by tuning")
    elif record.variant.acting or record.label != record.variant.path:
        lines.append(f"switches that acted: {', '.join(record.variant.acting) or 'none'}")
    if plan.submissions > 1:
        lines.append(f"cut into {plan.submissions} submissions")
    if record.floor and record.time_us:
        lines.append(f"{record.floor[1] / record.time_us.value:.0%} of the {record.floor[0]} limit")
    return lines


def sentences(record: Record) -> Iterator[str]:
    n, path, time_us = record.problem.n, str(record.peer or record.plan.path), record.time_us
    on_path = "" if path == record.label else f" on {path}"
    if time_us:
        rate = f"{record.flops / time_us.value / 1e6:.3g} TFLOPS"
        yield f"At n={n}, {record.label} takes {time_us.value:,.1f} µs{on_path} ({rate})."
    else:
        yield f"At n={n}, {record.label} is wrong{on_path}, and has no time: {record.error}."
    if record.plan.tiling:
        yield from _about_tiles(record.plan.tiling, n)
    elif record.plan.passes:
        yield f"It has no tiles: each of {_workgroups(record):,} workgroups takes a few rows of A, and all of B."
    else:
        yield "It plans for itself, so its tiles and passes are not known."
    if waves := waves_of(record):
        in_last = "busy" if waves.count == 1 else "busy in the last"
        yield (
            f"{counted(waves.workgroups, 'workgroup')} on {waves.cores} cores make {counted(waves.count, 'wave')}, "
            f"with {waves.busy_in_last} of the cores {in_last}."
        )
    times_us = _pass_times_us(record)
    total_us = sum(times_us.values())
    if others := [
        f"{text} takes {us / total_us:.0%}" for name, text in _PASS_TEXT.items() if (us := times_us.get(name))
    ]:
        yield f"Of the time, {' and '.join(others)}."
    if spilled := sum(step.spilled_bytes or 0 for step in _passes(record)):
        yield f"Its registers overflow into memory, by {spilled:,} bytes."
    if time_us and (floor := record.floor):
        yield f"The limit here is {floor[0]}, and it reaches {floor[1] / time_us.value:.0%} of that."


def _about_tiles(tiling: Tiling, n: int) -> Iterator[str]:
    split = f", with K split {tiling.splits} ways" if tiling.splits > 1 else ""
    wasted, width = tiling.wasted_columns, tiling.last_width
    yield f"It runs {counted(tiling.columns, 'column')} of {tiling.tile} tiles{split}."
    narrow = f" runs narrow, {width} wide, and" if tiling.narrow else ""
    if wasted:
        yield (
            f"The last column{narrow} holds {counted(width - wasted, 'token')} in {width} places, "
            f"so {wasted / (n + wasted):.0%} of all the arithmetic is padding."
        )
    else:
        yield f"The last column{narrow} is full, so no token is padding."
    if tiling.clamped:
        edge = "B" if tiling.last_column_is_clamped else "A"
        yield f"{counted(tiling.clamped, 'tile')} over the edge of {edge} must check bounds."


def _workgroups(record: Record) -> int:
    return math.prod(record.plan.matmul.groups) if record.plan.matmul else 0
