"""What the panels share: buttons that work in a thread, Cancel, Export, and an exhibit that follows the work."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets as widgets

from lab import gpu
from lab.errors import LabError
from lab.gpu.hardware import unusable_gpu_notice
from lab.plurals import counted
from lab.run.progress import WAITING, Progress
from lab.run.session import Session
from lab.spec import Record
from lab.spec.record import cautioned
from lab.views.exhibits.exhibit import Exhibit
from lab.views.exhibits.widget import ExhibitWidget
from lab.views.panels.controls import Controls
from lab.views.panels.parts import CAUTION, ERROR, button, failure_text, hand_over, note, row
from lab.views.reports.page import render_page

_REDRAW_S = 0.7  # faster than this stalls the page
# A software device shares its cores with the browser, so drawing is rarer there, and gets a pause to itself.
_SOFTWARE_REDRAW_S, _SOFTWARE_PAUSE_S = 2.5, 0.5


class _Cancelled(Exception):
    pass


class LivePanel(widgets.VBox):
    """A subclass gives its controls, says what Run does in `work`, and what is on show in `exhibit`."""

    def __init__(self, name: str, open_session: Callable[[], Session]) -> None:
        super().__init__()
        self.name = name
        self.records: list[Record] = []
        self.refusal: str | None = None  # why the settings cannot be run
        self.failure: str | None = None  # why the last run stopped
        self.unfinished: str | None = None  # how far the points on show have got, while their sweep runs
        self.cancelled = threading.Event()
        self._thread: threading.Thread | None = None
        self._busy, self._drawing = threading.Lock(), threading.Lock()
        self.run_button = button("Run", self.start, button_style="primary")
        self.cancel_button = button("Cancel", self.cancelled.set)
        self.export_button = button("Export", self.export, tooltip="Save what is on show as one HTML page")
        self.starters = [self.run_button]
        self.bar = widgets.FloatProgress(max=1, layout={"width": "160px"})
        self.status, self.problem, self.outcome = widgets.HTML(), widgets.HTML(), widgets.HTML()
        self.display = ExhibitWidget()
        self.controls: Controls | None = None
        top: list[Any] = []
        try:
            self.session = open_session()
            facts, self.controls = self.session.facts, self.make_controls()
        except LabError as error:
            self.refusal = f"Nothing can run live: {error}"
            self.problem.value = note(self.refusal, ERROR)
        else:
            self.controls.on_change = self._on_settings
            heading = note(f"Live on {facts.name}{', a software device' if facts.software else ''}", "font-weight: 600")
            top = [widgets.HTML(heading + note(unusable_gpu_notice(gpu.all_facts()) or "", CAUTION)), self.controls]
        above_the_exhibit = self.set_up()
        running = row([*self.starters, self.cancel_button, self.export_button, self.bar, self.status])
        self.children = [*top, running, self.problem, self.outcome, *above_the_exhibit, self.display]
        if self.controls:
            self.controls.refresh()
        self.redraw()

    @property
    def has_run(self) -> bool:
        return self._thread is not None

    def make_controls(self) -> Controls:
        raise NotImplementedError

    def set_up(self) -> list[widgets.Widget]:
        """Gives the widgets that go above the exhibit. There may be no device, and then no controls."""
        return []

    def work(self, settings: dict[str, Any]) -> str:
        """Returns its last words."""
        raise NotImplementedError

    def exhibit(self) -> Exhibit:
        raise NotImplementedError

    def start(self, work: Callable[[dict[str, Any]], str] | None = None) -> bool:
        if self.refusal or not self.controls or not self._busy.acquire(blocking=False):
            return False
        self.cancelled.clear()
        self._show_running(True)
        arguments = (work or self.work, self.controls.settings())
        self._thread = threading.Thread(target=self._guard, args=arguments, daemon=True)
        self._thread.start()
        return True

    def wait(self) -> None:
        try:
            while self._thread and self._thread.is_alive():
                self._thread.join(0.1)
        except KeyboardInterrupt:  # which stops a cell, but not its threads
            self.cancelled.set()
            raise

    def redraw(self) -> None:
        with self._drawing:  # or a click's older exhibit could land on top of a run's last one
            exhibit = self.exhibit()
            self.display.show(exhibit)
            self.export_button.disabled = bool(self.unfinished) or not (exhibit.records or any(exhibit.blocks))

    def export(self) -> None:
        self.outcome.value = hand_over(self.display, f"{self.name}.html", render_page(self.exhibit()))

    def _on_settings(self, refusal: str | None) -> None:
        self.refusal, self.problem.value = refusal, note(refusal or "", ERROR)
        # They stay enabled: the click that leaves a corrected field would otherwise be lost.
        for starter in self.starters:
            starter.disabled = bool(self.controls and self.controls.locked)

    def _show_running(self, running: bool) -> None:
        assert self.controls
        self.cancel_button.disabled = not running
        self.controls.lock(running)

    def _guard(self, work: Callable[[dict[str, Any]], str], settings: dict[str, Any]) -> None:
        """A button's thread has no cell to print in, so whatever happens must end up in a widget."""
        started, self.failure, self.outcome.value = time.monotonic(), None, ""
        try:
            try:
                last_words = f"Done: {work(settings)} in {time.monotonic() - started:.0f} s"
                self.bar.value, self.unfinished = 1, None
            except _Cancelled:
                last_words = "Cancelled; what had finished is kept"
            finally:
                if self.unfinished:
                    ended = "was cancelled" if self.cancelled.is_set() else "stopped"
                    self.records = cautioned(self.records, f"This sweep {ended} after {self.unfinished}")
                self.unfinished = None
                self.redraw()
        except Exception as error:
            last_words = "Stopped"
            self.failure = failure_text(error)
            self.outcome.value = note(self.failure, ERROR)
        self.status.value = note(last_words)
        try:
            self._show_running(False)
        finally:
            self._busy.release()


class PanelProgress(Progress):
    def __init__(self, panel: LivePanel) -> None:
        self.panel, self._stage = panel, ""

    def stage(self, name: str, done: int, total: int) -> None:
        self._stage = f"{name}: {done} of {total}" if total > 1 else name
        self.panel.bar.value, self.panel.status.value = done / max(total, 1), note(self._stage)
        if done < total:
            self.checkpoint()

    def detail(self, text: str) -> None:
        self.panel.status.value = note(f"{self._stage}; {text}")

    def waiting(self, first_time: bool) -> None:
        self.stage(WAITING, 0, 1)

    def checkpoint(self) -> None:
        if self.panel.cancelled.is_set():
            raise _Cancelled


class PointsProgress(PanelProgress):
    """The last run stays on show until this one has a point to replace it with. `begin` is called then."""

    def __init__(self, panel: LivePanel, begin: Callable[[], None]) -> None:
        super().__init__(panel)
        self._begin = begin
        self._drawn_at: float | None = None
        self._done = self._total = 0  # points, in this stage
        software = panel.session.facts.software
        self._redraw_s, self._pause_s = (_SOFTWARE_REDRAW_S, _SOFTWARE_PAUSE_S) if software else (_REDRAW_S, 0.0)

    def stage(self, name: str, done: int, total: int) -> None:
        self._done, self._total = done, total
        super().stage(name, done, total)

    def measured(self, records: Sequence[Record]) -> None:
        so_far = len({r.problem for r in (*([] if self._drawn_at is None else self.panel.records), *records)})
        self.panel.unfinished = f"{so_far:,} of {counted(so_far + self._total - self._done - 1, 'point')}"
        if self._drawn_at is None:
            self._begin()
        self.panel.records = [*([] if self._drawn_at is None else self.panel.records), *records]
        # Drawn here, between points, so that building a figure never competes with a sample.
        if self._drawn_at is None or time.monotonic() - self._drawn_at > self._redraw_s:
            self.panel.redraw()
            self.panel.cancelled.wait(self._pause_s)
            self._drawn_at = time.monotonic()
