"""m against n, with a map for each label on one scale of colour."""

from collections.abc import Sequence

from lab.analysis.grouping import grouped
from lab.analysis.sides import labels_in_order
from lab.spec import Record
from lab.views.plots.facets import MEASURES, N_TITLE, cases_of, origin_of, point_of, title_of
from lab.views.plots.style import Figure, Grid, axis, hover, rounded

_HEIGHT = 250
_MOST_WITH_NUMBERS = 8  # cells along a side


def draw_heat_maps(records: Sequence[Record], live: bool, y: str) -> Figure:
    measure = MEASURES[y]
    maps = [
        [r for r in group if r.label == label] for group in cases_of(records, "mn") for label in labels_in_order(group)
    ]
    headings = [(f"{one[0].label}: {title_of(one, 'mn')}", origin_of(one, live)) for one in maps]
    grid = Grid(headings, _HEIGHT, columns=min(len(maps), 2))
    ms, ns = sorted({r.problem.m for r in records}), sorted({r.problem.n for r in records})
    for index, one in enumerate(maps):
        cells = grouped((r for r in one if r.samples_us), lambda r: (r.problem.m, r.problem.n))
        points = [[point_of(n, cells[m, n], measure) if (m, n) in cells else None for n in ns] for m in ms]
        texts = [
            [p and hover(f"m={m}, n={p.x}: {rounded(p.y)} {measure.unit}", *p.details) for p in row]
            for m, row in zip(ms, points, strict=True)
        ]
        # Every cell is as large as the next, so that 128 and 129 can both be seen.
        even = {"type": "category", "showgrid": False, "uirevision": f"{headings[index][0]} {ms} {ns}"}
        grid.traces.append(
            grid.add_axes(index, axis(N_TITLE, **even), axis("m (rows of A)", **even))
            | {"type": "heatmap", "x": list(map(str, ns)), "y": list(map(str, ms)), "coloraxis": "coloraxis"}
            | {"z": [[p and p.y for p in row] for row in points], "xgap": 1, "ygap": 1, "hoverongaps": False}
            | {"customdata": [[p and p.key for p in row] for row in points], "hovertext": texts, "hoverinfo": "text"}
        )
        if max(len(ms), len(ns)) <= _MOST_WITH_NUMBERS:
            grid.traces[-1] |= {"text": [[rounded(p.y, 2) if p else "" for p in row] for row in points]}
            grid.traces[-1] |= {"texttemplate": "%{text}", "textfont": {"size": 10}}
    bar = {"title": {"text": measure.title, "side": "right"}, "thickness": 14, "outlinewidth": 0, "ypad": 0}
    bar |= {"lenmode": "pixels", "len": _HEIGHT, "y": grid.down(0, 0, 1)[1], "yanchor": "top", "exponentformat": "none"}
    return grid.figure(coloraxis={"colorscale": "Viridis", "colorbar": bar})
