"""The noise between separate runs, and what it leaves of a speed-up. docs/verdicts.md has the method."""

import bisect
import enum
import functools
import math
import numbers
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lab.analysis.means import LEAST_SPREAD, Mean, students_t
from lab.errors import InputError, shown

USUAL_NOISE, _MOST_NOISE = 0.02, 0.5
_LENT_FREEDOM = 4  # what the stated noise is worth, where a few runs agree with it
_MOST_RUNS = 2**20


@dataclass(frozen=True)
class Allowance:
    """This is what the user says of the noise."""

    noise: float | None = None  # one run's deviation from the next, as a share of the time
    controls: tuple[str, ...] = ()  # each is some words from the names of cases that the change leaves alone

    def __post_init__(self) -> None:
        noise: Any = self.noise
        is_a_share = (
            isinstance(noise, numbers.Real)
            and not isinstance(noise, bool)
            and not (noise < 0 or not noise <= _MOST_NOISE)
        )
        if noise is not None and not is_a_share:
            raise InputError(
                f"noise is a share of the time from 0 to {_MOST_NOISE}, such as 0.02 for 2%, not {shown(noise)}"
            )

    @property
    def stated(self) -> float:
        return USUAL_NOISE if self.noise is None else float(self.noise)


class Source(enum.Enum):
    REPEATS = "repeats"
    CONTROLS = "controls"
    STATED = "stated"


class Spread(NamedTuple):
    share: float  # one run's deviation
    freedom: float
    source: Source


class _Term(NamedTuple):
    variance: float
    freedom: float


@dataclass(frozen=True)
class SeparateRuns:
    """These are one case's two sides, where they did not take turns."""

    before: Sequence[Mean]
    after: Sequence[Mean]

    @functools.cached_property
    def repeats(self) -> Spread | None:
        """Both sides ran on one machine, so each side's repeats speak for the other too."""
        if not (freedom := len(self.before) + len(self.after) - 2):
            return None
        sides = ([math.log(run.us) for run in side] for side in (self.before, self.after))
        squares = sum((one - mean) ** 2 for side in sides for mean in [statistics.fmean(side)] for one in side)
        return Spread(math.sqrt(squares / freedom), freedom, Source.REPEATS)

    def as_control(self) -> float:
        """Gives the deviation that would explain all of the difference between its sides."""
        before, after = (statistics.fmean(math.log(run.us) for run in side) for side in (self.before, self.after))
        return abs(before - after) / math.sqrt(self._weight)

    def spread(self, seen: Spread | None, allowance: Allowance) -> Spread | None:
        """`seen` is what all the cases show. It gives None for bare means, which can be far off for all one knows."""
        if own := self.repeats:
            # A few repeats can agree by luck, so a case is never taken to be quieter than the rest.
            seen = own if not seen or own.share > seen.share else seen._replace(freedom=max(own.freedom, seen.freedom))
        if not seen:
            told = allowance.noise is not None or all(run.error for run in (*self.before, *self.after))
            return Spread(allowance.stated, math.inf, Source.STATED) if told else None
        seen = seen._replace(share=max(seen.share, LEAST_SPREAD))
        by_chance = 1 + 1.6 / math.sqrt(seen.freedom)  # times the true deviation, once in a hundred
        if seen.freedom >= _LENT_FREEDOM or seen.share > by_chance * allowance.stated:
            return seen
        lent = Spread(max(seen.share, allowance.stated), _LENT_FREEDOM, seen.source)
        if seen.source is Source.CONTROLS or seen.freedom < 2:  # such figures can agree to their last digit by luck
            return lent
        return min(seen, lent, key=lambda spread: students_t(spread.freedom) * spread.share)

    def margin(self, spread: Spread) -> float:
        """Gives the reach of Welch's interval at 95%, as a logarithm. What was seen holds the noise within runs too."""
        between = [_Term(spread.share**2 * self._weight, spread.freedom)]
        within = [
            _Term((run.error / len(side)) ** 2, run.freedom)
            for side in (self.before, self.after)
            for run in side
            if run.error
        ]
        return _reach(between + within) if spread.source is Source.STATED else max(_reach(between), _reach(within))

    def more_runs(self, spread: Spread, margin: float) -> int:
        """Says how many more of each side would bring the interval within the margin, if they are like these."""
        within = statistics.fmean((run.error or 0) ** 2 for run in (*self.before, *self.after))
        variance = spread.share**2 + within if spread.source is Source.STATED else max(spread.share**2, within)
        so_far = min(len(self.before), len(self.after))

        def settles(runs: int) -> bool:
            return _reach([_Term(2 * variance / runs, 2 * runs - 2)]) <= margin

        return bisect.bisect_left(range(_MOST_RUNS), True, so_far + 1, key=settles) - so_far

    @property
    def _weight(self) -> float:
        return 1 / len(self.before) + 1 / len(self.after)


def spread_seen(cases: Iterable[SeparateRuns], controls: Sequence[SeparateRuns]) -> Spread | None:
    """Takes the larger of what the repeats and the controls show.

    A whole run can be slow at once, so many cases of the same few runs are worth no more than one of them.
    """
    found = []
    if repeats := [case.repeats for case in cases if case.repeats]:
        # One rough case says little of the others. The divisor is the median of a deviation with so few runs.
        share = statistics.median(one.share / (1 - 2 / (9 * one.freedom)) ** 1.5 for one in repeats)
        share = min(share, max(one.share for one in repeats))
        found.append(Spread(share, max(one.freedom for one in repeats), Source.REPEATS))
    if controls:
        share = math.sqrt(statistics.fmean(one.as_control() ** 2 for one in controls))
        found.append(Spread(share, len(controls), Source.CONTROLS))
    return max(found, key=lambda spread: spread.share, default=None)


def _reach(terms: Sequence[_Term]) -> float:
    if not (variance := sum(term.variance for term in terms)):
        return 0
    doubt = sum((term.variance / variance) ** 2 / term.freedom for term in terms)
    return students_t(1 / doubt if doubt else math.inf) * math.sqrt(variance)
