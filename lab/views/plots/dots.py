"""A row for each case and a dot for each figure, for cases that lie along no axis."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

from lab.analysis.cases import NO_NOISE_ESTIMATE, NO_VERDICT
from lab.analysis.compare import Matching
from lab.analysis.review import geometric_mean, side_names, total_of
from lab.errors import InputError
from lab.spec import Record
from lab.spec.estimates import FASTER, INCONCLUSIVE, SAME, SLOWER
from lab.views.plots.facets import Point, with_cautions
from lab.views.plots.style import BLUE, GREEN, GREY, GRID, INK, VERMILION, Figure, Grid, axis, hover, plain, rounded

MOST_ROWS = 120
_NAME_CHARACTERS = 52
_LINE, _BETWEEN_ROWS, _MIN_WIDTH = 14, 10, 840  # pixels
# The shape tells as much as the colour does.
MARKS: dict[str, dict[str, Any]] = {
    FASTER: {"color": BLUE, "symbol": "triangle-right", "size": 11},
    SLOWER: {"color": VERMILION, "symbol": "triangle-left", "size": 11},
    SAME: {"color": GREY},
    INCONCLUSIVE: {"color": GREEN, "symbol": "square-open", "line": {"width": 2}},
    NO_NOISE_ESTIMATE: {"color": INK, "symbol": "circle-open"},
    NO_VERDICT: {"color": INK, "symbol": "diamond-open"},
}


class Dots(NamedTuple):
    """A point's x names its row."""

    title: str
    origin: str
    quantity: str
    series: dict[str, list[Point]]
    scale: dict[str, Any]
    parity: bool = False


def draw_dots(plots: Sequence[Dots], marks: dict[str, dict[str, Any]], rows: Sequence[Sequence[str]]) -> Figure:
    """`rows` has each plot's names, from the top."""
    wrapped = [[textwrap.wrap(name, _NAME_CHARACTERS, max_lines=3) for name in names] for names in rows]
    pitch = _LINE * max(len(lines) for names in wrapped for lines in names) + _BETWEEN_ROWS
    grid = Grid([(plot.title, plot.origin) for plot in plots], pitch * (max(map(len, rows)) + 1), columns=1)
    for index, plot in enumerate(plots):
        places = {name: place for place, name in enumerate(rows[index])}
        ticks = {"tickvals": list(places.values()), "ticktext": ["<br>".join(map(plain, n)) for n in wrapped[index]]}
        down = axis("", **ticks, range=[len(places), -1], tickcolor=GRID, fixedrange=True)
        axes = grid.add_axes(index, axis(plot.quantity, **plot.scale), down)
        if plot.parity:
            grid.line(axes["xaxis"], (1, 1), f"{axes['yaxis']} domain", (0, 1), layer="above", opacity=0.6)
        for name, every in plot.series.items():
            if points := [point for point in every if point.x in places]:
                legend = {"name": plain(name), "legendgroup": plain(name), "showlegend": True}
                grid.traces.append(axes | legend | _trace(name, points, places, plot.quantity, marks[name]))
    return grid.figure(meta={"min_width": _MIN_WIDTH, "small": False})


def draw_speedups(matchings: Sequence[Matching]) -> Figure:
    plots, rows = [], []
    for matching in matchings:
        series: dict[str, list[Point]] = {verdict: [] for verdict in MARKS}
        points = []
        for case in matching.cases:
            if case.speedup:
                details = tuple(filter(None, (case.caution, case.note)))
                points.append(Point(matching.name_of(case.before[0]), *case.speedup, details))
                series[case.verdict or NO_VERDICT].append(points[-1])
        if not points:
            continue
        largest = {point.x for point in sorted(points, key=lambda point: -abs(math.log(point.y)))[:MOST_ROWS]}
        rows.append(list(dict.fromkeys(str(point.x) for point in points if point.x in largest)))
        before, after = side_names(matching)
        title = f"{after} over {before}: {geometric_mean(matching).value:.3f}× by geometric mean"
        title += f", {total.speedup:.3f}× in total" if (total := total_of(matching)) else ""
        cut = f"; the {MOST_ROWS} largest changes of {len(points):,}" if len(points) > MOST_ROWS else ""
        origin = origin_of_logs([r for side in matching.sides for r in side], cut)
        plots.append(Dots(title, origin, "speed-up", series, {}, parity=True))
    if not plots:
        raise InputError("no case has a time on both sides, so there is nothing to plot")
    scale = _ratio_scale([point for plot in plots for points in plot.series.values() for point in points])
    return draw_dots([plot._replace(scale=scale) for plot in plots], MARKS, rows)


def origin_of_logs(records: Sequence[Record], more: str = "") -> str:
    tools = dict.fromkeys(r.tool for r in records)
    devices = list(dict.fromkeys(r.device_name for r in records))
    where = " and ".join(devices) if len(devices) < 3 else f"{len(devices)} devices"
    return with_cautions(f"from {' and '.join(tools)}, on {where}{more}", records)


def _trace(name: str, points: list[Point], places: dict[str, int], quantity: str, mark: dict[str, Any]) -> Figure:
    above = [point.high - point.y if math.isfinite(point.high) else 0 for point in points]
    below = [point.y - point.low if math.isfinite(point.low) else 0 for point in points]
    return {
        "type": "scatter",
        "mode": "markers",
        "x": [point.y for point in points],
        "y": [places[str(point.x)] for point in points],
        "marker": {"size": 9} | mark,
        "error_x": {"array": above, "arrayminus": below, "color": mark["color"], "thickness": 1.5, "width": 0},
        "hoverinfo": "text",
        "hovertext": [hover(str(p.x), f"{name}: {rounded(p.y)} {quantity}", *p.details) for p in points],
    }


def _ratio_scale(points: list[Point]) -> dict[str, Any]:
    """A wide interval may run off the plot, so that it does not squeeze the dots together."""
    values = [0.97, 1.03, *(point.y for point in points)]
    reach = max(values) - min(values)
    ends = values + [end for point in points for end in (point.low, point.high) if math.isfinite(end)]
    low, high = max(min(ends), min(values) - reach / 2), min(max(ends), max(values) + reach / 2)
    return {"range": [max(low - reach / 15, 0), high + reach / 15], "ticksuffix": "×"}
