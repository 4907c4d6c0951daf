"""A panel's life cycle, in the kernel and with no widget: at most one job at work, and one run on show.

A job ends once, by finishing, failing or being cancelled. From then on it can change nothing. So Cancel need not wait
for a driver that is busy: the job's thread is left to find out at its next report, and to unwind by itself.
"""

import datetime
import enum
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from lab.errors import LabError
from lab.plurals import counted
from lab.run.progress import WAITING, Progress
from lab.spec import Problem, Record
from lab.spec.record import cautioned
from lab.store.results import in_order
from lab.tools.workbench.outcome import Trial

_REDRAW_S = 0.7  # faster than this stalls the page
# A software device shares its cores with the browser, so drawing is rarer there, and gets a pause to itself.
_SOFTWARE_REDRAW_S, _SOFTWARE_PAUSE_S = 2.5, 0.5


class State(enum.Enum):
    RUNNING = "running"
    DONE = "done"
    CANCELLED = "was cancelled"
    STOPPED = "stopped"


@dataclass(frozen=True)
class Run:
    """This is what one press of Run has given so far."""

    number: int
    started: str  # local time
    subject: str
    settings: dict[str, Any]
    fingerprint: str  # of all that the controls said
    records: Sequence[Record] = ()
    trials: Sequence[Trial] = ()
    extent: str = ""  # how far its points have got, until they are all in
    state: State = State.RUNNING
    restored: bool = False
    planned: Sequence[Problem] = ()

    def ended(self, state: State) -> "Run":
        if not self.extent:
            return replace(self, state=State.DONE)
        records = in_order(cautioned(self.records, f"This sweep {state.value} after {self.extent}"))
        return replace(self, records=records, state=state)


class Task(NamedTuple):
    subject: str
    work: Callable[["Job"], str]  # gives its last words
    kept_if_cancelled: str = ""  # by a task that shows no run


class Ending(NamedTuple):
    words: str
    failure: str | None = None


class Watcher(Protocol):
    """Each is called with the life cycle's lock held."""

    def on_start(self) -> None: ...

    def on_progress(self, text: str, share: float) -> None: ...

    def on_show(self, is_new: bool) -> None: ...

    def on_end(self, ending: Ending) -> None: ...


class _Over(Exception):
    pass


class LifeCycle:
    def __init__(self, watcher: Watcher, software: bool) -> None:
        self.watcher, self.software, self.lock = watcher, software, threading.RLock()
        self.shown: Run | None = None
        self.job: Job | None = None
        self._count, self._threads = 0, list[threading.Thread]()

    def start(self, task: Task, settings: dict[str, Any], fingerprint: str) -> None:
        with self.lock:
            assert not self.job
            self._count = max(self._count, self.shown.number if self.shown else 0) + (not task.kept_if_cancelled)
            started = datetime.datetime.now().isoformat(" ", "minutes")
            self.job = job = Job(self, task, Run(self._count, started, task.subject, settings, fingerprint))
            self.watcher.on_start()
            thread = threading.Thread(target=self._work, args=(job,), name="a panel's job", daemon=True)
            self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
            thread.start()

    def cancel(self) -> None:
        with self.lock:
            if job := self.job:
                kept = job.task.kept_if_cancelled or ("what had finished is kept" if job.has_shown else "")
                self._end(
                    job,
                    State.CANCELLED,
                    Ending(f"Cancelled; {kept}" if kept else "Cancelled before anything had finished"),
                )

    def wait(self) -> None:
        """Waits for the threads of cancelled jobs too."""
        try:
            while thread := next(filter(threading.Thread.is_alive, self._threads), None):
                thread.join(0.1)
        except KeyboardInterrupt:  # which stops a cell, but not its threads
            self.cancel()
            raise

    def _work(self, job: "Job") -> None:
        """A button's thread has no cell to print in, so whatever happens must end up with the watcher."""
        started = time.monotonic()
        try:
            self._end(job, State.DONE, Ending(f"Done: {job.task.work(job)} in {time.monotonic() - started:.0f} s"))
        except _Over:
            pass
        except Exception as error:
            self._end(job, State.STOPPED, Ending("Stopped", failure_text(error)))

    def _end(self, job: "Job", state: State, ending: Ending) -> None:
        with self.lock:
            if job is self.job:
                job.over.set()
                self.job = None
                if job.has_shown:
                    self.shown = job.run.ended(state)
                self.watcher.on_end(ending)


class Job(Progress):
    """The last run stays on show until this one has something to replace it with."""

    def __init__(self, cycle: LifeCycle, task: Task, run: Run) -> None:
        self.task, self.run, self.has_shown, self.over = task, run, False, threading.Event()
        self._cycle, self._stage, self._done, self._total = cycle, "", 0, 0
        self._redraw_s, self._pause_s = (_SOFTWARE_REDRAW_S, _SOFTWARE_PAUSE_S) if cycle.software else (_REDRAW_S, 0.0)
        self._drawn_at, self._points = 0.0, 0

    def stage(self, name: str, done: int, total: int) -> None:
        self._stage, self._done, self._total = f"{name}: {done} of {total}" if total > 1 else name, done, total
        self.detail("")

    def detail(self, text: str) -> None:
        with self._cycle.lock:
            self.checkpoint()
            self._cycle.watcher.on_progress(
                f"{self._stage}; {text}" if text else self._stage, self._done / max(self._total, 1)
            )

    def waiting(self, first_time: bool) -> None:
        self.stage(WAITING, 0, 1)

    def checkpoint(self) -> None:
        if self.over.is_set():
            raise _Over

    def measured(self, records: Sequence[Record]) -> None:
        self._points += 1
        left = self._total - self._done - 1
        extent = f"{self._points:,} of {counted(self._points + left, 'point')}" if left else ""
        # Drawn here, between points, so that building a figure never competes with a sample.
        is_due = not self.has_shown or time.monotonic() - self._drawn_at > self._redraw_s
        self.give(replace(self.run, records=[*self.run.records, *records], extent=extent), is_due)
        if is_due:
            self.over.wait(self._pause_s)
            self._drawn_at = time.monotonic()

    def give(self, run: Run, draw_it: bool = False) -> None:
        """What is given last is drawn when the job ends."""
        with self._cycle.lock:
            self.checkpoint()
            is_new, self.has_shown = not self.has_shown, True
            self.run = self._cycle.shown = run
            if is_new or draw_it:
                self._cycle.watcher.on_show(is_new)


def failure_text(error: Exception) -> str:
    return str(error) if isinstance(error, LabError) else f"a fault in the lab: {error!r}"
