"""Holds a recording against the project's speed targets. Needs no GPU.

The targets against ggml's Vulkan were set with llama.cpp's build 9222 as the peer, and stand against newer ones.
"""

import argparse
import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import pandas as pd

from benchmarks import experts, integers, race, responsiveness
from benchmarks.race_tables import CUDA, VULKAN, cliff_steps, gbps_of_a, peak, speedups, times
from benchmarks.record import HOST_FILE
from benchmarks.tables import gain
from lab.analysis.published import PUBLISHED
from lab.spec import AUTO, COLUMNS, Q8_1
from lab.store.results import REFERENCE, UNTUNED
from lab.views.tables import format_frame

# ggml's CUDA of llama.cpp 1.0.0 on an H100, in µs at each n of the experts' grid. It was timed in a run of its own.
_CUDA_EXPERTS_US = {
    "q4_K": (8.7, 24.0, 73.8, 112, 243, 569),
    "mxfp4": (16.0, 72.3, 178, 271, 411, 1048),
    "q4_0": (31.1, 152, 217, 423, 906, 2620),
}


# Marlin on an H100, in µs at each n of the race's grid, likewise. Its weights are repacked, and its B and D are f16.
_MARLIN_US = (16.2, 16.2, 16.4, 16.5, 25.6, 35.4, 54.8, 49.2, 68.3, 88.8, 107, 165, 688)
_OVER_VULKAN = {"q4_K": 2.9, "q4_0": 2.9, "q8_0": 2.5, "q6_K": 2.5, "iq2_xxs": 2.5, "f16": 1.7}


@dataclass(frozen=True)
class Target:
    what: str
    measured: float
    least: float = -float("inf")
    most: float = float("inf")

    @property
    def met(self) -> bool:
        return self.least <= self.measured <= self.most


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=REFERENCE)
    folder = parser.parse_args().folder
    targets = [
        *of_the_race(folder),
        *of_the_grid(folder),
        *of_experts(folder),
        *of_the_switches(folder),
        *of_the_method(folder),
    ]
    print_targets(targets)
    return int(not all(one.met for one in targets))


def print_targets(targets: Iterable[Target]) -> None:
    rows = (
        {"what": one.what, "measured": one.measured}
        | {"target": f"≥ {one.least}" if one.least > 0 else f"≤ {one.most}", "verdict": "met" if one.met else "missed"}
        for one in targets
    )
    print(format_frame(pd.DataFrame(rows), "table"))


def of_the_race(folder: Path) -> Iterator[Target]:
    us = times(folder, "race")
    for type, points in us[us["n"].isin(race.GRID)].groupby("type", sort=False):
        ratios = speedups(points, VULKAN, AUTO)
        if least := {"q4_K": 2.5, "f16": 1.3, "f32": None}.get(str(type), 2.0):
            yield Target(f"{type} over Vulkan", geometric_mean(ratios), least)
        yield Target(f"{type} over Vulkan, at its worst", ratios.min(), 0.95)
    for type, points in times(folder, "race-more-types").dropna(subset=VULKAN).groupby("type", sort=False):
        yield Target(
            f"{type} over Vulkan", geometric_mean(speedups(points, VULKAN, AUTO)), 1.3 if type == "bf16" else 1.5
        )
    for name in ("race-models", "race-other-shapes"):
        yield Target(f"{name} over Vulkan", geometric_mean(speedups(times(folder, name), VULKAN, AUTO)), 1.6)
    for type in race.CLIFF_TYPES:
        yield Target(f"{type}, the largest step", max(cliff_steps(us, type).values()), most=0.12)
    for name in ("race", "race-by-device-clock"):
        yield Target(f"TFLOPS of q4_K in {name}", peak(folder, name)["tflops"], 330)
    for type, gbps in gbps_of_a(times(folder, "race-cold")).items():
        yield Target(f"GB/s of a cold {type}", gbps, 1630 if type == "q4_K" else 2500)


def of_the_grid(folder: Path) -> Iterator[Target]:
    """These were set with llama.cpp 1.0.0 as the peer."""
    us = times(folder, "race")
    us = us[us["n"].isin(race.GRID)]
    for type, points in us.groupby("type", sort=False):
        if least := _OVER_VULKAN.get(str(type)):
            yield Target(f"{type} over Vulkan 1.0.0", geometric_mean(speedups(points, VULKAN, AUTO)), least)
    yield Target("any type over Vulkan 1.0.0, at its worst", speedups(us, VULKAN, AUTO).min(), 1)
    if CUDA in us:
        grid = _over_cuda(us[us["type"].isin(integers.QUANTISED)], folder, "integers")
        yield Target("q4_K over CUDA", geometric_mean(grid.loc[["q4_K"]]), 1.9)
        yield Target("quantised types over CUDA, at their worst", grid.min(), 0.95)
        small = _over_cuda(times(folder, "race-small"), folder, "integers-small")
        yield Target("small matrices over CUDA, at their worst", small.min(), 0.85)
    q4_0 = us[us["type"] == "q4_0"].set_index("n")[AUTO]
    yield Target("q4_0 over Marlin's own run", geometric_mean(pd.Series(_MARLIN_US, race.GRID) / q4_0), 1.15)
    yield Target("TFLOPS of q4_K, whole", peak(folder, "race-by-device-clock")["tflops"], 410)


def _over_cuda(us: pd.DataFrame, folder: Path, with_integers: str) -> "pd.Series[float]":
    """CUDA quantises B, so where that is recorded the lab takes the quicker of its two precisions."""
    by_problem = us.set_index(list(COLUMNS))
    ours = by_problem[AUTO]
    if (folder / f"{with_integers}.jsonl").exists():
        quantised = times(folder, with_integers).set_index(list(COLUMNS))[f"{AUTO} {Q8_1}"]
        ours = pd.concat([ours, quantised], axis="columns").min(axis="columns")
    return (by_problem[CUDA] / ours).dropna()


def of_experts(folder: Path) -> Iterator[Target]:
    us = times(folder, "experts")
    yield Target("experts over Vulkan", geometric_mean(speedups(us, VULKAN, AUTO)), 2.5)
    yield Target("experts over Vulkan, at their worst", speedups(us, VULKAN, AUTO).min(), 1)
    cuda_us = [_CUDA_EXPERTS_US[type][experts.GRID.index(n)] for type, n in zip(us["type"], us["n"], strict=True)]
    yield Target("experts over CUDA's own run", geometric_mean(cuda_us / us[AUTO]), 1.3)
    yield Target("untuned experts over Vulkan", geometric_mean(speedups(us, VULKAN, UNTUNED)), 2.2)
    skewed = speedups(times(folder, "experts-skewed"), VULKAN, AUTO)
    yield Target("skewed, untuned experts over Vulkan", geometric_mean(skewed), 2.2)
    yield Target("heads over Vulkan, at their worst", speedups(times(folder, "heads"), VULKAN, AUTO).min(), 1)


def of_the_switches(folder: Path) -> Iterator[Target]:
    def gains(name: str, axis: str, switch: str) -> "pd.Series[float]":
        return gain(folder / f"{name}.jsonl", axis, *PUBLISHED[switch].variants).set_index(axis)["speedup"]

    for switch, sizes, least in (("pad_n", (127, 129, 255), 1.1), ("narrow_tiles", (129, 257), 1.06)):
        by_n = gains("steps", "n", switch)
        yield from (Target(f"{switch} at n={n}", by_n[n], least) for n in sizes)
    for name in ("pair-decode", "pair-decode-128x128"):
        by_type = gains(name, "type", "pair_decode").drop("q4_K")
        yield from (Target(f"{type} in {name}", speedup, 1.5) for type, speedup in by_type.items())
    yield Target("f16 sums over Vulkan", geometric_mean(speedups(times(folder, "race-f16-sums"), VULKAN, "after")), 0.9)


def of_the_method(folder: Path) -> Iterator[Target]:
    busy, idle = times(folder, "idle").iloc[0, -2:]
    yield Target("change after an idle card", abs(idle / busy - 1), most=0.03)
    yield Target("seconds for a sweep", json.loads((folder / HOST_FILE).read_text())["sweep_s"], most=30)
    seconds = json.loads((folder / responsiveness.FILE).read_text())
    yield Target("seconds to the first point", max(seconds["first_point_s"]), most=2)
    yield Target("seconds to cancel", max(seconds["cancel_s"]), most=1)


if __name__ == "__main__":
    sys.exit(main())
