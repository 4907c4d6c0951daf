"""The tables of the README and the manual, made from a recording. Needs no GPU."""

import functools
import json
import re
import statistics
from pathlib import Path

import pandas as pd

import lab
from benchmarks import responsiveness
from benchmarks.experts_tables import experts_tables, model_table
from benchmarks.other_cards import compiled_table
from benchmarks.program_tables import program_tables
from benchmarks.race_tables import VULKAN, integers_table, race_tables, times
from benchmarks.record import HOST_FILE
from benchmarks.through_a_worker import worker_table
from lab.analysis.published import PHI_3_PRESET, PHI_3_STEPS, PUBLISHED
from lab.store.results import REFERENCE
from lab.store.tuning import SHIPPED, read_entries
from lab.views.tables import format_frame

RECORDING = REFERENCE
_AROUND_THE_CLIFFS = (127, 128, 129, 255, 256, 257)
DOCS = Path(__file__).parent.parent / "docs"
PAGES = (
    DOCS.parent / "README.md",
    DOCS / "bundles.md",
    DOCS / "devices.md",
    DOCS / "measurements.md",
    DOCS / "race.md",
    DOCS / "experts.md",
    DOCS / "models.md",
    DOCS / "notebooks.md",
    DOCS / "precision.md",
    DOCS / "tuning.md",
)
_SLOT = re.compile(r"<!-- table: ([\w-]+) -->\n(?:\|.*\n)*")


def with_tables(page: str, folder: Path = RECORDING) -> str:
    """Makes afresh the table under each `<!-- table: name -->` line."""
    tables = _tables(folder)
    return _SLOT.sub(lambda slot: f"<!-- table: {slot[1]} -->\n{format_frame(tables[slot[1]], 'markdown')}\n", page)


@functools.cache
def _tables(folder: Path) -> dict[str, pd.DataFrame]:
    return {
        **race_tables(folder),
        **experts_tables(folder),
        **program_tables(folder),
        "compiled": compiled_table(),
        "worker": worker_table(folder),
        "cliffs": _cliffs(folder),
        "pad-n": gain(folder / "steps.jsonl", "n", *PUBLISHED["pad_n"].variants),
        "narrow-tiles": gain(folder / "steps.jsonl", "n", *PUBLISHED["narrow_tiles"].variants),
        "pair-decode": gain(folder / "pair-decode.jsonl", "type", "before", "before+pair_decode"),
        "pair-decode-128x128": gain(folder / "pair-decode-128x128.jsonl", "type", "before", "before+pair_decode"),
        "paired-loads": gain(folder / "paired-loads.jsonl", "n", "before", "before+paired_loads"),
        "ggml": _against_ggml(folder),
        "method": _method(folder),
        "planner": _planner(folder),
        "integers": integers_table(folder),
        "qwen3": model_table(folder),
        "phi-3": _phi_3(folder),
        "responsiveness": _responsiveness(folder),
    }


def _cliffs(folder: Path) -> pd.DataFrame:
    rows = []
    for name in ("cliffs", "cliffs-coopmat", "cliffs-scalar"):
        frame = lab.read(folder / f"{name}.jsonl").to_frame()
        us = frame.pivot_table(index="n", columns="label", values="time_us")
        for side in ("before", "after"):
            row = {"path": frame["path"].iloc[-1], "variant": side}
            for n in (128, 256):
                at, beyond = us[side][n], us[side][n + 1]
                row[f"µs at n = {n} → {n + 1}"] = f"{at:.0f} → {beyond:.0f} ({beyond / at - 1:+.0%})"
            rows.append(row)
    return pd.DataFrame(rows)


def gain(file: Path, axis: str, without: str, with_it: str) -> pd.DataFrame:
    results = lab.read(file)
    if file.stem == "steps":
        results = results.select(n=_AROUND_THE_CLIFFS)
    frame = lab.compare(results.select(label=without), results.select(label=with_it)).to_frame()
    shown = frame[[axis, "before_us", "after_us", "speedup", "verdict"]]
    return shown.rename(columns={"before_us": "µs without", "after_us": "µs with"})


def _against_ggml(folder: Path) -> pd.DataFrame:
    us = times(folder, "race-f16-sums")
    return pd.DataFrame({"type": us["type"], "ggml µs": us[VULKAN], "lab µs": us["after"]}).assign(
        speedup=us[VULKAN] / us["after"]
    )


def _method(folder: Path) -> pd.DataFrame:
    host = json.loads((folder / HOST_FILE).read_text())
    busy, idle = lab.read(folder / "idle.jsonl").to_frame()["time_us"]
    rows = [
        ("A point on a busy card, and after 15 s idle", f"{busy:.1f} and {idle:.1f} µs"),
        (f"A before/after sweep of {host['sweep_points']} points, pipelines built", f"{host['sweep_s']} s"),
    ]
    return pd.DataFrame(rows, columns=["check", "measured"])


def _phi_3(folder: Path) -> pd.DataFrame:
    frame = lab.model(PHI_3_PRESET, n="published", results=lab.read(folder / "phi-3.jsonl")).to_frame()
    ms = frame.pivot_table(index="n", columns="label", values="time_ms")
    rows = {}
    for switch, source in PHI_3_STEPS.items():
        without, with_it = source.variants
        rows[switch, "H100, matmuls only"] = ms[without] / ms[with_it]
        rows[switch, f"{source.device}, whole model"] = pd.Series(source.speedups(), source.frame()["n"])
    rows["auto, over all three", "H100, matmuls only"] = ms[with_it] / ms["auto"]
    return pd.DataFrame(
        {"step": step, "measured on": where}
        | {f"n={n}": f"{gains[n]:.2f}×" for n in (127, 128, 129, 257, 512)}
        | {"mean of 50": f"{statistics.geometric_mean(gains):.2f}×"}
        for (step, where), gains in rows.items()
    )


def _planner(folder: Path) -> pd.DataFrame:
    entries = [one for one in read_entries(SHIPPED / f"{folder.name}.jsonl").values() if not one.problem.stack]
    losses = {entry.problem: entry.planned_us / entry.time_us for entry in entries if entry.planned_us}
    worst = max(losses, key=losses.__getitem__)
    mean = statistics.geometric_mean(losses.values())
    row = {"problems": len(losses), "geometric mean": f"{mean - 1:+.1%}"}
    return pd.DataFrame([row | {"worst": f"{losses[worst] - 1:+.0%}, for {worst.type} at n={worst.n}"}])


def _responsiveness(folder: Path) -> pd.DataFrame:
    seconds = json.loads((folder / responsiveness.FILE).read_text())
    spans = {"first_point_s": "Run to the first point", "cancel_s": "Cancel to the stop"}
    return pd.DataFrame(
        {"from": text, "tries": len(seconds[name]), "slowest": f"{max(seconds[name]):.2f} s"}
        for name, text in spans.items()
    )


if __name__ == "__main__":
    for file in PAGES:
        file.write_text(with_tables(file.read_text(encoding="utf-8")), encoding="utf-8")
