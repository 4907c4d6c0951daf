"""A race of candidates: each is compiled here and checked in a worker, and those that pass are timed in turns."""

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

from lab import gpu
from lab.errors import CompileError, DeviceError, UnsupportedError, WrongResultError
from lab.gpu.compiler import compile_shader, diagnostics_of
from lab.gpu.sources import constants_by_id
from lab.gpu.spirv import Demands, demands_of
from lab.kernels.planner import make_plan, with_edit
from lab.run.absent import Card, compiler_for
from lab.run.building import build_pipelines
from lab.run.judging import judge_plan
from lab.run.operands import Operands
from lab.run.progress import Progress
from lab.run.reference import Reference
from lab.run.session import Session
from lab.run.sweep import run_sweep
from lab.run.worker import Relay, Worker, WorkerFailure
from lab.spec import DeviceFacts, Kernel, Plan, Record, Request, Variant
from lab.spec.variant import Edit
from lab.tools.compiling import compile_edits
from lab.tools.workbench.blame import with_its_cause
from lab.tools.workbench.cases import Cases, Pair, cases_for
from lab.tools.workbench.changes import Change, changes_of
from lab.tools.workbench.faults import Faults, find_faults
from lab.tools.workbench.outcome import NOT_FULLY_TRIED, RIGHT, Scope, Trial, with_records
from lab.tools.workbench.reach import unreached_lines

TIME_LIMIT_S = 30.0

_Result = TypeVar("_Result")


def run_trials(
    session: Session, request: Request, time_limit_s: float, progress: Progress, cards: Sequence[Card] = ()
) -> list[Trial]:
    """Gives a trial for each variant after the first, which is the original. Each is also compiled for the cards."""
    with contextlib.ExitStack() as held:
        compilers = [held.enter_context(compiler_for(card, progress)) for card in cards]  # which may be missing
        trials = _raced(session, request, time_limit_s, progress)
        return [
            replace(trial, compiled=[compile_edits(compiler, request, candidate) for compiler in compilers])
            if trial.status in (RIGHT, NOT_FULLY_TRIED)
            else trial
            for trial, candidate in zip(trials, request.variants[1:], strict=True)
        ]


def _raced(session: Session, request: Request, time_limit_s: float, progress: Progress) -> list[Trial]:
    original, *candidates = request.variants
    with contextlib.closing(_Sandbox(session, time_limit_s, progress)) as sandbox:
        trials = [_checked(sandbox, candidate, request) for candidate in candidates]
        passed = [
            one for one, trial in zip(candidates, trials, strict=True) if trial.status in (RIGHT, NOT_FULLY_TRIED)
        ]
        if not passed:
            return trials
        try:
            records = sandbox.call(run_sweep, replace(request, sides=(original, *passed)))
        except (WorkerFailure, DeviceError) as failure:
            why = f"while {len(passed)} candidates took turns, {failure}" if passed[1:] else str(failure)
            return [
                replace(trial, failure=why) if one in passed else trial
                for one, trial in zip(candidates, trials, strict=True)
            ]
    edited = {one.label: one for one in passed if one.edit}
    records = [_with_shared_bytes(r, edited[r.label], session.facts) if r.label in edited else r for r in records]
    return [with_records(trial, records) for trial in trials]


class _Sandbox:
    """An edit never runs in this process, since a later run may crash where the first did not."""

    def __init__(self, session: Session, time_limit_s: float, progress: Progress) -> None:
        self.session, self.progress, self._time_limit_s = session, progress, time_limit_s
        self._worker: Worker[Session] | None = None
        self._held = contextlib.ExitStack()

    def call(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        """`work` gets a Session, the arguments and a Progress. After a failure, the next call has a new worker."""
        if not self._worker:
            self._held.enter_context(self.session.turn(self.progress))
            self.progress.stage("Starting a worker", 0, 1)
            self._worker = self._held.enter_context(contextlib.closing(self.session.worker(self.progress)))
            self._worker.time_limit_s = self._time_limit_s
        try:
            return self._worker.call(work, *arguments, Relay())
        except (WorkerFailure, DeviceError):
            self.close()
            raise

    def close(self) -> None:
        self._worker = None
        self._held.close()


def _checked(sandbox: _Sandbox, candidate: Variant, request: Request) -> Trial:
    facts, unedited = sandbox.session.facts, replace(candidate, edit=())
    plans = [make_plan(problem, unedited, facts) for problem in request.problems]
    same_plans = all(plan.passes == make_plan(plan.problem, request.variants[0], facts).passes for plan in plans)
    trial = Trial(candidate.label, candidate.edit, same_code=same_plans)
    if not candidate.edit:  # the sweep checks it, as it does any other variant
        return trial
    sandbox.progress.stage("Compiling" + (f" {candidate.label}" if request.variants[2:] else ""), 0, 1)
    changes = changes_of(candidate.edit)
    try:
        cases = cases_for(candidate, request.problems, changes, facts)
        trial = replace(trial, same_code=not _changed(cases.asked, facts, sandbox.progress) and same_plans)
        trial = sandbox.call(_check, trial, changes, cases)
    except CompileError as error:
        compiles = functools.partial(_compiles, plans[-1])
        return replace(trial, diagnostics=with_its_cause(diagnostics_of(error), trial.edit, changes, compiles))
    except (WorkerFailure, DeviceError) as failure:
        return replace(trial, failure=str(failure))
    if trial.status == "wrong":  # it may have written anywhere
        sandbox.close()
    return trial


def _compiles(plan: Plan, edit: Edit) -> bool:
    try:
        return all(compile_shader(kernel.shader) for kernel in with_edit(plan, edit).kernels)
    except CompileError:
        return False


def _check(session: Session, trial: Trial, changes: Sequence[Change], cases: Cases, progress: Progress) -> Trial:
    with session.turn(progress) as device:
        for done, pair in enumerate(cases.asked):
            progress.stage(f"Checking {trial.label}", done, len(cases.asked))
            if faults := _faults_of(device, pair, progress):
                return replace(trial, faults=faults)
        done, every = 0, [pair for pairs in cases.rounds for pair in pairs]
        for pairs in cases.rounds:
            report = functools.partial(progress.stage, f"Checking {trial.label} at the edges", done, len(every))
            changed, done = _changed(pairs, session.facts, progress), done + len(pairs)
            build_pipelines(session, (k for pair in changed for k in pair.edited.kernels), lambda *_, r=report: r())
            for pair in changed:
                report()
                if error := judge_plan(device, pair.edited).error:
                    failed = f"For {pair.edited.problem} on {pair.edited.path}, {error}."
                    return replace(trial, faults=_faults_of(device, pair, progress), failed_case=failed)
        unreached = {
            file: unreached_lines(device, file, changes, every + cases.asked, progress) for file, _ in trial.edit
        }
    scope = (
        Scope.of([pair.edited for pair in cases.asked + every], cases.types_left_out) if cases.asked + every else None
    )
    return replace(trial, unreached={file: lines for file, lines in unreached.items() if lines}, scope=scope)


def _changed(pairs: Sequence[Pair], facts: DeviceFacts, progress: Progress) -> list[Pair]:
    """Leaves out those that compile to the original's code, and refuses an edit that the device has no room for."""
    shaders = list({kernel.shader: None for pair in pairs for kernels in pair.kernels for kernel in kernels})
    compiled = {}
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        for shader, spirv in zip(shaders, threads.map(compile_shader, shaders), strict=True):
            compiled[shader] = spirv
            progress.checkpoint()
    changed = [pair for pair in pairs if any(compiled[old.shader] != compiled[new.shader] for old, new in pair.kernels)]
    for pair in {tuple(pair.kernels): pair for pair in changed}.values():
        _require_room(pair, facts)
    return changed


def _require_room(pair: Pair, facts: DeviceFacts) -> None:
    """Going over a limit is undefined, and some drivers let it pass."""
    demands = [_demands(edited) for _, edited in pair.kernels]
    shared_bytes = max(_shared_bytes(pair), *(one.shared_bytes for one in demands))
    for what, needed, most in (
        ("bytes of shared memory", shared_bytes, facts.shared_bytes),
        ("threads in a workgroup", max(one.threads for one in demands), facts.max_threads),
    ):
        if needed > most:
            raise CompileError(f"for {_case(pair.edited)} it needs {needed:,} {what}, and {facts.name} has {most:,}")


def _case(plan: Plan) -> str:
    return f"{plan.problem} on {plan.path}" + (f" with a {plan.tiling.tile} tile" if plan.tiling else "")


def _shared_bytes(pair: Pair) -> int:
    """It is the matmul's. The planner's figure also has what a driver reserves, which no SPIR-V shows."""
    old, new = (_demands(plan.matmul.kernel).shared_bytes for plan in pair)
    return pair.original.shared_bytes + new - old


def _demands(kernel: Kernel) -> Demands:
    try:
        return demands_of(compile_shader(kernel.shader), constants_by_id(kernel))
    except UnsupportedError as error:
        raise CompileError(f"{error}; compute it from whole numbers alone") from None


def _with_shared_bytes(record: Record, candidate: Variant, facts: DeviceFacts) -> Record:
    plans = (make_plan(record.problem, one, facts) for one in (replace(candidate, edit=()), candidate))
    shared_bytes = _shared_bytes(Pair(*plans))
    return replace(record, plan=replace(record.plan, shared_bytes=shared_bytes))


def _faults_of(device: "gpu.Device", pair: Pair, progress: Progress) -> Faults | None:
    (original, edited), problem = pair, pair.original.problem
    operands = Operands.random(problem)
    with operands.launcher(device, [original, edited]) as launcher:
        expected = launcher.product(original)
        if error := Reference(problem, operands, [original]).judge(original.precision, expected).error:
            raise WrongResultError(f"the original is itself wrong for {problem} ({error}); run `matmul-lab check`")
        progress.checkpoint()
        return find_faults(edited, launcher.product(edited), expected)
