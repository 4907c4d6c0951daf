"""Measures all that docs/measurements.md and docs/models.md quote, and replaces those files in data/recorded."""

import argparse
import dataclasses
import functools
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lab
from benchmarks import cross_check, responsiveness
from benchmarks.race import DECODE_N, DECODE_TYPES
from benchmarks.recording import recording
from lab.analysis.published import PHI_3_PRESET, PHI_3_VARIANTS
from lab.files import DATA
from lab.tools.defaults import CLIFF_N, N

HOST_FILE = "host.json"  # the wall time of a sweep
IDLE_S = 15

_SIDES = ["before", "after"]
_PAIR_DECODE = ["before", "before+pair_decode"]
_PHI_3 = {"type": "q4_K", "m": 16384, "k": 3072}
_PUBLISHED = {"m": 4096, "k": 14336}
_DECODE = _PUBLISHED | {"type": DECODE_TYPES, "n": DECODE_N, "path": "coopmat2"}
SWEEPS: dict[str, dict[str, Any]] = {
    "steps": _PHI_3 | {"n": CLIFF_N, "path": "coopmat2", "variant": PHI_3_VARIANTS[1:]},
    "cliffs-coopmat": _PHI_3 | {"n": N, "path": "coopmat", "variant": _SIDES},
    "cliffs-scalar": _PHI_3 | {"n": N, "path": "scalar", "variant": _SIDES},
    "pair-decode": _DECODE | {"variant": _PAIR_DECODE},
    # Decoding is a larger share of a narrower tile's work. f16 sums are what upstream had.
    "pair-decode-128x128": _DECODE | {"tile": (128, 128, 64), "accumulate": "f16", "variant": _PAIR_DECODE},
    "paired-loads": _PUBLISHED | {"type": "f32", "n": "1-5,8,512", "variant": ["before", "before+paired_loads"]},
    "f16-sums": _DECODE | {"variant": "after", "accumulate": "f16"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--into", type=Path, default=DATA / "recorded", help="holds a folder for each device")
    parser.add_argument("--only", nargs="+", choices=list(parts()), metavar="PART", help="%(choices)s (all)")
    parser.add_argument("--peer", metavar="COMMAND", help=cross_check.HELP)
    options = parser.parse_args()
    if "coopmat2" not in lab.paths():
        sys.exit("error: these recordings need coopmat2, which this device cannot run; use `matmul-lab run --out`")
    with recording(options.into) as folder:
        for name, record in parts().items():
            if name in (options.only or [name]):
                print(f"Measuring {name}", file=sys.stderr)
                record(folder)
    if options.peer:
        print(json.dumps(cross_check.time_by_command(options.peer, DECODE_TYPES, [DECODE_N])))


def parts() -> dict[str, Callable[[Path], object]]:
    """Each writes its files into a folder."""
    return {
        "cliffs": lambda folder: lab.Panel("cliffs").run().save(folder / "cliffs.jsonl"),
        **{name: functools.partial(record_sweep, name) for name in SWEEPS},
        "phi-3": record_phi_3,
        "responsiveness": responsiveness.record,
        "host": record_host,
    }


def record_sweep(name: str, folder: Path) -> None:
    lab.sweep(**SWEEPS[name], out=folder / f"{name}.jsonl")


def record_phi_3(folder: Path) -> None:
    lab.model(PHI_3_PRESET, n="published", variant=[*PHI_3_VARIANTS, None], out=folder / "phi-3.jsonl")


def record_host(folder: Path) -> None:
    record_after_idle(folder / "idle.jsonl")
    (folder / HOST_FILE).write_text(json.dumps(time_a_sweep(), indent=1) + "\n")


def record_after_idle(out: Path) -> None:
    point: dict[str, Any] = _PHI_3 | {"variant": "after"}
    lab.sweep(**point, n="120-127")  # makes the card busy
    busy = lab.sweep(**point, n=128)
    time.sleep(IDLE_S)
    sides = {"busy": busy, f"after {IDLE_S} s idle": lab.sweep(**point, n=128)}
    lab.Results(dataclasses.replace(one._records[0], label=label) for label, one in sides.items()).save(out)


def time_a_sweep() -> dict[str, float]:
    arguments: dict[str, Any] = _PHI_3 | {"variant": _SIDES}
    lab.sweep(**arguments, n=[16, 64, 128])  # builds the pipelines
    started = time.monotonic()
    points = len(lab.sweep(**arguments, n=N)) // len(_SIDES)
    return {"sweep_points": points, "sweep_s": round(time.monotonic() - started, 1)}


if __name__ == "__main__":
    main()
