"""Measures how well `auto` chooses with no tuning files, and prints it. It stores nothing."""

import argparse
import contextlib
import os
import random
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from statistics import geometric_mean
from unittest import mock

import pandas as pd

from benchmarks import race
from lab.api.results import Results
from lab.api.session import default_session
from lab.run.progress import ProgressBar
from lab.run.sweep import run_sweep
from lab.spec import AUTO, Chooser, Problem, Request, Variant
from lab.store.fits import fit_file
from lab.store.results import UNTUNED
from lab.tools.tuner.tuner import run_tuning
from lab.views.tables import format_frame

# The hidden and feed-forward sizes of Llama 2 13B, Mistral Nemo, Mistral Small, Qwen2.5 1.5B and 3B, Gemma 2 27B
# and Gemma 3 4B. `fit` times none of these shapes.
MODELS = (5120, 13824), (5120, 14336), (5120, 32768), (1536, 8960), (2048, 11008), (4608, 36864), (2560, 10240)
TYPES, LARGEST_N, STEPS = ("q4_K", "q4_K", "q6_K", "q4_0", "q8_0"), 1024, range(16, 601)
_UNTUNED = Variant(UNTUNED, chooser=Chooser.COST_MODEL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", type=int, default=30, help="to draw; 0 leaves that part out (%(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--budget", type=float, default=180, help="seconds of tuning (%(default)s)")
    parser.add_argument("--no-steps", action="store_true", help="leave out the sweep over every n")
    options = parser.parse_args()
    if options.shapes:
        frame = against_tuned(drawn(options.shapes, options.seed), options.budget)
        print(format_frame(frame, "table"))
        finished = f"{frame['finished'].sum()} of {len(frame)} searches finished"
        print(f"untuned over tuned: {geometric_mean(frame['ratio']):.3f} by geometric mean; {finished}")
    if not options.no_steps:
        print(format_frame(largest_steps(), "table"))


def drawn(count: int, seed: int) -> tuple[Problem, ...]:
    rng, problems = random.Random(seed), set[Problem]()
    while len(problems) < count:
        hidden, wide = rng.choice(MODELS)
        m, k = rng.choice(((hidden, hidden), (wide, hidden), (hidden, wide)))
        problems.add(Problem(rng.choice(TYPES), m, round(LARGEST_N ** rng.random()), k))
    return tuple(sorted(problems, key=lambda problem: problem.order))


def against_tuned(problems: tuple[Problem, ...], budget_s: float) -> pd.DataFrame:
    """The two are timed afresh, since the tuner's own figure for its winner is the luckiest of several."""
    session, tuned = default_session(), Variant(AUTO, chooser=Chooser.TUNING)
    with _scratch_tuning(), contextlib.closing(ProgressBar()) as progress:
        searches = run_tuning(session, request := Request(problems, (tuned,)), budget_s, progress)
        times = Results(run_sweep(session, replace(request, sides=(_UNTUNED, tuned)), progress)).to_frame()
    untuned_us, tuned_us = (times[times["label"] == label]["time_us"].to_numpy() for label in (UNTUNED, AUTO))
    shown = searches[["type", "m", "n", "k", "finished"]]
    return shown.assign(untuned_us=untuned_us, tuned_us=tuned_us, ratio=untuned_us / tuned_us)


def largest_steps() -> pd.DataFrame:
    problems = tuple(Problem("q4_K", race.M, n, race.K) for n in STEPS)
    with contextlib.closing(ProgressBar()) as progress:
        frame = Results(run_sweep(default_session(), Request(problems, (_UNTUNED,)), progress)).to_frame()
    return frame.assign(step=frame["time_us"].pct_change()).nlargest(5, "step")[["n", "tile", "time_us", "step"]]


@contextlib.contextmanager
def _scratch_tuning() -> Iterator[None]:
    """The user's winners stay out of it, and their fit stays in."""
    fit = fit_file(default_session().facts)
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, LAB_TUNING_DIR=folder):
        if fit.exists():
            shutil.copy(fit, folder)
        yield


if __name__ == "__main__":
    main()
