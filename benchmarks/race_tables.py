"""The tables of docs/race.md and docs/precision.md, made from a recording. Needs no GPU."""

import functools
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

import pandas as pd

import lab
from benchmarks import race
from benchmarks.race import PEERS
from lab.quants.types import weight_type
from lab.spec.precision import Q8_1
from lab.spec.problem import COLUMNS
from lab.spec.variant import AUTO
from lab.store.results import UNTUNED

VULKAN, CUDA, CPU = "Vulkan", "CUDA", "CPU"
_NAMES = {PEERS[name.lower()].label: name for name in (VULKAN, CUDA, CPU)}
_FEW_TOKENS, _OF_INTEGERS = 9, (1, 2, 8, 32, 512)


def race_tables(folder: Path) -> dict[str, pd.DataFrame]:
    us = functools.partial(times, folder)
    whole, every_eighth, small = us("race"), us("race-every-eighth"), us("race-small")
    grid = whole[whole["n"].isin(race.GRID)]
    return {
        "race-headline": _headline(grid, every_eighth, small),
        "race-every-eighth": _speedups(every_eighth),
        "race-speedups": _tuned_and_untuned(grid),
        "race-q4_K": _by_n(grid[grid["type"] == "q4_K"]),
        "race-small": _small(small),
        "race-shapes": _shapes({"three dense models": us("race-models"), "others": us("race-other-shapes")}),
        "race-more-types": _more_types(us("race-more-types")),
        "race-times": _rounded(grid.pivot_table(index="type", columns="n", values=AUTO, sort=False)[list(race.GRID)]),
        "race-cliffs": _cliffs(whole),
        "race-peak": _peak(folder),
        "race-cold": _cold(us("race-cold")),
    }


def times(folder: Path, name: str) -> pd.DataFrame:
    """Gives a row for each problem, and a column of µs for each side. A wrong result leaves a gap."""
    frame = lab.read(folder / f"{name}.jsonl").to_frame()
    us = frame.pivot_table(index=list(COLUMNS), columns="label", values="time_us", sort=False)
    return us.rename(columns=_NAMES).rename_axis(columns=None).reset_index()


def speedups(us: pd.DataFrame, peer: str, ours: str) -> "pd.Series[float]":
    return (us[peer] / us[ours]).dropna()


def cliff_steps(us: pd.DataFrame, type: str) -> dict[int, float]:
    """Gives what one more token adds at each of ggml's cliffs, as a share."""
    at = us[us["type"] == type].set_index("n")[AUTO]
    return {n: at[n + 1] / at[n] - 1 for n in race.CLIFFS}


def gbps_of_a(us: pd.DataFrame) -> dict[str, float]:
    rows = us.to_dict("records")
    return {row["type"]: weight_type(row["type"]).bytes_of(row["m"] * row["k"]) / row[AUTO] / 1e3 for row in rows}


def peak(folder: Path, name: str) -> "pd.Series[float]":
    return lab.read(folder / f"{name}.jsonl").select(label=AUTO, type="q4_K", n=race.DECODE_N).to_frame().iloc[0]


def _peers(us: pd.DataFrame) -> list[str]:
    return [name for name in _NAMES.values() if name in us]


def _means(us: pd.DataFrame, ours: str, heading: str = "over {}") -> dict[str, str]:
    ratios = {peer: speedups(us, peer, ours) for peer in _peers(us)}
    return {heading.format(peer): f"{geometric_mean(some):.2f}×" if len(some) else "" for peer, some in ratios.items()}


def _worst(us: pd.DataFrame, peer: str, place: str = "n={n}") -> str:
    worst = us.assign(speedup=speedups(us, peer, AUTO)).dropna(subset="speedup").nsmallest(1, "speedup")
    return "".join(f"{row['speedup']:.2f}× at {place.format_map(row)}" for row in worst.to_dict("records"))


def _headline(grid: pd.DataFrame, every_eighth: pd.DataFrame, small: pd.DataFrame) -> pd.DataFrame:
    grid, large = grid[grid["type"] == "q4_K"], f"{race.M} × {race.K}"
    cases = [
        (large, "every eighth to 512", every_eighth[every_eighth["type"] == "q4_K"], AUTO, "no"),
        (large, f"{len(race.GRID)}, most at ggml's cliffs", grid, UNTUNED, "no"),
        (large, f"the same {len(race.GRID)}", grid, AUTO, "yes"),
        (large, _listed([n for n in race.GRID if n <= _FEW_TOKENS]), grid[grid["n"] <= _FEW_TOKENS], AUTO, "yes"),
        ("three small ones", _listed(race.SMALL_N[:-1]), small[small["n"] <= _FEW_TOKENS], AUTO, "no"),
    ]
    return pd.DataFrame(
        {"matrix": matrix, "values of n": sizes, "tuned": tuned} | _means(us, ours)
        for matrix, sizes, us, ours, tuned in cases
    )


def _listed(sizes: Sequence[int]) -> str:
    return ", ".join(map(str, sizes))


def _speedups(us: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {"type": type} | _means(points, AUTO) | {f"least, {peer}": _worst(points, peer) for peer in _peers(us)}
        for type, points in us.groupby("type", sort=False)
    )


def _tuned_and_untuned(grid: pd.DataFrame) -> pd.DataFrame:
    untuned = pd.DataFrame(_means(points, UNTUNED, "untuned, {}") for _, points in grid.groupby("type", sort=False))
    return _speedups(grid).join(untuned)


def _by_n(us: pd.DataFrame) -> pd.DataFrame:
    sides = us.set_index("n")[[*_peers(us), AUTO, UNTUNED]].rename(columns={AUTO: "the lab"})
    return _rounded(sides.T.rename_axis("n"))


def _rounded(us: pd.DataFrame) -> pd.DataFrame:
    return us.round().astype("Int64").rename(columns=str).reset_index()


def _cells(us: "pd.Series[float]", digits: int = 0) -> str:
    return ", ".join(f"{time:.{digits}f}" if time > 0 else "wrong" for time in us) if us.count() else ""


def _small(us: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {"m × k": f"{m} × {k}", "the lab": _cells(points[AUTO], 1)}
        | {peer: _cells(points[peer], 1) for peer in _peers(us)}
        for (m, k), points in us.groupby(["m", "k"], sort=False)
    )


def _shapes(sets: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.DataFrame(
        {"shapes": shapes, "points": len(us), "peer": peer}
        | {"speedup": f"{geometric_mean(speedups(us, peer, AUTO)):.2f}×"}
        | {"under 0.95×": int((speedups(us, peer, AUTO) < 0.95).sum())}
        | {"least": _worst(us, peer, "{type} {m}×{k}, n={n}")}
        for shapes, us in sets.items()
        for peer in _peers(us)
    )


def _more_types(us: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {"type": type, "the lab": _cells(points[AUTO])}
        | {peer: _cells(points[peer]) for peer in _peers(us)}
        | _means(points, AUTO)
        for type, points in us.groupby("type", sort=False)
    )


def _cliffs(us: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {"type": type} | {f"{n} → {n + 1}": f"{step:+.1%}" for n, step in cliff_steps(us, type).items()}
        for type in race.CLIFF_TYPES
    )


def _peak(folder: Path) -> pd.DataFrame:
    points = {"the device's": peak(folder, "race-by-device-clock"), "the host's": peak(folder, "race")}
    return pd.DataFrame(
        {"clock": clock, "µs": one["time_us"], "TFLOPS": one["tflops"], "of the ceiling": f"{one['of_limit']:.0%}"}
        for clock, one in points.items()
    )


def _cold(us: pd.DataFrame) -> pd.DataFrame:
    shown = us[["type", *_peers(us), AUTO]].rename(columns={AUTO: "the lab"})
    return shown.assign(**{"its GB/s of A": list(gbps_of_a(us).values())})


def integers_table(folder: Path) -> pd.DataFrame:
    us = times(folder, "integers")
    over_default = us.assign(ratio=(us[f"{AUTO} {Q8_1}"] / us[AUTO]).map("{:.2f}×".format))
    table = over_default.pivot_table(index="type", columns="n", values="ratio", aggfunc="first", sort=False)
    return table[[n for n in _OF_INTEGERS if n in table]].rename(columns="n={}".format).reset_index()
