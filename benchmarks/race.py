"""Races `auto` against ggml, and replaces the race's files in data/recorded. Needs a GPU and a build of ggml."""

import argparse
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

import lab
from benchmarks.recording import recording
from lab.files import DATA
from lab.quants.types import TYPES

M, K = 4096, 14336
GRID = (1, 2, 8, 9, 32, 64, 65, 128, 129, 256, 257, 512, 2048)
CLIFF_TYPES, CLIFFS = ("q4_K", "iq2_xxs"), (8, 64, 128, 256, 512)
COLD_TYPES = ("f32", "f16", "q4_K")
CROSS_CHECK_FILE = "race-cross-check.json"

SHAPE_N = (1, 16, 100, 200, 512)
_MIXED = ("q4_K", "q6_K")  # Q4_K_M has half of these layers in each
# Types, m and k of every matmul in three dense models, as Q4_K_M.
MODELS = {
    "Phi-3-mini": [
        ("q5_K", 9216, 3072),
        ("q4_K", 3072, 3072),
        ("q4_K", 16384, 3072),
        (_MIXED, 3072, 8192),
        ("q6_K", 32064, 3072),
    ],
    "Llama-3-8B": [
        ("q4_K", 4096, 4096),
        (_MIXED, 1024, 4096),
        ("q4_K", 14336, 4096),
        (_MIXED, 4096, 14336),
        ("q6_K", 128256, 4096),
    ],
    "Qwen2.5-7B": [
        ("q4_K", 3584, 3584),
        (_MIXED, 512, 3584),
        ("q4_K", 18944, 3584),
        (_MIXED, 3584, 18944),
        ("q6_K", 152064, 3584),
    ],
}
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

_RACE: dict[str, Any] = {"path": ["ggml", "auto"]}
_CROSS_CHECKED = {"q4_K": GRID, "f32,f16,q4_0,q8_0,q5_K,q6_K,iq2_xxs": (1, 129, 512)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--into", type=Path, default=DATA / "recorded", help="holds a folder for each device")
    parser.add_argument(
        "--cross-check",
        metavar="COMMAND",
        help="another program that times ggml: given TYPES and NS, it prints `TYPE N:REUSED/FRESH ...` in µs",
    )
    options = parser.parse_args()
    with recording(options.into) as folder:
        print(lab.ceilings(), file=sys.stderr)
        race_the_grid(folder / "race.jsonl")
        lab.sweep(type=COLD_TYPES, m=M, k=K, n=1, cache="cold", out=folder / "race-cold.jsonl", **_RACE)
        race_untuned([shape for shapes in MODELS.values() for shape in shapes], folder / "race-models.jsonl")
        race_untuned(OTHER_SHAPES, folder / "race-other-shapes.jsonl")
        cross_checked = cross_check(options.cross_check) if options.cross_check else {}
        (folder / CROSS_CHECK_FILE).write_text(json.dumps(cross_checked) + "\n")


def race_the_grid(out: Path) -> None:
    others = [type for type in TYPES if type not in CLIFF_TYPES]
    lab.sweep(type=CLIFF_TYPES, m=M, k=K, n={*GRID, *(n + 1 for n in CLIFFS)}, out=out, **_RACE)
    lab.sweep(type=others, m=M, k=K, n=GRID, out=out, resume=True, **_RACE)


def race_untuned(shapes: list[Any], out: Path) -> None:
    for types, m, k in shapes:
        print(f"Racing {m} × {k}", file=sys.stderr)
        lab.sweep(type=types, m=m, k=k, n=SHAPE_N, tuning=False, out=out, resume=True, **_RACE)


def cross_check(command: str) -> dict[str, dict[str, float]]:
    """By type and n. FRESH is the time when each operation converts its own B, as in the race."""
    times = {}
    for types, ns in _CROSS_CHECKED.items():
        arguments = [*shlex.split(command), types, ",".join(map(str, ns))]
        for line in subprocess.run(arguments, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines():
            if cells := re.findall(r" (\d+):[\d.]+/([\d.]+)", line):
                times[line.split()[0]] = {n: float(us) for n, us in cells}
    return times


if __name__ == "__main__":
    main()
