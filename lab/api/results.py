"""Measurements as users hold them: to select from, plot, save, read and compare."""

import html
import itertools
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lab.analysis.axes import AXES, axis_of
from lab.analysis.cliffs import cliffs_frame
from lab.analysis.frames import to_frame, to_short_frame
from lab.analysis.grouping import any_logged
from lab.analysis.passes import all_passes_frame, samples_frame
from lab.api.showing import as_plotly
from lab.errors import InputError, one_of, shown, yes_or_no
from lab.files import FileName, as_path
from lab.logs.sources import Text, read_sources
from lab.spec import Record
from lab.spec.problem import columns_of
from lab.spec.record import cautions_of, filed
from lab.store.results import REFERENCE, reference_recording, save_records
from lab.text import printable
from lab.tools.requests import parse_tiles
from lab.tools.stacks import parse_stacks
from lab.views.exhibits.exhibit import Exhibit
from lab.views.measurements import measurements_markdown
from lab.views.plots.choice import VIEWS, draw_view
from lab.views.plots.facets import MEASURES
from lab.views.tables import readable_columns

if TYPE_CHECKING:
    import plotly.graph_objects as go

_MOST_VALUES = 10**6


class Results:
    """`sweep` and `read` give this."""

    def __init__(self, measurements: Iterable[Record], *, _live: bool = False, _notes: Iterable[str] = ()) -> None:
        self._records, self._live, self._notes = list(measurements), _live, tuple(_notes)

    @property
    def notes(self) -> tuple[str, ...]:
        """They say what each log gave, what was passed over, and what was a guess."""
        return self._notes

    def to_frame(self) -> pd.DataFrame:
        return to_frame(self._records)

    def samples(self) -> pd.DataFrame:
        """Gives every sample. `row` is its place in `to_frame`."""
        return samples_frame(self._records)

    def passes(self) -> pd.DataFrame:
        """Gives every pass, with its time and its kernel's costs. `row` is its place in `to_frame`."""
        return all_passes_frame(self._records)

    def plot(self, view: str = "curves", *, y: str = "tflops", x: str | None = None) -> "go.Figure":
        """`view` is curves, heatmap, types, ablation, roofline or error.

        `y` is tflops, time or gbps, and `x` is n, m or k.
        """
        view, y = one_of("view", view, VIEWS), one_of("y axis", y, MEASURES)
        x = None if x is None else one_of("x axis", x, AXES)
        return as_plotly(Exhibit([draw_view(self._require_some(), self._live, view, y, x)], self._records))

    def cliffs(self, *, along: str | None = None) -> pd.DataFrame:
        """Lists the steps along n, m or k that are beyond the trend and the noise, each with its cause."""
        return cliffs_frame(self._records, axis_of(self._records, along))

    def to_markdown(self) -> str:
        """Gives the table and the cliffs, with the device, the builds and the command, for a pull request."""
        return measurements_markdown(self._require_some())

    def save(self, file: FileName, *, overwrite: bool = False) -> None:
        save_records(as_path(file), self._require_some(), yes_or_no("overwrite", overwrite))
        self._records = filed(self._records, as_path(file).name)

    def select(self, **columns: Any) -> "Results":
        """Keeps the rows whose columns have these values, or one of them: `select(label="after", n=[128, 129])`."""
        frame = self.to_frame()
        keep = np.ones(len(frame), bool)
        for name, wanted in columns.items():
            column = frame[one_of("column", name, frame.columns.tolist())]
            if column.name == "tile":
                matches = column.isin([str(tile) for tile in parse_tiles(wanted) if tile])
            elif column.name in ("experts", "heads"):
                named = parse_stacks(**{str(column.name): wanted})
                matches = column.isin([str(one) for one in named.forms if one]) | (
                    column.isna() & (None in named.forms)
                )
            elif isinstance(wanted, range):  # which may be far too long to list
                matches = column.isin(
                    [one for one in column.unique().tolist() if isinstance(one, int) and one in wanted]
                )
            else:
                matches = column.isin(_listed(name, wanted))
            if not (keep & (found := matches.to_numpy(bool))).any():
                present = ", ".join(map(str, column[keep].drop_duplicates().head(12)))
                raise InputError(f"no row has {name}={shown(wanted)}; there is {present or 'nothing'}")
            keep &= found
        kept = itertools.compress(self._records, keep)
        return Results(kept, _live=self._live, _notes=self._notes)

    def __len__(self) -> int:
        return len(self._records)

    def __repr__(self) -> str:
        frame = to_short_frame(self._records).drop(columns="caution", errors="ignore")
        if any_logged(self._records):
            frame = pd.DataFrame(readable_columns(frame))
        else:
            shape = columns_of(record.problem for record in self._records)
            shape += ["device"] if frame["device"].nunique() > 1 else []
            frame = frame[["label", *shape, "path", "time_us", "tflops"]].assign(label=frame["label"].map(printable))
        notes = map(printable, dict.fromkeys([*self._notes, *cautions_of(self._records)]))
        return "\n".join([frame.to_string(index=False, max_rows=20), *notes])

    def _repr_html_(self) -> str:
        frame = to_short_frame(self._records).drop(columns="caution", errors="ignore")
        frame = pd.DataFrame(readable_columns(frame)) if any_logged(self._records) else frame.dropna(axis=1, how="all")
        notes = dict.fromkeys([*self._notes, *cautions_of(self._records)])
        return frame.to_html(index=False, max_rows=20, na_rep="") + "".join(f"<p>{html.escape(n)}</p>" for n in notes)

    def _require_some(self) -> list[Record]:
        if not self._records:
            raise InputError("there are no measurements yet; run a sweep first")
        return self._records


def _listed(name: str, wanted: object) -> list[object]:
    if isinstance(wanted, str) or not isinstance(wanted, Iterable) or getattr(wanted, "ndim", 1) == 0:
        return [wanted]
    if len(values := list(itertools.islice(wanted, _MOST_VALUES + 1))) > _MOST_VALUES:
        raise InputError(f"select takes up to {_MOST_VALUES:,} values of {name}; give a range, or fewer")
    return values


def read(file: FileName | None = None, *more: FileName, text: str | bytes | None = None) -> Results:
    """Opens results files, or logs of llama.cpp's tools, told apart by their content. "-" is standard input."""
    if (file is None) == (text is None) or not isinstance(text, str | bytes | None):
        raise InputError("read takes one or more files, or else text= with what was pasted")
    if isinstance(file, str) and "\n" in file.strip() and not os.path.lexists(file):
        raise InputError("that is several lines, not a file's name; give it as read(text=...)")
    reading = read_sources([as_path(one) for one in (file, *more)] if text is None else [Text(text)])
    reading.warn()
    return Results(reading.records, _notes=reading.notes + reading.cautions)


def recorded(name: str, *, every_side: bool = False) -> Results:
    """Opens one of the recordings from an H100 that come with the lab, such as "cliffs"."""
    names = sorted(file.stem for file in REFERENCE.glob("*.jsonl"))
    return Results(reference_recording(one_of("recording", name, names), yes_or_no("every_side", every_side)))
