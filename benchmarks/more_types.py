"""Races `auto` against ggml on the types outside the main race, and replaces that file in data/recorded."""

import argparse
import contextlib
import statistics
import sys
from pathlib import Path

import pandas as pd

import lab
from benchmarks import race
from benchmarks.recording import judged, recording
from lab.bench import survey
from lab.bench.ggml.pool import PeerPool
from lab.bench.progress import ProgressBar
from lab.bench.request import make_request
from lab.bench.sweep import run_sweep_with
from lab.files import DATA
from lab.kernels.problem import Problem
from lab.quants.types import TYPES
from lab.results.store import ResultsLog
from lab.views.tables import format_frame

FILE = "race-more-types.jsonl"
MORE_TYPES = tuple(type for type in TYPES if type not in race.TYPES)
N = (1, 8, 129, 512)
_TARGET, _BF16_TARGET = 1.5, 1.3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--into", type=Path, default=DATA / "recorded", help="holds a folder for each device")
    with recording(parser.parse_args().into) as folder, PeerPool(survey.default_facts()) as pool:
        record(folder, pool)
        print(format_frame(speedups(folder), "table"))


def record(folder: Path, pool: PeerPool) -> None:
    """A type that this build of ggml cannot run is timed without it."""
    raced = [type for type in MORE_TYPES if _ggml_runs(type, pool)]
    alone = [type for type in MORE_TYPES if type not in raced]
    log = ResultsLog(folder / FILE, False, False)
    with contextlib.closing(ProgressBar()) as progress:
        for types, paths in ((raced, ["ggml", "auto"]), (alone, ["auto"])):
            if types:
                run_sweep_with(pool, make_request(type=types, m=race.M, k=race.K, n=N, path=paths), progress, log)


def speedups(folder: Path) -> pd.DataFrame:
    frame, rows = lab.read(folder / FILE).to_frame(), []
    for type, points in frame.groupby("type", sort=False):
        us = points.pivot_table(index="n", columns="label", values="time_us", dropna=False)
        row: dict[str, object] = {"type": type, "µs": ", ".join(f"{time:.0f}" for time in us["auto"])}
        if "ggml" in us:
            mean, least = (
                statistics.geometric_mean(us["ggml"] / us["auto"]),
                _BF16_TARGET if type == "bf16" else _TARGET,
            )
            row["ggml µs"] = ", ".join(f"{time:.0f}" for time in us["ggml"])
            row |= {"speedup": mean, "target": judged(f"{least}×", mean >= least)}
        rows.append(row)
    return pd.DataFrame(rows)


def _ggml_runs(type: str, pool: PeerPool) -> bool:
    peer = pool.peer(make_request(type=type, m=1, k=256, n=1, path="ggml").variants[0], type)
    try:
        peer.load_nothing(Problem(type, 32, 1, 256))
    except lab.UnsupportedError as refusal:
        print(f"{type}: {refusal}", file=sys.stderr)
        return False
    return True


if __name__ == "__main__":
    main()
