"""What all figures share: colours, axes, headings and the grid of facets."""

import html
import itertools
import math
import textwrap
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

from lab.kernels.paths import PATHS
from lab.spec.variant import KERNELS, ORIGINAL, STOCK

# Plain data, since plotly's own classes take a tenth of a second to check a figure that a live plot redraws.
Figure = dict[str, Any]
Span = tuple[float, float]

# No button that sends the data to plotly's cloud, and no label read as TeX.
PLOT_CONFIG: dict[str, Any] = {"showSendToCloud": False, "displaylogo": False, "typesetMath": False, "responsive": True}
PLOT_CONFIG["modeBarButtonsToRemove"] = ["select2d", "lasso2d", "zoomIn2d", "zoomOut2d", "autoScale2d"]

INK, GREY, RULE, GRID, PAPER = "#222222", "#666666", "#BBBBBB", "#E8E8E8", "#FFFFFF"
# From Okabe and Ito's palette and Paul Tol's muted one, which stay distinct under colour blindness.
# Their amber is left out, since a thin line of it passes for vermilion.
VERMILION, BLUE, GREEN, SKY, PINK = "#D55E00", "#0072B2", "#009E73", "#56B4E9", "#CC79A7"
WINE, INDIGO, OLIVE, TEAL, SLATE = "#882255", "#332288", "#999933", "#44AA99", "#555555"
# What each colour becomes on a dark page. The others serve on both.
ON_DARK = {INK: "#E4E4E4", GREY: "#A8A8A8", RULE: "#666666", GRID: "#353535", PAPER: "rgba(0,0,0,0)"}
ON_DARK |= {"#000000": "#FFFFFF", BLUE: "#4C8DFF", SLATE: "#707070", SKY: "#A5DCFA", WINE: "#AE3470", INDIGO: "#8F80EE"}

# A step such as before+pad_n has the colour of the switch that it added last.
_COLOURS = {"bare": SLATE, "before": VERMILION, "after": BLUE, "auto": GREEN, "ggml": "#000000"}
_COLOURS |= {"pair_decode": PINK, "pad_n": INDIGO, "narrow_tiles": SKY, "paired_loads": WINE}
_COLOURS |= {"original": VERMILION, "edited": BLUE, STOCK: VERMILION, KERNELS: BLUE}
_COLOURS |= {"ggml cuda": PINK, "untuned": SKY, **dict(zip(PATHS, (INDIGO, SKY, OLIVE, PINK, GREEN), strict=False))}
_COLOURS |= {"auto q8_1": WINE, "intdot q8_1": WINE, "fragment q8_1": VERMILION}
_SPARE, _LAST_RESORT = (PINK, SKY, INDIGO, OLIVE, WINE, SLATE), (GREEN, BLUE, VERMILION, TEAL)
_IN_A_RACE = (VERMILION, BLUE, GREEN, PINK, SKY, INDIGO, OLIVE, WINE, SLATE)

# In pixels.
_LINE, _X_AXIS, _LEGEND, _TOOLBAR = 16, 60, 26, 24
_COLUMN_GAP = 0.12
_MIN_WIDTHS = {1: 640, 2: 800, 3: 840}  # by columns; a narrower pane scrolls
_HEADING_CHARACTERS = {1: 84, 2: 49, 3: 30}  # that fit above one column at that width
_SMALL_WIDTH, _SMALL_CHARACTERS = 380, 48


def colours_of(labels: Iterable[str]) -> dict[str, str]:
    """A label has the same colour in every figure, unless another in this figure has a better claim to it."""
    colours: dict[str, str] = {}
    labels = list(dict.fromkeys(labels))
    if labels[:1] == [ORIGINAL]:  # a race's candidates have any names, and only their order lasts
        return dict(zip(labels, itertools.cycle(_IN_A_RACE), strict=False))
    for label in sorted(labels, key=lambda label: label not in _COLOURS):
        usual = _COLOURS.get(label.rpartition("+")[2]) or _SPARE[zlib.crc32(ascii(label).encode()) % len(_SPARE)]
        colours[label] = next((one for one in (usual, *_SPARE, *_LAST_RESORT) if one not in colours.values()), usual)
    return colours


def plain(text: str) -> str:
    """Plotly reads a subset of HTML in every string."""
    return html.escape(text, quote=False)


def hover(*lines: str) -> str:
    return "<br>".join(plain(part) for line in lines for part in textwrap.wrap(line, 70))


def rounded(value: float, digits: int = 4) -> str:
    """A large number never gets an exponent."""
    return f"{value:,.0f}" if value >= 10 ** (digits - 1) else f"{value:.{digits}g}"


def axis(title: str, **more: Any) -> dict[str, Any]:
    lines = {"gridcolor": GRID, "zeroline": False, "showline": True, "linecolor": RULE, "tickcolor": RULE}
    return (
        lines | {"title": {"text": plain(title), "standoff": 10}, "ticks": "outside", "exponentformat": "none"} | more
    )


class Grid:
    """This is a figure of facets, each under its own heading. A `small` one shares its row of the page."""

    def __init__(
        self, headings: Sequence[tuple[str, str]], plot_height: int, columns: int | None = None, small: bool = False
    ) -> None:
        self.columns = columns or (2 if len(headings) in (2, 4) else min(len(headings), 3) or 1)
        characters = _SMALL_CHARACTERS if small else _HEADING_CHARACTERS[self.columns]
        texts = [_heading(*heading, characters) for heading in headings]
        self._heading_height = _LINE * (max((text.count("<br>") for text in texts), default=0) + 2)
        self._row_height = self._heading_height + plot_height + _X_AXIS
        self._height = self._row_height * (math.ceil(len(texts) / self.columns) or 1)
        self._plot_height, self._small = plot_height, small
        self.traces: list[dict[str, Any]] = []
        self.layout: dict[str, Any] = {"annotations": [], "shapes": []}
        for index, text in enumerate(texts):
            place = {"xref": "paper", "x": self.across(index)[0], "yref": "paper", "y": self.down(index, 0, 1)[1]}
            self.annotate(text, **place, align="left", yshift=6)

    def across(self, index: int) -> Span:
        width = (1 - _COLUMN_GAP * (self.columns - 1)) / self.columns
        left = index % self.columns * (width + _COLUMN_GAP)
        return left, min(left + width, 1)

    def down(self, index: int, start: int, height: int) -> Span:
        """`start` and `height` are in pixels, from the top of the facet's plot."""
        top = self._height - index // self.columns * self._row_height - self._heading_height - start
        return (top - height) / self._height, top / self._height

    def add_axes(self, index: int, x: dict[str, Any], y: dict[str, Any]) -> dict[str, str]:
        """Adds one pair that fills the facet. Returns what puts a trace there."""
        number = axis_number(index + 1)
        self.layout[f"xaxis{number}"] = x | {"domain": self.across(index), "anchor": f"y{number}"}
        down = self.down(index, 0, self._plot_height)
        self.layout[f"yaxis{number}"] = y | {"domain": down, "anchor": f"x{number}", "automargin": True}
        return {"xaxis": f"x{number}", "yaxis": f"y{number}"}

    def annotate(self, text: str, **place: Any) -> None:
        self.layout["annotations"].append(
            {"text": text, "showarrow": False, "xanchor": "left", "yanchor": "bottom"} | place
        )

    def line(self, xref: str, xs: Sequence[float], yref: str, ys: Sequence[float], **style: Any) -> None:
        ends = {"xref": xref, "x0": xs[0], "x1": xs[1], "yref": yref, "y0": ys[0], "y1": ys[1]}
        look = {"opacity": style.pop("opacity", 1), "layer": style.pop("layer", "below")}
        self.layout["shapes"].append(ends | look | {"type": "line", "line": {"color": GREY, "width": 1} | style})

    def figure(self, **layout: Any) -> Figure:
        names: list[str] = []
        for trace in (trace for trace in self.traces if trace.get("showlegend")):
            trace["showlegend"] = trace["name"] not in names  # several facets may have one name
            names += [trace["name"]] if trace["showlegend"] else []
        width = _SMALL_WIDTH if self._small else _MIN_WIDTHS[self.columns]
        # Plotly gives each entry of a wrapped legend the width of the longest.
        entries_in_a_row = max(width // (50 + 7 * max(map(len, names), default=0)), 1)
        wraps = sum(50 + 7 * len(name) for name in names) > width
        legend = _LEGEND + 20 * (math.ceil(len(names) / entries_in_a_row) - 1) * wraps if names or self._small else 0
        top = _TOOLBAR + legend
        return {
            "data": self.traces,
            "layout": {
                "height": self._height + top,
                "margin": {"l": 72, "r": 16, "t": top, "b": 0},
                "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
                "paper_bgcolor": PAPER,
                "plot_bgcolor": PAPER,
                "showlegend": bool(names),
                "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
                "modebar": {"bgcolor": "rgba(0,0,0,0)", "color": RULE, "activecolor": INK},
                "hoverlabel": {"align": "left"},
                "hovermode": "closest",
                "uirevision": " ".join(names),
                "meta": {"min_width": width, "small": self._small},
            }
            | self.layout
            | layout,
        }


def axis_number(number: int) -> str:
    return str(number) if number > 1 else ""


def _heading(title: str, origin: str, characters: int) -> str:
    title = "<br>".join(map(plain, textwrap.wrap(title, characters * 9 // 10)))  # bold is wider
    origin = "<br>".join(map(plain, textwrap.wrap(origin, characters)))
    return f"<b>{title}</b><br><span style='fill-opacity:0.72'>{origin}</span>"
