"""Try an edit of one of the lab's shaders against the original."""

import contextlib
import os
import re
from pathlib import Path
from typing import Any

from lab.api.measuring import Sizes
from lab.api.results import Results
from lab.api.session import default_session
from lab.api.showing import Shown
from lab.errors import InputError, seconds
from lab.files import FileName, as_path
from lab.kernels.planner import path_name
from lab.run.progress import ProgressBar
from lab.spec import Request
from lab.tools.defaults import default_shape
from lab.tools.workbench import outcome, trial
from lab.tools.workbench.editable import original_source, shader_file, trial_request, usual_n, usual_settings
from lab.tools.workbench.files import read_source, write_copy
from lab.views.exhibits.exhibit import Exhibit
from lab.views.exhibits.trial import trial_exhibit

_FILE_NAME = re.compile(r"[^\n#;{}]+")  # no shader is one line without any of these


class Trial(Shown):
    """`Workbench.run` gives this. `status` is "right", "not fully tried", "wrong", "does not compile" or "stopped"."""

    def __init__(self, _trial: outcome.Trial) -> None:
        self._trial = _trial
        self.status = _trial.status
        self.errors = [(one.file, one.line, one.message) for one in _trial.diagnostics]
        self.unreached = list(_trial.unreached)
        self.results = Results(_trial.records, _live=True)

    def __repr__(self) -> str:
        return self._trial.summary

    def _exhibit(self) -> Exhibit:
        return trial_exhibit(self._trial)


class Workbench:
    """It holds one shader file and a problem that runs it. What is left out is chosen to suit them."""

    def __init__(
        self,
        shader: str,
        *,
        type: str | None = None,
        m: int | None = None,
        k: int | None = None,
        n: Sizes | None = None,
        path: str | None = None,
        time_limit: float = trial.TIME_LIMIT_S,
    ) -> None:
        seconds("time_limit", time_limit)
        self._file, self._time_limit_s = shader_file(shader), time_limit
        self.original = original_source(self._file)
        usual = usual_settings(self._file, default_session().facts) | default_shape(default_session())
        usual["n"] = usual_n(path_name(usual["path"] if path is None else path))
        given = {"type": type, "m": m, "k": k, "n": n, "path": path}
        self._settings: dict[str, Any] = usual | {name: value for name, value in given.items() if value is not None}
        self._settings["n"] = sorted({problem.n for problem in self._request(self.original).problems})

    def run(self, source: str | os.PathLike[str]) -> Trial:
        """Compiles, checks and times an edit: its text, or the file that holds it."""
        if not isinstance(source, str) or _FILE_NAME.fullmatch(source):
            source = read_source(as_path(source))
        with contextlib.closing(ProgressBar()) as progress:
            return Trial(trial.run_trial(default_session(), self._request(source), self._time_limit_s, progress))

    def copy_to(self, file: FileName) -> Path:
        """Writes the original to a new file."""
        write_copy(as_path(file), self.original)
        return as_path(file)

    def copy_to_cell(self) -> None:
        """Adds a cell below that holds the original and runs it. The cell's line numbers are the shader's."""
        from IPython.core.getipython import get_ipython

        if (shell := get_ipython()) is None:
            raise InputError("there is no notebook to add a cell to; use copy_to with a file's name")
        names = [name for name, value in shell.user_ns.items() if value is self and not name.startswith("_")]
        shell.set_next_input(f'{names[0] if names else f"lab.{self!r}"}.run(r"""{self.original}""")')

    def __repr__(self) -> str:
        settings = self._settings | {"time_limit": self._time_limit_s}
        return f"Workbench({self._file!r}, {', '.join(f'{name}={value!r}' for name, value in settings.items())})"

    def _request(self, source: str) -> Request:
        return trial_request(self._file, source, default_session().facts, **self._settings)
