"""A comparison as a whole: its geometric mean, what found no match, and whether it passes a gate."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from lab.analysis.cases import NO_NOISE_ESTIMATE, Case
from lab.analysis.compare import Matching, compare_labels, compare_sides, in_two_halves
from lab.analysis.grouping import told_apart
from lab.errors import InputError
from lab.plurals import counted
from lab.spec import Record

_VERDICTS = {name: name for name in ("faster", "slower", "same")}
_VERDICTS |= {NO_NOISE_ESTIMATE: "with no noise estimate", "": "with no verdict"}
_HALVES = "each case comes twice, so as a guess the first is read as before; head them “before:” and “after:”"


@dataclass(frozen=True)
class Review:
    matchings: Sequence[Matching]  # one for each label beside the baseline
    guess: str | None = None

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


def review_of(before: Sequence[Record], after: Sequence[Record] | None) -> Review:
    if after is not None:
        return Review([compare_sides(before, after)])
    if halves := in_two_halves(told_apart(before)):
        return Review(compare_labels(halves), _HALVES)
    return Review(compare_labels(before))


def review_within(records: Sequence[Record]) -> Review | None:
    """Gives None if they hold nothing to compare."""
    try:
        return review_of(records, None)
    except InputError:
        return None


def side_names(matching: Matching) -> tuple[str, str]:
    """Their labels, if each has one of its own."""
    first, second = ({r.label for r in side} for side in matching.sides)
    return (min(first), min(second)) if len(first) == len(second) == 1 and first != second else ("before", "after")


def geometric_mean(matching: Matching) -> float:
    ratios = [case.speedup.value for case in matching.cases if case.speedup]
    return statistics.geometric_mean(ratios) if ratios else math.nan


def summary(matching: Matching) -> str:
    before, after = side_names(matching)
    verdicts = Counter(case.verdict or "" for case in matching.cases if case.speedup)
    if not verdicts:
        return f"No case has a time for both {before} and {after}."
    counts = ", ".join(f"{verdicts[name]:,} {words}" for name, words in _VERDICTS.items() if verdicts[name])
    cases = counted(verdicts.total(), "case")
    return f"Geometric mean of {after} over {before}: {geometric_mean(matching):.3f}× in {cases} ({counts})."


def unmatched_names(matching: Matching) -> list[str]:
    sides = zip(side_names(matching), (matching.only_before, matching.only_after), strict=True)
    return [f"Only in {name}: {matching.name_of(runs[0])}" for name, cases in sides for runs in cases]


def fails_gate(case: Case, least: float) -> bool:
    """The case is below it. Noise does not fail a gate against regressions, nor pass one that asks for a gain."""
    return case.verdict != "same" or least > 1


def require_a_gate(least: float) -> None:
    if not 0 < least < 20:
        raise InputError(f"--fail-below takes a speed-up, such as 0.97 to allow a loss of 3%, not {least:g}")
