"""Matches the cases of two sets of measurements, and judges each difference against its noise."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from lab.errors import InputError
from lab.results.measurement import Measurement, pooled_samples, pooled_time_us, told_apart
from lab.results.statistics import Estimate, paired_speedup, unpaired_speedup, verdict


@dataclass(frozen=True)
class Case:
    """One problem on both sides. A side holds several measurements when it was run more than once."""

    before: list[Measurement]
    after: list[Measurement]
    speedup: Estimate | None
    verdict: str | None
    caution: str | None

    @property
    def note(self) -> str | None:
        """What the labels do not tell."""
        first, second = _identity(self.before[0]), _identity(self.after[0])
        notes = [
            f"{name} {first[name] or 'auto'} → {second[name] or 'auto'}"
            for name in first
            if name != "label" and first[name] != second[name]
        ]
        both = self.before + self.after
        if (
            any(m.plan["accumulate"] != m.variant["accumulate"] for m in both)
            and first["accumulate"] != second["accumulate"]
        ):
            notes.append("this path always sums in f32")
        if len({bool(m.plan.get("tuned")) for m in both}) > 1:
            notes.append(f"only the {'first' if both[0].plan.get('tuned') else 'second'} is tuned")
        if libraries := list(dict.fromkeys(filter(None, (m.library for m in both)))):
            notes.append(f"library {' → '.join(libraries)}")
        if all(_what_ran(m) == _what_ran(both[0]) for m in both):
            notes.append("one kernel on both sides")
        if len({m.run for m in both}) > 1:
            notes.append("separate runs" + ", with drift" * any(m.drifted for m in both))
        return "; ".join(notes) or None


class Comparison:
    """Speed-up is the time before over the time after."""

    def __init__(self, before: Sequence[Measurement], after: Sequence[Measurement]) -> None:
        sides = (before, after)
        # A setting that varies within a side tells cases apart. One that differs only between the sides
        # is the thing being compared.
        self._varying = list(dict.fromkeys(name for side in sides for name in _varying_settings(side)))
        left, right = (self._by_case(side) for side in sides)
        drift = _drift_by_run([*before, *after])
        self.cases = [_judge(left[key], right[key], drift) for key in left if key in right]
        self.unmatched = [
            m for one, other in ((left, right), (right, left)) for key in one if key not in other for m in one[key]
        ]

    def to_frame(self) -> pd.DataFrame:
        """One row a case, with speedup, low, high and verdict."""
        return pd.DataFrame([self._row(case) for case in self.cases])

    def __repr__(self) -> str:
        return self._shown().to_string(index=False, na_rep="")

    def _repr_html_(self) -> str:
        return self._shown().to_html(index=False, na_rep="")

    def _shown(self) -> pd.DataFrame:
        return self.to_frame().dropna(axis="columns", how="all").round(3).round({"before_us": 1, "after_us": 1})

    def _by_case(self, side: Iterable[Measurement]) -> dict[Hashable, list[Measurement]]:
        cases: dict[Hashable, list[Measurement]] = defaultdict(list)
        for measurement in side:
            settings = _identity(measurement)
            key = (*sorted(measurement.problem.items()), *(settings[name] for name in self._varying))
            cases[key].append(measurement)
        return cases

    def _row(self, case: Case) -> dict[str, Any]:
        first = case.before[0]
        speedup, low, high = case.speedup or (math.nan,) * 3
        before_us, after_us = (_median_us(side) for side in (case.before, case.after))
        return {
            **{name: first.problem[name] for name in ("type", "m", "n", "k")},
            **{name: _identity(first)[name] for name in self._varying},
            "before": first.label,
            "after": case.after[0].label,
            "before_us": before_us,
            "after_us": after_us,
            "speedup": speedup,
            "low": low,
            "high": high,
            "verdict": case.verdict,
            "caution": case.caution,
            "note": case.note,
        }


def compare_sides(before: Sequence[Measurement], after: Sequence[Measurement]) -> Comparison:
    comparison = Comparison(before, after)
    if not comparison.cases:
        same = ", ".join(["type, m, n, k", *comparison._varying])
        raise InputError(f"the two sides have no case in common; they must match in {same}")
    return comparison


def compare_labels(measurements: Sequence[Measurement]) -> Comparison:
    measurements = told_apart(measurements)
    labels = labels_in_order(measurements)
    if len(labels) != 2:
        raise InputError(
            f"comparing within one set of results needs two labels, and it has {len(labels)} "
            f"({', '.join(map(repr, labels))}); give a before and an after, or select two labels"
        )
    before, after = ([m for m in measurements if m.label == label] for label in labels)
    return compare_sides(before, after)


def against_first_label(measurements: Sequence[Measurement]) -> dict[str, Comparison]:
    """Each later label against the first."""
    first, *others = labels_in_order(measurements)
    baseline = [m for m in measurements if m.label == first]
    return {label: Comparison(baseline, [m for m in measurements if m.label == label]) for label in others}


def speedups_frame(measurements: Sequence[Measurement]) -> pd.DataFrame:
    """Each later label against the first, as one table. Empty where nothing can be compared."""
    frames = [one.to_frame() for one in against_first_label(told_apart(measurements)).values() if one.cases]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def labels_in_order(measurements: Iterable[Measurement]) -> list[str]:
    """As they first appear, except that the baseline leads: `ggml`, `bare` or `before`. Then `after` comes last."""
    labels = list(dict.fromkeys(m.label for m in measurements))
    ranks = {"ggml": -3, "bare": -2, "before": -1, "after": 1} | ({"auto": 2} if "ggml" in labels else {})
    return sorted(labels, key=lambda label: ranks.get(label, 0))


def _what_ran(measurement: Measurement) -> tuple[Any, ...]:
    return measurement.plan["tiling"], measurement.plan["passes"], measurement.pipelines


def _identity(measurement: Measurement) -> dict[str, Any]:
    return {"label": measurement.label, **measurement.settings, "driver": measurement.device["driver"]}


def _varying_settings(side: Sequence[Measurement]) -> list[str]:
    identities = [_identity(measurement) for measurement in side]
    return [
        name for first in identities[:1] for name in first if any(other[name] != first[name] for other in identities)
    ]


def _drift_by_run(measurements: Iterable[Measurement]) -> dict[str, float]:
    drift: dict[str, float] = defaultdict(float)
    for measurement in measurements:
        ratio = 1 + measurement.drift
        drift[measurement.run] = max(drift[measurement.run], ratio - 1, 1 / ratio - 1)
    return drift


def _median_us(side: Iterable[Measurement]) -> float:
    time_us = pooled_time_us(side)
    return time_us.value if time_us else math.nan


def _judge(before: list[Measurement], after: list[Measurement], drift: dict[str, float]) -> Case:
    if wrong := next((m for m in before + after if not m.samples_us), None):
        return Case(before, after, None, None, f"{wrong.label} is wrong: {wrong.error}")
    first, second = before[0].method, after[0].method
    differences = [
        f"{name} {first.get(name)} against {second.get(name)}"
        for name in first | second
        if first.get(name) != second.get(name)
    ]
    before_rounds, after_rounds = ([(m.run, len(m.samples_us)) for m in side] for side in (before, after))
    if before_rounds == after_rounds and not differences:
        speedup = paired_speedup(pooled_samples(before), pooled_samples(after))
    else:
        speedup = unpaired_speedup(
            pooled_samples(before), pooled_samples(after), max(drift[m.run] for m in before + after)
        )
    if differences:
        return Case(before, after, speedup, None, f"timed by different methods: {', '.join(differences)}")
    return Case(before, after, speedup, verdict(speedup), None)
