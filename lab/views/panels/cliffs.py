"""The cliffs panel: a live sweep before and after, with recorded and published figures to lay beside it."""

import functools
from collections.abc import Sequence
from typing import Any

from lab.analysis.published import PUBLISHED
from lab.spec import Record
from lab.store.results import read_records, recorded_files
from lab.views.panels.cliff_controls import CliffControls
from lab.views.panels.parts import chooser
from lab.views.panels.sweep import SweepPanel

_CURVES = ("cliffs", "steps", "pair", "f16")  # the other recordings have dozens of shapes
_recording = functools.lru_cache(2)(read_records)


class CliffPanel(SweepPanel):
    lists_cliffs = True

    def make_controls(self) -> CliffControls:
        return CliffControls(self.session)

    def set_up(self, **choosers: Any) -> list[Any]:
        files = [file for file in recorded_files() if file.stem.startswith(_CURVES)]
        self.recorded = chooser("recorded", {f"{file.stem} ({file.parent.name})": file for file in files})
        self.published = chooser("published", {f"{name} (PR {p.pull_request})": name for name, p in PUBLISHED.items()})
        return super().set_up(recorded=self.recorded, published=self.published)

    def recorded_points(self) -> Sequence[Record]:
        return _recording(self.recorded.value) if self.recorded.value else ()

    def published_change(self) -> str | None:
        return str(self.published.value) or None
