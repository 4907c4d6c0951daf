"""A model's prompts: tokens a second, time by tensor, and each step's speed-up beside the published one."""

import itertools
from collections.abc import Sequence

from lab.analysis.prompts import PromptTimes
from lab.analysis.published import PHI_3_STEPS, Published
from lab.errors import InputError
from lab.plurals import counted
from lab.spec import Estimate
from lab.views.plots.curves import draw
from lab.views.plots.facets import LENGTH_TITLE, Facet, Point, origin_of, scattered
from lab.views.plots.style import Figure

_WIDEST_EVEN_SPAN = 1024  # a longer axis is logarithmic, or the cliffs would lie in one corner


def draw_prompts(times: PromptTimes, live: bool) -> Figure:
    """A click on a point reports its length."""
    lengths, (first, *others) = times.prompts.lengths, times.labels
    as_bars = scattered(lengths)

    def points(estimates: dict[int, Estimate | None]) -> list[Point]:
        return [Point(str(n) if as_bars else n, *found, key=str(n)) for n, found in estimates.items() if found]

    facet = Facet(
        *(times.title, origin_of(times.records, live), LENGTH_TITLE, f"tokens/s, {times.counts}"),
        curves={label: points({n: times.tokens_per_s(label, n) for n in lengths}) for label in times.labels},
        speedups={label: points({n: times.speedup(first, label, n) for n in lengths}) for label in others},
        x_span=None if as_bars else (lengths[0], lengths[-1]),
        x_log=lengths[-1] > _WIDEST_EVEN_SPAN,
    )
    return draw([facet])


def draw_tensors(times: PromptTimes, live: bool, length: int) -> Figure:
    curves = {
        label: [
            Point(tensor, time_us.value / 1000, time_us.low / 1000, time_us.high / 1000)
            for tensor, time_us in (times.tensor_us(label, length) or {}).items()
        ]
        for label in times.labels
    }
    title = f"{times.title}: a prompt of {counted(length, 'token')}"
    return draw([Facet(title, origin_of(times.records, live), "tensor, in all layers", "time (ms)", curves)])


def draw_steps(sets: Sequence[tuple[PromptTimes, bool]]) -> Figure:
    """Each pull request gets a row: the speed-ups of each set, which says whether it is live, then its own."""
    steps = {
        name: source
        for name, source in PHI_3_STEPS.items()
        if all(set(source.variants) <= set(times.labels) for times, _ in sets)
    }
    if not steps:
        wanted = dict.fromkeys(itertools.chain(*(source.variants for source in PHI_3_STEPS.values())))
        raise InputError(
            f"the published steps need two neighbours among the variants {', '.join(wanted)}; measure those"
        )
    return draw([facet for step in steps.items() for facet in _row(*step, sets)], columns=len(sets) + 1)


def _row(switch: str, source: Published, sets: Sequence[tuple[PromptTimes, bool]]) -> list[Facet]:
    without, with_it = source.variants
    columns = []
    for times, live in sets:
        speedups = {n: times.speedup(without, with_it, n) for n in times.prompts.lengths}
        points = [Point(n, *speedup, (f"over {without}",)) for n, speedup in speedups.items() if speedup]
        columns.append((times.title, origin_of(times.records, live), points))
    published = [Point(n, y, y, y) for n, y in zip(source.frame()["n"].tolist(), source.speedups(), strict=True)]
    columns.append((source.work, source.origin, published))
    xs, ys = zip(*((int(point.x), point.y) for *_, points in columns for point in points), strict=True)
    return [
        Facet(
            *(f"{switch}: {title}", origin, LENGTH_TITLE, "speed-up", {with_it: points}),
            x_span=(min(xs), max(xs)),
            x_log=True,
            ratios_within=(min(ys), max(ys)),
        )
        for title, origin, points in columns
    ]
