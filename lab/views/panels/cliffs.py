"""The cliffs panel: a live sweep before and after, with recorded and published figures to lay beside it."""

from typing import Any

from lab.analysis.published import PUBLISHED
from lab.store.results import read_records, recorded_files
from lab.views.panels.cliff_controls import CliffControls
from lab.views.panels.parts import chooser
from lab.views.panels.sweep import SweepPanel

_CURVES = ("cliffs", "steps", "pair", "f16")  # the other recordings have dozens of shapes


class CliffPanel(SweepPanel):
    lists_cliffs = True

    def make_controls(self) -> CliffControls:
        return CliffControls(self.session)

    def set_up(self, *choosers: Any) -> list[Any]:
        files = [file for file in recorded_files() if file.stem.startswith(_CURVES)]
        self.recorded = chooser("recorded", {f"{file.stem} ({file.parent.name})": file for file in files})
        self.published = chooser("published", {f"{name} (PR {p.pull_request})": name for name, p in PUBLISHED.items()})
        for one in (self.recorded, self.published):
            one.observe(lambda change: self._choose_beside(), "value")
        return super().set_up(self.recorded, self.published)

    def _choose_beside(self) -> None:
        self.recorded_points = read_records(self.recorded.value) if self.recorded.value else []
        self.published_change = self.published.value
        self.redraw()
