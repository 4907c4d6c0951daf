"""Measurements under the two ceilings of their device."""

import math
from collections.abc import Sequence
from typing import Any

from lab.results.compare import labels_in_order
from lab.results.measurement import Measurement, grouped, told_apart
from lab.views.plots.facets import MEASURES, origin_of, point_of
from lab.views.plots.style import GREY, Figure, Grid, axis, colours_of, hover, plain

_HEIGHT, _SMALL_HEIGHT = 270, 190
_MAX_NAMED_POINTS = 8
_DIGITS = (1, 2, 5)


def draw_rooflines(sets: Sequence[tuple[Sequence[Measurement], bool]], small: bool = False) -> Figure | None:
    """Each set comes with whether it is live. None if no measurement has both a time and its device's ceilings."""
    facets = [
        (group, live)
        for measurements, live in sets
        for group in grouped(
            (m for m in told_apart(measurements) if m.samples_us and m.floor), lambda m: m.device_name
        ).values()
    ]
    if not facets:
        return None
    headings = [("Roofline", _ceilings(group) if small else origin_of(group, live)) for group, live in facets]
    grid = Grid(headings, _SMALL_HEIGHT if small else _HEIGHT, small=small)
    colours = colours_of(m.label for group, _ in facets for m in group)
    in_legend = set(colours) if small else set()
    for index, (group, _) in enumerate(facets):
        axes = _add_roof(grid, index, group, named=not small)
        for label in labels_in_order(group):
            marks = _marks([m for m in group if m.label == label], group)
            look = {"marker": {"color": colours[label], "size": 9}, "name": plain(label), "legendgroup": plain(label)}
            grid.traces.append(axes | marks | look | {"showlegend": label not in in_legend})
            in_legend.add(label)
    return grid.figure()


def _peaks(group: Sequence[Measurement]) -> tuple[float, float]:
    """TFLOPS and GB/s."""
    ceilings = group[-1].device["ceilings"]
    return max(ceilings["matrix_tflops"] or 0, ceilings["scalar_tflops"]), ceilings["memory_gbps"]


def _ceilings(group: Sequence[Measurement]) -> str:
    return "ceilings: {:.4g} TFLOPS and {:.4g} GB/s".format(*_peaks(group))


def _add_roof(grid: Grid, index: int, group: Sequence[Measurement], named: bool) -> dict[str, str]:
    tflops, gbps = _peaks(group)
    ridge, intensities = 1000 * tflops / gbps, [m.flops / m.bytes_moved for m in group]
    left, right = min(ridge / 10, *intensities) / 2, max(ridge * 4, *intensities) * 5
    lowest = min(left * gbps / 1000, *(point_of(0, [m], MEASURES["tflops"]).y / 3 for m in group))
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


def _stands_alone(point: Measurement, among: Sequence[Measurement]) -> bool:
    """With room for its name on its right."""

    def in_the_way(other: Measurement) -> bool:
        across = other.flops / other.bytes_moved / (point.flops / point.bytes_moved)
        up = point_of(0, [other], MEASURES["tflops"]).y / point_of(0, [point], MEASURES["tflops"]).y
        return other is not point and 1 <= across < 3 and 1 / 1.3 < up < 1.3

    return len(among) <= _MAX_NAMED_POINTS and not any(map(in_the_way, among))


def _marks(measurements: Sequence[Measurement], among: Sequence[Measurement]) -> dict[str, Any]:
    points = [point_of(m.problem["n"], [m], MEASURES["tflops"]) for m in measurements]
    return {
        "type": "scatter",
        "mode": "markers+text",
        "x": [m.flops / m.bytes_moved for m in measurements],
        "y": [point.y for point in points],
        "text": [f" n={m.problem['n']}" * _stands_alone(m, among) for m in measurements],
        "textposition": "middle right",
        "customdata": [point.key for point in points],
        "hoverinfo": "text",
        "hovertext": [
            hover("{type} m={m} n={n} k={k}".format(**m.problem), f"{point.y:.4g} TFLOPS", *point.details)
            for m, point in zip(measurements, points, strict=True)
        ],
    }
