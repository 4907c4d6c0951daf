"""The workbench panel: edit a shader here or in a watched file, and Run tries it against the original."""

import threading
from pathlib import Path
from typing import Any

from lab.errors import FileError, LabError
from lab.files import as_path
from lab.tools.workbench.editable import trial_request
from lab.tools.workbench.files import read_source, write_copy
from lab.tools.workbench.outcome import Trial
from lab.tools.workbench.trial import run_trial
from lab.views.exhibits.exhibit import Exhibit
from lab.views.exhibits.trial import trial_exhibit
from lab.views.panels.live import LivePanel, PanelProgress
from lab.views.panels.parts import ERROR, note
from lab.views.panels.workbench_controls import WorkbenchControls

_POLL_S = 0.3


class WorkbenchPanel(LivePanel):
    controls: WorkbenchControls | None
    trial: Trial | None = None

    def __init__(self, *arguments: Any) -> None:
        self._stop_watching = threading.Event()
        super().__init__(*arguments)

    def make_controls(self) -> WorkbenchControls:
        controls = WorkbenchControls(self.session, self.start)
        controls.watching.observe(lambda change: self._set_watching(change["new"]), "value")
        return controls

    def work(self, settings: dict[str, Any]) -> str:
        assert self.controls
        file, time_limit_s = settings.pop("shader"), settings.pop("time_limit")
        request = trial_request(file, self.controls.source, self.controls.facts, **settings)
        self.trial = trial = run_trial(self.session, request, time_limit_s, PanelProgress(self))
        self.records = trial.records
        if trial.source == self.controls.source:  # else the lines have moved since
            self.controls.editor.error_lines = [one.line for one in trial.diagnostics if one.file == file and one.line]
        return "one trial"

    def exhibit(self) -> Exhibit:
        return trial_exhibit(self.trial) if self.trial else Exhibit()

    def close(self) -> None:
        self._stop_watching.set()
        super().close()

    def _set_watching(self, watching: bool) -> None:
        assert self.controls
        self._stop_watching.set()
        self.controls.refresh()
        if not watching:
            return
        try:
            path = as_path(self.controls.watched.value.strip())
            if not path.exists():
                write_copy(path, self.controls.edit)
            if self.controls.would_lose_edit_to(read_source(path)):
                raise FileError(f"{path} exists, and its text would replace the edit in this panel; name a new file")
        except LabError as error:
            self.controls.watching.value = False
            self.outcome.value = note(str(error), ERROR)
            return
        self._stop_watching = threading.Event()
        threading.Thread(target=self._watch, args=(path, self._stop_watching), daemon=True).start()

    def _watch(self, path: Path, stop: threading.Event) -> None:
        """A text is tried once it has been read twice, since an editor can save in several steps."""
        assert self.controls
        tried = seen = None
        while not stop.wait(_POLL_S):
            try:
                earlier, seen = seen, read_source(path)
            except LabError as error:
                self.outcome.value, tried = note(str(error), ERROR), None
                continue
            if seen == earlier != tried and not self.controls.locked:
                self.controls.replace_source(seen)
                tried = seen if self.start() else tried
