"""Logs and comparisons, as a notebook or a report shows them."""

from collections.abc import Sequence

import pandas as pd

from lab.analysis.frames import to_frame
from lab.analysis.noise import Allowance
from lab.analysis.review import Review, named_by_side, review_within, unmatched_names
from lab.analysis.sides import BaselineInDoubt, labels_in_order
from lab.spec import Record
from lab.views.exhibits.cliffs import cliffs_block
from lab.views.exhibits.exhibit import Block, Exhibit, folded, notices, prose, table
from lab.views.plots.choice import draw_view
from lab.views.plots.dots import draw_speedups
from lab.views.plots.logs import has_a_sweep
from lab.views.review import sentences_on, short_frame

_MOST_ROWS = 2000  # more would stall the page
_MOST_LABELS = 12


def logs_exhibit(records: Sequence[Record]) -> Exhibit:
    """Shows a comparison if they hold one, or else what they hold."""
    try:
        review = review_within(records) if len({r.label for r in records}) <= _MOST_LABELS else None
    except BaselineInDoubt as doubt:
        return Exhibit([prose(f"Nothing is compared, since {doubt}.", "caution")]) + rows_exhibit(records)
    return review_exhibit(review) if review else rows_exhibit(records)


def rows_exhibit(records: Sequence[Record]) -> Exhibit:
    shown: list[Block] = [draw_view(records, live=False), cliffs_block(records), _rows(records, unfolded=True)]
    return Exhibit([*notices(records), *shown], records)


def review_exhibit(review: Review) -> Exhibit:
    matchings, records = review.matchings[:_MOST_LABELS], review.records
    blocks: list[Block] = [*notices(records)]
    if more := len(review.matchings) - len(matchings):
        blocks.append(prose(f"{more:,} more labels are compared in the CSV and the Markdown only.", "caution"))
    for matching in matchings:
        blocks.append(prose(" ".join(sentences_on(matching))))
        if matching.cases:
            blocks.append(_folded_table("Speed-ups", short_frame(matching), unfolded=True))
        if lone := unmatched_names(matching):
            blocks.append(_folded_table("Unmatched cases", pd.DataFrame({"case": lone}), unfolded=True))
    named = named_by_side(matchings[0]) if len(matchings) == 1 else records
    # Curves work out their own speed-ups, and know nothing of a baseline, noise or controls that the user has named.
    as_usual = matchings[0].allowance == Allowance() and labels_in_order(named)[0] == named[0].label
    if review.of_logs and as_usual and has_a_sweep(named):
        blocks += [draw_view(named, live=False), cliffs_block(named)]
    elif timed := [matching for matching in matchings if any(case.speedup for case in matching.cases)]:
        blocks.append(draw_speedups(timed))
    return Exhibit([*blocks, _rows([*records, *review.references], unfolded=False)], [*named, *review.references])


def _rows(records: Sequence[Record], unfolded: bool) -> Block:
    return _folded_table("Rows", to_frame(records).drop(columns=["source", "caution"], errors="ignore"), unfolded)


def _folded_table(title: str, frame: pd.DataFrame, unfolded: bool) -> Block:
    cut = f", of which the first {_MOST_ROWS:,} are shown" if len(frame) > _MOST_ROWS else ""
    return folded(f"{title} ({len(frame):,}{cut})", table(frame.head(_MOST_ROWS)), unfolded)
