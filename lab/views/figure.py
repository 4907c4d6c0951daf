"""Facets in, plotly figure out: curves with noise bands, and under each a panel of speed-ups."""

import html
import itertools
import math
import textwrap
from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

from lab.views.facets import Facet, Point

BOUNDARIES = (128, 256)
_WIDEST_SPAN_FOR_LABELS_IN_A_ROW = 1000  # of n; beyond it, the boundaries' labels would overlap
# No button that sends the data to plotly's cloud, and no label read as TeX.
PLOT_CONFIG = {"showSendToCloud": False, "displaylogo": False, "typesetMath": False, "responsive": True}

# Okabe and Ito's palette, which stays distinct under colour blindness.
_FIXED_COLOURS = {"before": "#D55E00", "after": "#0072B2", "ggml": "#000000"}
_OTHER_COLOURS = ("#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777")
_GREY, _GRID = "#666666", "#E8E8E8"
# In pixels.
_LINE, _CURVES, _GAP, _SPEEDUPS, _AXIS, _LEGEND = 16, 270, 18, 110, 56, 32
_COLUMN_GAP = 0.09
_MIN_WIDTHS = {1: 640, 2: 720, 3: 840}  # by columns; a narrower pane scrolls
_HEADING_CHARACTERS = {1: 84, 2: 41, 3: 31}  # that fit above one column at that width


def draw(facets: Sequence[Facet]) -> go.Figure:
    columns = 2 if len(facets) in (2, 4) else min(len(facets), 3) or 1
    with_speedups = any(facet.speedups for facet in facets)
    headings = [_heading(facet, _HEADING_CHARACTERS[columns]) for facet in facets]
    heading_height = _LINE * (max((heading.count("<br>") for heading in headings), default=0) + 2)
    row_height = heading_height + _CURVES + with_speedups * (_GAP + _SPEEDUPS) + _AXIS
    height = row_height * (math.ceil(len(facets) / columns) or 1)
    canvas = _Canvas(_colours(facets))
    width = (1 - _COLUMN_GAP * (columns - 1)) / columns
    for index, facet in enumerate(facets):
        left, top = index % columns * (width + _COLUMN_GAP), height - index // columns * row_height - heading_height
        edges = [pixels / height for pixels in itertools.accumulate((top, -_CURVES, -_GAP, -_SPEEDUPS))]
        canvas.add(facet, index, (left, min(left + width, 1)), edges, headings[index])
    layout = {
        "template": "none",
        "height": height + _LEGEND,
        "margin": {"l": 64, "r": 16, "t": _LEGEND, "b": 0},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#222222"},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "showlegend": True,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "hoverlabel": {"align": "left"},
        "annotations": canvas.annotations,
        "shapes": canvas.shapes,
        "meta": {"min_width": _MIN_WIDTHS[columns]},
        "barmode": "group",
        "scattermode": "group" if all(map(_has_categories, facets)) else "overlay",
    }
    return go.Figure(canvas.traces, layout | canvas.axes)


class _Canvas:
    def __init__(self, colours: dict[str, str]) -> None:
        self.traces: list[dict[str, Any]] = []
        self.annotations: list[dict[str, Any]] = []
        self.shapes: list[dict[str, Any]] = []
        self.axes: dict[str, Any] = {}
        self._colours = colours
        self._in_legend: set[str] = set()

    def add(self, facet: Facet, index: int, across: tuple[float, float], edges: list[float], heading: str) -> None:
        """`edges` are the top and bottom of the curves, then of the speed-ups."""
        x, upper, lower = (str(number) if number > 1 else "" for number in (index + 1, 2 * index + 1, 2 * index + 2))
        bars = _has_categories(facet)
        self.annotations.append(
            {"text": heading, "align": "left", "showarrow": False, "yshift": 6}
            | {"xref": "paper", "x": across[0], "xanchor": "left", "yref": "paper", "y": edges[0], "yanchor": "bottom"}
        )
        self.axes[f"xaxis{x}"] = _axis(facet.x_title, across, f"y{lower if facet.speedups else upper}") | _x_range(
            facet
        )
        self.axes[f"yaxis{upper}"] = _axis(facet.y_title, (edges[1], edges[0]), f"x{x}") | {"rangemode": "tozero"}
        for label, points in facet.curves.items():
            self._series(label, points, {"xaxis": f"x{x}", "yaxis": f"y{upper}"}, facet.y_title, bars, as_bars=bars)
        self._boundaries(facet, f"x{x}", f"y{upper}", labelled=True)
        if facet.speedups:
            self.axes[f"yaxis{lower}"] = _axis("speed-up", (edges[3], edges[2]), f"x{x}") | _speedup_range(facet)
            unit = f"× over {next(iter(facet.curves))}"
            for label, points in facet.speedups.items():
                self._series(label, points, {"xaxis": f"x{x}", "yaxis": f"y{lower}"}, unit, bars, as_bars=False)
            self._line(f"x{x} domain", (0, 1), f"y{lower}", (1, 1), "solid")
            self._boundaries(facet, f"x{x}", f"y{lower}", labelled=False)

    def _series(
        self, label: str, points: list[Point], axes: dict[str, str], unit: str, categories: bool, as_bars: bool
    ) -> None:
        colour = self._colours[label]
        xs = [_text(point.x) if isinstance(point.x, str) else point.x for point in points]
        shared = axes | {"legendgroup": _text(label), "name": _text(label)}
        trace: dict[str, Any] = shared | {
            "x": xs,
            "y": [point.y for point in points],
            "hoverinfo": "text",
            "hovertext": ["<br>".join(map(_text, (f"{label} at {p.x}: {p.y:.4g} {unit}", *p.details))) for p in points],
            "showlegend": label not in self._in_legend,
        }
        self._in_legend.add(label)
        if categories and any(point.low < point.high for point in points):
            above, below = [p.high - p.y for p in points], [p.y - p.low for p in points]
            trace["error_y"] = {"array": above, "arrayminus": below, "color": _GREY, "thickness": 1}
        if not categories:
            outline = {"x": xs + xs[::-1], "y": [p.high for p in points] + [p.low for p in reversed(points)]}
            band = {"fill": "toself", "fillcolor": colour, "opacity": 0.18, "mode": "none", "hoverinfo": "skip"}
            self.traces.append(shared | outline | band | {"type": "scatter", "showlegend": False, "meta": "noise"})
        if as_bars:
            self.traces.append(trace | {"type": "bar", "marker": {"color": colour}})
        else:
            # The baseline's larger, open marks stay visible where another curve lies on top of it.
            marker = {"size": 7, "symbol": "circle-open"} if label == "before" else {"size": 9 if categories else 4.5}
            style = {"mode": "markers" if categories else "lines+markers", "line": {"color": colour, "width": 1.5}}
            self.traces.append(trace | style | {"type": "scatter", "marker": marker | {"color": colour}})

    def _boundaries(self, facet: Facet, x_axis: str, y_axis: str, labelled: bool) -> None:
        low, high = facet.x_span or (0, 0)
        stacked = high - low > _WIDEST_SPAN_FOR_LABELS_IN_A_ROW
        for place, n in enumerate(n for n in BOUNDARIES if low <= n <= high):
            self._line(x_axis, (n, n), f"{y_axis} domain", (0, 1), "dot")
            if labelled:
                self.annotations.append(
                    {"text": str(n), "font": {"color": _GREY, "size": 11}, "showarrow": False}
                    | {"yshift": _LINE * place * stacked}
                    | {
                        "xref": x_axis,
                        "x": n,
                        "xanchor": "left",
                        "yref": f"{y_axis} domain",
                        "y": 0,
                        "yanchor": "bottom",
                    }
                )

    def _line(self, xref: str, xs: tuple[int, int], yref: str, ys: tuple[int, int], dash: str) -> None:
        ends = {"xref": xref, "x0": xs[0], "x1": xs[1], "yref": yref, "y0": ys[0], "y1": ys[1]}
        self.shapes.append(
            ends | {"type": "line", "layer": "below", "line": {"color": _GREY, "width": 1, "dash": dash}}
        )


def _heading(facet: Facet, characters: int) -> str:
    title, origin = ("<br>".join(map(_text, textwrap.wrap(line, characters))) for line in (facet.title, facet.origin))
    return f"<b>{title}</b><br><span style='color:{_GREY}'>{origin}</span>"


def _text(text: str) -> str:
    """Plotly reads a subset of HTML in every string."""
    return html.escape(text, quote=False)


def _colours(facets: Sequence[Facet]) -> dict[str, str]:
    others = dict.fromkeys(label for facet in facets for label in facet.curves if label not in _FIXED_COLOURS)
    return _FIXED_COLOURS | dict(zip(others, itertools.cycle(_OTHER_COLOURS)))


def _has_categories(facet: Facet) -> bool:
    return facet.x_span is None


def _x_range(facet: Facet) -> dict[str, Any]:
    if facet.x_span is None:
        return {"type": "category", "showgrid": False}
    low, high = facet.x_span
    margin = max((high - low) * 0.03, 0.6)
    return {"range": [low - margin, high + margin], "showgrid": False} | ({"dtick": 1} if high - low < 10 else {})


def _speedup_range(facet: Facet) -> dict[str, Any]:
    """Never so magnified that a difference of 1% fills the panel."""
    ends = [1, 1.1, *(end for points in facet.speedups.values() for point in points for end in (point.low, point.high))]
    margin = (max(ends) - min(ends)) * 0.15
    return {"range": [min(ends) - margin, max(ends) + margin], "ticksuffix": "×"}


def _axis(title: str, domain: tuple[float, float], anchor: str) -> dict[str, Any]:
    return {
        "title": {"text": _text(title), "standoff": 6},
        "domain": domain,
        "anchor": anchor,
        "gridcolor": _GRID,
        "zeroline": False,
        "automargin": anchor.startswith("x"),  # room for long tick labels on the left
        "showline": True,
        "linecolor": "#BBBBBB",
        "ticks": "outside",
        "tickcolor": "#BBBBBB",
        "exponentformat": "none",
    }
