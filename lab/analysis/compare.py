"""Matches the cases of two sets of measurements, or of the labels within one."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import pandas as pd

from lab.analysis.cases import Case, Sides, identity, judge, time_of
from lab.analysis.compiling import compile_cost
from lab.analysis.frames import log_columns, setting_columns, tokens_per_s, with_whole_sizes
from lab.analysis.grouping import any_logged, case_text, grouped, told_apart, varying, varying_within_a_problem
from lab.analysis.noise import Allowance, spread_seen
from lab.analysis.sides import labels_in_order
from lab.errors import InputError
from lab.logs.stacks import stack_in
from lab.spec import Problem, Record
from lab.spec.problem import columns_of
from lab.spec.record import cautions_of


class Matching:
    """Speed-up is the time before over the time after."""

    def __init__(self, before: Sequence[Record], after: Sequence[Record], allowance: Allowance | None = None) -> None:
        self.allowance = allowance or Allowance()
        self.sides, self.of_logs = (before, after), any_logged([*before, *after])
        # A setting that varies within a side tells cases apart. One that differs only between the sides
        # is the thing being compared.
        within = (
            varying_within_a_problem(side, identity) if self.of_logs else varying(map(identity, side))
            for side in self.sides
        )
        self.varying = list(dict.fromkeys(name for names in within for name in names))
        # Repeats may come from any of several equal cards, unless both sides ran on the same few.
        if "card" in self.varying and {r.device.id for r in before} != {r.device.id for r in after}:
            self.varying.remove("card")
        if not self.of_logs and all(len({r.peer.backend for r in side if r.peer}) < 2 for side in self.sides):
            self.varying = [name for name in self.varying if name != "backend"]  # that the lab has none tells nothing
        self._replayed = _replayed([*before, *after])
        self.columns = columns_of(r.problem for r in (*before, *after))
        left, right = (grouped(side, self._key) for side in self.sides)
        matched = [Sides(left[key], right[key]) for key in left if key in right]
        separate = [one for one in matched if not (one.obstacle or one.took_turns)]
        self.controls = self._controls(separate)
        seen = spread_seen((one.runs for one in separate), [one.runs for one in self.controls])
        drift = _drift_by_run([*before, *after])
        self.bias = max((one.bias for one in matched), default=0)
        self.cases = [judge(one, seen, self.allowance, drift, self.bias) for one in matched]
        self.only_before = [runs for key, runs in left.items() if key not in right]
        self.only_after = [runs for key, runs in right.items() if key not in left]

    def to_frame(self) -> pd.DataFrame:
        """Gives one row a case, with speedup, low, high and verdict."""
        settings = [identity(case.before[0]) for case in self.cases]
        cases, outcomes = (pd.DataFrame(map(row, self.cases)) for row in (self._problem, self._outcome))
        if self.of_logs:
            told_by = setting_columns(self.varying, settings, [*cases, *outcomes])
        else:
            told_by = {name: [one[name] for one in settings] for name in self.varying}
        outcomes = outcomes.astype(dict.fromkeys({"more_runs", "calls"} & set(outcomes), "Int64"))
        return pd.concat([with_whole_sizes(cases).assign(**told_by), outcomes], axis="columns")

    def costs_frame(self) -> pd.DataFrame:
        """Gives for each case what the two sides' shaders cost, or no column where that was not recorded."""
        rows = [
            {
                f"{side}_{name}": value
                for side, records in (("before", case.before), ("after", case.after))
                for name, value in compile_cost(records[0]).columns.items()
            }
            for case in self.cases
            if not self.of_logs
        ]
        return pd.DataFrame(rows, dtype=float).dropna(axis="columns", how="all")

    def name_of(self, record: Record) -> str:
        """Names its case."""
        return case_text(record, self.varying)

    def is_named_by(self, words: str, record: Record) -> bool:
        wanted, name = (set(re.findall(r"[^\s,]+", text.lower())) for text in (words, self.name_of(record)))
        return bool(wanted) and wanted <= name

    def _controls(self, cases: Sequence[Sides]) -> list[Sides]:
        """If every case ran one kernel, then what is being compared lies outside the kernels."""
        if named := self.allowance.controls:
            return [one for one in cases if any(self.is_named_by(words, one.before[0]) for words in named)]
        alike = [one for one in cases if one.ran_one_kernel]
        return alike if len(alike) < len(cases) else []

    def _key(self, record: Record) -> Hashable:
        return self._replayed.get(record.problem, record.problem), *map(identity(record).get, self.varying)

    def _problem(self, case: Case) -> dict[str, Any]:
        problem = case.before[0].problem
        columns = self._replayed.get(problem, problem).columns
        return {**{name: columns.get(name) for name in self.columns}, **(log_columns(problem) if self.of_logs else {})}

    def _outcome(self, case: Case) -> dict[str, Any]:
        first = case.before[0]
        speedup, low, high = case.speedup or (math.nan,) * 3
        times = {"before": time_of(case.before), "after": time_of(case.after)}
        rates = {f"{side}_tokens_per_s": tokens_per_s(first, us) for side, us in times.items() if self.of_logs}
        return {
            "before": first.label,
            "after": case.after[0].label,
            **{f"{side}_us": us for side, us in times.items()},
            **rates,
            "speedup": speedup,
            "low": low,
            "high": high,
            "verdict": case.verdict,
            "caution": "; ".join(filter(None, (case.caution, *cautions_of(case.before + case.after)))) or None,
            "note": case.note,
            "more_runs": case.more_runs,
        } | ({"calls": round(calls)} if (calls := calls_of(case.before)) else {})


def calls_of(side: Sequence[Record]) -> float:
    """Gives how often the performance logger saw the case in one log, or 0."""
    return sum(r.log.calls for r in side if r.log) / len({r.run for r in side})


def compare_sides(before: Sequence[Record], after: Sequence[Record], allowance: Allowance) -> Matching:
    matching = Matching(before, after, allowance)
    if not matching.cases:
        same = ", ".join([*(["the test or shape"] if matching.of_logs else matching.columns), *matching.varying])
        names = [matching.name_of(side[0]) for side in (before, after) if side]
        examples = f": one has “{names[0]}”, the other “{names[1]}”" if names[1:] else ""
        raise InputError(f"the two sides have no case in common; they must match in {same}{examples}")
    return matching


def against_first_label(records: Sequence[Record]) -> dict[str, Matching]:
    first, *others = labels_in_order(records)
    by_label = grouped(records, lambda r: r.label)
    return {label: Matching(by_label[first], by_label[label]) for label in others}


def speedups_frame(records: Sequence[Record]) -> pd.DataFrame:
    """Sets each later label against the first, in one table. It is empty where nothing can be compared."""
    return joined_frame(against_first_label(told_apart(records)).values())


def joined_frame(matchings: Iterable[Matching], with_costs: bool = False) -> pd.DataFrame:
    frames = [
        matching.to_frame().join(matching.costs_frame()) if with_costs else matching.to_frame()
        for matching in matchings
        if matching.cases
    ]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def _replayed(records: Sequence[Record]) -> dict[Problem, Problem]:
    """A log has its own words for a stack or a form. Gives the lab's, for its cases that were measured here too."""
    if not (measured := {r.problem for r in records if r.problem.stack or r.problem.form}):
        return {}
    logged = grouped(
        {r.problem for r in records if r.problem.op}, lambda problem: (found := stack_in(problem)) and found.problem
    )
    return {alike[0]: own for own, alike in logged.items() if own and own in measured and len(alike) == 1}


def _drift_by_run(records: Iterable[Record]) -> dict[str, float]:
    drift: dict[str, float] = defaultdict(float)
    for record in records:
        ratio = 1 + record.drift
        drift[record.run] = max(drift[record.run], ratio - 1, 1 / ratio - 1)
    return drift
