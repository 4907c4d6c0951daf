"""Facets in, figure out: curves with noise bands or bars, and under each a panel of speed-ups."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from lab.views.plots.facets import Facet, Point
from lab.views.plots.style import GREY, Figure, Grid, axis, axis_number, colours_of, hover, plain, rounded

# Heights in pixels. A plot and the explanation under it fit a laptop's screen together.
_CURVES, _RATIOS, _GAP, _SPEEDUPS = 240, 170, 18, 96
_LEAST_NAMES_TO_SLANT, _SLANTED_NAMES = 5, 28  # and the pixels that they then need under the axis
_PARITY = {"layer": "above", "opacity": 0.5}  # the line at 1×, which a grid line would hide


def draw(facets: Sequence[Facet], columns: int | None = None) -> Figure:
    canvas = _Canvas(facets, columns)
    for index, facet in enumerate(facets):
        canvas.add(facet, index)
    bars = next((facet.bars for facet in facets if _has_categories(facet)), "group")
    side_by_side = bars == "group" and all(map(_has_categories, facets))
    return canvas.figure(barmode=bars, scattermode="group" if side_by_side else "overlay")


class _Canvas(Grid):
    def __init__(self, facets: Sequence[Facet], columns: int | None) -> None:
        self._upper = _RATIOS if all(facet.ratios_within for facet in facets) else _CURVES
        height = self._upper + (_GAP + _SPEEDUPS if any(facet.speedups for facet in facets) else 0)
        names = max((len({p.x for c in f.curves.values() for p in c}) for f in facets if _has_categories(f)), default=0)
        height += _SLANTED_NAMES if names >= _LEAST_NAMES_TO_SLANT and len(facets) > 1 else 0
        super().__init__([(facet.title, facet.origin) for facet in facets], height, columns)
        self._colours = colours_of(label for facet in facets for label in facet.curves)

    def add(self, facet: Facet, index: int) -> None:
        x, upper, lower = map(axis_number, (index + 1, 2 * index + 1, 2 * index + 2))
        beside = {"anchor": f"x{x}", "automargin": True}
        across = {"domain": self.across(index), "anchor": f"y{lower if facet.speedups else upper}"}
        # A zoom lasts for as long as its axis means the same.
        across["uirevision"] = f"{facet.title} {facet.x_title} {facet.x_span} {facet.x_log}"
        beside["uirevision"] = f"{across['uirevision']} {facet.y_title}"
        self.layout[f"xaxis{x}"] = axis(facet.x_title, **across, **_x_range(facet, self.columns), showgrid=False)
        y_range = _speedup_range(facet.ratios_within) if facet.ratios_within else {"rangemode": "tozero"}
        self.layout[f"yaxis{upper}"] = axis(facet.y_title, domain=self.down(index, 0, self._upper), **beside, **y_range)
        for label, points in facet.curves.items():
            self._series(facet, label, points, {"xaxis": f"x{x}", "yaxis": f"y{upper}"}, facet.y_title, upper=True)
        for label, left, right in facet.cliffs:
            stroke = {"color": self._colours[label], "width": 5, "opacity": 0.85}
            self.line(f"x{x}", (int(left.x), int(right.x)), f"y{upper}", (left.y, right.y), **stroke)
        self._boundaries(facet, f"x{x}", f"y{upper}", labelled=True)
        if facet.ratios_within:
            self.line(f"x{x} domain", (0, 1), f"y{upper}", (1, 1), **_PARITY)
        if facet.speedups:
            ends = [end for points in facet.speedups.values() for point in points for end in (point.low, point.high)]
            down = self.down(index, self._upper + _GAP, _SPEEDUPS)
            self.layout[f"yaxis{lower}"] = axis(facet.speedup_title, domain=down, **beside, **_speedup_range(ends))
            for label, points in facet.speedups.items():
                self._series(facet, label, points, {"xaxis": f"x{x}", "yaxis": f"y{lower}"}, "speed-up", upper=False)
            self.line(f"x{x} domain", (0, 1), f"y{lower}", (1, 1), **_PARITY)
            self._boundaries(facet, f"x{x}", f"y{lower}", labelled=False)

    def _series(
        self, facet: Facet, label: str, points: list[Point], axes: dict[str, str], quantity: str, upper: bool
    ) -> None:
        colour, categories = self._colours[label], _has_categories(facet)
        xs = [plain(point.x) if isinstance(point.x, str) else point.x for point in points]
        shared = axes | {"legendgroup": plain(label), "name": plain(label)}
        trace: dict[str, Any] = shared | {
            "x": xs,
            "y": [point.y for point in points],
            "customdata": [point.key for point in points],
            "hoverinfo": "text",
            "hovertext": [hover(f"{label} at {p.x}", f"{quantity}: {rounded(p.y)}", *p.details) for p in points],
            "showlegend": facet.bars != "overlay",  # there the axis names them
        }
        if categories and any(point.low < point.high for point in points):
            above, below = [p.high - p.y for p in points], [p.y - p.low for p in points]
            trace["error_y"] = {"array": above, "arrayminus": below, "color": GREY, "thickness": 1}
        if not categories:
            outline = {"x": xs + xs[::-1], "y": [p.high for p in points] + [p.low for p in reversed(points)]}
            band = {"fill": "toself", "fillcolor": colour, "opacity": 0.18, "mode": "none", "hoverinfo": "skip"}
            self.traces.append(shared | outline | band | {"type": "scatter", "showlegend": False, "meta": "noise"})
        if categories and upper:
            self.traces.append(trace | {"type": "bar", "marker": {"color": colour}})
        else:
            # The baseline's larger, open marks stay visible where another curve lies on top of it.
            marker = {"size": 7, "symbol": "circle-open"} if label == "before" else {"size": 9 if categories else 4.5}
            style = {"mode": "markers" if categories else "lines+markers", "line": {"color": colour, "width": 1.5}}
            self.traces.append(trace | style | {"type": "scatter", "marker": marker | {"color": colour}})

    def _boundaries(self, facet: Facet, x_axis: str, y_axis: str, labelled: bool) -> None:
        low, high = facet.x_span or (0, 0)
        for n, side in zip(facet.boundaries, ("right", "left"), strict=False):  # back to back, so that they never meet
            if not low <= n <= high:
                continue
            self.line(x_axis, (n, n), f"{y_axis} domain", (0, 1), dash="dot")
            if labelled and not facet.x_log:  # whose ticks name them
                # Over the speed-ups there is a gap, where no curve can run through them.
                where = {"xref": x_axis, "x": n, "xanchor": side, "yref": f"{y_axis} domain", "y": 0}
                yanchor = "top" if facet.speedups else "bottom"
                self.annotate(str(n), font={"color": GREY, "size": 11}, yanchor=yanchor, **where)


def _has_categories(facet: Facet) -> bool:
    return facet.x_span is None


def _x_range(facet: Facet, columns: int) -> dict[str, Any]:
    if facet.x_span is None:
        return {"type": "category", "automargin": True}
    low, high = facet.x_span
    if facet.x_log:
        ticks = [2**power for power in range(high.bit_length()) if columns < 3 or power % 2]
        span = [math.log10(max(low, 1) / 1.15), math.log10(high * 1.15)]
        return {"type": "log", "range": span, "tickvals": ticks, "tickangle": 0}
    margin = max((high - low) * 0.03, 0.6)
    return {"range": [low - margin, high + margin]} | ({"dtick": 1} if high - low < 10 else {})


def _speedup_range(values: Iterable[float]) -> dict[str, Any]:
    """It is never so magnified that a difference of 1% fills the panel."""
    ends = [1, 1.1, *values]
    margin = (max(ends) - min(ends)) * 0.15
    return {"range": [min(ends) - margin, max(ends) + margin], "ticksuffix": "×"}
