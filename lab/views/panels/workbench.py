"""The workbench panel: edit shaders here or in a watched file, and Run races the candidates against the original."""

import threading
from pathlib import Path
from typing import Any

from lab.errors import FileError, LabError, seconds
from lab.files import as_path, file_errors, write_atomically
from lab.plurals import listed
from lab.tools.compiling import parse_cards
from lab.tools.workbench.files import read_source, write_copy
from lab.tools.workbench.trial import run_trials
from lab.views.panels.parts import ERROR, note
from lab.views.panels.runs import Task
from lab.views.panels.sweep import subject_of
from lab.views.panels.trials import TrialsPanel, trials_task
from lab.views.panels.workbench_controls import WorkbenchControls

_POLL_S = 0.3


class WorkbenchPanel(TrialsPanel):
    controls: WorkbenchControls | None

    def __init__(self, *arguments: Any) -> None:
        self._stop_watching = threading.Event()
        super().__init__(*arguments)

    def make_controls(self) -> WorkbenchControls:
        controls = WorkbenchControls(self.session, self.editor_keys)
        controls.watching.observe(lambda change: self._set_watching(change["new"]), "value")
        return controls

    def task(self, settings: dict[str, Any]) -> Task:
        assert self.controls
        request, time_limit_s = self.controls.request(), seconds("the limit", settings["time_limit"])
        labels = [variant.label for variant in request.variants[1:]]
        subject = f"{listed(labels)} on {settings['path']}, for {subject_of(request.problems)}"
        cards = parse_cards(settings["compile_for"])
        return trials_task(subject, lambda job: run_trials(self.session, request, time_limit_s, job, cards))

    def save(self) -> None:
        """Writes the text on show to its file, unless that would lose what someone else has put there."""
        assert self.controls
        try:
            path = self._file()
            with file_errors("write", path):
                if path.exists() and not self.controls.knows(read_source(path)):
                    raise FileError(f"{path} holds another text, which saving would replace; name a new file")
                write_atomically(path, self.controls.text.encode(errors="replace"))
            self.controls.note_saved(self.controls.text)
            self.controls.said.value = note(f"Saved {path}")
        except LabError as error:
            self.controls.said.value = note(str(error), ERROR)

    def reset(self) -> None:
        if self.controls:
            self.controls.watching.value = False
        super().reset()

    def close(self) -> None:
        self._stop_watching.set()
        super().close()

    def _file(self) -> Path:
        assert self.controls
        if not (name := self.controls.watched.value.strip()):
            raise FileError("name a file first")
        return as_path(name)

    def _set_watching(self, watching: bool) -> None:
        assert self.controls
        self._stop_watching.set()
        self.controls.said.value = ""
        self.controls.refresh()
        if not watching:
            return
        try:
            if not (path := self._file()).exists():
                write_copy(path, self.controls.text)
            if self.controls.would_lose_edit_to(read_source(path)):
                raise FileError(f"{path} exists, and its text would replace the edit in this panel; name a new file")
        except LabError as error:
            self.controls.watching.value = False
            self.controls.said.value = note(str(error), ERROR)
            return
        self._stop_watching = stop = threading.Event()
        threading.Thread(target=self._watch, args=(path, stop), name="a panel's watcher", daemon=True).start()

    def _watch(self, path: Path, stop: threading.Event) -> None:
        """A text is tried once it has been read twice, since an editor can save in several steps."""
        assert self.controls
        tried = seen = None
        while not stop.wait(_POLL_S):
            try:
                earlier, seen = seen, read_source(path)
            except LabError as error:
                self.controls.said.value, tried = note(str(error), ERROR), None
                continue
            with self.cycle.lock:
                if seen == earlier != tried and not (self.cycle.job or stop.is_set()):
                    self.controls.said.value = ""
                    self.controls.take_saved(seen)
                    tried = seen if self.start() else tried
