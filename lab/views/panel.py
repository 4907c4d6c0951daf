"""The cliffs panel: a live sweep before and after, with recorded and published figures to lay beside it."""

import ipywidgets as widgets

from lab.bench.defaults import default_sweep
from lab.results.published import PUBLISHED
from lab.results.store import read_measurements, recorded_files
from lab.views.controls import Controls
from lab.views.facets import measured_facets, published_facet
from lab.views.live_panel import LivePanel
from lab.views.parts import chooser, row


class CliffPanel(LivePanel):
    def __init__(self) -> None:
        super().__init__(lambda facts, on_change: Controls(facts, default_sweep(), on_change))
        files = [file for file in recorded_files() if not file.stem.startswith("race")]
        self.recorded = chooser("recorded", {f"{file.stem} ({file.parent.name})": file for file in files})
        self.published = chooser("published", {f"{name} (PR {p.pull_request})": name for name, p in PUBLISHED.items()})
        for one in (self.recorded, self.published):
            one.observe(lambda change: self._choose_beside(), "value")
        beside = row([widgets.HTML("Lay beside the live curves:"), self.recorded, self.published])
        running = row([self.run_button, self.cancel_button, self.bar, self.status])
        self.lay_out(running, self.problem, self.outcome, beside, self.plot)

    def _choose_beside(self) -> None:
        file, optimization = self.recorded.value, self.published.value
        self.beside = measured_facets(read_measurements(file), live=False) if file else []
        self.beside += [published_facet(optimization)] if optimization else []
        self.redraw()
