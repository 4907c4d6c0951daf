"""What the panels share: buttons that work in a thread, Cancel, and a plot that grows as the points arrive."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import ipywidgets as widgets

from lab import gpu
from lab.bench import survey
from lab.bench.progress import Progress
from lab.bench.request import Request, make_request
from lab.bench.sweep import run_sweep
from lab.errors import LabError
from lab.gpu.facts import DeviceFacts
from lab.gpu.hardware import unusable_gpu_notice
from lab.results.measurement import Measurement, drift_notice, wrong_notice
from lab.views.facets import Facet, measured_facets
from lab.views.figure import draw
from lab.views.parts import CAUTION, ERROR, button, note
from lab.views.plot_widget import PlotWidget

_REDRAW_S = 0.7  # faster than this stalls the page
# A software device shares its cores with the browser, so drawing is rarer there, and gets a pause to itself.
_SOFTWARE_REDRAW_S, _SOFTWARE_PAUSE_S = 2.5, 0.5


class SweepControls(Protocol):
    def settings(self) -> dict[str, Any]:
        """As arguments of `lab.sweep`."""

    def lock(self, locked: bool) -> None: ...

    def refresh(self) -> None: ...


class _Cancelled(Exception):
    pass


class LivePanel(widgets.VBox):
    def __init__(self, make_controls: Callable[[DeviceFacts, Callable[[str | None], None]], SweepControls]) -> None:
        """`make_controls` gets a listener, which hears None when the settings can be run, and otherwise why not."""
        super().__init__()
        self.measurements: list[Measurement] = []
        self.beside: list[Facet] = []
        self.refusal: str | None = None  # why the settings cannot be run
        self.cancelled = threading.Event()
        self._planned_n: list[int] = []
        self._thread: threading.Thread | None = None
        self._running = False
        self.run_button = button("Run", self.start, button_style="primary")
        self.cancel_button = button("Cancel", self.cancelled.set)
        self.starters = [self.run_button]
        self.bar = widgets.FloatProgress(max=1, layout={"width": "200px"})
        self.status, self.problem, self.outcome = widgets.HTML(), widgets.HTML(), widgets.HTML()
        self.plot = PlotWidget()
        self.controls: SweepControls | None = None
        self.top: list[Any] = []
        try:
            facts = survey.default_facts()
            self.controls = make_controls(facts, self._on_settings)
        except LabError as error:
            self.refusal = f"Nothing can run live: {error}"
            self.problem.value = note(self.refusal, ERROR)
            return
        heading = note(f"Live on {facts.name}{', a software device' * facts.software}", "font-weight: 600")
        self.top = [widgets.HTML(heading + note(unusable_gpu_notice(gpu.all_facts()) or "", CAUTION)), self.controls]

    def lay_out(self, *children: widgets.Widget) -> None:
        self.children = [*self.top, *children]
        if self.controls:
            self.controls.refresh()

    def start(self, work: Callable[[dict[str, Any]], str] | None = None) -> None:
        """`work` gets the settings and returns its last words. The default is a sweep."""
        if self._running or self.refusal or not self.controls:
            return
        self._set_running(True)
        self.cancelled.clear()
        arguments = (work or self._sweep, self.controls.settings())
        self._thread = threading.Thread(target=self._guard, args=arguments, daemon=True)
        self._thread.start()

    def wait(self) -> None:
        try:
            while self._thread and self._thread.is_alive():
                self._thread.join(0.1)
        except KeyboardInterrupt:  # which stops a cell, but not its threads
            self.cancelled.set()
            raise

    def redraw(self) -> None:
        facets = measured_facets(list(self.measurements), live=True, planned_n=self._planned_n) + self.beside
        self.plot.show(draw(facets) if facets else None)

    def begin_curves(self, request: Request) -> None:
        """The last run stays on show until the next has a point to replace it with."""
        self.measurements, self._planned_n = [], [problem.n for problem in request.problems]

    def _on_settings(self, problem: str | None) -> None:
        self.refusal, self.problem.value = problem, note(problem or "", ERROR)
        # They stay enabled: the click that leaves a corrected field would otherwise be lost.
        for starter in self.starters:
            starter.disabled = self._running

    def _set_running(self, running: bool) -> None:
        self._running, self.cancel_button.disabled = running, not running
        if self.controls:
            self.controls.lock(running)

    def _guard(self, work: Callable[[dict[str, Any]], str], settings: dict[str, Any]) -> None:
        """A button's thread has no cell to print in, so whatever happens must end up in a widget."""
        started, failure = time.monotonic(), ""
        self.outcome.value = ""
        try:
            self.status.value = note(f"Done: {work(settings)} in {time.monotonic() - started:.0f} s")
            self.bar.value = 1
        except _Cancelled:
            self.status.value = note("Cancelled; the finished points are kept")
        except Exception as error:
            self.status.value = note("Stopped")
            failure = str(error) if isinstance(error, LabError) else f"a fault in the lab: {error!r}"
        try:
            self.outcome.value = note(failure, ERROR) + _remarks(self.measurements)
            self.redraw()
        finally:
            self._set_running(False)

    def _sweep(self, settings: dict[str, Any]) -> str:
        request = make_request(**settings)
        self.measurements = run_sweep(request, _SweepProgress(self, request))
        return f"{len(request.problems)} points"


class PanelProgress(Progress):
    def __init__(self, panel: LivePanel) -> None:
        self.panel, self._stage = panel, ""

    def stage(self, name: str, done: int, total: int) -> None:
        self._stage = f"{name}: {done} of {total}"
        self.panel.bar.value, self.panel.status.value = done / max(total, 1), note(self._stage)
        if done < total:
            self.checkpoint()

    def detail(self, text: str) -> None:
        self.panel.status.value = note(f"{self._stage}; {text}")

    def checkpoint(self) -> None:
        if self.panel.cancelled.is_set():
            raise _Cancelled


class _SweepProgress(PanelProgress):
    def __init__(self, panel: LivePanel, request: Request) -> None:
        super().__init__(panel)
        self._request = request
        self._drawn_at: float | None = None
        software = gpu.default_facts().software
        self._redraw_s, self._pause_s = (_SOFTWARE_REDRAW_S, _SOFTWARE_PAUSE_S) if software else (_REDRAW_S, 0.0)

    def measured(self, measurements: Sequence[Measurement]) -> None:
        if self._drawn_at is None:
            self.panel.begin_curves(self._request)
        self.panel.measurements += measurements
        # Drawn here, between points, so that building a figure never competes with a sample.
        if self._drawn_at is None or time.monotonic() - self._drawn_at > self._redraw_s:
            self.panel.redraw()
            self.panel.cancelled.wait(self._pause_s)
            self._drawn_at = time.monotonic()


def _remarks(measurements: Sequence[Measurement]) -> str:
    drift = drift_notice(measurements)
    return note(wrong_notice(measurements) or "", ERROR) + note(f"Caution: {drift}." * bool(drift), CAUTION)
