"""One try of an edit: compile it here, then check and time it in a worker."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from lab.analysis.compare import speedups_frame
from lab.analysis.notices import wrong_notice
from lab.errors import CompileError, DeviceError, WrongResultError
from lab.gpu.compiler import Diagnostic, diagnostics_of, pipeline_hash
from lab.gpu.sources import shader_files
from lab.kernels.planner import make_plan
from lab.run.operands import Operands
from lab.run.progress import Progress
from lab.run.reference import Reference
from lab.run.session import Session
from lab.run.sweep import run_sweep
from lab.run.worker import Relay, WorkerFailure
from lab.spec import DeviceFacts, Plan, Record, Request
from lab.tools.workbench.editable import original_source
from lab.tools.workbench.faults import Faults, find_faults

TIME_LIMIT_S = 30.0
_RAGGED_M = 139  # a whole tile and a part of one


@dataclass(frozen=True)
class Trial:
    file: str
    source: str
    diagnostics: list[Diagnostic] = field(default_factory=list)
    faults: Faults | None = None
    failure: str | None = None  # a crash, or the end of its time
    records: list[Record] = field(default_factory=list)
    same_code: bool = False  # the edit compiles to what the original does

    @property
    def status(self) -> str:
        if self.diagnostics:
            return "does not compile"
        if self.failure:
            return "stopped"
        return "wrong" if self.faults or any(r.error for r in self.records) else "right"

    @property
    def summary(self) -> str:
        if self.diagnostics:
            return f"It does not compile: {self.diagnostics[0]}"
        if self.failure:
            return f"It was stopped: {self.failure}. It ran in a process of its own, so nothing else is affected."
        if self.status == "wrong":
            return f"It is wrong, and gets no time. {self.faults or wrong_notice(self.records)}"
        if self.same_code:
            return "It is right, and compiles to the same code as the original, so any difference is noise."
        frame = self.speedups()
        verdicts = (
            f"{'the same' if verdict == 'same' else str(verdict)} at n={', '.join(map(str, ns))}"
            for verdict, ns in frame.groupby("verdict", sort=False)["n"]
        )
        return f"It is right. Against the original, it is {'; '.join(verdicts)}."

    def speedups(self) -> pd.DataFrame:
        return speedups_frame(self.records) if self.records else pd.DataFrame()

    def source_of(self, file: str | None) -> str | None:
        return self.source if file == self.file else original_source(file) if file in shader_files() else None


def run_trial(session: Session, request: Request, time_limit_s: float, progress: Progress) -> Trial:
    """The edit never runs in this process: a later run may crash where the first did not."""
    edit = request.variants[1].edit
    assert edit
    trial, pairs = Trial(*edit), _pairs_to_check(request, session.facts)
    progress.stage("Compiling", 0, 1)
    before = [pipeline_hash(kernel) for original, _ in pairs for kernel in original.kernels]
    try:
        after = [pipeline_hash(kernel) for _, edited in pairs for kernel in edited.kernels]
    except CompileError as error:
        return replace(trial, diagnostics=diagnostics_of(error))
    try:
        with session.turn(progress), contextlib.closing(session.worker(progress)) as worker:
            progress.stage("Starting a worker", 0, 1)
            worker.time_limit_s = time_limit_s
            faults, records = worker.call(_check_and_time, request, pairs, Relay())
    except (WorkerFailure, DeviceError) as failure:
        return replace(trial, failure=str(failure))
    return replace(trial, faults=faults, records=records, same_code=before == after)


def _pairs_to_check(request: Request, facts: DeviceFacts) -> list[list[Plan]]:
    """Last comes a ragged m on the same kernel, since the user's shape may never reach its edge code."""
    pairs = [[make_plan(problem, variant, facts) for variant in request.variants] for problem in request.problems]
    last = pairs[-1][0]
    ragged = replace(last.problem, m=_RAGGED_M)
    return [*pairs, [make_plan(ragged, replace(variant, config=last.config), facts) for variant in request.variants]]


def _check_and_time(
    session: Session, request: Request, pairs: Sequence[Sequence[Plan]], progress: Progress
) -> tuple[Faults | None, list[Record]]:
    for done, (original, edited) in enumerate(pairs):
        progress.stage("Checking", done, len(pairs))
        problem, operands = original.problem, Operands.random(original.problem)
        with session.turn(progress) as device, operands.launcher(device, [original, edited]) as launcher:
            expected = launcher.product(original)
            if error := Reference(problem, operands, [original]).judge(original.precision, expected).error:
                raise WrongResultError(f"the original is itself wrong for {problem} ({error}); run `matmul-lab check`")
            progress.checkpoint()
            if faults := find_faults(edited, launcher.product(edited), expected):
                return faults, []
    return None, run_sweep(session, request, progress)
