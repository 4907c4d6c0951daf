"""Measurements as users hold them: to select from, plot, save, read and compare."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lab.api.showing import as_plotly
from lab.bench.request import parse_tiles
from lab.errors import InputError, one_of
from lab.files import FileName, as_path
from lab.results.cliffs import cliffs_frame, find_cliffs
from lab.results.compare import Comparison, compare_labels, compare_sides
from lab.results.measurement import COLUMNS, Measurement, tile_text, to_frame
from lab.results.store import REFERENCE, read_measurements, reference_recording, save_measurements

if TYPE_CHECKING:
    import plotly.graph_objects as go

_PRINTED_COLUMNS = ["label", "type", "m", "n", "k", "path", "time_us", "tflops"]


class Results:
    """Measurements from `sweep` or `read`."""

    def __init__(self, measurements: Iterable[Measurement], *, _live: bool = False) -> None:
        self._measurements, self._live = list(measurements), _live

    def to_frame(self) -> pd.DataFrame:
        return to_frame(self._measurements)

    def plot(self, view: str = "curves", *, y: str = "tflops") -> "go.Figure":
        """`view` is curves, heatmap, types, ablation or roofline, and `y` is tflops, time or gbps."""
        from lab.views.exhibits.exhibit import Exhibit
        from lab.views.plots.choice import VIEWS, draw_view
        from lab.views.plots.facets import MEASURES

        view, y = one_of("view", view, VIEWS), one_of("y axis", y, MEASURES)
        return as_plotly(Exhibit([draw_view(self._require_some(), self._live, view, y)], self._measurements))

    def cliffs(self) -> pd.DataFrame:
        """The steps along n that are beyond the trend and the noise, each with its cause."""
        return cliffs_frame(find_cliffs(self._measurements))

    def save(self, file: FileName, *, overwrite: bool = False) -> None:
        save_measurements(as_path(file), self._require_some(), overwrite)

    def select(self, **columns: Any) -> "Results":
        """The rows whose columns have these values, or one of these values: `select(label="after", n=[128, 129])`."""
        frame = self.to_frame()
        keep = np.ones(len(frame), bool)
        for name, wanted in columns.items():
            column = frame[one_of("column", name, COLUMNS)]
            if column.name == "tile":
                matches = column.isin([tile_text(tile) for tile in parse_tiles(wanted) if tile])
            else:
                several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
                matches = column.isin(list(wanted) if several else [wanted])
            if not (keep & matches).any():
                present = ", ".join(map(str, column[keep].drop_duplicates().head(12)))
                raise InputError(f"no row has {name}={wanted!r}; there is {present or 'nothing'}")
            keep &= matches.to_numpy()
        return Results((m for m, kept in zip(self._measurements, keep, strict=True) if kept), _live=self._live)

    def __len__(self) -> int:
        return len(self._measurements)

    def __repr__(self) -> str:
        return self.to_frame()[_PRINTED_COLUMNS].to_string(index=False, max_rows=20)

    def _repr_html_(self) -> str:
        return self.to_frame().dropna(axis="columns", how="all").to_html(index=False, max_rows=20, na_rep="")

    def _require_some(self) -> list[Measurement]:
        if not self._measurements:
            raise InputError("there are no measurements yet; run a sweep first")
        return self._measurements


def read(file: FileName) -> Results:
    return Results(read_measurements(as_path(file)))


def recorded(name: str) -> Results:
    """One of the recordings from an H100 that come with the lab, such as "cliffs"."""
    return Results(reference_recording(one_of("recording", name, sorted(f.stem for f in REFERENCE.glob("*.jsonl")))))


def compare(before: Results, after: Results | None = None) -> Comparison:
    """Two sets of results, or the two labels of one."""
    if not isinstance(before, Results) or not isinstance(after, Results | None):
        raise InputError("compare takes results; open a file with lab.read first")
    if after is None:
        return compare_labels(before._measurements)
    return compare_sides(before._measurements, after._measurements)
