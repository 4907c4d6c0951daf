"""A panel whose Run is a sweep: its figure grows as the points arrive, and a click on one explains it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import ipywidgets as widgets

from lab.analysis.grouping import told_apart
from lab.errors import InputError
from lab.plurals import counted
from lab.spec import Record
from lab.tools.refine import sweep_and_refine
from lab.tools.requests import make_request
from lab.views.exhibits.cliffs import cliffs_block
from lab.views.exhibits.exhibit import Block, Exhibit, notices, prose
from lab.views.exhibits.point import point_exhibit
from lab.views.panels.live import LivePanel, PointsProgress
from lab.views.panels.parts import checkbox, field, note, row
from lab.views.plots.choice import draw_view
from lab.views.plots.curves import draw
from lab.views.plots.facets import MEASURES, measured_facets, published_facet
from lab.views.plots.roofline import draw_rooflines
from lab.views.plots.style import Figure


class SweepPanel(LivePanel):
    view, lists_cliffs, selected = "curves", False, ""
    recorded_points: Sequence[Record] = ()  # shown beside the live ones
    published_change: str | None = None  # likewise
    _planned_n: Sequence[int] = ()  # empty once the sweep is whole

    def set_up(self, *choosers: widgets.Widget) -> list[widgets.Widget]:
        self.measure = field(widgets.Dropdown, "show", 150, options=[(m.title, y) for y, m in MEASURES.items()])
        self.log_n = checkbox("log n")
        for one in (self.measure, self.log_n):
            one.observe(lambda change: self.redraw(), "value")
        self.display.on_click(self.select)
        axes = [] if self.view == "roofline" else [self.measure, self.log_n] if self.lists_cliffs else [self.measure]
        return [row([*axes, *choosers, widgets.HTML(note("Click a point to explain it."))])]

    def select(self, key: str) -> None:
        self.selected = key
        self.redraw()

    def work(self, settings: dict[str, Any]) -> str:
        request = make_request(**settings)

        def begin() -> None:
            self._planned_n = [problem.n for problem in request.problems]

        self.records, self._planned_n = sweep_and_refine(self.session, request, PointsProgress(self, begin), None), []
        return counted(len({record.problem for record in self.records}), "point")

    def exhibit(self) -> Exhibit:
        live, recorded = self.records, list(self.recorded_points)
        blocks: list[Block] = []
        try:
            blocks += filter(None, [self._figure(live, recorded)])
        except InputError as error:
            blocks.append(prose(str(error), "error"))
        blocks += [*notices(live), *self._explanation(live, recorded).blocks]
        if self.lists_cliffs and not self._planned_n:
            blocks += [cliffs_block(live, "Cliffs of the live run"), cliffs_block(recorded, "Cliffs of the recording")]
        return Exhibit(blocks, [*live, *recorded])

    def _figure(self, live: list[Record], recorded: list[Record]) -> Figure | None:
        y = self.measure.value
        if self.view == "roofline":
            return draw_rooflines([(live, True), (recorded, False)])
        if self.view != "curves":
            return draw_view(live, True, self.view, y) if live else None
        facets = measured_facets(live, True, self._planned_n, y) + measured_facets(recorded, False, y=y)
        facets += [published_facet(self.published_change, y)] if self.published_change else []
        return draw([dataclasses.replace(facet, x_log=self.log_n.value) for facet in facets]) if facets else None

    def _explanation(self, live: list[Record], recorded: list[Record]) -> Exhibit:
        for shown, is_live in ((told_apart(live), True), (told_apart(recorded), False)) if self.selected else ():
            if points := [r for r in shown if r.key in self.selected.split()]:
                among = [] if is_live and self._planned_n else shown
                return sum((point_exhibit(point, among, is_live) for point in points), Exhibit())
        return Exhibit()
