"""What every panel is: controls, buttons and an exhibit, which show the state of its life cycle and nothing else."""

import time
import weakref
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from lab import gpu
from lab.errors import LabError
from lab.gpu.hardware import unusable_gpu_notice
from lab.run.session import Session
from lab.spec import Record
from lab.views.exhibits.exhibit import Exhibit, prose
from lab.views.panels.controls import Controls, Values, put_values, values_of
from lab.views.panels.memory import Memory
from lab.views.panels.parts import CAUTION, ERROR, button, note, row
from lab.views.panels.runs import Ending, LifeCycle, Run, State, Task, failure_text
from lab.views.panels.taking import Taking
from lab.views.widgets import cells
from lab.views.widgets.exhibit import ExhibitWidget
from lab.views.widgets.linked import close_all

_SAVE_EVERY_S = 5.0

_open_panels: weakref.WeakSet["LivePanel"] = weakref.WeakSet()


def _cancel_all() -> None:
    for panel in list(_open_panels):
        panel.cancel()


class LivePanel(widgets.VBox):
    """A subclass gives its controls, says what Run does in `task`, and how a run looks in `exhibit`."""

    needs_a_device, keeps_its_run, run_text, reset_text = True, True, "Run", "Reset"
    reveals = True  # scrolls to a run's first figure

    def __init__(self, name: str, open_session: Callable[[], Session], earlier: "LivePanel | None" = None) -> None:
        """It starts as `earlier` was left, or else as the last panel of its cell was."""
        super().__init__()
        self.name, self.closed, self.has_run, self._is_ready = name, False, False, False
        self.refusal: str | None = None  # why the settings cannot be run
        self.failure: str | None = None  # why the last run stopped
        self.views: dict[str, Any] = {}  # the widgets that choose how a run looks
        self.display, self.memory = ExhibitWidget(), Memory(name, cells.cell_id())
        self.run_button = self.button(self.run_text, self.start, button_style="primary")
        self.cancel_button = button("Cancel", self.cancel)
        self.reset_button = self.button(
            self.reset_text, self.reset, tooltip="Clear the run, and put the controls back as they began"
        )
        self.starters = [self.run_button]
        self.bar = widgets.FloatProgress(max=1, layout={"width": "110px"})
        self.status, self.problem, self.outcome, self.caption = (widgets.HTML() for _ in range(4))
        self.taking = Taking(name, self.display, self.exhibit, self.markdown)
        self.controls: Controls | None = None
        top = self._open(open_session)
        self.cycle = LifeCycle(self, bool(self.needs_a_device and self.controls and self.session.facts.software))
        choosers = self.set_up()
        buttons = row(
            [*self.starters, self.cancel_button, self.reset_button, self.bar, self.status, self.taking.row]
        ).add_class("lab-buttons")
        self.children = [*top, buttons, self.problem, self.outcome, self.caption, *choosers, self.taking, self.display]
        self.add_class("lab-panel")
        self._saved_at, self._usual = 0.0, self._values()
        self.memory.on_trouble = lambda notice: setattr(self.outcome, "value", note(notice, CAUTION))
        self.restore(earlier)
        self._is_ready = True
        for view in self.views.values():
            view.observe(self._on_view_chosen, "value")
        self.display.on_view(self._send_again)
        self._judge()
        self.redraw()
        _open_panels.add(self)
        cells.adopt(self.close)
        cells.on_interrupt(_cancel_all)

    def make_controls(self) -> Controls:
        raise NotImplementedError

    def set_up(self) -> list[widgets.Widget]:
        """Gives the widgets that go above the exhibit. There may be no device, and then no controls."""
        return []

    def task(self, settings: dict[str, Any]) -> Task:
        """Takes all that it needs of the controls now, since they may change while its work unwinds."""
        raise NotImplementedError

    def exhibit(self) -> Exhibit:
        raise NotImplementedError

    def markdown(self) -> str:
        """Gives the run on show for a pull request. It is asked only if that has records."""
        raise NotImplementedError

    @property
    def shown(self) -> Run | None:
        return self.cycle.shown

    @property
    def records(self) -> list[Record]:
        return list(self.shown.records) if self.shown else []

    @property
    def is_live(self) -> bool:
        """A run that was restored is a recording like any other."""
        return not (self.shown and self.shown.restored)

    def button(self, text: str, pressed: Callable[[], object], **options: Any) -> Any:
        """What it does sees all that was typed before the press."""
        return button(text, lambda: self.display.once_caught_up(pressed), **options)

    def start(self, task_of: Callable[[dict[str, Any]], Task] | None = None) -> bool:
        with self.cycle.lock:
            if self.closed or self.cycle.job or not self.controls:
                return False
            self.controls.refresh()  # a file that was missing may be there now
            if self.refusal:
                return False
            settings = self.controls.settings()
            self.cycle.start((task_of or self.task)(settings), settings, self.controls.fingerprint())
            return True

    def cancel(self) -> None:
        self.cycle.cancel()

    def wait(self) -> None:
        self.cycle.wait()

    def reset(self) -> None:
        with self.cycle.lock:
            self.cancel()
            self.cycle.shown, self.failure, self.bar.value = None, None, 0
            self.status.value = self.outcome.value = ""
            self._put(self._usual)
            self.memory.save_run(None)
            self.on_show(is_new=False)

    def restore(self, earlier: "LivePanel | None") -> None:
        values = earlier._values() if earlier else self.memory.load("controls", Values, dict)
        self.cycle.shown = earlier.shown if earlier else self.memory.load_run()
        self._put(values or {})
        if self.controls:
            self.controls.restore(self.memory, earlier and earlier.controls)
        more = self.controls and self.controls.has_more_than_values()
        if not earlier and (self.shown or more or self._values() != self._usual):
            self.status.value = note("Restored as you left it")

    def close(self) -> None:
        """Stops all its work."""
        if not self.closed:
            self.cancel()
            self.closed = True
            self.memory.close()
            _open_panels.discard(self)
            parts = [*self.children, *self.views.values(), self.layout]
            super().close()
            for part in parts:
                close_all(part)

    def __del__(self) -> None:
        """ipywidgets holds it until it is closed, so this comes only as Python exits, when closing could fail."""

    def redraw(self) -> None:
        with self.cycle.lock:  # or a click's older exhibit could land on top of a run's last one
            if not self._is_ready:
                return
            try:
                exhibit = self.exhibit()
            except Exception as error:
                exhibit = Exhibit([prose(f"This cannot be drawn: {failure_text(error)}", "error")])
            self.display.show(exhibit, settled=not self.cycle.job)
            self.taking.offer(exhibit, has_markdown=bool(self.records), busy=bool(self.cycle.job))
            self._write_caption()

    def on_start(self) -> None:
        self.has_run, self.failure, self.outcome.value, self.bar.value = True, None, "", 0
        self.status.value = note("Starting")
        self._judge()

    def on_progress(self, text: str, share: float) -> None:
        self.bar.value, self.status.value = share, note(text)

    def on_show(self, is_new: bool) -> None:
        self.redraw()
        if is_new and self.reveals:
            self.display.reveal("start")
        if self.cycle.job and time.monotonic() - self._saved_at > _SAVE_EVERY_S:
            self._save_run()

    def on_end(self, ending: Ending) -> None:
        self.failure, self.outcome.value = ending.failure, note(ending.failure or "", ERROR)
        self.redraw()
        self._save_run()
        self.bar.value = 1 if ending.words.startswith("Done") else self.bar.value
        self.status.value = note(ending.words)
        self._judge()

    def on_settings(self) -> None:
        """The controls have changed, or have been judged again."""

    def _open(self, open_session: Callable[[], Session]) -> list[widgets.Widget]:
        heading = ""
        try:
            if self.needs_a_device:
                self.session = open_session()
                facts = self.session.facts
                heading = note(
                    f"Live on {facts.name}{', a software device' if facts.software else ''}", "font-weight: 600"
                )
                heading += note(unusable_gpu_notice(gpu.all_facts()) or "", CAUTION)
            self.controls = self.make_controls()
        except LabError as error:
            self.refusal = f"Nothing can run live: {error}"
            self.problem.value = note(self.refusal, ERROR)
            return []
        self.controls.on_change = self._on_judged
        return [widgets.HTML(heading), self.controls]

    def _judge(self) -> None:
        self.cancel_button.disabled = not self.cycle.job
        if self.controls:
            self.controls.lock(bool(self.cycle.job))

    def _on_judged(self, refusal: str | None) -> None:
        if not self._is_ready:
            return
        self.refusal, self.problem.value = refusal, note(refusal or "", ERROR)
        # A refusal leaves them enabled: the click that leaves a corrected field would otherwise be lost.
        for one in (*self.starters, self.reset_button):
            one.disabled = bool(self.cycle.job)
        self._write_caption()
        self._remember()
        self.on_settings()

    def _on_view_chosen(self, change: object) -> None:
        self._remember()
        self.redraw()

    def _write_caption(self) -> None:
        run = self.shown
        changed = run and self.controls and not self.cycle.job and run.fingerprint != self.controls.fingerprint()
        self.caption.value = (
            note(_caption(run) + (" The controls have changed since." if changed else "")) if run else ""
        )

    def _values(self) -> Values:
        return values_of(self.views | (self.controls.remembered if self.controls else {}))

    def _put(self, values: Values) -> None:
        put_values(self.views | (self.controls.remembered if self.controls else {}), values)

    def _remember(self) -> None:
        """A panel that was never touched leaves no file."""
        values = self._values()
        if self.controls and values != getattr(self, "_remembered", None if self.shown else self._usual):
            self._remembered = values
            self.memory.save("controls", lambda: values)

    def _save_run(self) -> None:
        if self.keeps_its_run and self.shown and not self.shown.restored:
            self.memory.save_run(self.shown)
            self._remember()
        self._saved_at = time.monotonic()

    def _send_again(self) -> None:
        """A page that loads during a run misses what changes between its asking for the state and its listening."""
        if self.has_run:
            moving = [self.bar, self.status, self.problem, self.outcome, self.caption, self.display.link]
            moving += [
                *self.starters,
                self.cancel_button,
                self.reset_button,
                *self.views.values(),
                *self.taking.buttons,
            ]
            with self.cycle.lock:
                for one in moving:
                    one.send_state()
                for one in self.controls.lockable if self.controls else ():
                    one.send_state("disabled")


def _caption(run: Run) -> str:
    when = f"kept from {run.started}" if run.restored else f"started at {run.started[-5:]}"
    extent = (
        f" It has {run.extent} so far." if run.state is State.RUNNING else f" It {run.state.value} after {run.extent}."
    )
    stop = "" if run.subject.endswith("…") else "."
    return f"On show is run {run.number}, {when}: {run.subject}{stop}{extent if run.extent else ''}"
