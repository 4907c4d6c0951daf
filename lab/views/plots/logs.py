"""A log's rows as a figure: curves where it sweeps a size, and otherwise a dot for each case."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NoReturn

from lab.analysis.axes import axis_of
from lab.analysis.cliffs import find_cliffs
from lab.analysis.grouping import case_text, grouped, told_apart, varying_within_a_problem
from lab.analysis.means import pooled_time_us
from lab.analysis.sides import labels_in_order
from lab.errors import InputError
from lab.spec import Record
from lab.views.plots.curves import draw
from lab.views.plots.dots import MOST_ROWS, Dots, draw_dots, origin_of_logs
from lab.views.plots.facets import AXIS_TITLES, LENGTH_TITLE, MEASURES, Facet, Point, scattered, with_curves
from lab.views.plots.style import Figure, colours_of

_MOST_CURVES, _LEAST_POINTS = 12, 3
_LOG_AXIS = 4  # times; a sweep whose middle point is this far short of its middle is spread by ratios
_LOG_TICKS = [float(f"{digit}e{power}") for power in range(-6, 9) for digit in (1, 3)]
_SYMBOLS = ("circle-open", "circle", "diamond", "square", "x")


def draw_logs(records: Sequence[Record], y: str, along: str) -> Figure:
    if not all(r.problem.size(along) for r in records):
        along = "n" if any(r.problem.size(along) for r in records) else _refuse_axis(along)
    timed = [r for r in told_apart(records) if r.samples_us and _has(r, y)]
    if not timed:
        raise InputError("these logs do not tell the bytes that were moved; plot tflops or time")
    labels = labels_in_order(timed)
    names = _settings_beside_the_label(timed)
    curves = _curves(timed, names, along)
    if _is_a_sweep(curves, along):
        return draw([_facet(title, group, y, along) for title, group in curves.items()])
    kinds = [_dots(group, names, y) for group in grouped(timed, lambda r: bool(r.problem.test)).values()]
    colours = colours_of(labels)
    marks = {
        label: {"color": colours[label], "symbol": symbol}
        for label, symbol in zip(labels, itertools.cycle(_SYMBOLS[len(labels) == 1 :]), strict=False)
    }
    return draw_dots([dots for dots, _ in kinds], marks, [rows for _, rows in kinds])


def has_a_sweep(records: Sequence[Record]) -> bool:
    told, along = told_apart(records), axis_of(records)
    return _is_a_sweep(_curves(told, _settings_beside_the_label(told), along), along)


def _refuse_axis(along: str) -> NoReturn:
    raise InputError(f"these logs are of whole models, and tell no {along}; plot them along n")


def _settings_beside_the_label(records: Sequence[Record]) -> list[str]:
    labelled = grouped(records, lambda r: r.label).values()
    return list(dict.fromkeys(name for group in labelled for name in varying_within_a_problem(group)))


def _curves(records: Sequence[Record], names: list[str], along: str) -> dict[str, list[Record]]:
    return grouped(sorted(records, key=lambda r: r.problem.size(along)), lambda r: case_text(r, names, without=along))


def _is_a_sweep(curves: dict[str, list[Record]], along: str) -> bool:
    lengths = [len({r.problem.size(along) for r in group}) for group in curves.values()]
    return len(curves) <= _MOST_CURVES and max(lengths, default=0) >= _LEAST_POINTS


def _has(record: Record, y: str) -> bool:
    return y != "gbps" or bool(record.bytes_moved)


def _quantity(record: Record, y: str) -> str:
    return "tokens/s" if record.problem.test and y != "time" else MEASURES[y].title


def _point(x: int | str, runs: list[Record], y: str) -> Point:
    first, time_us = runs[0], pooled_time_us(runs)
    assert time_us
    tokens = first.log.tokens if first.log and y != "time" else 0
    value, *ends = (tokens * 1e6 / us or MEASURES[y].of(first.flops, first.bytes_moved, us) for us in time_us)
    noise = ["no noise estimate"] if time_us.low == time_us.high else []
    return Point(x, value, min(ends), max(ends), (f"{time_us.value:,.1f} µs", *noise))


def _facet(title: str, group: list[Record], y: str, along: str) -> Facet:
    ns = sorted({r.problem.size(along) for r in group})
    by_ratios = ns[-1] > _LOG_AXIS * 2 * ns[len(ns) // 2] and ns[-1] < 8 * ns[-2]
    x_title = LENGTH_TITLE if group[0].problem.test.startswith("pp") else AXIS_TITLES[along]
    span = (ns[0], ns[-1]) if by_ratios or not scattered(ns) else None
    facet = Facet(title, origin_of_logs(group), x_title, _quantity(group[0], y), {}, x_span=span, x_log=by_ratios)
    facet = facet if along == "n" else dataclasses.replace(facet, boundaries=())
    return with_curves(facet, group, find_cliffs(group, along), lambda x, runs: _point(x, runs, y), along)


def _dots(group: list[Record], names: list[str], y: str) -> tuple[Dots, list[str]]:
    cases = grouped(group, lambda r: case_text(r, names))
    rows = list(cases)[:MOST_ROWS]
    series: dict[str, list[Point]] = {label: [] for label in labels_in_order(group)}
    for name in rows:
        for label, runs in grouped(cases[name], lambda r: r.label).items():
            series[label].append(_point(name, runs, y))
    values = [point.y for points in series.values() for point in points]
    scale = {"type": "log", "tickvals": _LOG_TICKS} if max(values) > 30 * min(values) else {"rangemode": "tozero"}
    title = f"The first {MOST_ROWS} of {len(cases):,} cases" if len(cases) > MOST_ROWS else "Every case"
    return Dots(title, origin_of_logs(group), _quantity(group[0], y), series, scale), rows
