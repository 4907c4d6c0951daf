"""What a change is worth to a whole model."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from lab.analysis.grouping import any_logged
from lab.analysis.prompts import PromptTimes
from lab.api.measuring import Builds, Names, Sizes, measure
from lab.api.results import Results
from lab.api.session import default_session
from lab.api.showing import Shown, as_plotly
from lab.errors import InputError, LabWarning, one_of
from lab.files import FileName
from lab.quants.models import MICRO_BATCH
from lab.spec import Request
from lab.spec.record import cautioned, cautions_of
from lab.spec.stacks import UNIFORM
from lab.text import printable
from lab.tools.defaults import PROMPTS, default_prompts
from lab.tools.prompts import CACHE, VARIANTS, make_prompts, prompts_request
from lab.views.exhibits.exhibit import Exhibit
from lab.views.exhibits.model import model_exhibit
from lab.views.measurements import prompts_markdown
from lab.views.plots.prompts import draw_prompts, draw_steps
from lab.views.repeating import model_command

if TYPE_CHECKING:
    import plotly.graph_objects as go


_UNCROPPED = "These results lack n=1, so the last layer's feed-forward is counted for every token, which is too much"
_SLOW_IN_SOFTWARE_FLOPS = 1e11  # for one operation of each kind; each is run about 15 times


class ModelResults(Shown):
    """`model` gives this: the time of a model's matmuls for each prompt length."""

    def __init__(self, _times: PromptTimes, _results: Results, _command: Sequence[str] = ()) -> None:
        self._times, self._command = _times, _command
        self.results = _results
        self.not_counted = _times.prompts.model.not_counted
        self.notes = _times.prompts.model.notes

    def to_frame(self) -> pd.DataFrame:
        return self._times.to_frame()

    def by_tensor(self) -> pd.DataFrame:
        return self._times.by_tensor()

    def plot(self, view: str = "prompts") -> "go.Figure":
        """`view` is prompts, or published for each step's speed-up beside llama.cpp's for Phi-3."""
        shown = self._times, self.results._live
        published = one_of("view", view, ("prompts", "published")) == "published"
        return as_plotly(Exhibit([draw_steps([shown]) if published else draw_prompts(*shown)], self._times.records))

    def to_markdown(self) -> str:
        """Gives each prompt's total time, with the device, the builds and the command, for a pull request."""
        return prompts_markdown(self._times, self.to_frame(), self._command)

    def __repr__(self) -> str:
        shown = self.to_frame()[["label", "n", "time_ms", "tokens_per_s", "speedup"]]
        lines = [self._times.title, *self.not_counted, *self.notes, *cautions_of(self._times.records)]
        shown = shown.assign(label=shown["label"].map(printable))
        return "\n".join([*map(printable, lines), shown.to_string(index=False, max_rows=20)])

    def _exhibit(self) -> Exhibit:
        return model_exhibit(self._times, self.results._live)


def model(
    source: FileName,
    *,
    n: Sizes | None = None,
    variant: str | Iterable[str | None] | None = VARIANTS,
    path: Names = "auto",
    cache: str = CACHE,
    micro_batch: int = MICRO_BATCH,
    shrink: int = 1,
    out: FileName | None = None,
    resume: bool = False,
    overwrite: bool = False,
    results: Results | None = None,
    routing: str = UNIFORM,
    ggml: Builds | None = None,
    backend: Names | None = None,
    activations: Names | None = None,
) -> ModelResults:
    """Times the matmuls of a preset or a GGUF file for prompts of n tokens. With `results`, it only adds those up."""
    prompts = make_prompts(source, PROMPTS if n is None else n, micro_batch, shrink, routing)
    if isinstance(results, Results):
        prompts = prompts.with_stacks_of(results._records)
    for sentence in prompts.model.not_counted:
        warnings.warn(sentence, LabWarning, stacklevel=2)
    measured_now = results is None
    if results is None:
        ways = {"variant": variant, "path": path, "cache": cache, "activations": activations}
        request = prompts_request(prompts, ggml=ggml, backend=backend, **ways)
        _warn_if_slow(request)
        results = measure(request, out, resume, overwrite)
    elif not isinstance(results, Results) or out is not None:
        raise InputError("results must come from lab.read, and nothing is then measured or written; leave out `out`")
    elif any_logged(results._records):
        raise InputError("results must be the lab's own measurements, and these come from a log")
    records, measured = results._records, prompts.as_measured(results._records)
    times = PromptTimes(
        measured.covered_by(records) if n is None and not measured_now else measured,
        records if measured == prompts else cautioned(records, _UNCROPPED),
    )
    if measured != prompts:
        warnings.warn(_UNCROPPED, LabWarning, stacklevel=2)
    return ModelResults(times, results, model_command(Path(source).name, shrink, times))


def _warn_if_slow(request: Request) -> None:
    flops = sum(problem.flops for problem in request.problems) * len(request.sides)
    if (session := default_session()).facts.software and flops > _SLOW_IN_SOFTWARE_FLOPS:
        advice = f"shrink={default_prompts(session)['shrink']} (--shrink) makes every m and k smaller"
        warnings.warn(f"this can take hours on a software device; {advice}", LabWarning, stacklevel=3)
