"""Measurements under the two ceilings of their device."""

import math
from collections.abc import Sequence
from typing import Any

from lab.analysis.grouping import grouped, told_apart
from lab.analysis.sides import labels_in_order
from lab.spec import Record
from lab.views.plots.facets import MEASURES, origin_of, point_of
from lab.views.plots.style import GREY, Figure, Grid, axis, colours_of, hover, plain

_HEIGHT, _SMALL_HEIGHT = 270, 190
_MAX_NAMED_POINTS = 8
_ROOF = "ceilings: {:.4g} TFLOPS and {:.4g} GB/s"
_DIGITS = (1, 2, 5)


def draw_rooflines(sets: Sequence[tuple[Sequence[Record], bool]], small: bool = False) -> Figure | None:
    """Each set comes with whether it is live. None if no measurement has both a time and its device's ceilings."""
    facets = [
        (group, live)
        for records, live in sets
        for group in grouped(
            (r for r in told_apart(records) if r.samples_us and r.floor), lambda r: r.device_name
        ).values()
    ]
    if not facets:
        return None
    headings = [("Roofline", _ROOF.format(*_peaks(one)) if small else origin_of(one, live)) for one, live in facets]
    grid = Grid(headings, _SMALL_HEIGHT if small else _HEIGHT, small=small)
    colours = colours_of(r.label for group, _ in facets for r in group)
    for index, (group, _) in enumerate(facets):
        axes = _add_roof(grid, index, group, named=not small)
        for label in labels_in_order(group):
            marks = _marks([r for r in group if r.label == label], group)
            look = {"marker": {"color": colours[label], "size": 9}, "name": plain(label), "legendgroup": plain(label)}
            grid.traces.append(axes | marks | look | {"showlegend": not small})
    return grid.figure()


def _peaks(group: Sequence[Record]) -> tuple[float, float]:
    """Gives TFLOPS and GB/s."""
    ceilings = group[-1].ceilings
    assert ceilings
    return max(ceilings.matrix_tflops or 0, ceilings.scalar_tflops), ceilings.memory_gbps


def _add_roof(grid: Grid, index: int, group: Sequence[Record], named: bool) -> dict[str, str]:
    tflops, gbps = _peaks(group)
    ridge, intensities = 1000 * tflops / gbps, [r.flops / r.bytes_moved for r in group]
    left, right = min(ridge / 10, *intensities) / 2, max(ridge * 4, *intensities) * 5
    lowest = min(left * gbps / 1000, *(point_of(0, [r], MEASURES["tflops"]).y / 3 for r in group))
    axes = grid.add_axes(index, _log_axis("FLOP for each byte", left, right), _log_axis("TFLOPS", lowest, tflops * 3))
    roof = {"x": [left, ridge, right], "y": [left * gbps / 1000, tflops, tflops], "line": {"color": GREY, "width": 2}}
    grid.traces.append(axes | roof | {"type": "scatter", "mode": "lines", "hoverinfo": "skip", "showlegend": False})
    if named:
        for text, x, y, shift in (
            (f"arithmetic: {tflops:.4g} TFLOPS", right, tflops, 0),
            (f"memory: {gbps:.4g} GB/s", ridge / 2, tflops / 2, -4),
        ):
            place = {"xref": axes["xaxis"], "x": math.log10(x), "yref": axes["yaxis"], "y": math.log10(y)}
            grid.annotate(text, **place, xanchor="right", xshift=shift, font={"color": GREY, "size": 11})
    return axes


def _log_axis(title: str, low: float, high: float) -> dict[str, Any]:
    span = [math.log10(low), math.log10(high)]
    powers = range(math.floor(span[0]), math.ceil(span[1]))
    ticks = [digit * 10.0**power for power in powers for digit in (_DIGITS if span[1] - span[0] < 2 else _DIGITS[:1])]
    return axis(title, type="log", range=span, tickvals=ticks, ticktext=[f"{tick:g}" for tick in ticks])


def _stands_alone(point: Record, among: Sequence[Record]) -> bool:
    """Says whether there is room for its name on its right."""

    def in_the_way(other: Record) -> bool:
        across = other.flops / other.bytes_moved / (point.flops / point.bytes_moved)
        up = point_of(0, [other], MEASURES["tflops"]).y / point_of(0, [point], MEASURES["tflops"]).y
        return other is not point and 1 <= across < 3 and 1 / 1.3 < up < 1.3

    return len(among) <= _MAX_NAMED_POINTS and not any(map(in_the_way, among))


def _marks(records: Sequence[Record], among: Sequence[Record]) -> dict[str, Any]:
    points = [point_of(r.problem.n, [r], MEASURES["tflops"]) for r in records]
    return {
        "type": "scatter",
        "mode": "markers+text",
        "x": [r.flops / r.bytes_moved for r in records],
        "y": [point.y for point in points],
        "text": [f" n={r.problem.n}" if _stands_alone(r, among) else "" for r in records],
        "textposition": "middle right",
        "customdata": [point.key for point in points],
        "hoverinfo": "text",
        "hovertext": [
            hover(str(r.problem), f"{point.y:.4g} TFLOPS", *point.details)
            for r, point in zip(records, points, strict=True)
        ],
    }
