"""What the two workbenches share: an editor whose keys run and save, and trials on show."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from lab.plurals import counted
from lab.tools.workbench.outcome import Trial, records_of
from lab.views.exhibits.exhibit import Exhibit
from lab.views.exhibits.trial import trials_exhibit
from lab.views.panels.live import LivePanel
from lab.views.panels.runs import Job, Task
from lab.views.trials import trials_text


class TrialsPanel(LivePanel):
    controls: Any

    @property
    def editor_keys(self) -> dict[str, Callable[[], object]]:
        return {
            "run": lambda: self.display.once_caught_up(self.start),
            "save": lambda: self.display.once_caught_up(self.save),
        }

    def save(self) -> None:
        raise NotImplementedError

    def exhibit(self) -> Exhibit:
        return trials_exhibit(self._trials, self.is_live) if self.shown else Exhibit()

    def markdown(self) -> str:
        return trials_text(self._trials, "markdown")

    def on_settings(self) -> None:
        self.controls.mark(self._trials)

    @property
    def _trials(self) -> Sequence[Trial]:
        return self.shown.trials if self.shown else ()


def trials_task(subject: str, run: Callable[[Job], list[Trial]]) -> Task:
    def work(job: Job) -> str:
        trials = run(job)
        job.give(dataclasses.replace(job.run, records=records_of(trials), trials=trials))
        return counted(len(trials), "trial")

    return Task(subject, work)
