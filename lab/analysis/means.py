"""The time of several records of one case. A log gives a mean, and at best a deviation."""

import functools
import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lab.analysis.grouping import grouped
from lab.logs.timing import PERF_LOGGER
from lab.spec import Estimate, Record
from lab.spec.estimates import median_estimate

LEAST_SPREAD = 0.001  # figures that agree to the last digit were rounded, not free of noise
_USUAL_REPETITIONS = 5  # llama-bench's default; its table does not say
_LEAST_SAMPLES = 3
_WIDEST = 20.0  # as a logarithm


class Mean(NamedTuple):
    us: float
    error: float | None  # as a share of the mean; None where nothing tells the noise
    freedom: float

    def estimate(self) -> Estimate:
        return around(self.us, students_t(self.freedom) * self.error if self.error else 0)


def pooled_samples(records: Iterable[Record]) -> list[float]:
    return [sample for record in records for sample in record.samples_us]


def pooled_time_us(records: Sequence[Record]) -> Estimate | None:
    """Gives None if the result was wrong. For a log with no noise estimate, the interval is the mean alone."""
    if records and records[0].log:
        return mean_of(records).estimate()
    return median_estimate(samples) if (samples := pooled_samples(records)) else None


def runs_of(records: Sequence[Record]) -> list[Mean]:
    """Repeats within a run share the machine's state, so their whole deviation counts as that run's error.

    A log's row is a run of its own, except that the performance logger prints a run in many blocks.
    """
    if records[0].tool == PERF_LOGGER or not records[0].log:
        return [by_medians(pooled_samples(run)) for run in grouped(records, lambda r: r.run).values()]
    logs = [(r.log, len(r.samples_us) - 1) for r in records if r.log]
    return [Mean(log.mean_us, log.deviation, freedom or _USUAL_REPETITIONS - 1) for log, freedom in logs]


def mean_of(rows: Sequence[Record]) -> Mean:
    if len(runs := runs_of(rows)) == 1:
        return runs[0]
    count, mean_us = len(runs), statistics.fmean(run.us for run in runs)
    between = math.sqrt(math.fsum((run.us / mean_us - 1) ** 2 for run in runs) / (count - 1))
    within = math.sqrt(statistics.fmean((run.error or 0) ** 2 for run in runs))
    freedom = sum(run.freedom for run in runs if run.error) if within > between else count - 1
    return Mean(mean_us, max(between, within, 0 if within else LEAST_SPREAD) / math.sqrt(count), freedom)


def around(value: float, margin: float) -> Estimate:
    """The margin is a logarithm."""
    factor = math.exp(min(margin, _WIDEST))
    return Estimate(value, value / factor, value * factor)


@functools.lru_cache(1024)
def students_t(freedom: float) -> float:
    """It is for a two-sided interval at 95%."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975))


def by_medians(times_us: Sequence[float]) -> Mean:
    """A sample can be far out, and a logger's first block often holds the warm-up."""
    median = statistics.median(times_us)
    if len(times_us) < _LEAST_SAMPLES:
        return Mean(median, None, 1)
    spread = statistics.median(abs(time_us / median - 1) for time_us in times_us) / 0.6745
    return Mean(median, max(spread, LEAST_SPREAD), len(times_us) - 1)
