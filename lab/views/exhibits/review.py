"""Logs and comparisons, as a notebook or a report shows them."""

import dataclasses
from collections.abc import Sequence

import pandas as pd

from lab.errors import InputError
from lab.results.compare import Matching
from lab.results.frames import to_frame
from lab.results.measurement import Measurement
from lab.results.review import Review, review_of, side_names, unmatched_names
from lab.views.exhibits.cliffs import cliffs_block
from lab.views.exhibits.exhibit import Block, Exhibit, folded, notices, prose, table
from lab.views.plots.choice import draw_view
from lab.views.plots.dots import draw_speedups
from lab.views.plots.logs import has_a_sweep
from lab.views.review import sentences_on, short_frame

_MOST_ROWS = 2000  # more would stall the page
_MOST_LABELS = 12


def logs_exhibit(measurements: Sequence[Measurement]) -> Exhibit:
    """A comparison if they hold one, or else what they hold."""
    try:
        if len({m.label for m in measurements}) <= _MOST_LABELS:
            return review_exhibit(review_of(measurements, None))
    except InputError:
        pass
    return rows_exhibit(measurements)


def rows_exhibit(measurements: Sequence[Measurement]) -> Exhibit:
    blocks: list[Block] = [
        draw_view(measurements, live=False),
        cliffs_block(measurements),
        _rows(measurements, unfolded=True),
    ]
    return Exhibit(blocks, measurements)


def review_exhibit(review: Review) -> Exhibit:
    matchings, measurements = review.matchings[:_MOST_LABELS], review.measurements
    blocks: list[Block] = [prose(review.guess and f"Caution: {review.guess}.", "caution"), *notices(measurements)]
    if more := len(review.matchings) - len(matchings):
        blocks.append(prose(f"{more:,} more labels are compared in the CSV and the Markdown only.", "caution"))
    for matching in matchings:
        blocks.append(prose(" ".join(sentences_on(matching))))
        if matching.cases:
            blocks.append(_folded_table("Speed-ups", short_frame(matching), unfolded=True))
        if lone := unmatched_names(matching):
            blocks.append(_folded_table("Unmatched cases", pd.DataFrame({"case": lone}), unfolded=True))
    named = _named_by_side(matchings[0]) if len(matchings) == 1 else measurements
    if review.of_logs and has_a_sweep(named):
        blocks += [draw_view(named, live=False), cliffs_block(named)]
    elif timed := [matching for matching in matchings if any(case.speedup for case in matching.cases)]:
        blocks.append(draw_speedups(timed))
    return Exhibit([*blocks, _rows(measurements, unfolded=False)], measurements)


def _named_by_side(matching: Matching) -> list[Measurement]:
    """So that several logs of one side make one curve."""
    return [
        dataclasses.replace(m, label=f"{name}: {m.label}" if "label" in matching.varying else name)
        for name, side in zip(side_names(matching), matching.sides, strict=True)
        for m in side
    ]


def _rows(measurements: Sequence[Measurement], unfolded: bool) -> Block:
    return _folded_table("Rows", to_frame(measurements).drop(columns="source"), unfolded)


def _folded_table(title: str, frame: pd.DataFrame, unfolded: bool) -> Block:
    cut = f", of which the first {_MOST_ROWS:,} are shown" * (len(frame) > _MOST_ROWS)
    return folded(f"{title} ({len(frame):,}{cut})", table(frame.head(_MOST_ROWS)), unfolded)
