"""The workbench for a tree of llama.cpp: edit one of ggml's shaders, and Run races it against the unedited build."""

from typing import Any

from lab.errors import LabError
from lab.files import as_path
from lab.spec.variant import EDITED
from lab.tools.checkouts.edits import patch_of
from lab.tools.checkouts.trial import run_tree_trials
from lab.tools.workbench.files import write_patch
from lab.views.panels.parts import ERROR, note
from lab.views.panels.runs import Task
from lab.views.panels.tree_controls import TreeControls
from lab.views.panels.trials import TrialsPanel, trials_task


class TreePanel(TrialsPanel):
    controls: TreeControls | None

    def make_controls(self) -> TreeControls:
        return TreeControls(self.session.facts, self.editor_keys)

    def start(self, task_of: Any = None) -> bool:
        if self.controls and not (self.closed or self.cycle.job):  # it may have changed on disk
            self.controls.read_the_tree()
        return super().start(task_of)

    def task(self, settings: dict[str, Any]) -> Task:
        assert self.controls
        race = self.controls.race()
        subject = f"an edit of {race.original.name}"
        return trials_task(subject, lambda job: run_tree_trials(self.session, race, job))

    def save(self) -> None:
        assert self.controls
        try:
            race, path = self.controls.race(), as_path(self.controls.patch.value.strip())
            write_patch(path, patch_of(race.original, race.edits[EDITED]))
            self.controls.said.value = note(f"Saved {path}")
        except LabError as error:
            self.controls.said.value = note(str(error), ERROR)
