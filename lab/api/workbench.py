"""Try edits of the lab's shaders, and other tiles and splits, against the original."""

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from lab.analysis.compare import joined_frame
from lab.api.measuring import Sizes
from lab.api.results import Results
from lab.api.session import default_session
from lab.api.showing import Shown
from lab.errors import InputError, seconds, shown
from lab.files import FileName, as_path
from lab.gpu.diffs import diff_of
from lab.gpu.sources import shader_files
from lab.kernels.planner import path_name
from lab.run.progress import ProgressBar
from lab.spec import Request
from lab.spec.variant import EDITED, Edit
from lab.tools.defaults import default_shape
from lab.tools.workbench import candidates, outcome, trial
from lab.tools.workbench.candidates import make_choices, make_edit, original_source, shader_file
from lab.tools.workbench.editable import trial_request, usual_n, usual_settings
from lab.tools.workbench.files import read_files, read_source, texts_in, write_copy
from lab.views.exhibits.exhibit import Exhibit
from lab.views.exhibits.trial import trials_exhibit
from lab.views.trials import trials_text

if TYPE_CHECKING:
    import plotly.graph_objects as go

_FILE_NAME = re.compile(r"[^\n#;{}]+")  # no shader is one line without any of these

Source: TypeAlias = str | os.PathLike[str] | Mapping[str, str | os.PathLike[str]]


class Candidate:
    """This is an entry of a race that has a tile, sums, splits or activations of its own, with or without an edit."""

    def __init__(
        self,
        source: Source | None = None,
        *,
        tile: Any = None,
        accumulate: str | None = None,
        splits: int | None = None,
        activations: str | None = None,
    ) -> None:
        self._source, self._choices = source, make_choices(tile, accumulate, splits, activations)


class Trial(Shown):
    """`Workbench.run` gives this. `status` is "right", "not fully tried", "wrong", "does not compile" or "stopped"."""

    def __init__(self, _trial: outcome.Trial) -> None:
        self._trial = _trial
        self.status, self.nmse, self.diff = _trial.status, _trial.nmse, diff_of(_trial.edit)
        self.errors = [(one.file, one.line, one.message) for one in _trial.diagnostics]
        self.unreached = [line for lines in _trial.unreached.values() for line in lines]
        self.results = Results(_trial.records, _live=True)

    def to_markdown(self) -> str:
        """Gives the verdict, the figures, the diff, the device and the command, for a pull request."""
        return trials_text([self._trial], "markdown")

    def __repr__(self) -> str:
        return self._trial.summary

    def _exhibit(self) -> Exhibit:
        return trials_exhibit([self._trial])


class Race(Shown):
    """`Workbench.race` gives this. The candidates that were right took turns with the original."""

    def __init__(self, _trials: Sequence[outcome.Trial]) -> None:
        self._trials = _trials
        self.trials = {one.label: Trial(one) for one in _trials}
        self.results = Results(outcome.records_of(_trials), _live=True)

    def to_frame(self) -> pd.DataFrame:
        """Gives a row for each timed candidate and shape, as a Comparison does."""
        return joined_frame((one.matching for one in self._trials), with_costs=True)

    def plot(self, *, y: str = "tflops", x: str | None = None) -> "go.Figure":
        if not len(self.results):
            raise InputError("no candidate was right, so there is no time to plot; print the race to see why")
        return self.results.plot(y=y, x=x)

    def to_markdown(self) -> str:
        """Gives the verdicts, the figures, the diffs, the device and the command, for a pull request."""
        return trials_text(self._trials, "markdown")

    def __repr__(self) -> str:
        return trials_text(self._trials, "table")

    def _exhibit(self) -> Exhibit:
        return trials_exhibit(self._trials)


class Workbench:
    """It holds one shader file and the problems that run it. What is left out is chosen to suit them."""

    def __init__(
        self,
        shader: str,
        *,
        type: str | None = None,
        m: Sizes | None = None,
        k: Sizes | None = None,
        n: Sizes | None = None,
        path: str | None = None,
        time_limit: float = trial.TIME_LIMIT_S,
        tile: Any = None,
        accumulate: str | None = None,
        splits: int | None = None,
        build_times: bool = False,
        activations: str | None = None,
    ) -> None:
        seconds("time_limit", time_limit)
        self._file, self._time_limit_s = shader_file(shader), time_limit
        self.original = original_source(self._file)
        usual = usual_settings(self._file, default_session().facts) | default_shape(default_session())
        usual["n"] = usual_n(path_name(usual["path"] if path is None else path))
        given = {"type": type, "m": m, "k": k, "n": n, "path": path, "tile": tile, "accumulate": accumulate}
        given |= {"splits": splits, "build_times": build_times or None, "activations": activations}
        self._settings: dict[str, Any] = usual | {name: value for name, value in given.items() if value is not None}
        problems = self._request([candidates.Candidate(EDITED)]).problems
        for axis in "mkn":  # an iterator would serve only once
            sizes = sorted({problem.size(axis) for problem in problems})
            self._settings[axis] = sizes if sizes[1:] or axis == "n" else sizes[0]

    @property
    def originals(self) -> dict[str, str]:
        """Gives the text of each of the lab's shaders, by its name."""
        return {file: original_source(file) for file in shader_files()}

    def run(self, source: Source | Candidate) -> Trial:
        """Compiles, checks and times an edit: its text, its file, a diff, or such texts and files by shader."""
        return self.race({EDITED: source}).trials[EDITED]

    def race(self, entries: Mapping[str, Source | Candidate] | Sequence[Source | Candidate]) -> Race:
        """Tries several at once, by their labels. Each is what `run` takes."""
        if isinstance(entries, list | tuple):
            entries = {f"candidate {number}": entry for number, entry in enumerate(entries, 1)}
        if not isinstance(entries, Mapping):
            raise InputError('race takes its candidates by their labels, as in {"mine": text}, or in a list')
        request = self._request([self._candidate(label, entry) for label, entry in entries.items()])
        with contextlib.closing(ProgressBar()) as progress:
            return Race(trial.run_trials(default_session(), request, self._time_limit_s, progress))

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

    def _request(self, entries: Sequence[candidates.Candidate]) -> Request:
        return trial_request(self._file, entries, default_session().facts, **self._settings)

    def _candidate(self, label: str, entry: Source | Candidate) -> candidates.Candidate:
        if not isinstance(entry, Candidate):
            return candidates.Candidate(label, self._edit(entry))
        return candidates.Candidate(label, () if entry._source is None else self._edit(entry._source), entry._choices)

    def _edit(self, source: Source) -> Edit:
        if isinstance(source, Mapping):
            if not all(isinstance(name, str) for name in source):
                raise InputError(f"an edit of several files has their names as its keys, not {shown(list(source))}")
            return make_edit({name: _text_of(one) for name, one in source.items()})
        if _names_a_file(source):
            return make_edit(read_files([as_path(source)], self._file)[0])
        return make_edit(texts_in(str(source), "that diff", self._file))


def _names_a_file(source: object) -> bool:
    return not isinstance(source, str) or bool(_FILE_NAME.fullmatch(source))


def _text_of(source: str | os.PathLike[str]) -> str:
    return read_source(as_path(source)) if _names_a_file(source) else str(source)
