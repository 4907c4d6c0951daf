"""What runs on the device: products, sweeps, the tuner and the ceilings."""

import contextlib
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from lab import gpu
from lab.api.results import Results
from lab.api.showing import offer_to_report
from lab.bench import survey
from lab.bench.ceilings import Ceilings, measure_ceilings
from lab.bench.multiply import multiply
from lab.bench.progress import Progress, ProgressBar, sole_use_of_device
from lab.bench.refine import run_refined_sweep
from lab.bench.replay import replay_request
from lab.bench.request import Request, make_request, make_variant
from lab.bench.sweep import run_sweep
from lab.bench.timing import require_timestamps
from lab.bench.tuning.tuner import run_tuning
from lab.errors import InputError, LabWarning
from lab.files import FileName, as_path
from lab.kernels.planner import available_paths
from lab.quants.weights import Weights
from lab.results.measurement import Measurement, drift_notice, wrong_notice
from lab.results.store import ResultsLog

Names = str | Iterable[str]
Sizes = int | str | Iterable[int]


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    kind: str  # discrete, integrated, virtual, other or software
    driver: str
    paths: tuple[str, ...]
    default: bool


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
    type: Names | None = None,
    m: Sizes | None = None,
    k: Sizes | None = None,
    n: Sizes,
    path: Names = "auto",
    variant: str | Iterable[str | None] | None = None,
    accumulate: Names = "f32",
    cache: Names = "warm",
    tile: Any = None,
    out: FileName | None = None,
    resume: bool = False,
    overwrite: bool = False,
    ggml: FileName | Iterable[FileName] | Mapping[str, FileName] | None = None,
    tuning: bool = True,
    weights: Weights | None = None,
    refine: bool = False,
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
        weights=weights,
    )
    return measure(request, out, resume, overwrite, run_refined_sweep if refine else run_sweep)


def replay(
    log: Results,
    *,
    path: Names = "auto",
    ggml: FileName | Iterable[FileName] | Mapping[str, FileName] | None = None,
    cache: Names = "warm",
    out: FileName | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Results:
    """Checks and times a log's plain matmuls on this device. The other arguments are those of `sweep`."""
    if not isinstance(log, Results):
        raise InputError("replay takes results; open a log with lab.read first")
    request, left_out = replay_request(log._measurements, path=path, ggml=ggml, cache=cache)
    if left_out:
        warnings.warn(left_out, LabWarning, stacklevel=2)
    return measure(request, out, resume, overwrite)


def measure(
    request: Request,
    out: FileName | None,
    resume: bool,
    overwrite: bool,
    run: Callable[[Request, Progress, ResultsLog | None], list[Measurement]] = run_sweep,
) -> Results:
    """For a public function to call; its warnings point at that one's caller."""
    if out is None and resume:
        raise InputError("there is nothing to resume without a file; name one with --out or out=")
    log = None if out is None else ResultsLog(as_path(out), resume, overwrite)
    with contextlib.closing(ProgressBar()) as progress:
        measurements = run(request, progress, log)
    if notice := drift_notice(measurements):
        warnings.warn(notice, LabWarning, stacklevel=3)
    if notice := wrong_notice(measurements):
        warnings.warn(notice, LabWarning, stacklevel=3)
    if any(m.variant["path"] == "fragment" and m.variant["accumulate"] == "f16" for m in measurements):
        warnings.warn("fragment always sums in f32; f16 sums need a tiled path", LabWarning, stacklevel=3)
    offer_to_report(measurements)
    return Results(measurements, _live=True)


def tune(*, type: Names, m: Sizes, k: Sizes, n: Sizes, budget: float = 60, afresh: bool = False) -> pd.DataFrame:
    """Searches for each problem's fastest kernel for about `budget` seconds, and stores the winners for `auto`."""
    problems = make_request(type=type, m=m, k=k, n=n).problems
    with contextlib.closing(ProgressBar()) as progress:
        return run_tuning(problems, budget, progress, afresh)


def ceilings() -> Ceilings:
    """Measures the default device's rates of arithmetic and of reading memory. Later results are judged by them."""
    with sole_use_of_device(Progress()) as device:
        require_timestamps(device.facts)
        return measure_ceilings(device, lambda: None)
