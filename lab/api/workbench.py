"""Try edits of the lab's shaders or of ggml's, and other tiles and splits, against the original."""

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from lab.analysis.compare import joined_frame
from lab.api.checkouts import given_case
from lab.api.measuring import Build, Pairs, Sizes
from lab.api.results import Results
from lab.api.session import default_session
from lab.api.showing import Shown
from lab.errors import InputError, seconds, shown
from lab.files import FileName, as_path
from lab.gpu.sources import shader_files
from lab.kernels.planner import path_name
from lab.run.checkouts.checkout import Checkout, as_checkout
from lab.run.checkouts.snapshot import Snapshot, snapshot_of
from lab.run.progress import Progress, ProgressBar
from lab.spec import Request
from lab.spec.variant import EDITED, Edit
from lab.tools.checkouts import edits
from lab.tools.checkouts.trial import TreeRace, run_tree_trials, way_of_a_trial
from lab.tools.defaults import default_shape
from lab.tools.workbench import candidates, outcome, trial
from lab.tools.workbench.candidates import make_choices, make_edit, original_source, shader_file
from lab.tools.workbench.editable import trial_request, usual_n, usual_settings
from lab.tools.workbench.files import read_files, read_source, texts_in, write_copy, write_patch
from lab.views.exhibits.exhibit import Exhibit
from lab.views.exhibits.trial import trials_exhibit
from lab.views.trials import trials_text

if TYPE_CHECKING:
    import plotly.graph_objects as go

_FILE_NAME = re.compile(r"[^\n#;{}]+")  # no shader is one line without any of these

Source: TypeAlias = str | os.PathLike[str] | Checkout | Mapping[str, str | os.PathLike[str]]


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
        self.status, self.nmse, self.diff = _trial.status, _trial.nmse, _trial.diff
        self.errors = [(one.file, one.line, one.message) for one in _trial.diagnostics]
        self.unreached = [line for lines in _trial.unreached.values() for line in lines]
        self.results = Results(_trial.records, _live=True)

    def to_markdown(self) -> str:
        """Gives the verdict, the figures, the diff, the device and the command, for a pull request."""
        return trials_text([self._trial], "markdown")

    def save_patch(self, file: FileName) -> Path:
        """Writes `diff` for `git apply`. It replaces an earlier patch, and no other kind of file."""
        write_patch(as_path(file), self.diff)
        return as_path(file)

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
    """It holds one shader file and the problems that run it. What is left out is chosen to suit them.

    With `ggml`, the shader is that tree's, and the arguments from `experts` on apply in place of the lab's choices.
    """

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
        ggml: Build | None = None,
        experts: Pairs | None = None,
        b_type: str | None = None,
        fused: str | None = None,
        env: str | None = None,
        prec: str | None = None,
    ) -> None:
        shape = given_case(type=type, m=m, k=k, n=n)
        own = given_case(path=path, tile=tile, accumulate=accumulate, splits=splits, activations=activations)
        own |= {"build_times": build_times} if build_times else {}
        of_ggml = given_case(experts=experts, b_type=b_type, fused=fused, env=env, prec=prec)
        if misplaced := list(of_ggml if ggml is None else own):
            whose = "a tree of ggml; name one with ggml=" if ggml is None else "the lab's own shaders; leave it out"
            raise InputError(f"{misplaced[0]} is for {whose}")
        self._bench = (
            _OwnBench(shader, shape | own, time_limit)
            if ggml is None
            else TreeBench(as_checkout(ggml), shader, shape | of_ggml, time_limit)
        )
        self.original = self._bench.original

    @property
    def originals(self) -> dict[str, str]:
        """Gives the text of each shader that can be edited, by its name."""
        return self._bench.originals()

    def run(self, source: Source | Candidate) -> Trial:
        """Compiles, checks and times an edit: its text, its file, a diff, such texts and files by shader, or a tree."""
        return self.race({EDITED: source}).trials[EDITED]

    def race(self, entries: Mapping[str, Source | Candidate] | Sequence[Source | Candidate]) -> Race:
        """Tries several at once, by their labels. Each is what `run` takes."""
        if isinstance(entries, list | tuple):
            entries = {f"candidate {number}": entry for number, entry in enumerate(entries, 1)}
        if not isinstance(entries, Mapping):
            raise InputError('race takes its candidates by their labels, as in {"mine": text}, or in a list')
        with contextlib.closing(ProgressBar()) as progress:
            return Race(self._bench.race(entries, progress))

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
        settings = ", ".join(f"{name}={value!r}" for name, value in self._bench.settings.items())
        return f"Workbench({self._bench.file!r}, {settings.replace('=Checkout(', '=lab.Checkout(')})"


class _OwnBench:
    def __init__(self, shader: str, given: dict[str, Any], time_limit: float) -> None:
        seconds("time_limit", time_limit)
        self.file, self._time_limit_s = shader_file(shader), time_limit
        self.original = original_source(self.file)
        usual = usual_settings(self.file, default_session().facts) | default_shape(default_session())
        usual["n"] = usual_n(path_name(given.get("path", usual["path"])))
        self._settings: dict[str, Any] = usual | given
        problems = self._request([candidates.Candidate(EDITED)]).problems
        for axis in "mkn":
            sizes = sorted({problem.size(axis) for problem in problems})
            self._settings[axis] = sizes if sizes[1:] or axis == "n" else sizes[0]
        self.settings = self._settings | {"time_limit": self._time_limit_s}

    def originals(self) -> dict[str, str]:
        return {file: original_source(file) for file in shader_files()}

    def race(self, entries: Mapping[str, Source | Candidate], progress: Progress) -> list[outcome.Trial]:
        request = self._request([self._candidate(label, entry) for label, entry in entries.items()])
        return trial.run_trials(default_session(), request, self._time_limit_s, progress)

    def _request(self, entries: Sequence[candidates.Candidate]) -> Request:
        return trial_request(self.file, entries, default_session().facts, **self._settings)

    def _candidate(self, label: str, entry: Source | Candidate) -> candidates.Candidate:
        if not isinstance(entry, Candidate):
            return candidates.Candidate(label, self._edit(entry))
        return candidates.Candidate(label, () if entry._source is None else self._edit(entry._source), entry._choices)

    def _edit(self, source: Source) -> Edit:
        if isinstance(source, Checkout):
            raise InputError("a tree is an edit of ggml's shaders; open the workbench with ggml=")
        if isinstance(source, Mapping):
            return make_edit(_texts_of(source))
        if _names_a_file(source):
            return make_edit(read_files([as_path(source)], self.file)[0])
        return make_edit(texts_in(str(source), "that diff", self.file))


class TreeBench:
    """The original is the tree as it stands now, whatever becomes of it. With no shader, files go by their names."""

    def __init__(self, tree: Checkout, shader: str | None, given: dict[str, Any], time_limit: float) -> None:
        self._snapshot = snapshot_of(tree._tree)
        self._path = None if shader is None else edits.shader_in(self._snapshot, shader)
        self.file, self.original = Path(self._path or "").name, self._snapshot.text(self._path or "")
        self.settings = {"ggml": tree} | given | {"time_limit": time_limit}
        self._way = way_of_a_trial(given.pop("env", None), given.pop("prec", None), time_limit)
        self._case = given

    def originals(self) -> dict[str, str]:
        snapshot = self._snapshot
        return {name: snapshot.text(snapshot.shaders_folder + name) for name in edits.matmul_shaders(snapshot)}

    def race(self, entries: Mapping[str, Source | Candidate], progress: Progress) -> list[outcome.Trial]:
        edited = {label: self._edited(entry) for label, entry in entries.items()}
        return run_tree_trials(default_session(), TreeRace(self._snapshot, edited, self._case, self._way), progress)

    def _edited(self, source: Source | Candidate) -> Snapshot:
        if isinstance(source, Candidate):
            raise InputError("a Candidate sets the lab's own tiles and sums; for ggml, give the edit alone")
        if isinstance(source, Checkout):
            return snapshot_of(source._tree)
        if isinstance(source, Mapping):
            return edits.with_shaders(self._snapshot, _texts_of(source))
        if _names_a_file(source):
            return edits.with_file(self._snapshot, as_path(source), self._path)
        return edits.with_text(self._snapshot, str(source), "that diff", self._path)


def _texts_of(source: Mapping[str, str | os.PathLike[str]]) -> dict[str, str]:
    if not all(isinstance(name, str) for name in source):
        raise InputError(f"an edit of several files has their names as its keys, not {shown(list(source))}")
    return {name: _text_of(one) for name, one in source.items()}


def _names_a_file(source: object) -> bool:
    return not isinstance(source, str) or bool(_FILE_NAME.fullmatch(source))


def _text_of(source: str | os.PathLike[str]) -> str:
    return read_source(as_path(source)) if _names_a_file(source) else str(source)
