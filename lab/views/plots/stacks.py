"""How the rows of D fall to the experts or heads, and what their tiles waste."""

import itertools
from collections.abc import Sequence
from typing import Any

from lab.analysis.stacks import loads_of
from lab.spec import Record
from lab.views.plots.style import GRID, INK, TEAL, Figure, Grid, axis

_HEIGHT = 190
_MAX_RULES = 12
_FEW_MATRICES = 8


def draw_loads(record: Record) -> Figure:
    problem, tiling, loads = record.problem, record.plan.tiling, loads_of(record)
    noun = "expert" if problem.experts else "head"
    about = f"over {record.routed.routings} routings" if record.routed else "each has as many"
    top = max(load.places for load in loads)
    rules = range(tiling.tile.n, top + 1, tiling.tile.n) if tiling and top // tiling.tile.n <= _MAX_RULES else ()
    grid = Grid(
        [(f"Rows for each {noun}", f"{about}; a line ends each column" if rules else about)], _HEIGHT, small=True
    )
    across = axis(
        "experts, the busiest first" if problem.experts else "heads", range=[0, problem.matrices], showgrid=False
    )
    across |= {"dtick": 1} if problem.matrices <= _FEW_MATRICES else {}  # or ticks would fall on halves
    grid.add_axes(0, across, axis("rows of D", range=[0, 1.05 * top], showgrid=not rules))
    edges = [0, *itertools.accumulate(load.matrices for load in loads)]
    grid.traces.append(_steps("rows", edges, [load.rows for load in loads], "tozeroy") | {"fillcolor": TEAL})
    if any(load.places > load.rows for load in loads):
        hatching = {"shape": "/", "fgcolor": INK, "bgcolor": GRID, "size": 7, "solidity": 0.18}
        grid.traces.append(
            _steps("padding", edges, [load.places for load in loads], "tonexty") | {"fillpattern": hatching}
        )
    for rows in rules:
        grid.line("x", (0, problem.matrices), "y", (rows, rows), color=INK, opacity=0.5, layer="above")
    return grid.figure()


def _steps(name: str, edges: Sequence[float], heights: Sequence[int], fill: str) -> dict[str, Any]:
    xs, ys = [x for pair in itertools.pairwise(edges) for x in pair], [y for y in heights for _ in range(2)]
    look = {"type": "scatter", "mode": "none", "fill": fill, "hoverinfo": "y+name", "showlegend": True}
    return look | {"name": name, "x": xs, "y": ys}
