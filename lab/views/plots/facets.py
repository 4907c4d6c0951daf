"""What a figure of curves or bars shows, as plain data: one facet a case, with its speed-ups and its origin."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lab.analysis.axes import AXES, varying_axis
from lab.analysis.cases import Case
from lab.analysis.cliffs import Cliff, find_cliffs
from lab.analysis.compare import Matching, against_first_label
from lab.analysis.explanation import hover_lines
from lab.analysis.grouping import by_card, count_cards, grouped, setting_text, told_apart
from lab.analysis.means import pooled_time_us
from lab.analysis.published import PUBLISHED
from lab.analysis.sides import labels_in_order
from lab.spec import COLUMNS, HALVES, Problem, Record
from lab.spec.record import cautions_of

N_TITLE, LENGTH_TITLE = "n (tokens)", "prompt length (tokens)"
AXIS_TITLES = {"n": N_TITLE, "m": "m (rows of A)", "k": "k (length of a row)"}
_DEFAULT_SETTINGS = {"accumulate": "f32", "activations": HALVES, "cache": "warm", "tile": None, "split_k": None}
_MAX_BARS, _MOST_CAUTIONS = 12, 2
_PUBLISHED_SPAN = (0, 513)  # the longer prompts, a pan away, would squeeze the cliffs into a corner


class Measure(NamedTuple):
    unit: str
    title: str
    of: Callable[[float, float, float], float]  # FLOP, bytes and µs


MEASURES = {
    "tflops": Measure("TFLOPS", "TFLOPS", lambda flops, moved, us: flops / us / 1e6),
    "time": Measure("µs", "time (µs)", lambda flops, moved, us: us),
    "gbps": Measure("GB/s", "GB/s", lambda flops, moved, us: moved / us / 1e3),
}


@dataclass(frozen=True)
class Point:
    x: int | str
    y: float
    low: float
    high: float
    details: tuple[str, ...] = ()
    key: str = ""  # what a click on it reports; a speed-up has the keys of both sides


_MakePoint = Callable[[int | str, list[Record]], Point]


@dataclass(frozen=True)
class Facet:
    title: str
    origin: str  # live, recorded or published, and on what
    x_title: str
    y_title: str
    curves: dict[str, list[Point]]  # by label; the first is the baseline
    speedups: dict[str, list[Point]] = field(default_factory=dict)
    x_span: tuple[int, int] | None = None  # the part of a numeric axis on show
    cliffs: tuple[tuple[str, Point, Point], ...] = ()  # the label, and the two sides
    x_log: bool = False
    ratios_within: tuple[float, float] | None = None  # the curves are themselves speed-ups, on this range
    bars: str = "group"  # as plotly's barmode
    speedup_title: str = "speed-up"
    boundaries: tuple[int, ...] = (128, 256)  # on a numeric axis, where a cliff is to be expected


def measured_facets(
    records: Sequence[Record], live: bool, planned: Sequence[Problem] = (), y: str = "tflops", axis: str | None = None
) -> list[Facet]:
    """`planned` holds the axis still while points arrive, and is empty once the sweep is whole."""
    axis = axis or usual_axis([*planned, *(r.problem for r in records)])
    sizes = {problem.size(axis) for problem in planned} if axis in AXES else set()
    return [_facet(group, axis, live, sizes, MEASURES[y]) for group in cases_of(records, [axis])]


def usual_axis(problems: Sequence[Problem]) -> str:
    """It is the size that varies, but types come before a mere two values of m or k."""
    several_types = len({problem.type for problem in problems}) > 1
    axis = varying_axis(problems, least=3 if several_types else 2)
    return "type" if several_types and axis == "n" and len({problem.n for problem in problems}) == 1 else axis


def ablation_facets(records: Sequence[Record], live: bool, y: str) -> list[Facet]:
    """Gives a bar for each label, and under it the gain over the one before."""
    facets = []
    for group in cases_of(records, []):
        labels, runs = labels_in_order(group), grouped(group, lambda r: r.label)
        steps = list(itertools.pairwise(labels))
        names = {label: label.removeprefix(last) if label.startswith(f"{last}+") else label for last, label in steps}
        curves = {
            label: [point_of(names.get(label, label), timed, MEASURES[y])] if (timed := _timed(runs[label])) else []
            for label in labels
        }
        speedups = {
            label: [
                point
                for case in Matching(runs[last], runs[label]).cases
                for point in speedup_points(case, names[label])
            ]
            for last, label in steps
        }
        heading = title_of(group, []), origin_of(group, live)
        facets.append(
            Facet(*heading, "step", MEASURES[y].title, curves, speedups, bars="overlay", speedup_title="step's gain")
        )
    return facets


def published_facet(switch: str, y: str = "tflops") -> Facet:
    """Its two sides go by the names of the lab's variants that match them."""
    source = PUBLISHED[switch]
    frame = source.frame()
    axis = "n" if frame["n"].is_unique else "type"
    xs = frame[axis].tolist() if source.whole_model else [str(x) for x in frame[axis]]
    measure = MEASURES[y]

    def points(values: Iterable[float]) -> list[Point]:
        return [Point(x, y, y, y) for x, y in zip(xs, values, strict=True)]

    def rates(side: str) -> list[float]:
        if source.whole_model:
            return frame[f"{side}_tokens_per_s"].tolist()
        problems = [Problem(*row) for row in frame[list(COLUMNS)].values.tolist()]
        return [measure.of(p.flops, p.bytes_moved, us) for p, us in zip(problems, frame[f"{side}_us"], strict=True)]

    return Facet(
        title=f"{switch}: {source.work}",
        origin=source.origin,
        x_title=LENGTH_TITLE if source.whole_model else N_TITLE if axis == "n" else axis,
        y_title="tokens/s" if source.whole_model else measure.title,
        curves={label: points(rates(side)) for label, side in zip(source.variants, source.columns, strict=True)},
        speedups={source.variants[1]: points(source.speedups())},
        x_span=_PUBLISHED_SPAN if source.whole_model else None,
    )


def cases_of(records: Sequence[Record], axes: Sequence[str]) -> list[list[Record]]:
    """Groups within which only the label and the problem's `axes` vary."""

    def shape_and_device(r: Record) -> Hashable:
        # An old file names no card, so a joint curve could not say how many it is of.
        return r.device_name, r.device.driver, bool(r.device.id), r.method.weights, r.problem.without(*axes)

    groups = []
    for on_one_shape in itertools.chain(*map(by_card, grouped(told_apart(records), shape_and_device).values())):
        # Where the label is all that tells two settings apart, as when paths race, they share a facet.
        by_label = grouped(on_one_shape, lambda r: r.label).values()
        if all(len({tuple(r.settings.values()) for r in group}) == 1 for group in by_label):
            groups.append(on_one_shape)
        else:
            groups += grouped(on_one_shape, lambda r: tuple(r.settings.values())).values()
    return groups


def title_of(group: Sequence[Record], axes: Sequence[str]) -> str:
    parts = [weights.rpartition(" ")[0]] if (weights := group[0].method.weights) else []
    ran = dict.fromkeys(str(replace(r.peer, commit=None)) if r.peer else r.plan.path for r in group)
    parts += [*group[0].problem.without(*axes).terms(), " + ".join(ran)]
    for name, default in _DEFAULT_SETTINGS.items():
        values = {r.settings[name] for r in group}
        if len(values) == 1 and not values & {default, None}:
            parts.append(setting_text(name, group))
    return ", ".join(parts)


def origin_of(group: Sequence[Record], live: bool) -> str:
    device, day = " and ".join(dict.fromkeys(r.device_name for r in group)), max(r.date for r in group)[:10]
    origin = f"live on {device}" if live else f"recorded on {device}, {day}"
    if (cards := count_cards(group)) > 1:
        origin += f"; {cards} cards"
    if wrong := len(group) - len(_timed(group)):
        origin += f"; {wrong} wrong and not timed"
    return with_cautions(origin + ("; drifted" if any(r.drifted for r in group) else ""), group)


def with_cautions(origin: str, records: Sequence[Record]) -> str:
    """A figure may be saved or pasted without the page around it."""
    cautions = cautions_of(records)
    more = [f"{len(cautions) - _MOST_CAUTIONS:,} more are in the table"] if cautions[_MOST_CAUTIONS:] else []
    return f"{origin}. Caution: {'; '.join(cautions[:_MOST_CAUTIONS] + more)}" if cautions else origin


def point_of(x: int | str, runs: Sequence[Record], measure: Measure, *remarks: str) -> Point:
    time_us, first = pooled_time_us(runs), runs[0]
    assert time_us
    value, *ends = (measure.of(first.flops, first.bytes_moved, us) for us in time_us)
    details = (f"{time_us.value:,.1f} µs on {first.plan.path}", *hover_lines(first), *remarks)
    return Point(x, value, min(ends), max(ends), details, first.key)


def speedup_points(case: Case, x: int | str) -> list[Point]:
    """Gives one, or none if a side is wrong."""
    if not case.speedup:
        return []
    value, low, high = (case.speedup.value if math.isnan(end) else end for end in case.speedup)
    details = tuple(filter(None, (f"over {case.before[0].label}", case.verdict, case.caution, case.note)))
    return [Point(x, value, low, high, details, f"{case.before[0].key} {case.after[0].key}")]


def scattered(ns: Sequence[int]) -> bool:
    """A few values with a wide gap read better side by side. A line across the gap would invent a slope."""
    widest_gap = max((b - a for a, b in itertools.pairwise(ns)), default=math.inf)
    return len(ns) <= _MAX_BARS and widest_gap > (ns[-1] - ns[0]) / 2


def _facet(group: list[Record], axis: str, live: bool, planned: set[int], measure: Measure) -> Facet:
    facet = Facet(title_of(group, [axis]), origin_of(group, live), AXIS_TITLES.get(axis, axis), measure.title, {})
    cliffs = []
    if axis in AXES:
        group = sorted(group, key=lambda r: r.problem.size(axis))
        sizes = sorted({*planned, *(r.problem.size(axis) for r in group)})
        facet = replace(facet, x_span=None if scattered(sizes) else (sizes[0], sizes[-1]))
        facet = facet if axis == "n" and not group[0].problem.stack else replace(facet, boundaries=())
        cliffs = [] if planned else find_cliffs(group, axis)  # until the last point is in, a gap would pass for one
    remarks = {cliff.right.key: [f"a step of {cliff.change:+.0%}: {cliff.named}"] for cliff in cliffs}
    for record in group if count_cards(group) > 1 else ():
        remarks.setdefault(record.key, []).append(f"on card {record.device.id}")
    return with_curves(
        facet, group, cliffs, lambda x, runs: point_of(x, runs, measure, *remarks.get(runs[0].key, ())), axis
    )


def with_curves(
    facet: Facet, group: list[Record], cliffs: Sequence[Cliff], point: _MakePoint, axis: str = "n"
) -> Facet:
    """Adds a curve for each label, its speed-ups over the first, and the cliffs that lie along a line."""

    def x_of(record: Record) -> int | str:
        return record.problem.size(axis) if facet.x_span else str(record.problem.columns[axis])

    timed = {label: _timed(runs) for label, runs in grouped(group, lambda r: r.label).items()}
    points = {
        label: {x: point(x, runs) for x, runs in grouped(timed[label], x_of).items()}
        for label in labels_in_order(group)
    }
    speedups = {
        label: [one for case in matching.cases for one in speedup_points(case, x_of(case.before[0]))]
        for label, matching in against_first_label(group).items()
    }
    sides = [(cliff.left.label, cliff.left, cliff.right) for cliff in cliffs if cliff.slower and facet.x_span]
    marked = tuple((label, points[label][x_of(left)], points[label][x_of(right)]) for label, left, right in sides)
    curves = {label: list(by_x.values()) for label, by_x in points.items()}
    return replace(facet, curves=curves, speedups=speedups, cliffs=marked)


def _timed(records: Sequence[Record]) -> list[Record]:
    return [r for r in records if r.samples_us]
