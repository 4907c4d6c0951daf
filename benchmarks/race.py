"""Races `auto` against ggml, and replaces the race's files in data/recorded. Needs a GPU and a build of ggml."""

import argparse
import contextlib
import json
import sys
from collections.abc import Sequence
from pathlib import Path

import lab
from benchmarks.recording import recording, time_by_command
from lab.bench import survey
from lab.bench.ggml.pool import PeerPool
from lab.bench.progress import Progress, ProgressBar
from lab.bench.request import Request, make_request
from lab.bench.sweep import run_sweep_with
from lab.files import DATA
from lab.kernels.problem import Problem
from lab.quants.models import load_model, presets
from lab.results.store import ResultsLog

M, K = 4096, 14336
# more_types.py races the others, on fewer values of n.
TYPES = ("f32", "f16", "q4_0", "q8_0", "q4_K", "q5_K", "q6_K", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s")
GRID = (1, 2, 8, 9, 32, 64, 65, 128, 129, 256, 257, 512, 2048)
CLIFF_TYPES, CLIFFS = ("q4_K", "iq2_xxs"), (8, 64, 128, 256, 512)
COLD_TYPES = ("f32", "f16", "q4_K")
CROSS_CHECK_FILE = "race-cross-check.json"

SHAPE_N = (1, 16, 100, 200, 512)
# The type, m and k of every matmul in the dense models of data/models.
MODEL_SHAPES = list(dict.fromkeys((one.type, one.m, one.k) for name in presets() for one in load_model(name).matmuls))
# The cost model was fitted on none of these.
OTHER_SHAPES = [
    ("q4_K", 5120, 5120),
    ("q6_K", 5120, 17408),
    ("q4_K", 27648, 5120),
    ("q5_K", 2304, 9216),
    ("q4_K", 640, 2560),
    ("q4_0", 4864, 896),
    ("iq3_s", 8192, 8192),
    ("q8_0", 3001, 7168),
]

_PATHS = ("ggml", "auto")
_CROSS_CHECKED = {("q4_K",): GRID, ("f16", "q8_0"): (1, 129, 512)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--into", type=Path, default=DATA / "recorded", help="holds a folder for each device")
    parser.add_argument(
        "--cross-check",
        metavar="COMMAND",
        help="another program that times ggml: given TYPES and NS, it prints `TYPE N:REUSED/FRESH ...` in µs",
    )
    options = parser.parse_args()
    with recording(options.into) as folder, PeerPool(survey.default_facts()) as pool:
        race(folder, pool)
        cross_checked = cross_check(options.cross_check) if options.cross_check else {}
        (folder / CROSS_CHECK_FILE).write_text(json.dumps(cross_checked) + "\n")


def requests() -> dict[str, Request]:
    """By the name of the file that each goes into."""
    beyond_cliffs = sorted({*GRID, *(n + 1 for n in CLIFFS)})
    grid = [Problem(type, M, n, K) for type in TYPES for n in (beyond_cliffs if type in CLIFF_TYPES else GRID)]
    tuned, untuned = (make_request(type="f32", m=1, k=1, n=1, path=_PATHS, tuning=on).variants for on in (True, False))
    around_cliffs = (1, *(n + more for n in CLIFFS for more in (0, 1)))
    return {
        "race": Request(tuple(grid), tuned, ("warm",)),
        "race-cold": Request(tuple(Problem(type, M, 1, K) for type in COLD_TYPES), tuned, ("cold",)),
        "race-models": Request(_problems(MODEL_SHAPES), untuned, ("warm",)),
        "race-other-shapes": Request(_problems(OTHER_SHAPES), untuned, ("warm",)),
        "race-by-device-clock": make_request(type=CLIFF_TYPES, m=M, k=K, n=around_cliffs),
    }


def race(folder: Path, pool: PeerPool) -> None:
    with contextlib.closing(ProgressBar()) as progress:
        prepare(pool, progress)
        print(lab.ceilings(), file=sys.stderr)
        for name, request in requests().items():
            print(f"Measuring {name}", file=sys.stderr)
            run_sweep_with(pool, request, progress, ResultsLog(folder / f"{name}.jsonl", False, False))


def prepare(pool: PeerPool, progress: Progress) -> None:
    """Has ggml build the pipelines of every request at once."""
    ggml = requests()["race"].variants[:1]
    pool.prepare(ggml, [problem for request in requests().values() for problem in request.problems], progress)


def _problems(shapes: Sequence[tuple[str, int, int]]) -> tuple[Problem, ...]:
    return tuple(p for type, m, k in shapes for p in make_request(type=type, m=m, k=k, n=SHAPE_N, path=_PATHS).problems)


def cross_check(command: str) -> dict[str, dict[str, float]]:
    times: dict[str, dict[str, float]] = {}
    for types, ns in _CROSS_CHECKED.items():
        times |= time_by_command(command, types, ns)
    return times


if __name__ == "__main__":
    main()
