"""How the rows of experts or heads fell into tiles. With several routings, every figure is that of their mean."""

from collections.abc import Iterator
from typing import NamedTuple

from lab.plurals import counted
from lab.spec import Record, Tiling


class Load(NamedTuple):
    """It is the work of the matrices that have one number of rows."""

    matrices: float
    rows: int
    columns: int  # of tiles, for each matrix
    places: int  # that those compute: its rows, and padding


def loads_of(record: Record) -> list[Load]:
    """Lists the busiest first."""
    problem, routed, tiling = record.problem, record.routed, record.plan.tiling
    if routed:
        shares = [(count / routed.routings, rows) for rows, count in sorted(routed.histogram, reverse=True)]
    else:
        shares = [(problem.matrices, problem.d_rows // problem.matrices)]
    return [Load(matrices, rows, *(_tiles_for(rows, tiling) if tiling else (0, rows))) for matrices, rows in shares]


def occupied_columns(record: Record) -> float:
    return sum(load.matrices * load.columns for load in loads_of(record))


def wasted_columns(record: Record) -> float:
    return sum(load.matrices * (load.places - load.rows) for load in loads_of(record))


def padding_share(record: Record) -> float:
    return (wasted := wasted_columns(record)) / (wasted + record.problem.d_rows)


def stack_hover(record: Record) -> list[str]:
    lines = [f"{amount(record.routed.touched)} of {record.problem.matrices} experts touched"] if record.routed else []
    if tiling := record.plan.tiling:
        columns = amount(occupied_columns(record))
        lines.append(f"{tiling.tile} tiles in {columns} columns; {padding_share(record):.0%} of their places wasted")
    return lines


def about_the_stack(record: Record) -> Iterator[str]:
    problem, loads = record.problem, loads_of(record)
    if heads := problem.heads:
        products = f"{heads.shared_by:,} of B's matrices"
        yield f"Each of {counted(heads.count, 'head')} meets {products}, which run as {counted(loads[0].rows, 'row')}."
    elif routed := record.routed:
        touched, whole = routed.touched, problem.weight_type.bytes_of(problem.m * problem.k)
        yield (
            f"Over {routed.routings} routings, an expert has {amount(problem.d_rows / problem.matrices)} rows in the "
            f"mean, and from {loads[-1].rows:,} to {loads[0].rows:,}. A routing touches {amount(touched)} of the "
            f"{problem.matrices:,} experts, which is {_size(touched * whole)} of A's {_size(problem.matrices * whole)}."
        )


def about_its_tiles(record: Record, tiling: Tiling) -> Iterator[str]:
    problem, occupied, wasted = record.problem, occupied_columns(record), wasted_columns(record)
    split = f", with K split {tiling.splits} ways" if tiling.splits > 1 else ""
    height = counted(tiling.rows, "tile")
    yield f"The rows take {amount(occupied)} columns of {tiling.tile} tiles, each {height} high{split}."
    if problem.experts and tiling.columns > occupied:
        yield f"The worst routing would take {tiling.columns:,}, so that many start, and the empty ones end at once."
    if widths := _narrow_widths(tiling):
        yield f"A column with few rows runs narrow, {' or '.join(map(str, widths))} wide."
    if wasted:
        places = amount(wasted + problem.d_rows)
        yield f"Of their {places} places, {amount(wasted)} are padding, which is {padding_share(record):.0%}."
    else:
        yield "Every column is full, so no place is padding."
    if tiling.ragged and tiling.ragged.clamped and wasted:
        ragged = sum(load.matrices for load in loads_of(record) if load.rows % tiling.tile.n)
        yield f"The {amount(ragged)} columns that are not full must check bounds."


def amount(mean: float) -> str:
    return f"{mean:,.0f}" if mean >= 100 else f"{mean:.3g}"


def _size(count: float) -> str:
    return f"{amount(count / 1e6)} MB" if count >= 1e6 else f"{amount(count / 1e3)} kB"


def _narrow_widths(tiling: Tiling) -> list[int]:
    return sorted(tiling.ragged.narrow_widths) if tiling.ragged else []


def _tiles_for(rows: int, tiling: Tiling) -> tuple[int, int]:
    whole, rest = divmod(rows, tiling.tile.n)
    last = next((width for width in _narrow_widths(tiling) if width >= rest), tiling.tile.n) if rest else 0
    return whole + bool(rest), whole * tiling.tile.n + last
