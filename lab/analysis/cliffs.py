"""Finds the steps in time along a curve that are beyond both its trend and its noise. docs/cliffs.md has the rule."""

import itertools
import math
import statistics
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from lab.analysis.causes import UNEXPLAINED, Cause, causes_of_step, differences, usual_edge
from lab.analysis.frames import with_cautions
from lab.analysis.grouping import by_card, case_text, grouped, told_apart, varying_within_a_problem
from lab.analysis.means import pooled_time_us
from lab.spec import Record
from lab.spec.problem import stack_columns

_LEAST_STEP = 0.05
# Of the scatter. A long sweep has thousands of chances to be unlucky, but only a few where its plan changes.
_DEVIATIONS, _DEVIATIONS_WITH_A_CAUSE = 5, 2.5
_ENOUGH_FOR_SCATTER = 8  # points; with fewer, the spread of the samples has a say too
_WIDE_GAP = 1.3  # across it the slope is anyone's guess, so time may grow in proportion to the size
_LONG_PROMPT = 512  # beyond it, attention makes a model's time grow faster than n
_TREND_POINTS = 4  # on each side
_LEVEL_POINTS, _LEAST_LEVEL_POINTS, _LEVEL_ERRORS = 6, 4, 5.0  # on each side, and standard errors between the sides
_ABOUT_THE_STEP = ["time_us", "next_us", "change", "cause", "detail"]


class _Point(NamedTuple):
    x: int
    us: float
    low: float
    high: float
    record: Record


@dataclass(frozen=True)
class Cliff:
    left: Record
    right: Record
    left_us: float
    right_us: float
    along: str

    @property
    def sizes(self) -> tuple[int, int]:
        return self.left.problem.size(self.along), self.right.problem.size(self.along)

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

    def row(self) -> dict[str, object]:
        step = self.left_us, self.right_us, self.change, self.named, self.details
        ends = {"next_n": self.right.problem.n, f"next_{self.along}": self.sizes[1]}
        curve = {"label": self.left.label, "device": self.left.device_name, **self.left.problem.columns}
        return curve | ends | dict(zip(_ABOUT_THE_STEP, step, strict=True))


def find_cliffs(records: Sequence[Record], along: str) -> list[Cliff]:
    return [cliff for curve in _curves(records, along) for cliff in _steps(curve, along)]


def unseen_steps(records: Sequence[Record], along: str) -> list[Cliff]:
    """Lists where a plan gains a row or a column of tiles, and the times show no cliff."""
    unseen = []
    for curve in _curves(records, along):
        seen = {cliff.right.key for cliff in _steps(curve, along)}
        for left, right in itertools.pairwise(curve):
            gains = any(cause.name.endswith("of tiles") for cause in differences(left.record, right.record))
            if gains and not _far_apart(left, right) and right.record.key not in seen:
                unseen.append(Cliff(left.record, right.record, left.us, right.us, along))
    return unseen


def least_step_seen(records: Sequence[Record], along: str) -> float:
    """Gives a share of the time. On the noisiest curve, a smaller step may be missed."""
    return max((_margin(_scatter(curve), with_a_cause=True) - 1 for curve in _curves(records, along)), default=0)


def step_to(record: Record, among: Sequence[Record], along: str) -> str:
    """Puts it in words, if it is a cliff, or if the plan changes there."""
    for curve in _curves(among, along):
        for left, right in itertools.pairwise(curve):
            if right.record.key == record.key:
                step = Cliff(left.record, right.record, left.us, right.us, along)
                opening = f"The step from {along}={left.x} is {step.change:+.0%} in time"
                if step in _steps(curve, along):
                    return f"{opening}. Cause: {step.named} ({step.details})."
                if changes := "; ".join(cause.detail for cause in differences(left.record, right.record)):
                    unsure = (
                        "over too wide a gap to tell a cliff from growth"
                        if _far_apart(left, right)
                        else "which this run cannot tell from its trend and noise"
                    )
                    return f"{opening}, {unsure}. The plan does change there: {changes}."
    return ""


def cliffs_frame(among: Sequence[Record], along: str) -> pd.DataFrame:
    """It has `next_n` along any axis, which programs may count on."""
    cliffs = find_cliffs(among, along)
    sizes = ["m", *(["next_m"] if along == "m" else []), "k", *(["next_k"] if along == "k" else []), "n", "next_n"]
    columns = ["label", "device", "type", *sizes, *stack_columns(r.problem for r in among), *_ABOUT_THE_STEP]
    frame = pd.DataFrame([cliff.row() for cliff in cliffs], columns=columns)
    if logs := [r for r in among if r.log]:
        names = [name for name in varying_within_a_problem(logs) if name != "device"]
        frame.insert(2, "curve", [case_text(cliff.left, names, without=along) for cliff in cliffs])
    return with_cautions(frame, [cliff.left for cliff in cliffs])


def without_cliffs(records: Sequence[Record], along: str) -> str:
    """Says what it means that none was found."""
    steps = [step for curve in _curves(records, along) for step in itertools.pairwise(curve)]
    too_wide = sum(_bent_by_attention(*step) for step in steps)
    why = f"beyond {_LONG_PROMPT} tokens, attention bends a model's curve"
    if not steps:
        return f"no step along {along} was judged, since no curve has a time at two values of {along}"
    if too_wide == len(steps):
        return f"no step along {along} was judged, since each is too wide: {why}"
    unjudged = f", but {too_wide:,} of the {len(steps):,} are too wide to judge: {why}" if too_wide else ""
    return f"no step along {along} is beyond the noise{unjudged}"


def _curves(records: Sequence[Record], along: str) -> Iterator[list[_Point]]:
    """One that equal cards shared is cut wherever the card changes, or their difference would pass for a step."""

    def curve_of(r: Record) -> Hashable:
        return r.label, r.device.driver, *r.settings.items(), r.method, r.problem.without(along)

    alike = grouped((r for r in told_apart(records) if r.samples_us and r.problem.size(along)), curve_of)
    for curve in itertools.chain(*map(by_card, alike.values())):
        points = []
        for size, runs in sorted(grouped(curve, lambda r: r.problem.size(along)).items()):
            time_us = pooled_time_us(runs)
            assert time_us
            points.append(_Point(size, *time_us, runs[0]))
        yield from (list(part) for _, part in itertools.groupby(points, lambda point: point.record.device.id))


def _steps(points: list[_Point], along: str) -> Iterator[Cliff]:
    drift = max((abs(point.record.drift) for point in points if point.record.drifted), default=0)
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
        elif left.record.log:
            directions = {_direction(one, other, slopes, margin) for one, other in _log_pairs(points, index)}
        else:
            directions = {_direction(left, right, slopes, margin)}
        if directions in ({1}, {-1}) or _rises_to_a_new_level(points, index):
            yield Cliff(left.record, right.record, left.us, right.us, along)


def _rises_to_a_new_level(points: list[_Point], index: int) -> bool:
    """Two rough points can hide a step that their close neighbours show together. The plans must give it a cause."""
    left, right = points[index : index + 2]
    if not any(cause.slower for cause in differences(left.record, right.record)):
        return False
    before = [p for p in points[max(index + 1 - _LEVEL_POINTS, 0) : index + 1] if not _far_apart(p, right)]
    after = [p for p in points[index + 1 :][:_LEVEL_POINTS] if not _far_apart(left, p)]
    if min(len(before), len(after)) < _LEAST_LEVEL_POINTS:
        return False
    # Time may grow in proportion to the size, so that is taken out.
    lower, upper = ([math.log(point.us / point.x) for point in side] for side in (before, after))
    rise = statistics.fmean(upper) - statistics.fmean(lower)
    error = math.sqrt(sum(statistics.variance(side) / len(side) for side in (lower, upper)))
    is_here = upper[0] - lower[-1] > max(rise / 2, _LEAST_STEP)
    return is_here and rise > max(_LEVEL_ERRORS * error, _LEAST_STEP)


def _log_pairs(points: list[_Point], index: int) -> Iterable[tuple[_Point, _Point]]:
    """A log has no plan to back a step up either, but its neighbours can speak only where they are near."""
    left, right = points[index : index + 2]
    if _bent_by_attention(left, right):
        return []
    before = [point for point in points[max(index - 1, 0) : index] if not _far_apart(point, left)]
    after = [point for point in points[index + 2 : index + 3] if not _far_apart(right, point)]
    return itertools.product([*before, left], [right, *after])


def _bent_by_attention(left: _Point, right: _Point) -> bool:
    return bool(left.record.problem.test) and left.x >= _LONG_PROMPT and _far_apart(left, right)


def _far_apart(left: _Point, right: _Point) -> bool:
    return right.x > _WIDE_GAP * left.x + 2


def _margin(scatter: float, with_a_cause: bool) -> float:
    deviations = _DEVIATIONS_WITH_A_CAUSE if with_a_cause else _DEVIATIONS
    return 1 + max(_LEAST_STEP, deviations * math.sqrt(2) * scatter)


def _has_cause(left: _Point, right: _Point) -> bool:
    if left.record.log and right.us > left.us and usual_edge(left.record, right.record):
        return True
    return causes_of_step(left.record, right.record, right.us > left.us)[0].name != UNEXPLAINED


def _direction(left: _Point, right: _Point, slopes: tuple[float, float], margin: float) -> int:
    least, most = (slope * (right.x - left.x) for slope in slopes)
    if _far_apart(left, right):
        most = max(most, left.us * (right.x / left.x - 1))
    return (right.low > (left.high + most) * margin) - (right.high * margin < left.low + least)


def _usual_slopes(before: list[_Point], after: list[_Point]) -> tuple[float, float]:
    """Gives the least and most µs for one more. A smooth stretch's slope lies between those on its two sides."""
    in_proportion = before[-1].us / before[-1].x
    sides = [
        statistics.median((b.us - a.us) / (b.x - a.x) for a, b in itertools.combinations(side, 2))
        if side[1:]
        else in_proportion
        for side in (before, after)
    ]
    return min(0, *sides), max(0, *sides)


def _scatter(points: list[_Point]) -> float:
    """Says how far a point strays from the line through its neighbours. Samples miss noise that outlasts a point."""
    strays = []
    for a, b, c in zip(points, points[1:], points[2:], strict=False):
        share = (b.x - a.x) / (c.x - a.x)
        # Unevenly spaced points were put around a cliff.
        if 1 / 4 < share < 3 / 4 and not (_may_step(a, b) or _may_step(b, c)):
            strays.append(abs(math.log(b.us / (a.us + share * (c.us - a.us)))))
    # For normal noise the median stray is 0.6745 deviations, and the neighbours' own noise adds √1.5.
    scatter = statistics.median(strays) / 0.6745 / math.sqrt(1.5) if strays[2:] else 0
    if len(strays) >= _ENOUGH_FOR_SCATTER:
        return scatter
    spread = statistics.median(abs(math.log(us / point.us)) for point in points for us in point.record.samples_us)
    return max(scatter, spread / 0.6745)


def _may_step(left: _Point, right: _Point) -> bool:
    return bool(differences(left.record, right.record) or (left.record.log and usual_edge(left.record, right.record)))


def _same_plan(left: _Point, right: _Point) -> bool:
    return bool(left.record.plan.passes) and not differences(left.record, right.record)
