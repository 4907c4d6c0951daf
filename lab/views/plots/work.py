"""How one measurement's work is shared out: its tiles, its waves and its passes. And where an edit is wrong."""

import math
from typing import Any

from lab.analysis.explanation import Waves, sharing_of_k, tile_regions
from lab.analysis.passes import passes_frame
from lab.spec import Record, Tiling
from lab.tools.workbench.faults import Faults
from lab.views.plots.style import GRID, INDIGO, INK, OLIVE, TEAL, VERMILION, WINE, Figure, Grid, axis, colours_of, plain

_HEIGHT = 190
_TILE_COLOURS = {"full": TEAL, "narrow": OLIVE, "clamped": WINE}
_MAX_RULES = 40  # along one side; more would be a blur
_MAX_WAVES = 12
_TOKENS, _ROWS = "token (row of B)", "row of A"


def draw_tile_map(record: Record, tiling: Tiling) -> Figure:
    m, n = record.problem.m, record.problem.n
    (tile_m, tile_n, _), regions = tiling.tile, tile_regions(record)
    parts = f", each in {tiling.splits} parts of K" if tiling.splits > 1 else ""
    parts = f", with {sharing_of_k(tiling)}" if tiling.streams else parts
    counts = f"{tiling.rows} × {tiling.columns} tiles of {tiling.tile}{parts}"
    grid = Grid([("Tile map", counts)], _HEIGHT, small=True)
    width, height = tiling.columns * tile_n, tiling.rows * tile_m
    grid.add_axes(0, *_axes_of_d(width, height, tile_n, tile_m))
    for kind, colour in _TILE_COLOURS.items():
        if boxes := [(region.tokens, region.rows) for region in regions if region.kind == kind]:
            grid.traces.append(_boxes(kind, boxes, fillcolor=colour, opacity=0.8))
    beyond = [(range(max(n, r.tokens.start), r.tokens.stop), r.rows) for r in regions]
    beyond += [
        (range(r.tokens.start, min(n, r.tokens.stop)), range(max(m, r.rows.start), r.rows.stop)) for r in regions
    ]
    if padding := [(tokens, rows) for tokens, rows in beyond if tokens and rows]:
        hatching = {"shape": "/", "fgcolor": INK, "bgcolor": "rgba(0,0,0,0)", "size": 7, "solidity": 0.18}
        grid.traces.append(_boxes("padding", padding, fillpattern=hatching))
    _rule_tiles(grid, max(region.tokens.stop for region in regions), height, tile_n, tile_m)
    return grid.figure()


def draw_waves(waves: Waves, label: str) -> Figure:
    """A long row of full waves is drawn as one bar."""
    full = waves.count - 1
    names = [str(wave) for wave in range(1, waves.count + 1)]
    names = names if waves.count <= _MAX_WAVES else [f"1 to {full:,}", f"{waves.count:,}"]
    busy = [waves.cores] * (len(names) - 1) + [waves.busy_in_last]
    grid = Grid([("Waves", f"{waves.workgroups:,} workgroups, counting one to a core")], _HEIGHT, small=True)
    grid.add_axes(0, axis("wave", type="category"), axis("cores (multiprocessors)", range=[0, waves.cores]))
    for name, colour, counts in (
        ("busy", colours_of([label])[label], busy),
        ("idle", GRID, [waves.cores - count for count in busy]),
    ):
        grid.traces.append(
            {"type": "bar", "name": name, "x": names, "y": counts, "marker": {"color": colour}, "showlegend": True}
        )
    return grid.figure(barmode="stack")


def draw_passes(record: Record) -> Figure:
    frame = passes_frame(record)
    grid = Grid([("Passes", "each one's share of the whole time")], _HEIGHT, small=True)
    times = frame["time_us"].fillna(0).tolist()
    grid.add_axes(0, axis("time (µs)", range=[0, 1.35 * max(times)]), axis("", autorange="reversed", showgrid=False))
    grid.traces.append(
        {"type": "bar", "orientation": "h", "x": times, "y": list(map(plain, frame["pass"])), "width": 0.5}
        | {"text": [f"{us:,.1f} µs" for us in times], "textposition": "outside", "hoverinfo": "skip"}
        | {"marker": {"color": colours_of([record.label])[record.label]}, "showlegend": False}
    )
    return grid.figure()


def draw_fault_map(faults: Faults) -> Figure:
    problem, tile = faults.problem, faults.tile
    (cell_m, cell_n), (tile_m, tile_n) = faults.cell_size, tile[:2] if tile else (problem.m, problem.n)
    about = f"{problem} on {faults.path}" + (f", in tiles of {tile_m} rows × {tile_n} tokens" if tile else "")
    grid = Grid([("Where it is wrong", about)], 300)
    grid.add_axes(0, *_axes_of_d(problem.n, problem.m, tile_n, tile_m))
    kinds = {"right": GRID, "wrong": VERMILION, "never written, or not finite": INDIGO}
    for code, (name, colour) in enumerate(kinds.items()):
        cells = [[1 if cell == code else None for cell in row] for row in faults.cells]
        place = {"x0": cell_n / 2, "dx": cell_n, "y0": cell_m / 2, "dy": cell_m, "z": cells, "hoverongaps": False}
        look = {"colorscale": [[0, colour], [1, colour]], "showscale": False, "showlegend": True, "name": name}
        grid.traces.append(place | look | {"type": "heatmap", "hovertemplate": "token %{x:.0f}, row %{y:.0f}"})
    _rule_tiles(grid, problem.n, problem.m, tile_n, tile_m)
    return grid.figure()


def _axes_of_d(width: int, height: int, tile_n: int, tile_m: int) -> tuple[dict[str, Any], dict[str, Any]]:
    def step(side: int, tile: int) -> float:
        return tile * 2.0 ** max(math.ceil(math.log2(side / tile / 5)), -2) if tile % 4 == 0 else math.ceil(side / 5)

    across = axis(_TOKENS, range=[0, width], dtick=step(width, tile_n), showgrid=False, tickformat="d")
    return across, axis(_ROWS, range=[height, 0], dtick=step(height, tile_m), showgrid=False, tickformat="d")


def _boxes(name: str, boxes: list[tuple[range, range]], **look: Any) -> dict[str, Any]:
    xs = [x for span, _ in boxes for x in (span.start, span.stop, span.stop, span.start, span.start, None)]
    ys = [y for _, span in boxes for y in (span.start, span.start, span.stop, span.stop, span.start, None)]
    shape = {"type": "scatter", "x": xs, "y": ys, "fill": "toself", "mode": "none", "hoveron": "fills"}
    return shape | {"name": name, "text": name, "hoverinfo": "text", "showlegend": True} | look


def _rule_tiles(grid: Grid, width: int, height: int, tile_n: int, tile_m: int) -> None:
    across, down = range(tile_n, width, tile_n), range(tile_m, height, tile_m)
    lines = [((x, x), (0, height)) for x in across if len(across) <= _MAX_RULES]
    lines += [((0, width), (y, y)) for y in down if len(down) <= _MAX_RULES]
    for xs, ys in lines:
        grid.line("x", xs, "y", ys, color=INK, opacity=0.5, layer="above")
