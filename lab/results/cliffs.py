"""Finds the steps in time along n that are beyond both the curve's trend and its noise. docs/cliffs.md has the rule."""

import itertools
import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from lab.results.causes import UNEXPLAINED, Cause, causes_of_step, differences, has_plan, usual_edge
from lab.results.imported import case_text
from lab.results.measurement import (
    IMPORTED,
    Measurement,
    grouped,
    pooled_time_us,
    told_apart,
    varying_within_a_problem,
)

_LEAST_STEP = 0.05
# Of the scatter. A long sweep has thousands of chances to be unlucky, but only a few where its plan changes.
_DEVIATIONS, _DEVIATIONS_WITH_A_CAUSE = 5, 2.5
_ENOUGH_FOR_SCATTER = 8  # points; with fewer, the spread of the samples has a say too
_WIDE_GAP = 1.3  # across it the slope is anyone's guess, so time may grow in proportion to n
_LONG_PROMPT = 512  # beyond it, attention makes a model's time grow faster than n
_TREND_POINTS = 4  # on each side
_COLUMNS = ["label", "device", "type", "m", "k", "n", "next_n", "time_us", "next_us", "change", "cause", "detail"]


class _Point(NamedTuple):
    n: int
    us: float
    low: float
    high: float
    measurement: Measurement


@dataclass(frozen=True)
class Cliff:
    left: Measurement
    right: Measurement
    left_us: float
    right_us: float

    @property
    def slower(self) -> bool:
        return self.right_us > self.left_us

    @property
    def causes(self) -> list[Cause]:
        return causes_of_step(self.left, self.right, self.slower)

    @property
    def change(self) -> float:
        return self.right_us / self.left_us - 1

    @property
    def named(self) -> str:
        return ", ".join(dict.fromkeys(cause.name for cause in self.causes))

    @property
    def details(self) -> str:
        return "; ".join(cause.detail for cause in self.causes)

    def row(self) -> list[object]:
        problem = self.left.problem
        return [
            *(self.left.label, self.left.device_name, *(problem[name] for name in ("type", "m", "k", "n"))),
            *(self.right.problem["n"], self.left_us, self.right_us, self.change, self.named, self.details),
        ]


def find_cliffs(measurements: Sequence[Measurement]) -> list[Cliff]:
    return [cliff for curve in _curves(measurements) for cliff in _steps(curve)]


def least_step_seen(measurements: Sequence[Measurement]) -> float:
    """As a share of the time. On the noisiest curve, no smaller step can be found."""
    return max((_margin(_scatter(curve), with_a_cause=True) - 1 for curve in _curves(measurements)), default=0)


def step_to(measurement: Measurement, among: Sequence[Measurement]) -> str:
    """In words, if it is a cliff, or if the plan changes there."""
    for curve in _curves(among):
        for left, right in itertools.pairwise(curve):
            if right.measurement.key == measurement.key:
                step = Cliff(left.measurement, right.measurement, left.us, right.us)
                if step in _steps(curve):
                    return (
                        f"The step from n={left.n} is {step.change:+.0%} in time. Cause: {step.named} ({step.details})."
                    )
                if _has_cause(left, right):
                    return (
                        f"The step from n={left.n} is {step.change:+.0%} in time, which this run cannot tell from "
                        f"its trend and noise. The plan does change there: {step.details}."
                    )
    return ""


def cliffs_frame(cliffs: Sequence[Cliff], among: Sequence[Measurement]) -> pd.DataFrame:
    frame = pd.DataFrame([cliff.row() for cliff in cliffs], columns=_COLUMNS)
    if logs := [m for m in among if m.source == IMPORTED]:
        names = [name for name in varying_within_a_problem(logs) if name != "device"]
        frame.insert(2, "curve", [case_text(cliff.left, names, without_n=True) for cliff in cliffs])
    return frame


def _curves(measurements: Sequence[Measurement]) -> Iterator[list[_Point]]:
    def curve_of(m: Measurement) -> tuple[object, ...]:
        shape = sorted(item for item in m.problem.items() if item[0] != "n")
        return m.label, m.device["driver"], *m.settings.items(), *sorted(m.method.items()), *shape

    for curve in grouped((m for m in told_apart(measurements) if m.samples_us), curve_of).values():
        points = []
        for n, runs in sorted(grouped(curve, lambda m: int(m.problem["n"])).items()):
            time_us = pooled_time_us(runs)
            assert time_us
            points.append(_Point(n, *time_us, runs[0]))
        yield points


def _steps(points: list[_Point]) -> Iterator[Cliff]:
    drift = max((abs(point.measurement.drift) for point in points if point.measurement.drifted), default=0)
    scatter = _scatter(points)
    for index, (left, right) in enumerate(itertools.pairwise(points)):
        slopes = _usual_slopes(
            points[max(index + 1 - _TREND_POINTS, 0) : index + 1], points[index + 1 :][:_TREND_POINTS]
        )
        margin = _margin(scatter, with_a_cause=_has_cause(left, right))
        if _same_plan(left, right):
            # Nothing in the plans backs it up, so it must outlast a lone slow point, and the drift.
            pairs = itertools.product(points[max(index - 1, 0) : index + 1], points[index + 1 : index + 3])
            directions = {_direction(one, other, slopes, margin + drift) for one, other in pairs}
        elif left.measurement.source == IMPORTED:
            directions = {_direction(one, other, slopes, margin) for one, other in _log_pairs(points, index)}
        else:
            directions = {_direction(left, right, slopes, margin)}
        if directions in ({1}, {-1}):
            yield Cliff(left.measurement, right.measurement, left.us, right.us)


def _log_pairs(points: list[_Point], index: int) -> Iterable[tuple[_Point, _Point]]:
    """A log has no plan to back a step up either, but its neighbours can speak only where they are near."""
    left, right = points[index : index + 2]
    if "test" in left.measurement.problem and left.n >= _LONG_PROMPT and _far_apart(left, right):
        return []
    before = [point for point in points[max(index - 1, 0) : index] if not _far_apart(point, left)]
    after = [point for point in points[index + 2 : index + 3] if not _far_apart(right, point)]
    return itertools.product([*before, left], [right, *after])


def _far_apart(left: _Point, right: _Point) -> bool:
    return right.n > _WIDE_GAP * left.n + 2


def _margin(scatter: float, with_a_cause: bool) -> float:
    deviations = _DEVIATIONS_WITH_A_CAUSE if with_a_cause else _DEVIATIONS
    return 1 + max(_LEAST_STEP, deviations * math.sqrt(2) * scatter)


def _has_cause(left: _Point, right: _Point) -> bool:
    if left.measurement.source == IMPORTED:
        return right.us > left.us and bool(usual_edge(left.measurement, right.measurement))
    return causes_of_step(left.measurement, right.measurement, right.us > left.us)[0].name != UNEXPLAINED


def _direction(left: _Point, right: _Point, slopes: tuple[float, float], margin: float) -> int:
    least, most = (slope * (right.n - left.n) for slope in slopes)
    if _far_apart(left, right):
        most = max(most, left.us * (right.n / left.n - 1))
    return (right.low > (left.high + most) * margin) - (right.high * margin < left.low + least)


def _usual_slopes(before: list[_Point], after: list[_Point]) -> tuple[float, float]:
    """The least and most µs for a token. On a smooth curve, a stretch's slope lies between those on its two sides."""
    in_proportion = before[-1].us / before[-1].n
    sides = [
        statistics.median((b.us - a.us) / (b.n - a.n) for a, b in itertools.combinations(side, 2))
        if side[1:]
        else in_proportion
        for side in (before, after)
    ]
    return min(0, *sides), max(0, *sides)


def _scatter(points: list[_Point]) -> float:
    """How far a point strays from the line through its neighbours. Samples miss noise that outlasts a point."""
    strays = []
    for a, b, c in zip(points, points[1:], points[2:], strict=False):
        share = (b.n - a.n) / (c.n - a.n)
        # Unevenly spaced points were put around a cliff.
        if 1 / 4 < share < 3 / 4 and not (_may_step(a, b) or _may_step(b, c)):
            strays.append(abs(math.log(b.us / (a.us + share * (c.us - a.us)))))
    # For normal noise the median stray is 0.6745 deviations, and the neighbours' own noise adds √1.5.
    scatter = statistics.median(strays) / 0.6745 / math.sqrt(1.5) if strays[2:] else 0
    if len(strays) >= _ENOUGH_FOR_SCATTER:
        return scatter
    spread = statistics.median(abs(math.log(us / point.us)) for point in points for us in point.measurement.samples_us)
    return max(scatter, spread / 0.6745)


def _may_step(left: _Point, right: _Point) -> bool:
    tell = usual_edge if left.measurement.source == IMPORTED else differences
    return bool(tell(left.measurement, right.measurement))


def _same_plan(left: _Point, right: _Point) -> bool:
    return has_plan(left.measurement) and not differences(left.measurement, right.measurement)
