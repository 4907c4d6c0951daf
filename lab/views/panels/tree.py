"""The workbench for a tree of llama.cpp: edit one of ggml's shaders, and Run races it against the unedited build."""

import dataclasses
from typing import Any

from lab.errors import LabError
from lab.files import as_path
from lab.plurals import counted
from lab.spec.variant import EDITED
from lab.tools.checkouts.edits import patch_of
from lab.tools.checkouts.trial import run_tree_trials
from lab.tools.workbench.files import write_patch
from lab.tools.workbench.outcome import records_of
from lab.views.exhibits.exhibit import Exhibit
from lab.views.exhibits.trial import trials_exhibit
from lab.views.panels.live import LivePanel
from lab.views.panels.parts import ERROR, note
from lab.views.panels.runs import Job, Task
from lab.views.panels.tree_controls import TreeControls
from lab.views.trials import trials_text


class TreePanel(LivePanel):
    controls: TreeControls | None

    def make_controls(self) -> TreeControls:
        keys = {
            "run": lambda: self.display.once_caught_up(self.start),
            "save": lambda: self.display.once_caught_up(self.save),
        }
        return TreeControls(keys)

    def start(self, task_of: Any = None) -> bool:
        if self.controls and not (self.closed or self.cycle.job):  # it may have changed on disk
            self.controls.read_the_tree()
        return super().start(task_of)

    def task(self, settings: dict[str, Any]) -> Task:
        assert self.controls
        race = self.controls.race()

        def work(job: Job) -> str:
            trials = run_tree_trials(self.session, race, job)
            job.give(dataclasses.replace(job.run, records=records_of(trials), trials=trials))
            return counted(len(trials), "trial")

        return Task(f"an edit of {race.original.name}", work)

    def exhibit(self) -> Exhibit:
        return trials_exhibit(self.shown.trials, self.is_live) if self.shown else Exhibit()

    def markdown(self) -> str:
        return trials_text(self.shown.trials if self.shown else (), "markdown")

    def on_settings(self) -> None:
        assert self.controls
        self.controls.mark(self.shown.trials if self.shown else ())

    def save(self) -> None:
        assert self.controls
        try:
            race, path = self.controls.race(), as_path(self.controls.patch.value.strip())
            write_patch(path, patch_of(race.original, race.edits[EDITED]))
            self.controls.said.value = note(f"Saved {path}")
        except LabError as error:
            self.controls.said.value = note(str(error), ERROR)
