"""Figures, one under another, as one picture in a file."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lab.errors import InputError
from lab.files import file_errors, require_writable, write_atomically
from lab.views.plots.style import Figure

_WIDTH, _MOST_HEIGHT = 900, 30_000  # pixels
_CAPTION, _SHARPNESS = 8, 1.5


def write_picture(path: Path, figures: Sequence[Figure]) -> None:
    require_writable(path)
    content = render_picture(figures, path.suffix.lower()[1:])
    with file_errors("write", path):
        write_atomically(path, content)


def render_picture(figures: Sequence[Figure], kind: str) -> bytes:
    """Small figures stand two in a row."""
    import matplotlib
    import matplotlib.figure

    from lab.views.pictures.layout import DPI, Area, draw_figure

    if not figures:
        raise InputError("there is no figure to make a picture of; write a page instead, whose name ends with .html")
    places, top, beside = list[tuple[float, float, float, float]](), 0.0, False
    for figure in figures:
        height, small = figure["layout"].get("height", 450), figure["layout"].get("meta", {}).get("small", False)
        if "caption" in figure["layout"].get("meta", {}):
            top, beside = top + _CAPTION, False
        if small and beside:
            places.append((_WIDTH / 2, places[-1][1], _WIDTH / 2, height))
            top, beside = max(top, places[-1][1] + height), False
        else:
            places.append((0, top, _WIDTH / 2 if small else _WIDTH, height))
            top, beside = top + height, small
    if top > _MOST_HEIGHT:
        raise InputError(
            f"that picture would be {top:,.0f} pixels high, and the limit is {_MOST_HEIGHT:,}; select fewer points"
        )
    style: Any = {"svg.fonttype": "none", "svg.hashsalt": "lab", "text.parse_math": False, "font.size": 8}
    with matplotlib.rc_context(matplotlib.rcParamsDefault), matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        canvas = matplotlib.figure.Figure((_WIDTH / DPI, top / DPI), DPI, facecolor="white")
        for figure, (left, above, width, height) in zip(figures, places, strict=True):
            draw_figure(canvas, figure, Area(left, top - above - height, width, height))
        picture = io.BytesIO()
        no_date = {"Date": None} if kind == "svg" else None
        canvas.savefig(picture, format=kind, dpi=DPI * _SHARPNESS, bbox_inches="tight", metadata=no_date)
    return picture.getvalue()
