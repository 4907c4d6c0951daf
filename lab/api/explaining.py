"""Why a point takes the time that it does, and how each of the four changes works."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from lab.analysis.axes import axis_of
from lab.analysis.cliffs import find_cliffs, unseen_steps
from lab.analysis.grouping import any_logged, told_apart
from lab.analysis.passes import passes_frame
from lab.analysis.published import PUBLISHED
from lab.api.measuring import measure
from lab.api.results import Results
from lab.api.showing import Shown
from lab.errors import InputError, one_of
from lab.spec import COLUMNS, Record
from lab.spec.stacks import STACK_COLUMNS
from lab.tools.requests import make_request
from lab.views.exhibits.change import change_exhibit, change_text
from lab.views.exhibits.exhibit import Exhibit
from lab.views.exhibits.point import point_exhibit, point_text

_MOST_POINTS = 8
_OF_A_POINT: tuple[str, ...] = (
    *COLUMNS,
    "path",
    "variant",
    "accumulate",
    "activations",
    "cache",
    "tile",
    "ggml",
    "backend",
    "tuning",
    "weights",
)
_OF_A_POINT += ("splits", *STACK_COLUMNS)


class Explanation(Shown):
    """`explain` gives this. `str` gives its words, and a notebook shows its figures too."""

    def __init__(self, _text: str, _exhibit: Exhibit, _along: str = "n") -> None:
        self._text, self._shown, self._along = _text, _exhibit, _along

    def to_frame(self) -> pd.DataFrame:
        """Gives a row for each pass of each point: its time, workgroups, registers and shared memory."""
        frames = [
            passes_frame(r).assign(label=r.label, n=r.problem.n).set_index(["label", "n"]).reset_index()
            for r in self._shown.records
            if r.plan.passes
        ]
        sizes = [r.problem.size(self._along) for r in self._shown.records for _ in r.plan.passes]
        return pd.concat(frames, ignore_index=True).assign(**{self._along: sizes}) if frames else pd.DataFrame()

    def __repr__(self) -> str:
        return self._text

    def _exhibit(self) -> Exhibit:
        return self._shown


def explain(subject: Results | str | None = None, /, *, along: str | None = None, **point: Any) -> Explanation:
    """Explains points of some results, as `select` finds them, or else a point measured now, or else a change.

    explain(results, label="before", n=129)
    explain(type="q4_K", m=4096, k=4096, n=129, variant="before")
    explain("pad_n")
    """

    if isinstance(subject, Results):
        chosen = {(m.key, m.label) for m in subject.select(**point)._require_some()}
        among = told_apart(subject._records)
        points = [shown for r, shown in zip(subject._records, among, strict=True) if (r.key, r.label) in chosen]
        along = axis_of(among, along)
        if len(points) > _MOST_POINTS:
            points = _feet_of_steps(points, among, along) or points
        return _of_points(points, among, subject._live, along)
    if isinstance(subject, str) and not point:
        name = one_of("change", subject, PUBLISHED)
        return Explanation(change_text(name), change_exhibit(name))
    if subject is not None or "n" not in point:
        raise InputError('explain takes results and which point, or type, m, k and n, or a change such as "pad_n"')
    request = make_request(**{one_of("argument", name, _OF_A_POINT): value for name, value in point.items()})
    _require_few(len(request))
    measured = told_apart(measure(request, None, False, False)._records)
    return _of_points(measured, measured, True, axis_of(measured, along))


def _feet_of_steps(points: Sequence[Record], among: Sequence[Record], along: str) -> list[Record]:
    """Of too many points, those are worth explaining that follow a cliff, or a new row or column of tiles."""
    steps = [cliff for cliff in find_cliffs(among, along) if cliff.slower] + unseen_steps(among, along)
    feet = {step.right.key for step in steps}
    found = [point for point in points if point.key in feet]
    return found if len(found) <= _MOST_POINTS else []


def _of_points(points: Sequence[Record], among: Sequence[Record], live: bool, along: str) -> Explanation:
    if any_logged(points):
        raise InputError("a log's row has no plan to explain; replay its case, and explain that")
    _require_few(len(points), along)
    text = "\n\n".join(point_text(m, among, along) for m in points)
    return Explanation(text, sum((point_exhibit(m, among, live, along) for m in points), Exhibit()), along)


def _require_few(count: int, along: str = "n") -> None:
    if count > _MOST_POINTS:
        remedy = f"name {'a' if along == 'k' else 'an'} {along}, and a label"
        raise InputError(f"that is {count:,} points, and explain takes up to {_MOST_POINTS}; {remedy}")
