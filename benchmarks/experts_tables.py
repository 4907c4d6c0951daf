"""The tables of docs/experts.md, and of a model with experts, made from a recording. Needs no GPU."""

from pathlib import Path
from statistics import geometric_mean

import pandas as pd

import lab
from benchmarks.experts import MODEL, PROMPTS
from benchmarks.race_tables import VULKAN, speedups, times
from lab.spec.variant import AUTO, GGML
from lab.store.results import UNTUNED

# What the points are, their file, and our side's label there.
_SETS = (
    ("three models' experts, uniform", "experts", AUTO, "yes"),
    ("the same", "experts", UNTUNED, "no"),
    ("the same, skewed", "experts-skewed", AUTO, "no"),
    ("three other shapes, uniform", "experts-other-shapes", AUTO, "no"),
    ("heads", "heads", AUTO, "yes"),
)


def experts_tables(folder: Path) -> dict[str, pd.DataFrame]:
    summary = []
    for points, name, ours, tuned in _SETS:
        ratios = speedups(times(folder, name), VULKAN, ours)
        means = {"over Vulkan": f"{geometric_mean(ratios):.2f}×", "least": f"{ratios.min():.2f}×"}
        summary.append({"cases": points, "points": len(ratios), "tuned": tuned} | means)
    return {
        "experts-speedups": pd.DataFrame(summary),
        "experts-times": _by_n(times(folder, "experts")),
        "heads-times": _by_n(times(folder, "heads")),
    }


def _by_n(us: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {"A": f"{type} {m} × {k}", "side": name}
        | {f"n={n}": f"{time:.{int(time < 100)}f}" for n, time in zip(points["n"], points[side], strict=True)}
        for (type, m, k), points in us.groupby(["type", "m", "k"], sort=False)
        for name, side in (("Vulkan", VULKAN), ("the lab", AUTO))
    )


def model_table(folder: Path) -> pd.DataFrame:
    frame = lab.model(MODEL, n=PROMPTS, results=lab.read(folder / f"{MODEL}.jsonl")).to_frame()
    ms = frame.pivot_table(index="n", columns="label", values="time_ms")
    rows = {
        f"{VULKAN}, ms": ms[GGML].map("{:.1f}".format),
        "the lab, ms": ms[AUTO].map("{:.1f}".format),
        "speed-up": (ms[GGML] / ms[AUTO]).map("{:.2f}×".format),
    }
    return pd.DataFrame(rows).T.rename(columns=str).rename_axis(index="tokens", columns=None).reset_index()
