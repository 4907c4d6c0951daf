"""Intervals that assume nothing about the shape of the noise, since timing noise is never normal."""

import functools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_SAME_WITHIN = 0.02
# With 8 samples, the least and the greatest enclose the median 99% of the time.
MIN_SAMPLES = 8
_CONFIDENCE = 0.99


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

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


def unpaired_speedup(before: Sequence[float], after: Sequence[float], drift: float = 0.0) -> Estimate:
    """The samples are from separate runs.

    More samples do not make two runs agree, because the machine's state differs between them. So the
    interval comes from the spread of the samples, not of their median, and widens by the runs' drift.
    """
    before_low, before_mid, before_high = np.quantile(before, (0.05, 0.5, 0.95)).tolist()
    after_low, after_mid, after_high = np.quantile(after, (0.05, 0.5, 0.95)).tolist()
    margin = 1 + drift
    return Estimate(before_mid / after_mid, before_low / after_high / margin, before_high / after_low * margin)


def verdict(speedup: Estimate) -> str:
    if speedup.low <= 1 <= speedup.high or abs(speedup.value - 1) < _SAME_WITHIN:
        return "same"
    return "faster" if speedup.value > 1 else "slower"


@functools.cache
def _samples_outside(count: int) -> int:
    """Says how many samples lie beyond each end of the median's interval, by the binomial distribution."""
    outside, tail = 0, 1 + count
    while 2 * tail / 2**count <= 1 - _CONFIDENCE:
        outside += 1
        tail += math.comb(count, outside + 1)
    return outside
