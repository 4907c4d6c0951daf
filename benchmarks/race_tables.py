"""The tables of docs/race.md, each with its target, made from a recording. Needs no GPU."""

import json
import statistics
from pathlib import Path

import pandas as pd

import lab
from benchmarks.race import CLIFF_TYPES, CLIFFS, CROSS_CHECK_FILE, GRID
from benchmarks.recording import judged
from lab.quants.types import weight_type

_MEAN_TARGETS = {"q4_K": 2.5, "f16": 1.3, "f32": None}
_OTHER_MEAN_TARGET, _WORST_TARGET, _SHAPES_TARGET = 2.0, 0.95, 1.6
_CLIFF_TARGET, _TFLOPS_TARGET = 0.12, 330
_HEADLINE_N = (1, 9, 65, 128, 129, 512)
_COLD_TARGETS = {"f32": 2500, "f16": 2500, "q4_K": 1630}


def race_tables(folder: Path) -> dict[str, pd.DataFrame]:
    race, by_device_clock = (_frame(folder, name) for name in ("race", "race-by-device-clock"))
    return {
        "race-headline": _headline(race),
        "race-times": _times(race),
        "race-cross-check": _cross_check(race, json.loads((folder / CROSS_CHECK_FILE).read_text())),
        "race-speedups": _speedups(race),
        "race-cliffs": _cliffs(race),
        "race-peak": _peak({"the device's": by_device_clock, "the host's": race}),
        "race-cold": _cold(_frame(folder, "race-cold")),
        "race-shapes": _shapes({"three dense models": "race-models", "others": "race-other-shapes"}, folder),
    }


def _frame(folder: Path, name: str) -> pd.DataFrame:
    return lab.read(folder / f"{name}.jsonl").to_frame()


def _ours(frame: pd.DataFrame) -> pd.DataFrame:
    return frame[frame["label"] == "auto"]


def _side_by_side(frame: pd.DataFrame) -> pd.DataFrame:
    """One row a problem, with its speed-up."""
    us = frame.pivot_table(index=["type", "m", "k", "n"], columns="label", values="time_us", sort=False).reset_index()
    return us.assign(speedup=us["ggml"] / us["auto"])


def _times(race: pd.DataFrame) -> pd.DataFrame:
    us = _ours(race).pivot_table(index="type", columns="n", values="time_us", sort=False)
    return us[list(GRID)].round().astype(int).rename(columns=str).reset_index()


def _headline(race: pd.DataFrame) -> pd.DataFrame:
    us = race[race["type"] == "q4_K"].pivot_table(index="label", columns="n", values="time_us")
    shown = (
        us.loc[["ggml", "auto"], list(_HEADLINE_N)].round().astype(int).rename(columns=str, index={"auto": "the lab"})
    )
    return shown.rename_axis("n").reset_index()


def _cross_check(race: pd.DataFrame, independent: dict[str, dict[str, float]]) -> pd.DataFrame:
    us = race.set_index(["label", "type", "n"])["time_us"].to_dict()
    rows: list[dict[str, object]] = []
    for type, by_n in independent.items():
        speedups = {int(n): ggml_us / us["auto", type, int(n)] for n, ggml_us in by_n.items()}
        rows += [
            {"type": type, "n": str(n), "ggml µs": by_n[str(n)], "in the race": us["ggml", type, n]}
            | {"lab µs": us["auto", type, n], "speedup": speedup}
            for n, speedup in speedups.items()
        ]
        if tuple(speedups) == GRID:
            rows.append({"type": type, "n": "mean", **_mean(type, list(speedups.values()))})
    return pd.DataFrame(rows or {"ggml": ["not timed: the recording was made without --cross-check"]})


def _mean(type: str, speedups: list[float]) -> dict[str, object]:
    mean, least = statistics.geometric_mean(speedups), _MEAN_TARGETS.get(type, _OTHER_MEAN_TARGET)
    return {"speedup": mean, "target": judged(f"{least}×", mean >= least) if least else ""}


def _speedups(race: pd.DataFrame) -> pd.DataFrame:
    pairs, rows = _side_by_side(race), []
    for type, of_type in pairs[pairs["n"].isin(GRID)].groupby("type", sort=False):
        worst = of_type.nsmallest(1, "speedup").iloc[0]
        rows.append(
            {"type": type, **_mean(str(type), of_type["speedup"].tolist())}
            | {"worst": f"{worst['speedup']:.2f}× at n={worst['n']}"}
            | {"its target": judged(f"{_WORST_TARGET}×", worst["speedup"] >= _WORST_TARGET)}
        )
    return pd.DataFrame(rows)


def _cliffs(race: pd.DataFrame) -> pd.DataFrame:
    us, rows = _ours(race).set_index(["type", "n"])["time_us"].to_dict(), []
    for type in CLIFF_TYPES:
        steps = {f"{n} → {n + 1}": us[type, n + 1] / us[type, n] - 1 for n in CLIFFS}
        target = judged(f"{_CLIFF_TARGET:.0%}", max(steps.values()) <= _CLIFF_TARGET)
        rows.append({"type": type, **{name: f"{step:+.1%}" for name, step in steps.items()}, "target": target})
    return pd.DataFrame(rows)


def _peak(by_clock: dict[str, pd.DataFrame]) -> pd.DataFrame:
    points = {clock: _ours(frame).query("type == 'q4_K' and n == 512").iloc[0] for clock, frame in by_clock.items()}
    return pd.DataFrame(
        {
            "clock": clock,
            "µs": point["time_us"],
            "TFLOPS": point["tflops"],
            "of the ceiling": f"{point['of_limit']:.0%}",
        }
        | {"target": judged(str(_TFLOPS_TARGET), point["tflops"] >= _TFLOPS_TARGET)}
        for clock, point in points.items()
    )


def _cold(frame: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for point in _ours(frame).to_dict("records"):
        type, least = point["type"], _COLD_TARGETS[point["type"]]
        gbps = weight_type(type).bytes_of(point["m"] * point["k"]) / point["time_us"] / 1e3
        rows.append(
            {"type": type, "µs": point["time_us"], "GB/s of A": gbps, "target": judged(str(least), gbps >= least)}
        )
    return pd.DataFrame(rows)


def _shapes(files: dict[str, str], folder: Path) -> pd.DataFrame:
    rows = []
    for shapes, name in files.items():
        pairs = _side_by_side(_frame(folder, name))
        mean, worst = statistics.geometric_mean(pairs["speedup"]), pairs.nsmallest(1, "speedup").iloc[0]
        rows.append(
            {"shapes": shapes, "points": len(pairs), "speedup": mean}
            | {"target": judged(f"{_SHAPES_TARGET}×", mean >= _SHAPES_TARGET)}
            | {"under 0.95×": int((pairs["speedup"] < _WORST_TARGET).sum())}
            | {"worst": "{speedup:.2f}× at {type} {m}×{k}, n={n}".format(**worst)}
        )
    return pd.DataFrame(rows)
