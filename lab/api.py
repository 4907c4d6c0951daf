"""The public functions and classes. docs/api.md describes them."""

import contextlib
import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from lab import gpu
from lab.bench import survey
from lab.bench.ceilings import Ceilings, measure_ceilings
from lab.bench.multiply import multiply
from lab.bench.progress import Progress, ProgressBar, sole_use_of_device
from lab.bench.request import make_request, make_variant, parse_tiles
from lab.bench.sweep import run_sweep
from lab.bench.timing import require_timestamps
from lab.bench.tuning.tuner import run_tuning
from lab.errors import InputError, LabWarning, one_of
from lab.files import as_path
from lab.kernels.planner import available_paths
from lab.quants.weights import Weights
from lab.results.compare import Comparison, compare_labels, compare_sides
from lab.results.measurement import COLUMNS, Measurement, drift_notice, tile_text, to_frame, wrong_notice
from lab.results.store import ResultsLog, read_measurements, save_measurements

if TYPE_CHECKING:
    import plotly.graph_objects as go

_File = str | os.PathLike[str]
_Names = str | Iterable[str]
_Sizes = int | str | Iterable[int]
_PRINTED_COLUMNS = ["label", "type", "m", "n", "k", "path", "time_us", "tflops"]


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    kind: str  # discrete, integrated, virtual, other or software
    driver: str
    paths: tuple[str, ...]
    default: bool


class Results:
    """Measurements from `sweep` or `read`."""

    def __init__(self, measurements: Iterable[Measurement], *, _live: bool = False) -> None:
        self._measurements, self._live = list(measurements), _live

    def to_frame(self) -> pd.DataFrame:
        return to_frame(self._measurements)

    def plot(self) -> "go.Figure":
        """TFLOPS against n with noise bands, and speed-ups over the first label."""
        from lab.views.facets import measured_facets
        from lab.views.figure import draw

        return draw(measured_facets(self._require_some(), self._live))

    def save(self, file: _File, *, overwrite: bool = False) -> None:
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


class Panel:
    """A notebook's panel, "cliffs" or "race". It shows itself when it is the last expression of a cell."""

    def __init__(self, kind: str = "cliffs") -> None:
        from lab.views.panel import CliffPanel
        from lab.views.race_panel import RacePanel

        panels = {"cliffs": CliffPanel, "race": RacePanel}
        self._kind = one_of("panel", kind, panels)
        self._widget = panels[self._kind]()

    @property
    def settings(self) -> dict[str, Any]:
        """What the controls say, as arguments of `sweep`. Empty where there is no device."""
        return self._widget.controls.settings() if self._widget.controls else {}

    @property
    def results(self) -> Results:
        """The points on show."""
        return Results(self._widget.measurements, _live=True)

    def run(self) -> Results:
        """Presses Run and waits."""
        if self._widget.refusal:
            raise InputError(self._widget.refusal)
        self._widget.start()
        self._widget.wait()
        return self.results

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self._widget._repr_mimebundle_(**options) | {
            "text/plain": f"<the {self._kind} panel, which needs JupyterLab>"
        }


def devices() -> list[Device]:
    """Every Vulkan device. LAB_DEVICE picks the default by index or name; without it, the best is."""
    default = survey.default_facts()
    return [
        Device(facts.index, facts.name, facts.kind, facts.driver, tuple(available_paths(facts)), facts == default)
        for facts in map(survey.surveyed, gpu.all_facts())
    ]


def paths() -> list[str]:
    """The paths that the default device can run. `auto` picks among them."""
    return available_paths(survey.default_facts())


def matmul(
    weights: Weights,
    b: ArrayLike,
    path: str = "auto",
    *,
    variant: str | None = None,
    accumulate: str = "f32",
    tile: tuple[int, int, int] | None = None,
) -> NDArray[np.float32]:
    """b · weightsᵀ on the device: n × k in, n × m out."""
    return multiply(weights, b, make_variant(path, variant, accumulate, tile))


def sweep(
    *,
    type: _Names,
    m: _Sizes,
    k: _Sizes,
    n: _Sizes,
    path: _Names = "auto",
    variant: str | Iterable[str | None] | None = None,
    accumulate: _Names = "f32",
    cache: _Names = "warm",
    tile: Any = None,
    out: _File | None = None,
    resume: bool = False,
    overwrite: bool = False,
    ggml: _File | Iterable[_File] | Mapping[str, _File] | None = None,
    tuning: bool = True,
) -> Results:
    """Checks and times every combination of the arguments. With `out`, each point is written as it finishes."""
    request = make_request(
        type=type,
        m=m,
        k=k,
        n=n,
        path=path,
        variant=variant,
        accumulate=accumulate,
        cache=cache,
        tile=tile,
        ggml=ggml,
        tuning=tuning,
    )
    if out is None and resume:
        raise InputError("there is nothing to resume without a file; name one with --out or out=")
    log = None if out is None else ResultsLog(as_path(out), resume, overwrite)
    with contextlib.closing(ProgressBar()) as progress:
        measurements = run_sweep(request, progress, log)
    if notice := drift_notice(measurements):
        warnings.warn(notice, LabWarning, stacklevel=2)
    if notice := wrong_notice(measurements):
        warnings.warn(notice, LabWarning, stacklevel=2)
    if any(m.variant["path"] == "fragment" and m.variant["accumulate"] == "f16" for m in measurements):
        warnings.warn("fragment always sums in f32; f16 sums need a tiled path", LabWarning, stacklevel=2)
    return Results(measurements, _live=True)


def tune(*, type: _Names, m: _Sizes, k: _Sizes, n: _Sizes, budget: float = 60, afresh: bool = False) -> pd.DataFrame:
    """Searches for each problem's fastest kernel for about `budget` seconds, and stores the winners for `auto`."""
    problems = make_request(type=type, m=m, k=k, n=n).problems
    with contextlib.closing(ProgressBar()) as progress:
        return run_tuning(problems, budget, progress, afresh)


def ceilings() -> Ceilings:
    """Measures the default device's rates of arithmetic and of reading memory. Later results are judged by them."""
    with sole_use_of_device(Progress()) as device:
        require_timestamps(device.facts)
        return measure_ceilings(device, lambda: None)


def read(file: _File) -> Results:
    return Results(read_measurements(as_path(file)))


def compare(before: Results, after: Results | None = None) -> Comparison:
    """Two sets of results, or the two labels of one."""
    if not isinstance(before, Results) or not isinstance(after, Results | None):
        raise InputError("compare takes results; open a file with lab.read first")
    if after is None:
        return compare_labels(before._measurements)
    return compare_sides(before._measurements, after._measurements)
