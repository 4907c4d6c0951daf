"""Intervals that assume nothing about the shape of the noise, since timing noise is never normal."""

import functools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

FASTER, SLOWER, SAME, INCONCLUSIVE = "faster", "slower", "same", "inconclusive"
# As logarithms. A change of 2% matters, and one is called a change once it is surely over half of that. The two
# overlap, so that enough runs settle any case.
_MATTERS, _SURELY_OVER = math.log(1.02), math.log(1.01)
# With 8 samples, the least and the greatest enclose the median 99% of the time.
MIN_SAMPLES = 8
_CONFIDENCE = 0.99


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def margin(self) -> float:
        """It is how far the interval reaches on its longer side, as a logarithm."""
        return max(math.log(self.high / self.value), math.log(self.value / self.low))

    @property
    def relative_width(self) -> float:
        return (self.high - self.low) / self.value


def median_estimate(samples: Sequence[float]) -> Estimate:
    ordered = sorted(samples)
    outside = _samples_outside(len(ordered))
    return Estimate(statistics.median(ordered), ordered[outside], ordered[-1 - outside])


def paired_speedup(before: Sequence[float], after: Sequence[float]) -> Estimate:
    """The samples were taken in turn. Whatever slowed a round slowed both sides, and cancels in their ratio."""
    return median_estimate([b / a for b, a in zip(before, after, strict=True)])


def have_moved_apart(first: Sequence[float], second: Sequence[float]) -> bool:
    """Says whether the bulk of one set of samples lies beyond that of the other, by a change that matters."""
    (_, lower, lower_end), (upper_start, upper, _) = sorted(
        np.quantile(one, (0.05, 0.5, 0.95)).tolist() for one in (first, second)
    )
    return bool(lower_end < upper_start and math.log(upper / lower) > _MATTERS)


def verdict(speedup: Estimate) -> str:
    low, high = math.log(speedup.low), math.log(speedup.high)
    if max(-low, high) <= _MATTERS:
        return SAME
    return FASTER if low > _SURELY_OVER else SLOWER if high < -_SURELY_OVER else INCONCLUSIVE


def settling_margin(speedup: float) -> float:
    """Gives, as a logarithm, how far an interval may reach from this speed-up and still have a verdict."""
    change = abs(math.log(speedup))
    return max(_MATTERS - change, change - _SURELY_OVER)


@functools.cache
def _samples_outside(count: int) -> int:
    """Says how many samples lie beyond each end of the median's interval, by the binomial distribution."""
    outside, tail = 0, 1 + count
    while 2 * tail / 2**count <= 1 - _CONFIDENCE:
        outside += 1
        tail += math.comb(count, outside + 1)
    return outside
