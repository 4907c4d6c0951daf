"""One case on both sides of a comparison, judged against its noise."""

import functools
import math
from dataclasses import dataclass

from lab.analysis.grouping import Settings, any_logged, grouped
from lab.analysis.means import mean_of, pooled_samples, pooled_time_us, speedup_of_means
from lab.logs.timing import PERF_LOGGER
from lab.spec import Estimate, Record
from lab.spec.estimates import paired_speedup, unpaired_speedup, verdict

NO_NOISE_ESTIMATE = "no noise estimate"
_MOST_APART, _MOST_DEVIATIONS = 0.2, 6
_NOT_ALWAYS_KNOWN = ("card", "backend")
_MOST_ONE_SIDED = 3  # settings. Beyond that, the sides are in formats that list different ones


@dataclass(frozen=True)
class Case:
    """This is one problem on both sides. A side holds several measurements when it was run more than once."""

    before: list[Record]
    after: list[Record]
    speedup: Estimate | None
    verdict: str | None
    caution: str | None

    @functools.cached_property
    def note(self) -> str | None:
        """Says what the labels do not tell."""
        if any_logged((self.before[0], self.after[0])):
            counts = len(self.before), len(self.after)
            pooled = ["{} and {} rows pooled".format(*counts)] if counts != (1, 1) else []
            return "; ".join(_log_notes(self.before[0], self.after[0]) + pooled) or None
        first, second = identity(self.before[0]), identity(self.after[0])
        notes = [
            f"{name} {first[name] or 'auto'} → {second[name] or 'auto'}"
            for name in first
            if name != "label" and first[name] != second[name]
            if name not in _NOT_ALWAYS_KNOWN or (first[name] and second[name])
        ]
        both = self.before + self.after
        if any(r.plan.accumulate != r.variant.accumulate for r in both) and first["accumulate"] != second["accumulate"]:
            notes.append("this path always sums in f32")
        if len({r.plan.tuned for r in both}) > 1:
            notes.append(f"only the {'first' if both[0].plan.tuned else 'second'} is tuned")
        if libraries := list(dict.fromkeys(r.peer.hash for r in both if r.peer)):
            notes.append(f"library {' → '.join(libraries)}")
        if all(_what_ran(r) == _what_ran(both[0]) for r in both):
            notes.append("one kernel on both sides")
        if len({r.run for r in both}) > 1:
            notes.append("separate runs, with drift" if any(r.drifted for r in both) else "separate runs")
        return "; ".join(notes) or None


def identity(record: Record) -> Settings:
    """Records of one problem are repeats only if they agree in all of this."""
    if record.log:
        # A label that is only a file's name must not keep several logs of one side apart.
        return {"label": record.label if record.log.label_stated else None, **record.settings}
    return {"label": record.label, **record.settings, "driver": record.device.driver, "card": record.device.id}


def time_of(side: list[Record]) -> float:
    time_us = pooled_time_us(side)
    return time_us.value if time_us else math.nan


def judge(before: list[Record], after: list[Record], drift: dict[str, float]) -> Case:
    if wrong := next((r for r in before + after if not r.samples_us), None):
        return Case(before, after, None, None, f"{wrong.label} is wrong: {wrong.error}")
    if any_logged((before[0], after[0])):
        return _judge_logs(before, after)
    first, second = vars(before[0].method), vars(after[0].method)
    differences = [f"{name} {first[name]} against {second[name]}" for name in first if first[name] != second[name]]
    before_rounds, after_rounds = ([(r.run, len(r.samples_us)) for r in side] for side in (before, after))
    if before_rounds == after_rounds and not differences:
        speedup = paired_speedup(pooled_samples(before), pooled_samples(after))
    else:
        speedup = unpaired_speedup(
            pooled_samples(before), pooled_samples(after), max(drift[r.run] for r in before + after)
        )
    if differences:
        return Case(before, after, speedup, None, f"timed by different methods: {', '.join(differences)}")
    return Case(before, after, speedup, verdict(speedup), None)


def _judge_logs(before: list[Record], after: list[Record]) -> Case:
    first, second = before[0].tool, after[0].tool
    if first != second:
        ratio = Estimate(time_of(before) / time_of(after), math.nan, math.nan)
        return Case(before, after, ratio, None, f"timed by different methods: {first} against {second}")
    speedup = speedup_of_means(mean_of(before), mean_of(after))
    if apart := max(map(_too_far_apart, (before, after))):
        caution = f"a side's log has this case more than once, {apart:.0%} apart; if they are no repeats, head each"
        return Case(before, after, Estimate(speedup.value, math.nan, math.nan), None, caution)
    return Case(before, after, speedup, NO_NOISE_ESTIMATE if math.isnan(speedup.low) else verdict(speedup), None)


def _too_far_apart(side: list[Record]) -> float:
    """Within one text, such rows more likely differ in something that it does not say. Pooled, they would be "same"."""
    for runs in grouped(side if side[1:] else [], lambda r: r.run).values():
        logs = [r.log for r in runs if r.log and r.tool != PERF_LOGGER]
        apart = max(log.mean_us for log in logs) / min(log.mean_us for log in logs) - 1 if logs else 0
        if apart > max([_MOST_APART, *(_MOST_DEVIATIONS * (log.deviation or 0) for log in logs)]):
            return apart
    return 0


def _log_notes(before: Record, after: Record) -> list[str]:
    first, second = before.settings, after.settings
    names = [name for name in first | second if name != "tool" and first.get(name) != second.get(name)]
    told = before.label.split(", ")
    names = [name for name in names if first.get(name) not in told and f"{name}={first.get(name)}" not in told]
    one_sided = [name for name in names if not (first.get(name) and second.get(name))]
    if len(one_sided) > _MOST_ONE_SIDED or before.tool != after.tool:
        names = [name for name in names if name not in one_sided]
    return [f"{name} {first.get(name) or 'not stated'} → {second.get(name) or 'not stated'}" for name in names]


def _what_ran(record: Record) -> object:
    return record.plan.tiling, record.plan.passes, record.hashes
