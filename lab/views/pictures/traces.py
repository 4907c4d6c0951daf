"""A figure's traces in matplotlib: the few kinds that the lab's own figures have."""

import base64
import html
import itertools
import math
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Patch

from lab.errors import InputError
from lab.text import printable
from lab.views.plots.style import GREY, INK, Figure

POINTS = 0.75  # in a pixel
_GROUP = 0.8  # of a category's width
_SYMBOLS = {"circle": "o", "diamond": "D", "square": "s", "x": "X", "triangle-right": ">", "triangle-left": "<"}

Trace = dict[str, Any]


@dataclass
class Plot:
    axes: Axes
    x: str  # plotly's names of its two axes
    y: str
    categories: dict[str, list[str]] = field(default_factory=lambda: {"x": [], "y": []})

    def places(self, trace: Trace, which: str) -> Any:
        values, names = _values(trace.get(which, ())), self.categories[which]
        names += [name for name in dict.fromkeys(values) if isinstance(name, str) and name not in names]
        return np.array([names.index(one) if isinstance(one, str) else one for one in values], float)


def text_of(markup: str) -> str:
    lines = (html.unescape(re.sub("<[^>]*>", "", line)) for line in str(markup).split("<br>"))
    return "\n".join(map(printable, lines))


def draw_traces(figure: Figure, plots: dict[str, Plot], paper: Axes) -> dict[str, Artist]:
    """Gives the legend's entries."""
    layout, entries = figure["layout"], dict[str, Artist]()
    traces = [trace for trace in figure["data"] if trace.get("visible", True) is True]
    for plot in plots.values():
        sharing = next(other for other in plots.values() if other.x == plot.x)
        plot.categories["x"] = sharing.categories["x"]
        own = [trace for trace in traces if trace.get("yaxis", "y") == plot.y]
        floor: dict[float, float] = {}
        for index, trace in enumerate(own):
            kind = trace.get("type", "scatter")
            grouped = (
                layout.get("barmode" if kind == "bar" else "scattermode", "group" if kind == "bar" else "") == "group"
            )
            width = _GROUP / len(own) if grouped else _GROUP
            shift = (index + 0.5) * width - _GROUP / 2 if grouped else 0
            if kind == "bar":
                entry = _bars(plot, trace, shift, width, floor if layout.get("barmode") == "stack" else {})
            elif kind == "heatmap":
                entry = _heat_map(plot, trace, figure, paper)
            elif kind == "scatter" and trace.get("fill") == "toself":
                entry = _area(plot, trace)
            elif kind == "scatter":
                entry = _curve(plot, trace, shift)
                if trace.get("fill") in ("tozeroy", "tonexty") and trace.keys() & {"fillcolor", "fillpattern"}:
                    below = own[index - 1] if index and trace["fill"] == "tonexty" else None
                    entry = _area(plot, _closed(trace, below))
            else:
                raise InputError(f"a picture cannot hold a trace of type {kind}; use the figure's own write_image")
            if trace.get("showlegend") and layout.get("showlegend", True):
                entries[f" {text_of(trace.get('name', ''))}"] = entry  # matplotlib hides a name that starts with _
    return entries


def _values(data: Any) -> list[Any]:
    """plotly packs an array that a user has added."""
    if isinstance(data, dict):
        return list(np.frombuffer(base64.b64decode(data["bdata"]), data["dtype"]))
    return list(data)


def _errors(trace: Trace, name: str) -> Any:
    error = trace.get(name)
    return error and np.maximum([_values(error.get("arrayminus", error["array"])), _values(error["array"])], 0)


def _curve(plot: Plot, trace: Trace, shift: float) -> Artist:
    xs, ys, mode = plot.places(trace, "x"), plot.places(trace, "y"), trace.get("mode", "lines+markers")
    xs, marker, line = xs + (shift if plot.categories["x"] else 0), trace.get("marker", {}), trace.get("line", {})
    colour, symbol = marker.get("color") or line.get("color"), marker.get("symbol", "circle")
    (drawn,) = plot.axes.plot(
        xs,
        ys,
        color=colour,
        lw=line.get("width", 1.5) * POINTS,
        ls="-" if "lines" in mode else "",
        marker=_SYMBOLS.get(symbol.removesuffix("-open"), "o") if "markers" in mode else "",
        ms=marker.get("size", 6) * POINTS * 0.85,
        fillstyle="none" if symbol.endswith("-open") else "full",
    )
    if error := trace.get("error_x") or trace.get("error_y"):
        reach = _errors(trace, "error_y"), _errors(trace, "error_x")
        plot.axes.errorbar(xs, ys, *reach, fmt="none", ecolor=error.get("color", GREY), elinewidth=POINTS)
    for x, y, text in zip(xs, ys, trace.get("text", ()) if "text" in mode else (), strict=False):
        plot.axes.annotate(text_of(text), (x, y), (4, 0), textcoords="offset points", va="center", color=INK)
    return drawn


def _closed(trace: Trace, below: Trace | None) -> Trace:
    """Its outline comes back along the trace below, or else along zero."""
    back = below or {"x": trace["x"], "y": [0] * len(_values(trace["y"]))}
    return trace | {which: _values(trace[which]) + _values(back[which])[::-1] for which in "xy"}


def _area(plot: Plot, trace: Trace) -> Artist:
    look: dict[str, Any] = {"fc": trace.get("fillcolor", "none"), "alpha": trace.get("opacity"), "lw": 0}
    look |= {"hatch": "////", "ec": INK, "alpha": 0.45} if "fillpattern" in trace else {}
    points = zip(plot.places(trace, "x"), plot.places(trace, "y"), strict=True)
    for is_gap, outline in itertools.groupby(points, lambda point: math.isnan(point[0])):
        if not is_gap:
            plot.axes.fill(*zip(*outline, strict=True), **look)
    return Patch(**look)


def _bars(plot: Plot, trace: Trace, shift: float, width: float, floor: dict[float, float]) -> Artist:
    xs, ys, colour = plot.places(trace, "x"), plot.places(trace, "y"), trace.get("marker", {}).get("color")
    if trace.get("orientation") == "h":
        bars = plot.axes.barh(ys, xs, trace.get("width", width), color=colour)
    else:
        look = {"color": colour, "yerr": _errors(trace, "error_y"), "error_kw": {"ecolor": GREY, "lw": POINTS}}
        bars = plot.axes.bar(xs + shift, ys, width, [floor.get(x, 0) for x in xs], **look)
        floor |= {x: floor.get(x, 0) + y for x, y in zip(xs, ys, strict=True)}
    if "text" in trace:
        plot.axes.bar_label(bars, list(map(text_of, trace["text"])), padding=3, color=INK)
    return Patch(color=colour)


def _heat_map(plot: Plot, trace: Trace, figure: Figure, paper: Axes) -> Artist:
    cells = np.array(trace["z"], float)
    if "coloraxis" not in trace:  # one colour, in cells of a given size
        colour, (rows, columns) = trace["colorscale"][0][1], cells.shape
        plot.axes.pcolormesh(
            np.arange(columns + 1) * trace["dx"],
            np.arange(rows + 1) * trace["dy"],
            cells,
            cmap=ListedColormap([colour]),
            rasterized=True,
        )
        return Patch(color=colour)
    maps = [one for one in figure["data"] if "coloraxis" in one]
    every = np.concatenate([np.array(one["z"], float).ravel() for one in maps])
    scale = Normalize(min(every[np.isfinite(every)], default=0), max(every[np.isfinite(every)], default=1))
    edges = (np.arange(len(plot.places(trace, which)) + 1) - 0.5 for which in "xy")
    mesh = plot.axes.pcolormesh(*edges, cells, norm=scale, cmap="viridis", ec="white", lw=POINTS)
    for y, row in enumerate(trace.get("text", ())):
        for x, text in enumerate(row):
            plot.axes.text(
                x, y, text, ha="center", va="center", size=7, color=INK if scale(cells[y, x]) > 0.6 else "white"
            )
    if trace is maps[0]:
        box, whole = plot.axes.get_position(), paper.get_position()
        bar = paper.inset_axes((1.02, (box.y0 - whole.y0) / whole.height, 0.018, box.height / whole.height))
        title = figure["layout"]["coloraxis"]["colorbar"]["title"]["text"]
        paper.figure.colorbar(mesh, cax=bar, label=text_of(title)).outline.set_visible(False)
    return mesh
