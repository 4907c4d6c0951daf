"""Names the cause of a step in time, from the plans on its two sides."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from lab.analysis.stacks import amount, occupied_columns, padding_share
from lab.analysis.vector_kernel import limit_passed
from lab.spec import Problem, Record, Tiling
from lab.spec.record import PassSummary

UNEXPLAINED = "unexplained"
_USUAL_WIDTHS = {512: "a micro-batch", 128: "a column of tiles", 32: "a column of small tiles"}
_FOLLOWS_N = "COLUMNS"  # matvec has a pipeline for each n, and that alone is no change of plan


@dataclass(frozen=True)
class Cause:
    name: str
    detail: str
    slower: bool | None = None  # which way it moves the time; None if it can be either


def causes_of_step(left: Record, right: Record, slower: bool) -> list[Cause]:
    """Lists one at least, weightiest first. A difference that pulls the other way explains nothing."""
    found = differences(left, right)
    if fitting := [cause for cause in found if cause.slower in (None, slower)]:
        return fitting
    if left.log or not (left.plan.passes and right.plan.passes):
        hint = usual_edge(left, right) if slower and not left.problem.stack else ""
        return [Cause(UNEXPLAINED, ("a log has no plan" if left.log else "there is no plan to compare") + hint)]
    if found:
        return [Cause(UNEXPLAINED, "the plans differ only in what would pull the other way")]
    if left.plan.matmul and _FOLLOWS_N in left.plan.matmul.constants:
        return [Cause(UNEXPLAINED, f"the plans differ only in n, for which {left.plan.path} is compiled anew")]
    return [Cause(UNEXPLAINED, "the plans do not differ")]


def usual_edge(left: Record, right: Record) -> str:
    """Gives a hint where there is no plan, and no cause. It is empty if no such edge lies between the two."""
    if left.problem.n == right.problem.n:
        return ""
    for width, what in _USUAL_WIDTHS.items():
        edge = -(-left.problem.n // width) * width
        if edge < right.problem.n <= left.problem.n + width // 2 and (width < 512 or left.problem.test):
            return f", but n passes {edge}, where {what} often ends"
    return ""


def differences(left: Record, right: Record) -> list[Cause]:
    old, new = left.plan, right.plan
    if limit := limit_passed(left, right):
        detail = f"ggml's Vulkan has a vector kernel for up to {limit.tokens} tokens, and a matrix kernel for more"
        if limit.certain:
            return [Cause("switch from the vector kernel", detail)]
        return [Cause("likely the switch from the vector kernel", f"in most builds and on most cards, {detail}")]
    if old.path != new.path:
        return [Cause("change of path", f"{old.path} gives way to {new.path}")]
    found: list[Cause] = []
    if old.tiling and new.tiling and left.problem.stack:
        found += _in_stack(old.tiling, new.tiling, left, right)
    elif old.tiling and new.tiling:
        found += _in_tiling(old.tiling, new.tiling, left.problem, right.problem)
    if not found and old.matmul and new.matmul:
        found = list(_in_kernel(old.matmul, new.matmul))
    if (before := old.submissions) != (after := new.submissions):
        found.append(Cause("change of cut", f"its submissions go from {before} to {after}", after > before))
    return found


def _in_tiling(old: Tiling, new: Tiling, before: Problem, after: Problem) -> Iterator[Cause]:
    if old.tile != new.tile:
        yield Cause("change of tile", f"the tile goes from {old.tile} to {new.tile}")
    elif new.columns > old.columns:
        detail = f"columns of tiles go from {old.columns:,} to {new.columns:,}"
        if new.wasted_columns:
            detail += f", and {new.wasted_columns} of the last one's {new.last_width} tokens are padding"
        yield Cause("new column of tiles", detail, True)
    elif old.rounds and new.rounds and new.rounds > old.rounds:
        yield Cause("new wave", f"a workgroup's rounds go from {old.rounds} to {new.rounds}", True)
    elif new.rows > old.rows:
        detail = f"rows of tiles go from {old.rows:,} to {new.rows:,}"
        if new.padded_rows(after):
            detail += f", and {rows_of_padding(new, after)}"
        yield Cause("new row of tiles", detail, True)
    elif before.k != after.k and new.padded_k(after) > old.padded_k(before):
        yield Cause("tail of K", k_of_padding(new, after), True)
    elif new.last_width != old.last_width:
        detail = f"the last column's width goes from {old.last_width:,} to {new.last_width:,}"
        yield Cause("change of tile", detail, new.last_width > old.last_width)
    if bool(old.streams) != bool(new.streams):
        yield Cause(
            "change of split", "stream-K takes over" if new.streams else "stream-K gives way to whole tiles or splits"
        )
    elif old.splits != new.splits:
        yield Cause("change of split", f"the parts of K go from {old.splits:,} to {new.splits:,}")
    # Waves of different tiles are of different lengths, so their number says nothing.
    if old.waves and new.waves and (old.tile, old.splits) == (new.tile, new.splits):
        fewer, more = math.ceil(old.waves), math.ceil(new.waves)
        if more > fewer:
            yield Cause("new wave", f"waves of workgroups go from {fewer} to {more}", True)
    edges = zip(_ragged_edges(old, before), _ragged_edges(new, after), strict=True)
    if any(was != now for was, now in edges) and old.clamped != new.clamped:
        detail = f"tiles that check bounds go from {old.clamped:,} to {new.clamped:,}"
        by_n = old.last_column_is_clamped != new.last_column_is_clamped
        yield Cause("bounds checks", detail, new.last_column_is_clamped if by_n else new.clamped > old.clamped)


def _in_stack(old: Tiling, new: Tiling, left: Record, right: Record) -> Iterator[Cause]:
    """Experts' columns grow with every token. They are a cause only where they outgrow the tokens."""
    before, after, fewer, more = left.problem, right.problem, occupied_columns(left), occupied_columns(right)
    if old.tile == new.tile and before.n != after.n and more > fewer * (1 if before.heads else after.n / before.n):
        detail = f"columns of tiles go from {amount(fewer)} to {amount(more)}"
        detail += f", and {padding_share(right):.0%} of their places are padding"
        yield Cause("new column of tiles" if before.heads else "experts outgrow their tiles", detail, True)
    alike = (replace(tiling, columns=1, padded_n=tiling.tile.n, waves=None) for tiling in (old, new))
    yield from _in_tiling(next(alike), next(alike), before, after)


def _ragged_edges(tiling: Tiling, problem: Problem) -> tuple[bool, bool, bool]:
    return tiling.last_column_is_clamped, bool(tiling.padded_rows(problem)), bool(tiling.padded_k(problem))


def rows_of_padding(tiling: Tiling, problem: Problem) -> str:
    which = {1: "the", 2: "the second", 3: "the third"}.get(tiling.rows, "the last")
    padded = tiling.padded_rows(problem)
    return f"{padded} of {which} tile's {tiling.tile.m} rows {'is' if padded == 1 else 'are'} padding"


def k_of_padding(tiling: Tiling, problem: Problem) -> str:
    padded = tiling.padded_k(problem)
    verb = "is" if padded == 1 else "are"
    return f"{padded} of the {tiling.k_step or tiling.tile.k} places in the last step of K {verb} padding"


def _in_kernel(old: PassSummary, new: PassSummary) -> Iterator[Cause]:
    changed = [name for name, value in new.constants.items() if name != _FOLLOWS_N and old.constants.get(name) != value]
    if old.shader != new.shader:
        yield Cause("change of kernel", f"{old.shader} gives way to {new.shader}")
    elif changed:
        steps = (f"{name} goes from {old.constants.get(name)} to {new.constants[name]}" for name in changed)
        yield Cause("change of kernel", ", ".join(steps))
