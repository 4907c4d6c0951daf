"""Marks the points of a figure that are being explained."""

from collections.abc import Set
from typing import Any

from lab.views.plots.style import INK, Figure

_RADIUS = 8  # pixels
_OUTLINE = {"color": INK, "width": 2.5}


def marked(figure: Figure, keys: Set[str]) -> Figure:
    """A speed-up has the keys of both its sides, and is marked when both are."""

    def is_chosen(key: str | None) -> bool:
        return bool(key) and set(str(key).split()) <= keys

    traces, shapes = [], list(figure["layout"]["shapes"])
    for trace in figure["data"]:
        axes = {"xref": trace.get("xaxis", "x"), "yref": trace.get("yaxis", "y"), "line": _OUTLINE, "name": "marked"}
        if trace["type"] == "heatmap":
            cells = [(x, y) for y, row in enumerate(trace["customdata"]) for x, key in enumerate(row) if is_chosen(key)]
            shapes += [
                axes | {"type": "rect", "x0": x - 0.5, "x1": x + 0.5, "y0": y - 0.5, "y1": y + 0.5} for x, y in cells
            ]
        elif any(chosen := list(map(is_chosen, trace.get("customdata", ())))):
            if isinstance(trace["x"][0], str):  # only plotly knows where in its group such a point lies
                outline = _OUTLINE | {"width": [_OUTLINE["width"] if one else 0 for one in chosen]}
                trace = trace | {"marker": trace["marker"] | {"line": outline}}
            else:
                shapes += [axes | _ring(x, y) for x, y, one in zip(trace["x"], trace["y"], chosen, strict=True) if one]
        traces.append(trace)
    return {"data": traces, "layout": figure["layout"] | {"shapes": shapes}}


def _ring(x: float, y: float) -> dict[str, Any]:
    around = {"x0": -_RADIUS, "x1": _RADIUS, "y0": -_RADIUS, "y1": _RADIUS}
    return {"type": "circle", "xsizemode": "pixel", "ysizemode": "pixel", "xanchor": x, "yanchor": y} | around
