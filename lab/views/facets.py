"""What a figure shows, as plain data: one facet a case, each with its curves, speed-ups and origin."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from lab.results.compare import Case, against_first_label, labels_in_order
from lab.results.measurement import SETTING_TEXT, Measurement, pooled_time_us, told_apart
from lab.results.published import PUBLISHED

_Key = TypeVar("_Key", bound=Hashable)
_DEFAULT_SETTINGS = {"accumulate": "f32", "cache": "warm", "tile": None, "split_k": None}
_MAX_BARS = 12
_PUBLISHED_SPAN = (0, 513)  # the longer prompts, a pan away, would squeeze the cliffs into a corner


@dataclass(frozen=True)
class Point:
    x: int | str
    y: float
    low: float
    high: float
    details: tuple[str, ...] = ()


@dataclass(frozen=True)
class Facet:
    title: str
    origin: str  # live, recorded or published, and on what
    x_title: str
    y_title: str
    curves: dict[str, list[Point]]  # by label; the first is the baseline
    speedups: dict[str, list[Point]]
    x_span: tuple[int, int] | None = None  # the part of a numeric axis on show


def measured_facets(measurements: Sequence[Measurement], live: bool, planned_n: Sequence[int] = ()) -> list[Facet]:
    """n is on the axis. Where there is one n and several types, the types are.

    `planned_n` holds the axis still while points arrive.
    """
    one_n = len({m.problem["n"] for m in measurements}) == 1
    axis = "type" if one_n and len({m.problem["type"] for m in measurements}) > 1 else "n"
    facets = []
    for on_one_shape in _grouped(told_apart(measurements), lambda m: _shape_and_device(m, axis)).values():
        # Where the label is all that tells two settings apart, as when paths race, they share a facet.
        by_label = _grouped(on_one_shape, lambda m: m.label).values()
        labels_suffice = all(len({tuple(m.settings.values()) for m in group}) == 1 for group in by_label)
        groups = (
            [on_one_shape] if labels_suffice else _grouped(on_one_shape, lambda m: tuple(m.settings.values())).values()
        )
        facets += [_facet(group, axis, live, planned_n) for group in groups]
    return facets


def published_facet(optimization: str) -> Facet:
    source = PUBLISHED[optimization]
    frame = source.frame()
    axis = "n" if frame["n"].is_unique else "type"
    whole_model = "before_tokens_per_s" in frame
    rates = {
        label: frame[f"{label}_tokens_per_s"]
        if whole_model
        else 2 * frame["m"] * frame["n"] * frame["k"] / frame[f"{label}_us"] / 1e6
        for label in ("before", "after")
    }
    xs = frame[axis].tolist() if whole_model else [str(x) for x in frame[axis]]

    def points(values: Iterable[float]) -> list[Point]:
        return [Point(x, y, y, y) for x, y in zip(xs, values, strict=True)]

    return Facet(
        title=f"{optimization}: {source.work}",
        origin=f"published in llama.cpp PR {source.pull_request}, on {source.device}",
        x_title="prompt length (tokens)" if whole_model else _x_title(axis),
        y_title="tokens/s" if whole_model else "TFLOPS",
        curves={label: points(rate) for label, rate in rates.items()},
        speedups={"after": points(rates["after"] / rates["before"])},
        x_span=_PUBLISHED_SPAN if whole_model else None,
    )


def _grouped(items: Iterable[Measurement], key: Callable[[Measurement], _Key]) -> dict[_Key, list[Measurement]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _shape_and_device(measurement: Measurement, axis: str) -> tuple[Any, ...]:
    shape = sorted(item for item in measurement.problem.items() if item[0] != axis)
    return (measurement.device_name, measurement.device["driver"], *shape)


def _x_title(axis: str) -> str:
    return "n (tokens)" if axis == "n" else "type"


def _scattered(ns: Sequence[int]) -> bool:
    """A few values with a wide gap read better side by side. A line across the gap would invent a slope."""
    widest_gap = max((b - a for a, b in itertools.pairwise(ns)), default=math.inf)
    return len(ns) <= _MAX_BARS and widest_gap > (ns[-1] - ns[0]) / 2


def _facet(group: list[Measurement], axis: str, live: bool, planned_n: Sequence[int]) -> Facet:
    if axis == "n":
        group = sorted(group, key=lambda m: m.problem["n"])
    ns = sorted(planned_n or {m.problem["n"] for m in group})
    along_a_line = axis == "n" and not _scattered(ns)

    def x_of(measurement: Measurement) -> int | str:
        return int(measurement.problem[axis]) if along_a_line else str(measurement.problem[axis])

    by_label = _grouped(group, lambda m: m.label)
    curves = {
        label: [_point(x, runs) for x, runs in _grouped(_timed(by_label[label]), x_of).items()]
        for label in labels_in_order(group)
    }
    speedups = {
        label: [point for case in comparison.cases for point in _speedup(case, x_of(case.before[0]))]
        for label, comparison in against_first_label(group).items()
    }
    device, day = group[0].device_name, max(m.date for m in group)[:10]
    origin = f"live on {device}" if live else f"recorded on {device}, {day}"
    if wrong := len(group) - len(_timed(group)):
        origin += f"; {wrong} wrong and not timed"
    if any(m.drifted for m in group):
        origin += "; drifted"
    span = (ns[0], ns[-1]) if along_a_line else None
    return Facet(_title(group, axis), origin, _x_title(axis), "TFLOPS", curves, speedups, span)


def _timed(measurements: list[Measurement]) -> list[Measurement]:
    return [m for m in measurements if m.samples_us]


def _title(group: list[Measurement], axis: str) -> str:
    problem = group[0].problem
    parts = [problem["type"]] * (axis != "type") + [f"{name}={problem[name]}" for name in "mnk" if name != axis]
    parts.append(" + ".join(dict.fromkeys(m.plan["path"] for m in group)))
    for name, default in _DEFAULT_SETTINGS.items():
        values = {m.settings[name] for m in group}
        if len(values) == 1 and default not in values:
            parts.append(SETTING_TEXT[name].format(*values))
    return ", ".join(parts)


def _point(x: int | str, runs: list[Measurement]) -> Point:
    time_us, first = pooled_time_us(runs), runs[0]
    assert time_us
    tflops, high, low = (first.flops / us / 1e6 for us in time_us)
    return Point(x, tflops, low, high, (f"{time_us.value:,.1f} µs on {first.plan['path']}", *first.explanation()))


def _speedup(case: Case, x: int | str) -> list[Point]:
    details = tuple(filter(None, (case.verdict, case.caution, case.note)))
    return [Point(x, *case.speedup, details)] if case.speedup else []
