"""Runs one sweep as a command of its own and through a local worker, in turns, and stores each point's times."""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

import lab
from benchmarks import race
from lab.store.results import REFERENCE
from lab.store.tuning import device_slug
from lab.views.tables import format_frame

FILE = "through-a-worker.csv"
_SWEEP = f"--type q4_K,f16 --m 1024,{race.M} --k {race.K} --n 1,8,32,128,129,512"
_WAYS = {"alone": [], "worker": ["--on", "local"], "alone again": []}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--sweep", default=_SWEEP, help="the flags of `run` (%(default)s)")
    parser.add_argument("--out", type=Path, help="a folder, in place of the device's in data/recorded")
    options, frames = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        for round in range(options.rounds):
            for way, flags in _WAYS.items():
                file = Path(folder, f"{way} {round}.jsonl")
                command = [sys.executable, "-m", "lab", "run", *options.sweep.split(), *flags, "--out", str(file)]
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
                frames.append(lab.read(file).to_frame().assign(way=way, round=round))
    frame = pd.concat(frames)[["device", "driver", "way", "round", "type", "m", "k", "n", "time_us"]]
    (out := options.out or REFERENCE.parent / device_slug(frame["device"].iloc[0])).mkdir(exist_ok=True)
    frame.to_csv(out / FILE, index=False)
    print(format_frame(worker_table(out), "table"))


def worker_table(folder: Path) -> pd.DataFrame:
    """A point's time is its median over the rounds. The second run alone shows the noise."""
    times = pd.read_csv(folder / FILE).pivot_table("time_us", ["type", "m", "k", "n"], "way", "median")
    rows = []
    for way in list(_WAYS)[1:]:
        ratios = times[way] / times["alone"]
        row = {"time over that alone": way, "points": len(ratios), "mean": f"{statistics.geometric_mean(ratios):.3f}"}
        rows.append(row | {"least": f"{ratios.min():.3f}", "most": f"{ratios.max():.3f}"})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    main()
