"""Two sets of results, or the labels of one, case by case."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from lab.analysis.across import Changes, changes_in
from lab.analysis.compare import Matching, joined_frame
from lab.analysis.noise import Allowance
from lab.analysis.review import Review, geometric_mean, review_of, total_of
from lab.api.results import Results, read
from lab.api.showing import Shown, as_plotly
from lab.errors import InputError, LabWarning, one_of
from lab.files import FileName
from lab.spec import Record
from lab.views.across import changes_parts, long_frame
from lab.views.checkouts import Account
from lab.views.exhibits.checkouts import account_exhibit
from lab.views.exhibits.exhibit import Exhibit, remarks
from lab.views.exhibits.review import review_exhibit
from lab.views.plots.across import draw_across
from lab.views.plots.dots import draw_speedups
from lab.views.review import review_text

if TYPE_CHECKING:
    import plotly.graph_objects as go


Side = Results | Sequence[Results]


class Comparison(Shown):
    """`compare` gives this. Speed-up is the time before over the time after."""

    def __init__(self, _review: Review, _notes: Sequence[str] = ()) -> None:
        self._review, self._notes = _review, list(dict.fromkeys(_notes))

    @property
    def geometric_mean(self) -> float:
        """It is that of the speed-ups."""
        return geometric_mean(self._only_matching()).value

    @property
    def interval(self) -> tuple[float, float]:
        """It is that of the geometric mean, or NaN if a case has none."""
        return geometric_mean(self._only_matching())[1:]

    @property
    def total_us(self) -> tuple[float, float] | None:
        """Gives the time of all the calls before and after, where the performance logger has counted them."""
        return total[:2] if (total := total_of(self._only_matching())) else None

    @property
    def unmatched(self) -> Results:
        """Gives the rows that have no counterpart on the other side."""
        return Results(self._review.unmatched)

    def to_frame(self) -> pd.DataFrame:
        """Gives one row a case, with speedup, low, high and verdict."""
        return joined_frame(self._review.matchings, with_costs=True)

    def to_markdown(self) -> str:
        """Gives the table, the geometric mean, the unmatched cases and where they are from, for a pull request."""
        return review_text(self._review, "markdown")

    def plot(self) -> "go.Figure":
        """Draws each case's speed-up, with its interval."""
        return as_plotly(Exhibit([draw_speedups(self._review.matchings)], self._review.records))

    def __repr__(self) -> str:
        return review_text(self._review, "table")

    def _only_matching(self) -> Matching:
        if len(self._review.matchings) > 1:
            raise InputError(
                "each label or device has a geometric mean of its own; select two labels, and compare those"
            )
        return self._review.matchings[0]

    def _exhibit(self) -> Exhibit:
        return Exhibit(remarks(self._notes)) + review_exhibit(self._review)


class DeviceComparison(Shown):
    """`across` gives this. Each speed-up is of two sides that ran on one device."""

    def __init__(self, _changes: Changes) -> None:
        self._changes, records = _changes, {id(r): r for table in _changes.tables for r in table.records}
        self._account = Account(changes_parts(_changes), list(records.values()))

    def to_frame(self) -> pd.DataFrame:
        """Gives a row for each case on each device. A case is `mixed` if it wins on one and loses on another."""
        return long_frame(self._changes.tables)

    def to_markdown(self) -> str:
        """Gives a table of cases against devices, and where they are from, for a pull request."""
        return self._account.text("markdown")

    def plot(self, label: str | None = None) -> "go.Figure":
        """Draws that table. With several labels beside the baseline, it is the first's unless another is named."""
        tables = {after: table for table in self._changes.tables for _, after in table.sides.values()}
        table = self._changes.tables[0] if label is None else tables[one_of("label", label, tables)]
        return as_plotly(Exhibit([draw_across(table)], table.records))

    def __repr__(self) -> str:
        return self._account.text("table")

    def _exhibit(self) -> Exhibit:
        return Exhibit(list(map(draw_across, self._changes.tables))) + account_exhibit(self._account)


def across(*sources: Results | FileName, baseline: str | None = None, noise: float | None = None) -> DeviceComparison:
    """Compares the labels on each device, and sets the devices side by side. It takes results, files and logs."""
    if not sources:
        raise InputError("across takes results, or the files that people have sent")
    files = [source for source in sources if not isinstance(source, Results)]
    opened = [source for source in sources if isinstance(source, Results)] + ([read(*files)] if files else [])
    once = {(record.key, record.label, record.file if record.log else ""): record for record in _joined(opened)}
    return DeviceComparison(changes_in(list(once.values()), baseline, Allowance(noise)))


def compare(
    before: Side,
    after: Side | None = None,
    *,
    baseline: str | None = None,
    noise: float | None = None,
    control: str | Sequence[str] | None = None,
) -> Comparison:
    """Compares two sides, or each label of one with its baseline. A side may be a list, whose repeats pool."""
    sides = [_results_of(side) for side in ([before] if after is None else [before, after])]
    controls = tuple(control) if isinstance(control, list | tuple) else () if control is None else (control,)
    if not all(isinstance(words, str) for words in controls):
        raise InputError('a control is some words from the names of its cases, such as "q4_K" or "n=512"')
    review = review_of(
        _joined(sides[0]), _joined(sides[1]) if sides[1:] else None, baseline, Allowance(noise, controls)
    )
    if review.guess:
        warnings.warn(review.guess, LabWarning, stacklevel=2)
    return Comparison(review, [note for side in sides for results in side for note in results.notes])


def _results_of(side: object) -> list[Results]:
    several: list[Any] = list(side) if isinstance(side, list | tuple) else [side]
    if not several or not all(isinstance(one, Results) for one in several):
        raise InputError("compare takes results; open a file with lab.read first")
    return several


def _joined(side: list[Results]) -> list[Record]:
    """Results that are there twice count once, or they would pass for proof of low noise."""
    if len(side) == 1:
        return side[0]._records
    distinct = {tuple(r.key for r in results._records): results for results in side}
    return [r for results in distinct.values() for r in results._records]
