"""Whether a comparison passes a gate, and why not. docs/verdicts.md has the rule."""

import enum
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from lab.analysis.cases import NO_NOISE_ESTIMATE, Case
from lab.analysis.noise import USUAL_NOISE
from lab.analysis.review import Review
from lab.errors import InputError
from lab.plurals import counted
from lab.spec.estimates import INCONCLUSIVE, SAME

_SPAN_OF_ONE_RUN = math.exp(1.96 * math.sqrt(2) * USUAL_NOISE)


class Outcome(enum.IntEnum):
    """The greatest among the cases is the gate's."""

    PASSES, UNSETTLED, FAILS = range(3)


class Finding(NamedTuple):
    outcome: Outcome
    text: str


@dataclass(frozen=True)
class Gate:
    least: float | None
    strict: bool

    def __post_init__(self) -> None:
        if self.least is not None and not 0 < self.least < 20:
            raise InputError(f"--fail-below takes a speed-up, such as 0.97 to allow a loss of 3%, not {self.least:g}")

    def findings(self, review: Review) -> Iterator[Finding]:
        for matching in review.matchings:
            for case in matching.cases:
                yield from self._of_case(case, matching.name_of(case.before[0]))
            if self.strict and (lone := len(matching.only_before) + len(matching.only_after)):
                yield Finding(Outcome.UNSETTLED, f"Unsettled: {counted(lone, 'case')} on one side only")

    def settles(self, case: Case) -> bool:
        return all(finding.outcome is not Outcome.UNSETTLED for finding in self._of_case(case, ""))

    def _of_case(self, case: Case, name: str) -> Iterator[Finding]:
        if self.least is None or not case.speedup or (case.same_code and self.least <= 1):
            return
        value, low, high = case.speedup
        if case.verdict == NO_NOISE_ESTIMATE:  # it is no surer than one run a side of any other kind
            low = value / _SPAN_OF_ONE_RUN
        excused = case.verdict == SAME and self.least <= 1  # a gate above 1 asks for a gain
        sure_to_fail = value < self.least and (case.verdict != INCONCLUSIVE or high < self.least)
        if self.strict and not (case.verdict or sure_to_fail):
            yield Finding(Outcome.UNSETTLED, f"Unsettled: {name} has no verdict")
        elif self.strict and low < self.least and not (excused or sure_to_fail):
            yield Finding(Outcome.UNSETTLED, f"Unsettled: {name} is at {value:.3f}, and may be as low as {low:.3f}")
        elif value < self.least:
            outcome, why = (Outcome.PASSES, "passes as the same") if excused else (Outcome.FAILS, "fails")
            doubt = ", though it is inconclusive" if case.verdict == INCONCLUSIVE else ""
            yield Finding(outcome, f"Below {self.least:g}: {name} is at {value:.3f}, and {why}{doubt}")
