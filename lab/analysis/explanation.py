"""What one measurement's record says about its time: the facts, and a paragraph made from them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from lab.analysis.causes import k_of_padding, rows_of_padding
from lab.analysis.passes import pass_times_us, passes_of, pipeline_names, registers_of
from lab.analysis.stacks import about_its_tiles, about_the_stack, occupied_columns, stack_hover
from lab.plurals import counted
from lab.spec import Problem, Record, Tiling
from lab.spec.precision import without_precision

_PASS_TEXT = {
    "group": "grouping the tokens",
    "convert": "converting B",
    "quantise": "quantising B",
    "convert A": "converting A",
    "reduce": "adding the parts of K",
}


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
    if tiling and record.problem.experts:
        workgroups = round(tiling.rows * occupied_columns(record) * tiling.splits)
    return Waves(workgroups, cores) if cores and workgroups else None


def sharing_of_k(tiling: Tiling) -> str:
    if tiling.streams:
        return f"K streamed over {counted(tiling.streams, 'workgroup')}"
    return f"K split {tiling.splits} ways" if tiling.splits > 1 else ""


def hover_lines(record: Record) -> list[str]:
    """Says in brief how the work was shared out, and which switches took part."""
    plan, lines = record.plan, []
    if record.problem.stack:
        lines += stack_hover(record)
    elif tiling := plan.tiling:
        kinds = {"full": tiling.full, "narrow": tiling.narrow, "clamped": tiling.clamped}
        counts = ", ".join(f"{count} {kind}" for kind, count in kinds.items() if count)
        padding = {"rows": tiling.padded_rows(record.problem), "of K": tiling.padded_k(record.problem)}
        more = "".join(f", {count} {what}" for what, count in padding.items() if count)
        lines.append(f"{tiling.tile} tiles: {counts}; {tiling.wasted_columns} columns{more} wasted")
        lines += [sharing] if (sharing := sharing_of_k(tiling)) else []
    if record.peer:
        lines.append(f"{record.peer}, library {record.peer.hash}")
        lines += [names] if (names := pipeline_names(record)) else []
    elif plan.tuned:
        lines.append("chosen by tuning")
    elif record.variant.acting or without_precision(record.label) != record.variant.path:
        lines.append(f"switches that acted: {', '.join(record.variant.acting) or 'none'}")
    if plan.submissions > 1:
        lines.append(f"cut into {plan.submissions} submissions")
    if record.floor and record.time_us:
        lines.append(f"{record.floor[1] / record.time_us.value:.0%} of the {record.floor[0]} limit")
    return lines


def sentences(record: Record, along: str) -> Iterator[str]:
    place, path, time_us = f"{along}={record.problem.size(along)}", str(record.peer or record.plan.path), record.time_us
    on_path = "" if path == without_precision(record.label) else f" on {path}"
    if time_us:
        rate = f"{record.flops / time_us.value / 1e6:.3g} TFLOPS"
        yield f"At {place}, {record.label} takes {time_us.value:,.1f} µs{on_path} ({rate})."
    else:
        yield f"At {place}, {record.label} is wrong{on_path}, and has no time: {record.error}."
    if names := pipeline_names(record):
        registers = registers_of(record)
        yield f"It ran {names}" + (f", and the matmul takes {registers} registers." if registers else ".")
    problem = record.problem
    if record.plan.quantises_b and record.nmse is not None:
        yield f"B is quantised to 8 bits first, and the result has an NMSE of {record.nmse:.1e}."
    yield from about_the_stack(record) if problem.stack else ()
    if tiling := record.plan.tiling:
        yield from about_its_tiles(record, tiling) if problem.stack else _about_tiles(record, tiling)
        yield from _padding_of_a(tiling, problem) if problem.stack else ()
    elif record.plan.passes:
        of_b = "one row of B" if problem.experts else "some rows of B" if problem.heads else "all of B"
        yield f"It has no tiles: each of {_workgroups(record):,} workgroups takes a few rows of A, and {of_b}."
        yield from ["Nothing is grouped, so an expert is read again for each of its rows."] if problem.experts else ()
    else:
        yield "It plans for itself, so its tiles and passes are not known."
    if waves := waves_of(record):
        in_last = "busy" if waves.count == 1 else "busy in the last"
        yield (
            f"{counted(waves.workgroups, 'workgroup')} on {waves.cores} cores make {counted(waves.count, 'wave')}, "
            f"with {waves.busy_in_last} of the cores {in_last}."
        )
    times_us = pass_times_us(record)
    total_us = sum(times_us.values())
    if others := [
        f"{text} takes {us / total_us:.0%}" for name, text in _PASS_TEXT.items() if (us := times_us.get(name))
    ]:
        yield f"Of the time, {' and '.join(others)}."
    if spilled := sum(step.spilled_bytes or 0 for step in passes_of(record)):
        yield f"Its registers overflow into memory, by {spilled:,} bytes."
    if time_us and (floor := record.floor):
        yield f"The limit here is {floor[0]}, and it reaches {floor[1] / time_us.value:.0%} of that."


def _padding_of_a(tiling: Tiling, problem: Problem) -> Iterator[str]:
    if tiling.padded_rows(problem):
        yield f"Along m, {rows_of_padding(tiling, problem)}."
    if tiling.padded_k(problem):
        yield f"Along k, {k_of_padding(tiling, problem)}."


def _about_tiles(record: Record, tiling: Tiling) -> Iterator[str]:
    problem, wasted, width = record.problem, tiling.wasted_columns, tiling.last_width
    split = f", with {sharing}" if (sharing := sharing_of_k(tiling)) else ""
    grid = f"{counted(tiling.rows, 'row')} and {counted(tiling.columns, 'column')}"
    yield f"It runs {grid} of {tiling.tile} tiles{split}."
    if (matmul := record.plan.matmul) and matmul.shader == "fragment_sliced.comp":
        yield "A tile's subgroups share out K, so one pass does everything."
        if (places := matmul.constants.get("TN", width)) != width:
            yield f"The tile uses {width} of the {places} places for tokens in each multiply."
            yield from _padding_of_a(tiling, problem)
            return
    if matmul and tiling.rounds:
        yield f"Each workgroup keeps its share of B in registers, and takes up to {counted(tiling.rounds, 'tile')}."
        yield "Together they read A in order, and one pass does everything."
        if (places := int(matmul.constants.get("TILES_N", 1)) * int(matmul.constants.get("TN", width))) != width:
            yield f"The last column uses {width - wasted} of the {places} places for tokens in each multiply."
            yield from _padding_of_a(tiling, problem)
            return
    elif matmul and matmul.shader == "fragment_resident.comp":
        yield "Each workgroup keeps its share of B in shared memory, so one pass does everything."
    elif matmul and "MEMBERS" in matmul.constants:
        yield "The workgroups that split a tile's K add up their own parts, so no pass has to."
    narrow = f" runs narrow, {width} wide, and" if tiling.narrow else ""
    padding = [f"the last column{narrow} holds {counted(width - wasted, 'token')} in {width} places"] if wasted else []
    padding += [rows_of_padding(tiling, problem)] if tiling.padded_rows(problem) else []
    padding += [k_of_padding(tiling, problem)] if tiling.padded_k(problem) else []
    if not wasted:
        yield f"The last column{narrow} is full, so no token is padding."
    if padding:
        outputs = sum(len(region.rows) * len(region.tokens) for region in tile_regions(record))
        share = 1 - problem.m * problem.n * problem.k / (outputs * (problem.k + tiling.padded_k(problem)))
        said = ", and ".join(padding)
        amount = f"{share:.0%}" if share >= 0.005 else "under 1%"
        yield f"{said[0].upper()}{said[1:]}, so {amount} of all the arithmetic is padding."
    if tiling.clamped:
        edges = {"A": tiling.padded_rows(problem), "B": tiling.last_column_is_clamped, "K": tiling.padded_k(problem)}
        over = " or ".join(name for name, ragged in edges.items() if ragged)
        yield f"{counted(tiling.clamped, 'tile')} over the edge of {over} must check bounds."


def _workgroups(record: Record) -> int:
    return math.prod(record.plan.matmul.groups) if record.plan.matmul else 0
