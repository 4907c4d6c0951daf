"""The workbench's controls: a shader, its text, a file to watch, and a problem that runs it."""

import contextlib
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from lab.errors import LabError
from lab.kernels.planner import available_paths
from lab.run.session import Session
from lab.tools.defaults import default_shape
from lab.tools.workbench.editable import editable_files, original_source, trial_request, usual_n, usual_settings
from lab.tools.workbench.trial import TIME_LIMIT_S
from lab.views.panels.controls import Controls
from lab.views.panels.editor import Editor
from lab.views.panels.parts import checkbox, field, note, problem_fields, problem_rows, row

_FIRST_FILE = "types/q4_K.glsl"


class WorkbenchControls(Controls):
    """The settings are arguments of `lab.Workbench`. An edit is kept while another shader is on show."""

    def __init__(self, session: Session, run: Callable[[], object]) -> None:
        usual = usual_settings(_FIRST_FILE, facts := session.facts)
        fields = problem_fields(default_shape(session) | usual) | {
            "shader": field(widgets.Dropdown, "shader", 250, options=editable_files(facts), value=_FIRST_FILE),
            "path": field(widgets.Dropdown, "path", 150, options=available_paths(facts), value=usual["path"]),
            "time_limit": field(widgets.BoundedFloatText, "limit", 130, value=TIME_LIMIT_S, min=1, max=86400),
        }
        self._edits: dict[str, str] = {}
        self._saved: set[str] = set()  # texts that came from a watched file
        self.editor = Editor(self._typed, run)
        self.shows_original = checkbox("show the original")
        self.watched = field(widgets.Text, "file", 290, value=_file_for(_FIRST_FILE))
        self.watching = checkbox("watch it, and run at every save")
        fields["shader"].observe(self._follow_shader, "value")
        fields["path"].observe(self._follow_path, "value")
        self.shows_original.observe(lambda change: self._show(), "value")
        rows = [
            row([fields["shader"], fields["path"], fields["time_limit"], widgets.HTML(note("seconds for one run"))]),
            *problem_rows(fields),
            self.editor,
            row([self.watched, self.watching, self.shows_original]),
        ]
        super().__init__(facts, fields, rows, others=[self.shows_original])
        self._show()

    @property
    def source(self) -> str:
        """This is the text on show."""
        return original_source(self.fields["shader"].value) if self.shows_original.value else self.edit

    @property
    def edit(self) -> str:
        """It need not be on show."""
        file = self.fields["shader"].value
        return self._edits.get(file, original_source(file))

    def would_lose_edit_to(self, text: str) -> bool:
        return self.edit not in {text, original_source(self.fields["shader"].value), *self._saved}

    def replace_source(self, text: str) -> None:
        self._saved.add(text)
        self._edits[self.fields["shader"].value] = text
        self.shows_original.value = False
        self._show()

    def check(self) -> None:
        problem: dict[str, Any] = {name: self.fields[name].value for name in ("type", "m", "k", "n", "path")}
        trial_request(self.fields["shader"].value, self.source, self.facts, **problem)

    def adjust(self) -> None:
        watching = self.watching.value
        self.fields["shader"].disabled = self.locked or watching
        self.watched.disabled = watching
        self.editor.read_only = watching or self.shows_original.value

    def _typed(self, text: str) -> None:
        self._edits[self.fields["shader"].value] = text
        self.editor.error_lines = []

    def _show(self) -> None:
        self.editor.load(self.source)

    def _follow_shader(self, change: dict[str, str]) -> None:
        """The type and the path change only if they must."""
        self.watched.value = _file_for(change["new"])
        self._show()
        try:
            self.check()
        except LabError:
            with contextlib.suppress(LabError):
                for name, value in usual_settings(self.fields["shader"].value, self.facts).items():
                    self.fields[name].value = value

    def _follow_path(self, change: dict[str, str]) -> None:
        if self.fields["n"].value == usual_n(change["old"]):
            self.fields["n"].value = usual_n(change["new"])


def _file_for(shader: str) -> str:
    return f"my-{shader.rpartition('/')[2]}"
