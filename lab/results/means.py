"""Intervals for logs, which give a mean and at best a deviation. docs/logs.md has the reasons."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lab.results.statistics import Estimate

# Student's t for a two-sided 95% interval, by degrees of freedom. It is nearly linear in their reciprocal.
_T = {math.inf: 1.960, 30: 2.042, 15: 2.131, 10: 2.228, 8: 2.306, 6: 2.447, 5: 2.571, 4: 2.776, 3: 3.182, 2.5: 3.575}
_T |= {2: 4.303, 1.5: 6.017, 1.25: 8.028, 1: 12.706}
_RECIPROCALS, _QUANTILES = np.array([1 / freedom for freedom in _T]), np.array(list(_T.values()))
_LEAST_SPREAD = 0.001  # logs that agree to the last digit were rounded, not free of noise
_LEAST_BLOCKS = 3
_WIDEST = 20.0  # as a logarithm


class Mean(NamedTuple):
    us: float
    error: float | None  # as a share of the mean; None where nothing tells the noise
    freedom: float

    def estimate(self) -> Estimate:
        return _around(self.us, self.error or 0, self.freedom)


def mean_of_runs(runs: Sequence[Mean]) -> Mean:
    """Repeats within a run share the machine's state, so their whole deviation counts as that run's error."""
    if len(runs) == 1:
        return runs[0]
    count, mean_us = len(runs), statistics.fmean(run.us for run in runs)
    between = math.sqrt(math.fsum((run.us / mean_us - 1) ** 2 for run in runs) / (count - 1))
    within = math.sqrt(statistics.fmean((run.error or 0) ** 2 for run in runs))
    freedom = sum(run.freedom for run in runs if run.error) if within > between else count - 1
    return Mean(mean_us, max(between, within, _LEAST_SPREAD * (not within)) / math.sqrt(count), freedom)


def mean_of_blocks(times_us: Sequence[float]) -> Mean:
    """By medians, since a run's first block often holds its warm-up."""
    median = statistics.median(times_us)
    if len(times_us) < _LEAST_BLOCKS:
        return Mean(median, None, 1)
    spread = statistics.median(abs(time_us / median - 1) for time_us in times_us) / 0.6745
    return Mean(median, max(spread, _LEAST_SPREAD), len(times_us) - 1)


def speedup_of_means(before: Mean, after: Mean) -> Estimate:
    """Welch's interval, on logarithms. Its ends are NaN unless both sides tell their noise."""
    if before.error is None or after.error is None:
        return Estimate(before.us / after.us, math.nan, math.nan)
    error = math.hypot(before.error, after.error)
    freedom = 1 / ((before.error / error) ** 4 / before.freedom + (after.error / error) ** 4 / after.freedom)
    return _around(before.us / after.us, error, freedom)


def _around(value: float, error: float, freedom: float) -> Estimate:
    margin = math.exp(min(error * float(np.interp(1 / freedom, _RECIPROCALS, _QUANTILES)), _WIDEST)) if error else 1
    return Estimate(value, value / margin, value * margin)
