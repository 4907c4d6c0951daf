"""A log's rows as a figure: curves where it sweeps n, and otherwise a dot for each case."""

import itertools
from collections.abc import Sequence

from lab.errors import InputError
from lab.results.cliffs import find_cliffs
from lab.results.compare import against_first_label, labels_in_order
from lab.results.imported import case_text
from lab.results.measurement import (
    Measurement,
    grouped,
    pooled_time_us,
    told_apart,
    varying_within_a_problem,
)
from lab.views.plots.curves import draw
from lab.views.plots.dots import MOST_ROWS, Dots, draw_dots, origin_of_logs
from lab.views.plots.facets import LENGTH_TITLE, MEASURES, N_TITLE, Facet, Point, scattered, speedup_points
from lab.views.plots.style import Figure, colours_of

_MOST_CURVES, _LEAST_POINTS = 12, 3
_LOG_AXIS = 4  # times; a sweep whose middle point is this far short of its middle is spread by ratios
_LOG_TICKS = [float(f"{digit}e{power}") for power in range(-6, 9) for digit in (1, 3)]
_SYMBOLS = ("circle-open", "circle", "diamond", "square", "x")


def draw_logs(measurements: Sequence[Measurement], y: str) -> Figure:
    timed = [m for m in told_apart(measurements) if m.samples_us and _has(m, y)]
    if not timed:
        raise InputError("these logs do not tell the bytes that were moved; plot tflops or time")
    labels = labels_in_order(timed)
    names = _settings_beside_the_label(timed)
    curves = _curves(timed, names)
    if _is_a_sweep(curves):
        return draw([_facet(title, group, y) for title, group in curves.items()])
    kinds = [_dots(group, names, y) for group in grouped(timed, lambda m: "test" in m.problem).values()]
    colours = colours_of(labels)
    marks = {
        label: {"color": colours[label], "symbol": symbol}
        for label, symbol in zip(labels, itertools.cycle(_SYMBOLS[len(labels) == 1 :]), strict=False)
    }
    return draw_dots([dots for dots, _ in kinds], marks, [rows for _, rows in kinds])


def has_a_sweep(measurements: Sequence[Measurement]) -> bool:
    told = told_apart(measurements)
    return _is_a_sweep(_curves(told, _settings_beside_the_label(told)))


def _settings_beside_the_label(measurements: Sequence[Measurement]) -> list[str]:
    labelled = grouped(measurements, lambda m: m.label).values()
    return list(dict.fromkeys(name for group in labelled for name in varying_within_a_problem(group)))


def _curves(measurements: Sequence[Measurement], names: list[str]) -> dict[str, list[Measurement]]:
    return grouped(sorted(measurements, key=lambda m: m.problem["n"]), lambda m: case_text(m, names, without_n=True))


def _is_a_sweep(curves: dict[str, list[Measurement]]) -> bool:
    lengths = [len({m.problem["n"] for m in group}) for group in curves.values()]
    return len(curves) <= _MOST_CURVES and max(lengths, default=0) >= _LEAST_POINTS


def _has(measurement: Measurement, y: str) -> bool:
    return y != "gbps" or bool(measurement.bytes_moved)


def _quantity(measurement: Measurement, y: str) -> str:
    return "tokens/s" if "test" in measurement.problem and y != "time" else MEASURES[y].title


def _point(x: int | str, runs: list[Measurement], y: str) -> Point:
    first, time_us = runs[0], pooled_time_us(runs)
    assert time_us
    tokens = getattr(first, "tokens", 0) * (y != "time")
    value, *ends = (tokens * 1e6 / us or MEASURES[y].of(first.flops, first.bytes_moved, us) for us in time_us)
    noise = ["no noise estimate"] * (time_us.low == time_us.high)
    return Point(x, value, min(ends), max(ends), (f"{time_us.value:,.1f} µs", *noise))


def _facet(title: str, group: list[Measurement], y: str) -> Facet:
    ns = sorted({m.problem["n"] for m in group})
    by_ratios = ns[-1] > _LOG_AXIS * 2 * ns[len(ns) // 2] and ns[-1] < 8 * ns[-2]
    along_a_line = by_ratios or not scattered(ns)

    def x_of(measurement: Measurement) -> int | str:
        return int(measurement.problem["n"]) if along_a_line else str(measurement.problem["n"])

    by_label = grouped(group, lambda m: m.label)
    curves = {
        label: {x: _point(x, runs, y) for x, runs in grouped(by_label[label], x_of).items()}
        for label in labels_in_order(group)
    }
    speedups = {
        label: [point for case in matching.cases for point in speedup_points(case, x_of(case.before[0]))]
        for label, matching in against_first_label(group).items()
    }
    cliffs = [cliff for cliff in find_cliffs(group) if cliff.slower and along_a_line]
    of_a_prompt = group[0].problem.get("test", "").startswith("pp")
    return Facet(
        *(title, origin_of_logs(group), LENGTH_TITLE if of_a_prompt else N_TITLE, _quantity(group[0], y)),
        curves={label: list(points.values()) for label, points in curves.items()},
        speedups=speedups,
        x_span=(ns[0], ns[-1]) if along_a_line else None,
        cliffs=tuple(
            (c.left.label, curves[c.left.label][x_of(c.left)], curves[c.left.label][x_of(c.right)]) for c in cliffs
        ),
        x_log=by_ratios,
    )


def _dots(group: list[Measurement], names: list[str], y: str) -> tuple[Dots, list[str]]:
    cases = grouped(group, lambda m: case_text(m, names))
    rows = list(cases)[:MOST_ROWS]
    series: dict[str, list[Point]] = {label: [] for label in labels_in_order(group)}
    for name in rows:
        for label, runs in grouped(cases[name], lambda m: m.label).items():
            series[label].append(_point(name, runs, y))
    values = [point.y for points in series.values() for point in points]
    scale = {"type": "log", "tickvals": _LOG_TICKS} if max(values) > 30 * min(values) else {"rangemode": "tozero"}
    title = f"The first {MOST_ROWS} of {len(cases):,} cases" if len(cases) > MOST_ROWS else "Every case"
    return Dots(title, origin_of_logs(group), _quantity(group[0], y), series, scale), rows
