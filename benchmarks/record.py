"""Measures all that docs/measurements.md quotes, and replaces those files in data/recorded."""

import argparse
import dataclasses
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import nbclient
import nbformat

import lab
from benchmarks.recording import recording, time_by_command
from lab.bench.defaults import N
from lab.files import DATA, NOTEBOOKS

DECODE_TYPES = ("q4_K", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s")
HOST_FILE = "host.json"  # what is not a measurement of the lab's: ggml's times, and the wall time of a sweep
IDLE_S = 15

_SIDES = ["before", "after"]
_PAIR_DECODE = ["before", "before+pair_decode"]
_PHI_3 = {"type": "q4_K", "m": 16384, "k": 3072}
_PUBLISHED = {"m": 4096, "k": 14336}
_DECODE_N = 512
_DECODE = _PUBLISHED | {"type": DECODE_TYPES, "n": _DECODE_N, "path": "coopmat2"}
SWEEPS: dict[str, dict[str, Any]] = {
    "steps": _PHI_3 | {"n": "127-129,255-257", "path": "coopmat2", "variant": ["before", "before+pad_n", "after"]},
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
    parser.add_argument(
        "--peer", help="a command that times ggml: given TYPES and N, it prints `TYPE N:REUSED/FRESH` in µs for each"
    )
    options = parser.parse_args()
    if "coopmat2" not in lab.paths():
        sys.exit("error: these recordings need coopmat2, which this device cannot run; use `matmul-lab run --out`")
    with recording(options.into) as folder:
        record(folder, options.peer)


def record(folder: Path, peer: str | None) -> None:
    execute_notebook(folder / "cliffs.jsonl")
    for name, arguments in SWEEPS.items():
        print(f"Measuring {name}", file=sys.stderr)
        lab.sweep(**arguments, out=folder / f"{name}.jsonl")
    host: dict[str, Any] = {"ggml_us": time_peer(peer)} if peer else {}
    record_after_idle(folder / "idle.jsonl")
    (folder / HOST_FILE).write_text(json.dumps(host | time_a_sweep(), indent=1) + "\n")


def execute_notebook(out: Path) -> None:
    """Runs every cell, then presses Run on the panel as it stands and saves its points."""
    notebook = nbformat.read(NOTEBOOKS / "cliffs.ipynb", as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(f"panel.run().save({str(out.resolve())!r})"))
    with tempfile.TemporaryDirectory() as folder:
        nbclient.NotebookClient(notebook, store_widget_state=False).execute(cwd=folder)


def time_peer(command: str) -> dict[str, float]:
    times = time_by_command(command, DECODE_TYPES, [_DECODE_N])
    return {type: times[type][str(_DECODE_N)] for type in DECODE_TYPES}


def record_after_idle(out: Path) -> None:
    point: dict[str, Any] = _PHI_3 | {"variant": "after"}
    lab.sweep(**point, n="120-127")  # makes the card busy
    busy = lab.sweep(**point, n=128)
    time.sleep(IDLE_S)
    sides = {"busy": busy, f"after {IDLE_S} s idle": lab.sweep(**point, n=128)}
    lab.Results(dataclasses.replace(one._measurements[0], label=label) for label, one in sides.items()).save(out)


def time_a_sweep() -> dict[str, float]:
    arguments: dict[str, Any] = _PHI_3 | {"variant": _SIDES}
    lab.sweep(**arguments, n=[16, 64, 128])  # builds the pipelines
    started = time.monotonic()
    points = len(lab.sweep(**arguments, n=N)) // len(_SIDES)
    return {"sweep_points": points, "sweep_s": round(time.monotonic() - started, 1)}


if __name__ == "__main__":
    main()
