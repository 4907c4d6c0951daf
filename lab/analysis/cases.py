"""One case on both sides of a comparison, judged against its noise."""

import functools
import math
import statistics
from dataclasses import asdict, dataclass

from lab.analysis.grouping import Settings, any_logged, grouped
from lab.analysis.means import around, pooled_samples, pooled_time_us, runs_of, students_t
from lab.analysis.noise import Allowance, SeparateRuns, Spread
from lab.logs.timing import PERF_LOGGER
from lab.spec import Estimate, Record
from lab.spec.estimates import INCONCLUSIVE, SAME, paired_speedup, settling_margin, verdict

NO_NOISE_ESTIMATE = "no noise estimate"
WRONG, NO_VERDICT = "wrong", "no verdict"  # what is said of a case whose verdict is None
_MOST_APART, _MOST_DEVIATIONS = 0.2, 6
_NOT_ALWAYS_KNOWN = ("card", "backend", "activations")
_MOST_ONE_SIDED = 3  # settings. Beyond that, the sides are in formats that list different ones


@dataclass(frozen=True)
class Sides:
    """This is one problem on both sides. A side holds several measurements when it was run more than once."""

    before: list[Record]
    after: list[Record]

    @functools.cached_property
    def obstacle(self) -> str | None:
        """Says why they can have no verdict."""
        if wrong := next((r for r in self.before + self.after if not r.samples_us), None):
            return f"{wrong.label} is wrong: {wrong.error}"
        first, second = self.before[0], self.after[0]
        if first.tool != second.tool:
            return f"timed by different methods: {first.tool} against {second.tool}"
        if apart := max(map(_too_far_apart, (self.before, self.after))):
            return f"a side's log has this case more than once, {apart:.0%} apart; if they are no repeats, head each"
        if first.method == second.method:
            return None
        old, new = asdict(first.method), asdict(second.method)
        differences = [f"{name} {old[name]} against {new[name]}" for name in old if old[name] != new[name]]
        return f"timed by different methods: {', '.join(differences)}"

    @property
    def took_turns(self) -> bool:
        before, after = ([(r.run, r.method, len(r.samples_us)) for r in side] for side in (self.before, self.after))
        return not self.before[0].log and before == after

    @functools.cached_property
    def runs(self) -> SeparateRuns:
        return SeparateRuns(runs_of(self.before), runs_of(self.after))

    @property
    def ran_one_kernel(self) -> bool:
        """They ran the same code on the same card, so any difference is noise."""
        both = self.before + self.after
        return not any_logged(both) and all(
            (_what_ran(r), r.device) == (_what_ran(both[0]), both[0].device) for r in both
        )

    @functools.cached_property
    def ran_same_code(self) -> bool:
        """They are builds of the lab's making that differ at most in shaders which this case never met."""
        both = self.before + self.after
        codes = {
            r.peer and r.peer.host and (r.peer.host, _what_ggml_ran(r) or r.peer.hash, r.peer.switches, r.variant)
            for r in both
        }
        return len(codes) == 1 and all(codes) and self.took_turns

    @property
    def between_processes(self) -> Estimate | None:
        """Two builds that took turns in several runs had new processes in each. Each run counts as one figure here."""
        if not (self.before[1:] and all(r.peer for r in self.before + self.after)):
            return None
        runs = zip(self.before, self.after, strict=True)
        logs = [math.log(paired_speedup(old.samples_us, new.samples_us).value) for old, new in runs]
        margin = students_t(len(logs) - 1) * statistics.stdev(logs) / math.sqrt(len(logs))
        return around(math.exp(statistics.fmean(logs)), margin)

    @property
    def bias(self) -> float:
        """Gives, as a logarithm, how far the times of one code are surely apart."""
        if self.obstacle or not self.ran_same_code:
            return 0
        _, low, high = paired_speedup(pooled_samples(self.before), pooled_samples(self.after))
        return max(math.log(low), -math.log(high), 0)


@dataclass(frozen=True)
class Case:
    before: list[Record]
    after: list[Record]
    speedup: Estimate | None
    verdict: str | None
    caution: str | None = None  # why there is no verdict
    spread: Spread | None = None  # the noise between runs that was allowed for; None if the sides took turns
    same_code: bool = False

    @functools.cached_property
    def more_runs(self) -> int | None:
        """It is about how many more of each side would settle an inconclusive case."""
        if self.verdict != INCONCLUSIVE or not self.speedup:
            return None
        margin = settling_margin(self.speedup.value)
        if self.spread:
            return Sides(self.before, self.after).runs.more_runs(self.spread, margin)
        return max(math.ceil(len(self.before) * ((self.speedup.margin / margin) ** 2 - 1)), 1)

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
        if self.same_code:
            notes.append("the same code on both sides")
        elif all(_what_ran(r) == _what_ran(both[0]) for r in both):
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


def judge(sides: Sides, seen: Spread | None, allowance: Allowance, drift: dict[str, float], bias: float) -> Case:
    """`seen` is the noise between runs that all the cases show, `drift` that of each run, and `bias` their largest."""
    before, after, obstacle = sides.before, sides.after, sides.obstacle
    if not all(r.samples_us for r in before + after):
        return Case(before, after, None, None, obstacle)
    if sides.took_turns:
        speedup = paired_speedup(pooled_samples(before), pooled_samples(after))
        if sides.ran_same_code:
            return Case(before, after, speedup, SAME, same_code=True)
        between = sides.between_processes or speedup
        low, high = min(speedup.low, between.low), max(speedup.high, between.high)
        speedup = speedup._replace(low=low / math.exp(bias), high=high * math.exp(bias))
        return Case(before, after, speedup, verdict(speedup))
    ratio = time_of(before) / time_of(after)
    of_unlike_logs = obstacle and any_logged((before[0], after[0]))
    if of_unlike_logs or not (spread := sides.runs.spread(seen, allowance)):
        return Case(
            before, after, Estimate(ratio, math.nan, math.nan), None if obstacle else NO_NOISE_ESTIMATE, obstacle
        )
    speedup = around(ratio, sides.runs.margin(spread) + math.log1p(max(drift[r.run] for r in before + after)))
    return Case(before, after, speedup, None if obstacle else verdict(speedup), obstacle, spread)


def _too_far_apart(side: list[Record]) -> float:
    """Within one text, such rows more likely differ in something that it does not say."""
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
    of_ggml = record.peer and (record.peer.switches, record.plan.accumulate)
    return record.plan.tiling, record.plan.passes, record.hashes, of_ggml


def _what_ggml_ran(record: Record) -> tuple[str, ...]:
    return tuple(pipeline.hash for pipeline in record.pipelines)
