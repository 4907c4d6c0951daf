"""What runs on the device: products, sweeps, the tuner and the ceilings."""

import contextlib
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from lab.analysis.notices import drift_notice, splits_notice, sums_notice, wrong_notice
from lab.api.clusters import On, cluster_on
from lab.api.results import Results
from lab.api.session import all_sessions, default_session
from lab.api.showing import offer_to_report
from lab.errors import InputError, LabWarning, yes_or_no
from lab.files import FileName, as_path
from lab.kernels.planner import available_paths, why_b_is_kept
from lab.quants.weights import Weights
from lab.run.ceilings import measure_ceilings
from lab.run.checkouts.checkout import Checkout
from lab.run.progress import ProgressBar
from lab.spec import GGML, HALVES, Ceilings, Peer, Precision, Request
from lab.spec.forms import Layout
from lab.spec.record import cautions_of, filed
from lab.store.results import ResultsLog
from lab.tools.cluster.sweeping import sweep_on
from lab.tools.cluster.tuning import tune_on
from lab.tools.cluster.unfinished import sentences_on
from lab.tools.compiling import compile_request, compiled_frame, parse_cards
from lab.tools.fit.fitting import BUDGET_S, run_fit
from lab.tools.multiply import multiply
from lab.tools.peers import layouts_in
from lab.tools.refine import sweep_and_refine
from lab.tools.replay import replay_request
from lab.tools.requests import make_request, make_variant, parse_activations, warn_of_ggmls_own_choice
from lab.tools.tuner.tuner import run_tuning

Names = str | Iterable[str]
Build = FileName | Checkout
Builds = Build | Iterable[Build] | Mapping[str, Build]
Sizes = int | str | Iterable[int]
Pairs = str | tuple[int, int] | Iterable[str | tuple[int, int] | None]


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    kind: str  # discrete, integrated, virtual, other or software
    driver: str
    paths: tuple[str, ...]
    default: bool


def devices() -> list[Device]:
    """Lists every Vulkan device. LAB_DEVICE picks the default by index or name; without it, the best is."""
    default = default_session().facts
    return [
        Device(facts.index, facts.name, facts.kind, facts.driver, tuple(available_paths(facts)), facts == default)
        for facts in (session.facts for session in all_sessions())
    ]


def paths(activations: str = HALVES) -> list[str]:
    """Lists the paths that the default device can run with those activations. `auto` picks among them."""
    return available_paths(default_session().facts, parse_activations(activations))


def matmul(
    weights: Weights,
    b: ArrayLike,
    path: str = "auto",
    *,
    variant: str | None = None,
    accumulate: str = "f32",
    tile: tuple[int, int, int] | None = None,
    ids: ArrayLike | None = None,
    activations: str | None = None,
) -> NDArray[np.float32]:
    """Computes b · weightsᵀ on the device: n × k in, n × m out.

    With E experts and n × U ids, b is n × k or n × U × k, and gives n × U × m. With H heads, it is H·R × n × k.
    """
    chosen = make_variant(path, variant, accumulate, tile, activations=activations)
    if chosen.path == GGML:
        asked = {"accumulate": chosen.precision != Precision(), "variant": variant, "tile": chosen.wishes.tile}
        asked["activations"] = activations and parse_activations(activations) != HALVES
        warn_of_ggmls_own_choice([name for name, given in asked.items() if given])
    return multiply(default_session(), weights, b, chosen, ids)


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
    ggml: Builds | None = None,
    backend: Names | None = None,
    tuning: bool = True,
    weights: Weights | None = None,
    refine: bool = False,
    splits: Sizes | Iterable[int | None] | None = None,
    along: str | None = None,
    build_times: bool = False,
    experts: Pairs | None = None,
    routing: Names | FileName | ArrayLike | None = None,
    b_rows: Names | None = None,
    heads: Pairs | None = None,
    activations: Names | None = None,
    env: str | Iterable[str | None] | None = None,
    prec: Names | None = None,
    b_type: Names | None = None,
    fused: Names | None = None,
    on: On = None,
    share: bool = False,
) -> Results:
    """Checks and times every combination of the arguments. With `out`, each point is written as it finishes.

    With `on`, every device of that Dask cluster runs them all, or with `share`, equal devices a part each.
    """
    ways = {"path": path, "variant": variant, "accumulate": accumulate, "cache": cache, "tile": tile, "tuning": tuning}
    ways |= {"splits": splits, "along": along, "build_times": build_times, "activations": activations}
    ways |= {"experts": experts, "routing": routing, "b_rows": b_rows, "heads": heads}
    ways |= {"env": env, "prec": prec, "b_type": b_type, "fused": fused}
    ways |= {"ask_ggml": ask_for_layouts}
    request = make_request(type=type, m=m, k=k, n=n, weights=weights, ggml=ggml, backend=backend, refine=refine, **ways)
    return measure(request, out, resume, overwrite, on, share)


def replay(
    log: Results,
    *,
    path: Names = "auto",
    ggml: Builds | None = None,
    backend: Names | None = None,
    cache: Names = "warm",
    out: FileName | None = None,
    resume: bool = False,
    overwrite: bool = False,
    activations: Names | None = None,
    env: str | Iterable[str | None] | None = None,
    prec: Names | None = None,
) -> Results:
    """Checks and times a log's matmuls on this device. The other arguments are those of `sweep`."""
    if not isinstance(log, Results):
        raise InputError("replay takes results; open a log with lab.read first")
    ways = {"path": path, "ggml": ggml, "backend": backend, "cache": cache, "activations": activations}
    with contextlib.closing(ProgressBar()) as progress:
        request, notes = replay_request(log._records, default_session(), progress, env=env, prec=prec, **ways)
    for note in notes:
        warnings.warn(note, LabWarning, stacklevel=2)
    return measure(request, out, resume, overwrite)


def ask_for_layouts(peers: Sequence[Peer], types: Sequence[str]) -> dict[str, Layout]:
    with contextlib.closing(ProgressBar()) as progress:
        return layouts_in(default_session(), peers, types, progress)


def measure(
    request: Request, out: FileName | None, resume: bool, overwrite: bool, on: On = None, share: bool = False
) -> Results:
    """A public function calls this, and its warnings point at that one's caller."""
    resume, overwrite = yes_or_no("resume", resume), yes_or_no("overwrite", overwrite)
    if out is None and resume:
        raise InputError("there is nothing to resume without a file; name one with --out or out=")
    log = None if out is None else ResultsLog(as_path(out), resume, overwrite)
    with contextlib.closing(ProgressBar()) as progress, cluster_on(on, share, progress) as cluster:
        if cluster:
            records, unfinished = sweep_on(cluster, request, progress, log)
        else:
            records, unfinished = sweep_and_refine(default_session(), request, progress, log), []
    undone = sentences_on(
        unfinished,
        "bring that back, and go on with --resume or resume=True" if log else "measure those again",
    )
    notices = drift_notice(records), wrong_notice(records), sums_notice(records), splits_notice(records)
    for notice in filter(None, (*notices, *cautions_of(records), *undone)):
        warnings.warn(notice, LabWarning, stacklevel=3)
    offer_to_report(records)
    return Results(records if out is None else filed(records, as_path(out).name), _live=True, _notes=undone)


def tune(
    *,
    type: Names,
    m: Sizes,
    k: Sizes,
    n: Sizes,
    budget: float = 60,
    afresh: bool = False,
    experts: Pairs | None = None,
    routing: Names | None = None,
    b_rows: Names | None = None,
    heads: Pairs | None = None,
    accumulate: Names = "f32",
    activations: Names | None = None,
    on: On = None,
    share: bool = False,
) -> pd.DataFrame:
    """Searches for each problem's fastest kernel for about `budget` seconds, and stores the winners for `auto`."""
    stack: dict[str, Any] = {"experts": experts, "routing": routing, "b_rows": b_rows, "heads": heads}
    request = make_request(type=type, m=m, k=k, n=n, accumulate=accumulate, activations=activations, **stack)
    kept = (why_b_is_kept(side.precision, problem) for side in request.variants for problem in request.problems)
    for caution in dict.fromkeys(filter(None, kept)):
        warnings.warn(caution, LabWarning, stacklevel=2)
    with contextlib.closing(ProgressBar()) as progress, cluster_on(on, share, progress) as cluster:
        if not cluster:
            return run_tuning(default_session(), request, budget, progress, afresh)
        frame, unfinished = tune_on(cluster, request, budget, afresh, progress)
    frame.attrs["undone"] = sentences_on(unfinished)
    for sentence in frame.attrs["undone"]:
        warnings.warn(sentence, LabWarning, stacklevel=2)
    return frame


def compile(
    card: Names,
    *,
    type: Names,
    m: Sizes,
    k: Sizes,
    n: Sizes,
    path: Names = "auto",
    variant: str | Iterable[str | None] | None = None,
    accumulate: Names = "f32",
    activations: Names | None = None,
    tile: Any = None,
    splits: Sizes | Iterable[int | None] | None = None,
    experts: Pairs | None = None,
    heads: Pairs | None = None,
) -> pd.DataFrame:
    """Gives each pass's registers, spills and shared memory, as Mesa compiles it for cards that are absent."""
    ways = {"path": path, "variant": variant, "accumulate": accumulate, "activations": activations, "tile": tile}
    ways |= {"splits": splits, "experts": experts, "heads": heads}
    cards, request = parse_cards(card), make_request(type=type, m=m, k=k, n=n, **ways)
    with contextlib.closing(ProgressBar()) as progress:
        return compiled_frame(compile_request(cards, request, progress))


def fit(*, type: Names | None = None, budget: float = BUDGET_S) -> pd.DataFrame:
    """Times kernels for about `budget` seconds, and fits the cost model by which `auto` chooses to this device."""
    with contextlib.closing(ProgressBar()) as progress:
        return run_fit(default_session(), type, budget, progress)


def ceilings() -> Ceilings:
    """Measures the default device's rates of arithmetic and of reading memory. Later results are judged by them."""
    with default_session().turn() as device:
        return measure_ceilings(device, lambda: None)
