"""The time of several records of one case. A log gives a mean and at best a deviation; docs/logs.md has the reasons."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lab.analysis.grouping import grouped
from lab.logs.timing import PERF_LOGGER
from lab.spec import Estimate, Record
from lab.spec.estimates import median_estimate

_USUAL_REPETITIONS = 5  # llama-bench's default; its table does not say
_LEAST_SPREAD = 0.001  # logs that agree to the last digit were rounded, not free of noise
_LEAST_BLOCKS = 3
_WIDEST = 20.0  # as a logarithm


class Mean(NamedTuple):
    us: float
    error: float | None  # as a share of the mean; None where nothing tells the noise
    freedom: float

    def estimate(self) -> Estimate:
        return _around(self.us, self.error or 0, self.freedom)


def pooled_samples(records: Iterable[Record]) -> list[float]:
    return [sample for record in records for sample in record.samples_us]


def pooled_time_us(records: Sequence[Record]) -> Estimate | None:
    """Gives None if the result was wrong. For a log with no noise estimate, the interval is the mean alone."""
    if records and records[0].log:
        return mean_of(records).estimate()
    return median_estimate(samples) if (samples := pooled_samples(records)) else None


def mean_of(rows: Sequence[Record]) -> Mean:
    """Each row is a run of its own, except that the performance logger prints a run in many blocks."""
    if rows[0].tool == PERF_LOGGER:
        logs = grouped(rows, lambda r: r.run).values()
        return mean_of_runs([mean_of_blocks([r.samples_us[0] for r in blocks]) for blocks in logs])
    runs = [(r.log, len(r.samples_us) - 1) for r in rows if r.log]
    return mean_of_runs([Mean(log.mean_us, log.deviation, freedom or _USUAL_REPETITIONS - 1) for log, freedom in runs])


def mean_of_runs(runs: Sequence[Mean]) -> Mean:
    """Repeats within a run share the machine's state, so their whole deviation counts as that run's error."""
    if len(runs) == 1:
        return runs[0]
    count, mean_us = len(runs), statistics.fmean(run.us for run in runs)
    between = math.sqrt(math.fsum((run.us / mean_us - 1) ** 2 for run in runs) / (count - 1))
    within = math.sqrt(statistics.fmean((run.error or 0) ** 2 for run in runs))
    freedom = sum(run.freedom for run in runs if run.error) if within > between else count - 1
    return Mean(mean_us, max(between, within, 0 if within else _LEAST_SPREAD) / math.sqrt(count), freedom)


def mean_of_blocks(times_us: Sequence[float]) -> Mean:
    """It goes by medians, since a run's first block often holds its warm-up."""
    median = statistics.median(times_us)
    if len(times_us) < _LEAST_BLOCKS:
        return Mean(median, None, 1)
    spread = statistics.median(abs(time_us / median - 1) for time_us in times_us) / 0.6745
    return Mean(median, max(spread, _LEAST_SPREAD), len(times_us) - 1)


def speedup_of_means(before: Mean, after: Mean) -> Estimate:
    """Gives Welch's interval, on logarithms. Its ends are NaN unless both sides tell their noise."""
    if before.error is None or after.error is None:
        return Estimate(before.us / after.us, math.nan, math.nan)
    error = math.hypot(before.error, after.error)
    freedom = 1 / ((before.error / error) ** 4 / before.freedom + (after.error / error) ** 4 / after.freedom)
    return _around(before.us / after.us, error, freedom)


def _around(value: float, error: float, freedom: float) -> Estimate:
    """Gives Student's two-sided interval at 95%."""
    from scipy.special import stdtrit

    margin = math.exp(min(error * float(stdtrit(freedom, 0.975)), _WIDEST)) if error else 1
    return Estimate(value, value / margin, value * margin)
