"""A figure's layout in matplotlib: its axes, lines, headings and legend."""

import re
from typing import Any, NamedTuple

import matplotlib.figure
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import Transform, blended_transform_factory

from lab.text import printable
from lab.views.pictures.traces import POINTS, Plot, draw_traces, text_of
from lab.views.plots.style import GREY, GRID, INK, RULE, Figure

DPI = 96
_LINE = 15  # pixels
_MOST_UPRIGHT = 7  # characters under the axis for each 60 pixels


class Area(NamedTuple):
    """It is in pixels, from the lower left corner."""

    left: float
    bottom: float
    width: float
    height: float


def draw_figure(canvas: matplotlib.figure.Figure, figure: Figure, area: Area) -> None:
    layout, margin = figure["layout"], {"l": 72, "r": 16, "t": 50, "b": 60} | figure["layout"].get("margin", {})
    margin["r"] += 70 if "coloraxis" in layout else 0
    inner = (area.width - margin["l"] - margin["r"], area.height - margin["t"] - margin["b"])
    paper = _add_axes(canvas, Area(area.left + margin["l"], area.bottom + margin["b"], *inner))
    paper.set_axis_off()
    plots: dict[str, Plot] = {}
    for y in (f"y{name[5:]}" for name in {"yaxis": None} | layout if re.fullmatch(r"yaxis\d*", name)):
        x = _axis(layout, y).get("anchor", "x")
        (left, right), (low, high) = (_axis(layout, name).get("domain", (0, 1)) for name in (x, y))
        box = (right - left) * inner[0], (high - low) * inner[1]
        axes = _add_axes(
            canvas, Area(area.left + margin["l"] + left * inner[0], area.bottom + margin["b"] + low * inner[1], *box)
        )
        plots[y] = Plot(axes, x, y)
    entries = draw_traces(figure, plots, paper)
    for plot in plots.values():
        _set_axis(plot, "x", _axis(layout, plot.x), labelled=_axis(layout, plot.x).get("anchor", plot.y) == plot.y)
        _set_axis(plot, "y", _axis(layout, plot.y), labelled=True)
    for shape in layout.get("shapes", ()):
        if shape.get("type") == "line":
            _draw_line(shape, plots, paper)
    for annotation in layout.get("annotations", ()):
        _annotate(annotation, plots, paper)
    if entries:
        in_a_row = max(int(inner[0] // (50 + 7 * max(map(len, entries)))), 1)
        look = {"frameon": False, "labelcolor": INK, "borderaxespad": 0, "borderpad": 0}
        paper.legend(entries.values(), entries.keys(), loc="lower left", bbox_to_anchor=(0, 1), ncols=in_a_row, **look)
    if caption := layout.get("meta", {}).get("caption"):
        paper.set_title(printable(caption), loc="left", pad=24, color=INK, size=9, weight="bold")
    elif title := layout.get("title", {}).get("text"):
        paper.set_title(text_of(title), loc="left", pad=26, color=INK)


def _add_axes(canvas: matplotlib.figure.Figure, area: Area) -> Axes:
    width, height = canvas.get_size_inches() * DPI
    return canvas.add_axes((area.left / width, area.bottom / height, area.width / width, area.height / height))


def _axis(layout: dict[str, Any], name: str) -> dict[str, Any]:
    return dict(layout.get(f"{name[0]}axis{name[1:]}", {}))


def _set_axis(plot: Plot, which: str, given: dict[str, Any], labelled: bool) -> None:
    axes, is_log = plot.axes, given.get("type") == "log"
    axis, set_limits = (axes.xaxis, axes.set_xlim) if which == "x" else (axes.yaxis, axes.set_ylim)
    axes.set(**{f"{which}scale": "log"} if is_log else {})
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:.10g}{given.get('ticksuffix', '')}"))
    limits = axis.get_view_interval()
    if names := plot.categories[which]:
        room = _MOST_UPRIGHT * axes.get_window_extent().width / 60 / len(names)
        slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if which == "x" and max(map(len, names)) > room else {}
        axis.set_ticks(range(len(names)), list(map(text_of, names)), **slant)
        limits = (-0.5, len(names) - 0.5)
    elif "tickvals" in given:
        axis.set_ticks(given["tickvals"], list(map(text_of, given["ticktext"])) if "ticktext" in given else None)
    elif not is_log:
        step = given.get("dtick")
        axis.set_major_locator(
            ticker.MultipleLocator(step) if step else ticker.MaxNLocator("auto", steps=[1, 2, 5, 10])
        )
    if "range" in given:
        limits = tuple(10**end if is_log else end for end in given["range"])
    elif given.get("rangemode") == "tozero":
        limits = (0, limits[1])
    set_limits(*(limits[::-1] if given.get("autorange") == "reversed" else limits))
    axis.set_tick_params(color=RULE, labelcolor=INK, grid_color=GRID, tick1On=labelled, label1On=labelled)
    axis.grid(given.get("showgrid", True))
    axis.set_label_text(text_of(given.get("title", {}).get("text", "")) if labelled else "", color=INK, size=9)
    axes.set_axisbelow(True)
    for side, spine in axes.spines.items():
        spine.set(color=RULE, visible=side in ("left", "bottom"))


def _frame_of(item: dict[str, Any], plots: dict[str, Plot], paper: Axes) -> tuple[Axes, Transform]:
    """Gives the axes that a line or a note belongs to, and its coordinates there."""
    xref, yref = item.get("xref", "x"), item.get("yref", "y")
    axes = plots[yref.split()[0]].axes if yref != "paper" else paper
    x, y = (axes.transAxes if ref == "paper" or ref.endswith("domain") else axes.transData for ref in (xref, yref))
    return axes, blended_transform_factory(x, y)


def _draw_line(shape: dict[str, Any], plots: dict[str, Plot], paper: Axes) -> None:
    (axes, transform), line = _frame_of(shape, plots, paper), shape.get("line", {})
    look = {
        "color": line.get("color", GREY),
        "lw": line.get("width", 1) * POINTS,
        "ls": ":" if line.get("dash") else "-",
    }
    look |= {"alpha": shape.get("opacity", 1), "zorder": 1 if shape.get("layer") == "below" else 3}
    axes.add_artist(Line2D((shape["x0"], shape["x1"]), (shape["y0"], shape["y1"]), transform=transform, **look))


def _annotate(note: dict[str, Any], plots: dict[str, Plot], paper: Axes) -> None:
    """A heading has bold lines, and then quiet ones."""
    (axes, transform), font = _frame_of(note, plots, paper), note.get("font", {})
    x, y = note["x"], note["y"]
    if note.get("xref") != "paper" and axes.get_xscale() == "log":  # plotly gives such a place as its logarithm
        x = 10**x
    if note.get("yref") in plots and axes.get_yscale() == "log":
        y = 10**y
    lines, bold, quiet = note["text"].split("<br>"), False, False
    for index, line in enumerate(lines):
        bold, quiet = bold or "<b>" in line, quiet or "<span" in line
        above = -index if note.get("yanchor") == "top" else len(lines) - 1 - index
        axes.annotate(
            text_of(line),
            (x, y),
            (note.get("xshift", 0) * POINTS, (note.get("yshift", 0) + above * _LINE) * POINTS),
            transform,
            "offset points",
            ha=note.get("xanchor", "center").replace("auto", "center"),
            va=note.get("yanchor", "center").replace("auto", "center").replace("middle", "center"),
            color=font.get("color", GREY if quiet else INK),
            weight="bold" if bold else "normal",
            annotation_clip=False,
        )
        bold = bold and "</b>" not in line
