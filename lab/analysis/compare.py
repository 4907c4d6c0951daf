"""Matches the cases of two sets of measurements, or of the labels within one."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import pandas as pd

from lab.analysis.cases import Case, identity, judge, time_of
from lab.analysis.frames import log_columns, setting_columns, tokens_per_s, with_whole_sizes
from lab.analysis.grouping import any_logged, case_text, grouped, told_apart, varying, varying_within_a_problem
from lab.errors import InputError
from lab.logs.side_names import rank
from lab.spec import AUTO, COLUMNS, GGML, Record


class Matching:
    """Speed-up is the time before over the time after."""

    def __init__(self, before: Sequence[Record], after: Sequence[Record]) -> None:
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
        left, right = (grouped(side, self._key) for side in self.sides)
        drift = _drift_by_run([*before, *after])
        self.cases = [judge(left[key], right[key], drift) for key in left if key in right]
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
        return pd.concat([with_whole_sizes(cases).assign(**told_by), outcomes], axis="columns")

    def name_of(self, record: Record) -> str:
        """Names its case."""
        return case_text(record, self.varying)

    def _key(self, record: Record) -> Hashable:
        return record.problem, *map(identity(record).get, self.varying)

    def _problem(self, case: Case) -> dict[str, Any]:
        problem = case.before[0].problem
        return {**problem.columns, **(log_columns(problem) if self.of_logs else {})}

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
            "caution": case.caution,
            "note": case.note,
        }


def compare_sides(before: Sequence[Record], after: Sequence[Record]) -> Matching:
    matching = Matching(before, after)
    if not matching.cases:
        same = ", ".join(["the test or shape" if matching.of_logs else ", ".join(COLUMNS), *matching.varying])
        names = [matching.name_of(side[0]) for side in (before, after) if side]
        examples = f": one has “{names[0]}”, the other “{names[1]}”" if names[1:] else ""
        raise InputError(f"the two sides have no case in common; they must match in {same}{examples}")
    return matching


def compare_labels(records: Sequence[Record]) -> list[Matching]:
    """Sets each later label against the first."""
    records = told_apart(records)
    labels = labels_in_order(records)
    if len(labels) < 2:
        remedy = "or head each part of the log with “before:” or “after:”" if any_logged(records) else ""
        raise InputError(
            f"comparing within one set of results needs two labels, and it has {len(labels)} "
            f"({', '.join(map(repr, labels))}); give a before and an after, {remedy or 'or select two labels'}"
        )
    if len(labels) == 2:
        return [compare_sides(*([r for r in records if r.label == label] for label in labels))]
    matchings = list(against_first_label(records).values())
    if not any(matching.cases for matching in matchings):
        raise InputError(f"no label has a case in common with the first, {labels[0]!r}; give a before and an after")
    return matchings


def in_two_halves(records: Sequence[Record]) -> list[Record] | None:
    """Where two logs were pasted in a row with nothing to name them, the first of each case is before."""
    if not all(r.log and not r.log.label_stated for r in records):
        return None
    cases = grouped(records, lambda r: (r.label, r.problem, *r.settings.items()))
    if len({r.label for r in records}) != 1 or {len(runs) for runs in cases.values()} != {2}:
        return None
    return [
        dataclasses.replace(runs[side], label=label)
        for side, label in enumerate(("before", "after"))
        for runs in cases.values()
    ]


def against_first_label(records: Sequence[Record]) -> dict[str, Matching]:
    first, *others = labels_in_order(records)
    by_label = grouped(records, lambda r: r.label)
    return {label: Matching(by_label[first], by_label[label]) for label in others}


def speedups_frame(records: Sequence[Record]) -> pd.DataFrame:
    """Sets each later label against the first, in one table. It is empty where nothing can be compared."""
    return joined_frame(against_first_label(told_apart(records)).values())


def joined_frame(matchings: Iterable[Matching]) -> pd.DataFrame:
    frames = [matching.to_frame() for matching in matchings if matching.cases]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def labels_in_order(records: Sequence[Record]) -> list[str]:
    """They keep their order, except that `ggml`, `bare` or `before` leads, and `after` comes last."""
    labels = list(dict.fromkeys(r.label for r in records))
    ranks: dict[str, float] = {GGML: -3, "bare": -2, "before": -1, "after": 1}
    ranks |= {AUTO: 2} if GGML in labels else {}
    if any(r.log and not r.log.order_stated for r in records):
        ranks = {label: rank(label) / 2 for label in labels} | ranks
    return sorted(labels, key=lambda label: ranks.get(label, 0))


def _drift_by_run(records: Iterable[Record]) -> dict[str, float]:
    drift: dict[str, float] = defaultdict(float)
    for record in records:
        ratio = 1 + record.drift
        drift[record.run] = max(drift[record.run], ratio - 1, 1 / ratio - 1)
    return drift
