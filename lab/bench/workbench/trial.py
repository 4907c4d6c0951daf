"""One try of an edit: compile it here, then check and time it in a child process."""

import dataclasses
from dataclasses import dataclass, field

import pandas as pd

from lab.bench import survey
from lab.bench.isolated import ChildFailure, run_isolated
from lab.bench.progress import Progress, sole_use_of_device
from lab.bench.reference import Reference, random_activations
from lab.bench.request import Request
from lab.bench.sweep import run_sweep
from lab.bench.tuning.store import pipeline_hashes
from lab.bench.workbench.faults import Faults, find_faults
from lab.bench.workbench.subjects import original_source, shader_files
from lab.errors import CompileError, DeviceError, WrongResultError
from lab.gpu.compiler import Diagnostic, diagnostics_of
from lab.kernels.launcher import launcher_for, upload_inputs
from lab.kernels.plan import Plan
from lab.kernels.planner import make_plan
from lab.kernels.problem import Problem
from lab.quants.weights import Weights
from lab.results.compare import speedups_frame
from lab.results.measurement import Measurement, wrong_notice

TIME_LIMIT_S = 30.0
_RAGGED_M = 139  # a whole tile and a part of one


@dataclass(frozen=True)
class Trial:
    file: str
    source: str
    diagnostics: list[Diagnostic] = field(default_factory=list)
    faults: Faults | None = None
    failure: str | None = None  # a crash, or the end of its time
    measurements: list[Measurement] = field(default_factory=list)
    same_code: bool = False  # the edit compiles to what the original does

    @property
    def status(self) -> str:
        if self.diagnostics:
            return "does not compile"
        if self.failure:
            return "stopped"
        return "wrong" if self.faults or any(m.error for m in self.measurements) else "right"

    @property
    def summary(self) -> str:
        if self.diagnostics:
            return f"It does not compile: {self.diagnostics[0]}"
        if self.failure:
            return f"It was stopped: {self.failure}. It ran in a process of its own, so nothing else is affected."
        if self.status == "wrong":
            return f"It is wrong, and gets no time. {self.faults or wrong_notice(self.measurements)}"
        if self.same_code:
            return "It is right, and compiles to the same code as the original, so any difference is noise."
        frame = self.speedups()
        verdicts = (
            f"{'the same' if verdict == 'same' else str(verdict)} at n={', '.join(map(str, ns))}"
            for verdict, ns in frame.groupby("verdict", sort=False)["n"]
        )
        return f"It is right. Against the original, it is {'; '.join(verdicts)}."

    def speedups(self) -> pd.DataFrame:
        return speedups_frame(self.measurements) if self.measurements else pd.DataFrame()

    def source_of(self, file: str | None) -> str | None:
        return self.source if file == self.file else original_source(file) if file in shader_files() else None


def run_trial(request: Request, time_limit_s: float, progress: Progress) -> Trial:
    """The edit never runs in this process: a later run may crash where the first did not."""
    original, edited = request.variants
    assert edited.edit
    trial, facts = Trial(*edited.edit), survey.default_facts()
    progress.stage("Compiling", 0, 1)
    before = [pipeline_hashes(*make_plan(problem, original, facts).kernels) for problem in request.problems]
    try:
        after = [pipeline_hashes(*make_plan(problem, edited, facts).kernels) for problem in request.problems]
    except CompileError as error:
        return dataclasses.replace(trial, diagnostics=diagnostics_of(error))
    try:
        faults, measurements = run_isolated(_check_and_time, request, time_limit_s, progress)
    except (ChildFailure, DeviceError) as failure:
        return dataclasses.replace(trial, failure=str(failure))
    return dataclasses.replace(trial, faults=faults, measurements=measurements, same_code=before == after)


def _check_and_time(request: Request, progress: Progress) -> tuple[Faults | None, list[Measurement]]:
    pairs = _pairs_to_check(request)
    for done, (original, edited) in enumerate(pairs):
        progress.stage("Checking", done, len(pairs))
        if faults := _compare(original, edited, progress):
            return faults, []
    return None, run_sweep(request, progress)


def _pairs_to_check(request: Request) -> list[tuple[Plan, Plan]]:
    """Last comes a ragged m on the same kernel, since the user's shape may never reach its edge code."""
    facts, (original, edited) = survey.default_facts(), request.variants
    pairs = [(make_plan(problem, original, facts), make_plan(problem, edited, facts)) for problem in request.problems]
    last = pairs[-1][0]
    ragged = Problem(last.problem.type, _RAGGED_M, last.problem.n, last.problem.k)
    same = dataclasses.replace(original, setup=last.setup)
    if last.tiling:
        same = dataclasses.replace(same, tile=last.tiling.tile, split_k=last.tiling.splits)
    plan = make_plan(ragged, same, facts)
    assert edited.edit
    return [*pairs, (plan, plan.with_edit(*edited.edit))]


def _compare(original: Plan, edited: Plan, progress: Progress) -> Faults | None:
    problem = original.problem
    weights, b = Weights.random(problem.type, problem.m, problem.k), random_activations(problem.n, problem.k)
    with (
        sole_use_of_device(progress) as device,
        upload_inputs(device, problem, weights.blocks, b) as inputs,
        launcher_for(inputs, [original, edited]) as launcher,
    ):
        expected = launcher.product(original)
        if error := Reference([original], weights, b).judge(original, expected).error:
            raise WrongResultError(f"the original is itself wrong for {problem} ({error}); run `matmul-lab check`")
        progress.checkpoint()
        return find_faults(edited, launcher.product(edited), expected)
