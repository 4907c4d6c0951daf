"""A comparison as a whole: its geometric mean, its total, and what found no match."""

import dataclasses
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lab.analysis.cases import time_of
from lab.analysis.compare import Matching, calls_of, compare_sides
from lab.analysis.noise import Allowance
from lab.analysis.sides import BaselineInDoubt, arranged
from lab.errors import InputError
from lab.spec import Estimate, Record


@dataclass(frozen=True)
class Review:
    matchings: Sequence[Matching]  # one for each label beside the baseline
    guess: str | None = None  # at which rows are of one side; their records have it as a caution too
    references: Sequence[Record] = ()  # that stood beside the sides, and are not compared

    @property
    def of_logs(self) -> bool:
        return any(matching.of_logs for matching in self.matchings)

    @property
    def records(self) -> list[Record]:
        return list({id(r): r for matching in self.matchings for side in matching.sides for r in side}.values())

    @property
    def unmatched(self) -> list[Record]:
        lone = (runs for matching in self.matchings for runs in matching.only_before + matching.only_after)
        return list({id(r): r for runs in lone for r in runs}.values())


class Total(NamedTuple):
    """This is the time of all the calls that the performance logger counted in the cases that both sides have."""

    before_us: float
    after_us: float
    calls_differ: bool  # both sides are weighed by the baseline's

    @property
    def speedup(self) -> float:
        return self.before_us / self.after_us


def review_of(
    before: Sequence[Record],
    after: Sequence[Record] | None = None,
    baseline: str | None = None,
    allowance: Allowance | None = None,
) -> Review:
    allowance = allowance or Allowance()
    if after is not None and baseline is not None:
        raise InputError("a baseline is chosen among the labels of one set; of two sides, the first is the baseline")
    if after is None:
        review = _among_labels(before, baseline, allowance)
    else:
        review = Review([compare_sides(before, after, allowance)])
    for words in allowance.controls:
        if not any(one.is_named_by(words, case.before[0]) for one in review.matchings for case in one.cases):
            example = next(one.name_of(one.cases[0].before[0]) for one in review.matchings if one.cases)
            raise InputError(f"no case is named by the control {words!r}; give words from a name such as “{example}”")
    return review


def review_within(
    records: Sequence[Record], baseline: str | None = None, allowance: Allowance | None = None
) -> Review | None:
    """Gives None if they hold nothing to compare, and nothing was asked of a comparison."""
    try:
        return review_of(records, None, baseline, allowance)
    except InputError as error:
        if isinstance(error, BaselineInDoubt) or baseline is not None or (allowance and allowance.controls):
            raise
        return None


def _among_labels(records: Sequence[Record], baseline: str | None, allowance: Allowance) -> Review:
    sides, guess, references = arranged(records, baseline)
    first, *others = sides.values()
    if len(others) == 1:
        return Review([compare_sides(first, others[0], allowance)], guess, references)
    matchings = [Matching(first, other, allowance) for other in others]
    if not any(matching.cases for matching in matchings):
        raise InputError(
            f"no label has a case in common with the first, {first[0].label!r}; give a before and an after"
        )
    return Review(matchings, guess, references)


def side_names(matching: Matching) -> tuple[str, str]:
    """Their labels, if each has one of its own."""
    first, second = ({r.label for r in side} for side in matching.sides)
    return (min(first), min(second)) if len(first) == len(second) == 1 and first != second else ("before", "after")


def named_by_side(matching: Matching) -> list[Record]:
    """Several logs of one side then make one curve, and compare as they did if they are saved."""
    return [
        dataclasses.replace(
            r,
            label=f"{name}: {r.label}" if "label" in matching.varying else name,
            log=r.log and dataclasses.replace(r.log, label_stated=True, order_stated=True),
        )
        for name, side in zip(side_names(matching), matching.sides, strict=True)
        for r in side
    ]


def geometric_mean(matching: Matching) -> Estimate:
    """A whole run can be slow at once, so the errors of separate runs add up. Those of sides that took turns cancel."""
    speedups = [(case.speedup, bool(case.spread)) for case in matching.cases if case.speedup]
    if not speedups:
        return Estimate(math.nan, math.nan, math.nan)

    def reach(end: int) -> float:
        parts = [(math.log(speedup[end] / speedup.value), separate) for speedup, separate in speedups]
        together = sum(part for part, separate in parts if separate)
        return math.hypot(together, *(part for part, separate in parts if not separate)) / len(parts)

    mean = statistics.geometric_mean(speedup.value for speedup, _ in speedups)
    return Estimate(mean, mean / math.exp(reach(1)), mean * math.exp(reach(2)))


def total_of(matching: Matching) -> Total | None:
    counted = [(calls_of(case.before), case) for case in matching.cases if case.speedup]
    if not (counted := [(calls, case) for calls, case in counted if calls]):
        return None
    before_us = sum(calls * time_of(case.before) for calls, case in counted)
    after_us = sum(calls * time_of(case.after) for calls, case in counted)
    return Total(before_us, after_us, any(calls != calls_of(case.after) for calls, case in counted))


def unmatched_names(matching: Matching) -> list[str]:
    sides = zip(side_names(matching), (matching.only_before, matching.only_after), strict=True)
    return [f"Only in {name}: {matching.name_of(runs[0])}" for name, cases in sides for runs in cases]
