"""Each result's error against its time, so that what a lower precision buys can be seen beside what it costs."""

import math
from collections.abc import Sequence
from typing import Any

from lab.analysis.grouping import grouped
from lab.errors import InputError
from lab.spec import Precision, Record
from lab.views.plots.facets import MEASURES, origin_of, point_of
from lab.views.plots.style import GREY, Figure, Grid, axis, colours_of, hover, plain, rounded

_HEIGHT = 300
_LEAST_NMSE = 1e-16  # an exact result has no place on a logarithmic axis
_LIMITS = {"the default's limit": Precision().nmse_limit, "ggml's limit": Precision("f16").nmse_limit}


def error_groups(records: Sequence[Record]) -> list[list[Record]]:
    """Gives the records of each plot."""
    timed = (r for r in records if r.samples_us and r.nmse is not None)
    return list(grouped(timed, lambda r: (r.device_name, r.method.cache, r.problem)).values())


def draw_errors(groups: Sequence[Sequence[Record]], live: bool) -> Figure:
    if not groups:
        raise InputError("none of these results is right, so there is no time to set an error against")
    grid = Grid([(", ".join(group[0].problem.terms()), origin_of(group, live)) for group in groups], _HEIGHT)
    colours = colours_of(r.label for group in groups for r in group)
    lowest = math.floor(math.log10(min(1e-7, *(_nmse(r) for group in groups for r in group))))
    powers = range(-3, lowest - 1, -1 if lowest > -10 else -2)
    ticks = {"tickvals": [10.0**power for power in powers], "ticktext": [f"1e{power}" for power in powers]}
    for index, group in enumerate(groups):
        slowest = max(point_of(0, [r], MEASURES["time"]).y for r in group)
        across = axis(MEASURES["time"].title, range=[0, 1.08 * slowest])
        axes = grid.add_axes(index, across, axis("error (NMSE)", type="log", range=[lowest - 0.5, -2.3], **ticks))
        for name, limit in _LIMITS.items():
            grid.line(axes["xaxis"], across["range"], axes["yaxis"], (limit, limit), dash="dot", layer="above")
            place = {"xref": axes["xaxis"], "x": across["range"][1], "yref": axes["yaxis"], "y": math.log10(limit)}
            grid.annotate(name, **place, xanchor="right", font={"color": GREY, "size": 11})
        for (label, halves), own in grouped(group, lambda r: (r.label, r.plan.accumulate == "f16")).items():
            name = plain(f"{label}, f16 sums" if halves else label)
            marker = {"color": colours[label], "size": 11, "symbol": "diamond" if halves else "circle"}
            grid.traces.append(axes | _marks(own) | {"marker": marker, "name": name, "legendgroup": name})
    return grid.figure()


def _nmse(record: Record) -> float:
    return max(record.nmse or 0, _LEAST_NMSE)


def _marks(records: Sequence[Record]) -> dict[str, Any]:
    points = [point_of(0, [r], MEASURES["time"]) for r in records]
    return {
        "type": "scatter",
        "mode": "markers",
        "x": [point.y for point in points],
        "y": list(map(_nmse, records)),
        "customdata": [point.key for point in points],
        "showlegend": True,
        "hoverinfo": "text",
        "hovertext": [
            hover(f"{r.label}: {rounded(point.y)} µs, NMSE {r.nmse:.1e}", *point.details)
            for r, point in zip(records, points, strict=True)
        ],
    }
