"""A row for each case and a column for each device, with the speed-up and its verdict where they meet."""

import math
import textwrap
from collections.abc import Sequence

from lab.analysis.across import Across, Row
from lab.analysis.cases import WRONG, Case
from lab.plurals import counted
from lab.views.across import MIXED, verdict_of
from lab.views.plots.dots import MARKS, MOST_ROWS
from lab.views.plots.facets import with_cautions
from lab.views.plots.style import GRID, INK, Figure, Grid, axis, hover, plain

_MARKS = MARKS | {WRONG: {"color": INK, "symbol": "x"}}
_NAME_CHARACTERS, _DEVICE_CHARACTERS = 52, 20
_LINE, _BETWEEN_ROWS, _FOR_A_DEVICE, _FOR_THE_NAMES, _MIN_WIDTH = 14, 10, 150, 380, 840  # pixels
_TO_THE_LEFT = 0.03  # of the plot's width, so that a mark and its figure are centred together
_SHADE = "#F0E442"


def draw_across(across: Across) -> Figure:
    devices, rows = list(across.matchings), _most_telling(across.rows)
    names = [textwrap.wrap(row.name, _NAME_CHARACTERS, max_lines=3) for row in rows]
    mixed = sum(row.is_mixed for row in across.rows)
    title = f"Speed-up of {across.title}"
    title += f": it wins and loses in {mixed:,} of {counted(len(across.rows), 'case')}" if mixed else ""
    cut = f"; the {MOST_ROWS} that differ most" if len(rows) < len(across.rows) else ""
    tools = " and ".join(dict.fromkeys(record.tool for record in across.records))
    origin = with_cautions(f"measured by {tools}; each figure compares two sides on one device{cut}", across.records)
    grid = Grid([(title, origin)], (_LINE * max(map(len, names)) + _BETWEEN_ROWS) * len(rows), columns=1)
    columns = _ticks(
        [textwrap.wrap(device, _DEVICE_CHARACTERS, max_lines=3, break_long_words=False) for device in devices]
    )
    edges = [-0.5, len(devices) - 0.5]
    axes = grid.add_axes(0, axis("", **columns, range=edges), axis("", **_ticks(names), range=[len(rows) - 0.5, -0.5]))
    if bands := [place for place, row in enumerate(rows) if row.is_mixed]:
        outline = {"x": [x for _ in bands for x in (*edges, *edges[::-1], edges[0], None)]}
        outline["y"] = [y and place + y for place in bands for y in (-0.45, -0.45, 0.45, 0.45, -0.45, None)]
        shade = {"type": "scatter", "mode": "none", "fill": "toself", "fillcolor": _SHADE, "opacity": 0.25}
        grid.traces.append(axes | outline | shade | {"name": MIXED, "showlegend": True, "hoverinfo": "skip"})
    for verdict, mark in _MARKS.items():
        cells = [
            (
                devices.index(device) - min(_TO_THE_LEFT * len(devices), 0.2),
                place,
                case,
                hover(row.name, device, *_details(case)),
            )
            for place, row in enumerate(rows)
            for device, case in row.cases.items()
            if verdict_of(case) == verdict
        ]
        if cells:
            xs, ys, cases, texts = map(list, zip(*cells, strict=True))
            figures = [f" {case.speedup.value:.2f}×" if case.speedup else "" for case in cases]
            trace = {"type": "scatter", "mode": "markers+text", "x": xs, "y": ys, "marker": {"size": 9} | mark}
            trace |= {"text": figures, "textposition": "middle right", "hovertext": texts, "hoverinfo": "text"}
            grid.traces.append(axes | trace | {"name": verdict, "showlegend": True})
    return grid.figure(
        meta={"min_width": max(_MIN_WIDTH, _FOR_THE_NAMES + _FOR_A_DEVICE * len(devices)), "small": False}
    )


def _ticks(names: Sequence[Sequence[str]]) -> Figure:
    texts = ["<br>".join(map(plain, lines)) for lines in names]
    look = {"tickcolor": GRID, "fixedrange": True, "showgrid": False, "tickangle": 0}
    return {"tickvals": list(range(len(names))), "ticktext": texts} | look


def _most_telling(rows: Sequence[Row]) -> list[Row]:
    def spread(row: Row) -> tuple[bool, bool, float]:
        logs = [0, *(math.log(case.speedup.value) for case in row.cases.values() if case.speedup)]
        return len(logs) <= len(row.cases), row.is_mixed, max(logs) - min(logs)

    kept = {row.name for row in sorted(rows, key=spread, reverse=True)[:MOST_ROWS]}
    return [row for row in rows if row.name in kept]


def _details(case: Case) -> list[str]:
    figure = case.speedup and f"{case.speedup.value:.3f}×, {verdict_of(case)}"
    interval = case.speedup and math.isfinite(case.speedup.low) and "between {1:.3f} and {2:.3f}".format(*case.speedup)
    return [text for text in (figure, interval, case.caution, case.note) if text]
