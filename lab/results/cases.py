"""One case on both sides of a comparison, judged against its noise."""

import functools
import math
from dataclasses import dataclass
from typing import Any

from lab.results.imported import PERF_LOGGER, Imported, mean_of
from lab.results.means import speedup_of_means
from lab.results.measurement import Measurement, any_imported, grouped, pooled_samples, pooled_time_us
from lab.results.statistics import Estimate, paired_speedup, unpaired_speedup, verdict

NO_NOISE_ESTIMATE = "no noise estimate"
_MOST_APART, _MOST_DEVIATIONS = 0.2, 6
_MOST_ONE_SIDED = 3  # settings. Beyond that, the sides are in formats that list different ones


@dataclass(frozen=True)
class Case:
    """One problem on both sides. A side holds several measurements when it was run more than once."""

    before: list[Measurement]
    after: list[Measurement]
    speedup: Estimate | None
    verdict: str | None
    caution: str | None

    @functools.cached_property
    def note(self) -> str | None:
        """What the labels do not tell."""
        if any_imported((self.before[0], self.after[0])):
            counts = len(self.before), len(self.after)
            pooled = ["{} and {} rows pooled".format(*counts)] * (counts != (1, 1))
            return "; ".join(_log_notes(self.before[0], self.after[0]) + pooled) or None
        first, second = identity(self.before[0]), identity(self.after[0])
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


def identity(measurement: Measurement) -> dict[str, Any]:
    """Measurements of one problem are repeats only if they agree in all of this."""
    if isinstance(measurement, Imported):
        # A label that is only a file's name must not keep several logs of one side apart.
        return {"label": measurement.label if measurement.label_stated else None, **measurement.settings}
    return {"label": measurement.label, **measurement.settings, "driver": measurement.device["driver"]}


def time_of(side: list[Measurement]) -> float:
    time_us = pooled_time_us(side)
    return time_us.value if time_us else math.nan


def judge(before: list[Measurement], after: list[Measurement], drift: dict[str, float]) -> Case:
    if wrong := next((m for m in before + after if not m.samples_us), None):
        return Case(before, after, None, None, f"{wrong.label} is wrong: {wrong.error}")
    if any_imported((before[0], after[0])):
        return _judge_logs(before, after)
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


def _judge_logs(before: list[Measurement], after: list[Measurement]) -> Case:
    first, second = (side[0].method.get("tool", "this lab") for side in (before, after))
    if first != second:
        ratio = Estimate(time_of(before) / time_of(after), math.nan, math.nan)
        return Case(before, after, ratio, None, f"timed by different methods: {first} against {second}")
    speedup = speedup_of_means(mean_of(before), mean_of(after))
    if apart := max(map(_too_far_apart, (before, after))):
        caution = f"a side's log has this case more than once, {apart:.0%} apart; if they are no repeats, head each"
        return Case(before, after, Estimate(speedup.value, math.nan, math.nan), None, caution)
    return Case(before, after, speedup, NO_NOISE_ESTIMATE if math.isnan(speedup.low) else verdict(speedup), None)


def _too_far_apart(side: list[Measurement]) -> float:
    """Within one text, such rows more likely differ in something that it does not say. Pooled, they would be "same"."""
    rows = [m for m in side if isinstance(m, Imported) and m.tool != PERF_LOGGER] if side[1:] else []
    for runs in grouped(rows, lambda m: m.run).values():
        apart = max(m.mean_us for m in runs) / min(m.mean_us for m in runs) - 1
        if apart > max(_MOST_APART, *(_MOST_DEVIATIONS * (m.deviation or 0) for m in runs)):
            return apart
    return 0


def _log_notes(before: Measurement, after: Measurement) -> list[str]:
    first, second = before.settings, after.settings
    names = [name for name in first | second if name != "tool" and first.get(name) != second.get(name)]
    told = before.label.split(", ")
    names = [name for name in names if first.get(name) not in told and f"{name}={first.get(name)}" not in told]
    one_sided = [name for name in names if not (first.get(name) and second.get(name))]
    if len(one_sided) > _MOST_ONE_SIDED or before.method != after.method:
        names = [name for name in names if name not in one_sided]
    return [f"{name} {first.get(name) or 'not stated'} → {second.get(name) or 'not stated'}" for name in names]


def _what_ran(measurement: Measurement) -> tuple[Any, ...]:
    return measurement.plan["tiling"], measurement.plan["passes"], measurement.pipelines
