"""Try edits of the lab's shaders or of ggml's, and other tiles and splits, against the original."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from lab.analysis.compare import joined_frame
from lab.api.benches import Candidate, OwnBench, Source, TreeBench
from lab.api.checkouts import given_case
from lab.api.measuring import Build, Names, Pairs, Sizes
from lab.api.results import Results
from lab.api.showing import Shown
from lab.errors import InputError
from lab.files import FileName, as_path
from lab.run.checkouts.checkout import as_checkout
from lab.run.progress import ProgressBar
from lab.spec.variant import EDITED
from lab.tools.workbench import outcome, trial
from lab.tools.workbench.files import write_copy, write_patch
from lab.views.exhibits.exhibit import Exhibit
from lab.views.exhibits.trial import trials_exhibit
from lab.views.trials import trials_text

if TYPE_CHECKING:
    import plotly.graph_objects as go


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

    With `ggml`, the shader is that tree's, and the arguments `experts` to `prec` apply in place of the lab's choices.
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
        compile_for: Names | None = None,
    ) -> None:
        shape = given_case(type=type, m=m, k=k, n=n)
        own = given_case(path=path, tile=tile, accumulate=accumulate, splits=splits, activations=activations)
        own |= given_case(build_times=build_times or None, compile_for=compile_for)
        of_ggml = given_case(experts=experts, b_type=b_type, fused=fused, env=env, prec=prec)
        if misplaced := list(of_ggml if ggml is None else own):
            whose = "a tree of ggml; name one with ggml=" if ggml is None else "the lab's own shaders; leave it out"
            raise InputError(f"{misplaced[0]} is for {whose}")
        self._bench = (
            OwnBench(shader, shape | own, time_limit)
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
