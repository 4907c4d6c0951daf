"""A panel whose Run is a sweep: its figure grows as the points arrive, and a click on one explains it."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import ipywidgets as widgets

from lab.analysis.axes import AXES, axis_of, longest_curve
from lab.analysis.grouping import grouped, told_apart
from lab.errors import InputError
from lab.plurals import counted
from lab.spec import COLUMNS, Problem, Record, Request
from lab.spec.problem import varying_columns
from lab.tools.refine import sweep_and_refine
from lab.tools.requests import make_request
from lab.tools.values import sizes_text
from lab.views.exhibits.cliffs import cliffs_block
from lab.views.exhibits.exhibit import Block, Exhibit, notices, prose
from lab.views.exhibits.point import point_exhibit
from lab.views.measurements import measurements_markdown
from lab.views.panels.controls import SweepControls
from lab.views.panels.live import LivePanel
from lab.views.panels.parts import Picker, checkbox, field, row, shortened
from lab.views.panels.runs import Job, State, Task
from lab.views.plots.choice import draw_view, require_few_plots
from lab.views.plots.curves import draw
from lab.views.plots.facets import MEASURES, measured_facets, published_facet, usual_axis
from lab.views.plots.marks import marked
from lab.views.plots.roofline import draw_rooflines
from lab.views.plots.style import Figure

_MOST_EXPLAINED = 4
_OWN_AXES = ("roofline", "error")


class SweepPanel(LivePanel):
    controls: SweepControls | None
    view, lists_cliffs = "curves", False
    selected: frozenset[str] = frozenset()  # the keys of the points that are explained

    def recorded_points(self) -> Sequence[Record]:
        """They are shown beside the live ones."""
        return ()

    def published_change(self) -> str | None:
        return None

    def set_up(self, **choosers: Any) -> list[widgets.Widget]:
        self.measure = field(widgets.Dropdown, "show", 132, 34, options=[(m.title, y) for y, m in MEASURES.items()])
        self.along = field(widgets.Dropdown, "along", 112, 44, options=[("auto", ""), *((axis, axis) for axis in AXES)])
        self.logarithmic = checkbox("log")
        self.views = {"show": self.measure, "along": self.along, "log": self.logarithmic, **choosers}
        hidden = (
            () if self.view == "curves" else ("show", "along", "log") if self.view in _OWN_AXES else ("along", "log")
        )
        self.picker = Picker("explain", "or click a point", self._pick)
        self.display.on_click(self.select)
        if self.controls:
            self.controls.require_drawable = self._require_drawable
        return [row([*(one for name, one in self.views.items() if name not in hidden), self.picker])]

    def select(self, key: str, picked: Problem | None = None) -> None:
        with self.cycle.lock:
            self.selected = frozenset(key.split())
            self.picker.follow(self._choices(), picked or "")
            self.redraw()
        self.display.reveal("point")

    def task(self, settings: dict[str, Any]) -> Task:
        request = make_request(**settings)
        axis = self._axis(request.problems)
        request = dataclasses.replace(request, along=axis) if request.refine and axis in AXES else request
        return Task(subject_of(request.problems), functools.partial(self.sweep, request))

    def sweep(self, request: Request, job: Job) -> str:
        job.run = dataclasses.replace(job.run, planned=request.problems)
        records = sweep_and_refine(self.session, request, job, None)
        job.give(dataclasses.replace(job.run, records=records, extent=""))
        return counted(len({record.problem for record in records}), "point")

    def on_show(self, is_new: bool) -> None:
        if is_new:
            self.selected = frozenset()
        super().on_show(is_new)

    def redraw(self) -> None:
        with self.cycle.lock:
            if not self.cycle.job:  # a list that changed under the pointer could not be chosen from
                self.picker.follow(self._choices(), self.picker.value if self.selected else "")
            super().redraw()

    def markdown(self) -> str:
        return measurements_markdown(self.records, self._along())

    def exhibit(self) -> Exhibit:
        live, recorded = self.records, list(self.recorded_points())
        blocks: list[Block] = []
        try:
            blocks += [marked(figure, self.selected)] if (figure := self._figure(live, recorded)) else []
        except InputError as error:
            blocks.append(prose(str(error), "error"))
        blocks += [*self._explanation(live, recorded).blocks, *notices(live)]
        if self.lists_cliffs:
            partial = prose("A run's cliffs are listed once it is whole, since a gap would pass for one.", "quiet")
            blocks.append(
                partial if self._unfinished() else cliffs_block(live, "Cliffs of this run", along=self._along())
            )
            blocks.append(cliffs_block(recorded, "Cliffs of the recording"))
        return Exhibit(blocks, [*live, *recorded])

    def _unfinished(self) -> Sequence[Problem]:
        """Gives the problems of a run that lacks some, as far as they are known."""
        if not (run := self.shown) or run.state is State.DONE:
            return ()
        return run.planned or [r.problem for r in run.records]

    def _axis(self, problems: Sequence[Problem]) -> str:
        """Unless one is chosen, it is that with the longest curves."""
        usual = usual_axis(problems)
        longest = max(AXES, key=lambda axis: longest_curve(problems, axis))
        return str(self.along.value or (longest if usual == "n" else usual))

    def _along(self) -> str:
        axis = self._axis(self._unfinished() or [r.problem for r in self.records])
        return axis if axis in AXES else "n"

    def _require_drawable(self, request: Request) -> None:
        """What could not be drawn is refused before it is measured."""
        problems = request.problems
        axes = {"types": ["type"], "ablation": [], "error": [], "heatmap": ["m", "n"]}.get(self.view)
        if self.view == "curves":
            require_few_plots(self.view, min(len({one.without(axis) for one in problems}) for axis in COLUMNS))
        elif axes is not None:
            require_few_plots(self.view, len({one.without(*axes) for one in problems}))

    def _figure(self, live: list[Record], recorded: list[Record]) -> Figure | None:
        y, planned = self.measure.value, self._unfinished()
        if self.view == "roofline":
            return draw_rooflines([(live, self.is_live), (recorded, False)])
        if self.view != "curves":
            return draw_view(live, self.is_live, self.view, y) if live else None
        axis = self._axis(planned or [r.problem for r in live])
        require_few_plots(self.view, len({r.problem.without(axis) for r in live}))
        facets = measured_facets(live, self.is_live, planned, y, axis) + measured_facets(recorded, False, y=y)
        facets += [published_facet(change, y)] if (change := self.published_change()) else []
        return draw([dataclasses.replace(facet, x_log=self.logarithmic.value) for facet in facets]) if facets else None

    def _choices(self) -> dict[str, Problem]:
        problems = list(grouped(self.records or self.recorded_points(), lambda r: r.problem))
        told = {"n", *varying_columns(problems)}
        return {" ".join(one.terms(told)): one for one in sorted(problems, key=lambda one: one.order)}

    def _pick(self, problem: Problem | str) -> None:
        points = [r for r in self.records or self.recorded_points() if r.problem == problem]
        self.select(" ".join(r.key for r in points[:_MOST_EXPLAINED]), points[0].problem if points else None)

    def _explanation(self, live: list[Record], recorded: list[Record]) -> Exhibit:
        for shown, is_own in ((told_apart(live), True), (told_apart(recorded), False)) if self.selected else ():
            if points := [r for r in shown if r.key in self.selected]:
                among = [] if is_own and self._unfinished() else shown
                along = self._along() if is_own else axis_of(shown)
                return sum((point_exhibit(point, among, is_own and self.is_live, along) for point in points), Exhibit())
        return Exhibit()


def subject_of(problems: Sequence[Problem]) -> str:
    parts = [",".join(dict.fromkeys(problem.type for problem in problems))]
    parts += [",".join(stacks)] if (stacks := dict.fromkeys(str(one.stack) for one in problems if one.stack)) else []
    parts += [f"{axis}={sizes_text(problem.size(axis) for problem in problems)}" for axis in "mkn"]
    return ", ".join(map(shortened, parts))
