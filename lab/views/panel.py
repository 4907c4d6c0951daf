"""The cliffs panel: controls, Run and Cancel, and a plot that grows as the points arrive."""

import threading
import time
from collections.abc import Sequence
from typing import Any

import ipywidgets as widgets

from lab import gpu
from lab.bench import survey
from lab.bench.defaults import default_sweep
from lab.bench.progress import Progress
from lab.bench.request import Request, make_request
from lab.bench.sweep import run_sweep
from lab.errors import LabError
from lab.gpu.hardware import unusable_gpu_notice
from lab.results.measurement import Measurement, drift_notice
from lab.results.published import PUBLISHED
from lab.results.store import read_measurements, recorded_files
from lab.views.controls import Controls, note, row
from lab.views.facets import Facet, measured_facets, published_facet
from lab.views.figure import draw
from lab.views.plot_widget import PlotWidget

_REDRAW_S = 0.7  # faster than this stalls the page
# A software device shares its cores with the browser, so drawing is rarer there, and gets a pause to itself.
_SOFTWARE_REDRAW_S, _SOFTWARE_PAUSE_S = 2.5, 0.5
_ERROR = "color: var(--jp-error-color1, #c00); font-weight: 600"
_CAUTION = "color: var(--jp-warn-color0, #a50)"


class _Cancelled(Exception):
    pass


class CliffPanel(widgets.VBox):
    def __init__(self) -> None:
        self.measurements: list[Measurement] = []
        self._planned_n: list[int] = []
        self._beside: list[Facet] = []
        self._thread: threading.Thread | None = None
        self._running = False
        self.refusal: str | None = None  # why the settings cannot be run
        self.cancelled = threading.Event()
        self.run_button = widgets.Button(
            description="Run", button_style="primary", disabled=True, layout={"width": "90px"}
        )
        self.cancel_button = widgets.Button(description="Cancel", disabled=True, layout={"width": "90px"})
        self.bar = widgets.FloatProgress(max=1, layout={"width": "200px"})
        self.status, self.problem, self.outcome = widgets.HTML(), widgets.HTML(), widgets.HTML()
        self.recorded = _chooser("recorded", {f"{file.stem} ({file.parent.name})": file for file in recorded_files()})
        self.published = _chooser("published", {f"{name} (PR {p.pull_request})": name for name, p in PUBLISHED.items()})
        self.plot = PlotWidget()
        self.controls: Controls | None = None
        top = self._open_device()
        self.run_button.on_click(lambda button: self.start())
        self.cancel_button.on_click(lambda button: self.cancelled.set())
        for chooser in (self.recorded, self.published):
            chooser.observe(lambda change: self._choose_beside(), "value")
        beside = row([widgets.HTML("Lay beside the live curves:"), self.recorded, self.published])
        running = row([self.run_button, self.cancel_button, self.bar, self.status])
        super().__init__([*top, running, self.problem, self.outcome, beside, self.plot])

    def start(self) -> None:
        if self._running or self.refusal or not self.controls:
            return
        self._set_running(True)
        self.cancelled.clear()
        self._thread = threading.Thread(target=self._sweep, args=(self.controls.settings(),), daemon=True)
        self._thread.start()

    def wait(self) -> None:
        try:
            while self._thread and self._thread.is_alive():
                self._thread.join(0.1)
        except KeyboardInterrupt:  # which stops a cell, but not its threads
            self.cancelled.set()
            raise

    def redraw(self) -> None:
        facets = measured_facets(list(self.measurements), live=True, planned_n=self._planned_n) + self._beside
        self.plot.show(draw(facets) if facets else None)

    def _open_device(self) -> list[widgets.Widget]:
        try:
            facts = survey.default_facts()
            self.controls = Controls(facts, default_sweep(), self._on_settings)
        except LabError as error:
            self.refusal = f"Nothing can run live: {error}"
            self.problem.value = note(self.refusal, _ERROR)
            return []
        self.controls.refresh()
        heading = note(f"Live on {facts.name}{', a software device' * facts.software}", "font-weight: 600")
        return [widgets.HTML(heading + note(unusable_gpu_notice(gpu.all_facts()) or "", _CAUTION)), self.controls]

    def _on_settings(self, problem: str | None) -> None:
        self.refusal, self.problem.value = problem, note(problem or "", _ERROR)
        # Run stays enabled: the click that leaves a corrected field would otherwise be lost.
        self.run_button.disabled = self._running

    def _set_running(self, running: bool) -> None:
        self._running, self.cancel_button.disabled = running, not running
        if self.controls:
            self.controls.lock(running)

    def _choose_beside(self) -> None:
        file, optimization = self.recorded.value, self.published.value
        self._beside = measured_facets(read_measurements(file), live=False) if file else []
        self._beside += [published_facet(optimization)] if optimization else []
        self.redraw()

    def _sweep(self, settings: dict[str, Any]) -> None:
        """A button's thread has no cell to print in, so whatever happens must end up in a widget."""
        started, failure = time.monotonic(), ""
        self.outcome.value = ""
        try:
            request = make_request(**settings)
            self.measurements = run_sweep(request, _PanelProgress(self, request))
            self.status.value = note(f"Done: {len(request.problems)} points in {time.monotonic() - started:.0f} s")
        except _Cancelled:
            self.status.value = note("Cancelled; the finished points are kept")
        except Exception as error:
            self.status.value = note("Stopped")
            failure = str(error) if isinstance(error, LabError) else f"a fault in the lab: {error!r}"
        try:
            self.outcome.value = note(failure, _ERROR) + _remarks(self.measurements)
            self.redraw()
        finally:
            self._set_running(False)

    def begin_curves(self, request: Request) -> None:
        """The last run stays on show until the next has a point to replace it with."""
        self.measurements, self._planned_n = [], [problem.n for problem in request.problems]


class _PanelProgress(Progress):
    def __init__(self, panel: CliffPanel, request: Request) -> None:
        self._panel, self._request = panel, request
        self._drawn_at: float | None = None
        software = gpu.default_facts().software
        self._redraw_s, self._pause_s = (_SOFTWARE_REDRAW_S, _SOFTWARE_PAUSE_S) if software else (_REDRAW_S, 0.0)

    def stage(self, name: str, done: int, total: int) -> None:
        self._panel.bar.value = done / max(total, 1)
        self._panel.status.value = note(f"{name}: {done} of {total}")
        if done < total:
            self.checkpoint()

    def measured(self, measurements: Sequence[Measurement]) -> None:
        if self._drawn_at is None:
            self._panel.begin_curves(self._request)
        self._panel.measurements += measurements
        # Drawn here, between points, so that building a figure never competes with a sample.
        if self._drawn_at is None or time.monotonic() - self._drawn_at > self._redraw_s:
            self._panel.redraw()
            self._panel.cancelled.wait(self._pause_s)
            self._drawn_at = time.monotonic()

    def checkpoint(self) -> None:
        if self._panel.cancelled.is_set():
            raise _Cancelled


def _chooser(description: str, options: dict[str, Any]) -> Any:
    return widgets.Dropdown(
        description=description, options=[("none", None), *options.items()], layout={"width": "max-content"}
    )


def _remarks(measurements: Sequence[Measurement]) -> str:
    wrong = [m for m in measurements if m.error]
    drift = drift_notice(measurements)
    first = wrong and f"{wrong[0].label} at n={wrong[0].problem['n']}: {wrong[0].error}"
    return note(f"{len(wrong)} wrong and not timed; the first is {first}" * bool(wrong), _ERROR) + note(
        f"Caution: {drift}." * bool(drift), _CAUTION
    )
