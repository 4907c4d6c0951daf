"""One try of an edit: compile it here, then check and time it in a worker."""

import contextlib
import functools
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from lab import gpu
from lab.errors import CompileError, DeviceError, UnsupportedError, WrongResultError
from lab.gpu.compiler import compile_shader, diagnostics_of
from lab.gpu.sources import constants_by_id
from lab.gpu.spirv import Demands, demands_of
from lab.run.building import build_pipelines
from lab.run.judging import judge_plan
from lab.run.operands import Operands
from lab.run.progress import Progress
from lab.run.reference import Reference
from lab.run.session import Session
from lab.run.sweep import run_sweep
from lab.run.worker import Relay, WorkerFailure
from lab.spec import DeviceFacts, Kernel, Plan, Record, Request
from lab.tools.workbench.cases import Cases, Pair, cases_for
from lab.tools.workbench.changes import Change, changes_of
from lab.tools.workbench.editable import EDITED, original_source
from lab.tools.workbench.faults import Faults, find_faults
from lab.tools.workbench.outcome import Scope, Trial
from lab.tools.workbench.reach import unreached_lines

TIME_LIMIT_S = 30.0


def run_trial(session: Session, request: Request, time_limit_s: float, progress: Progress) -> Trial:
    """The edit never runs in this process: a later run may crash where the first did not."""
    edit = request.variants[1].edit
    assert edit
    trial = Trial(*edit)
    progress.stage("Compiling", 0, 1)
    changes = changes_of(original_source(trial.file), trial.source)
    cases = cases_for(request, changes, session.facts)
    try:
        same_code = not _changed(cases.asked, session.facts, progress)
        with session.turn(progress), contextlib.closing(session.worker(progress)) as worker:
            progress.stage("Starting a worker", 0, 1)
            worker.time_limit_s = time_limit_s
            return worker.call(_check_and_time, replace(trial, same_code=same_code), request, changes, cases, Relay())
    except CompileError as error:
        return replace(trial, diagnostics=diagnostics_of(error))
    except (WorkerFailure, DeviceError) as failure:
        return replace(trial, failure=str(failure))


def _check_and_time(
    session: Session, trial: Trial, request: Request, changes: Sequence[Change], cases: Cases, progress: Progress
) -> Trial:
    with session.turn(progress) as device:
        for done, pair in enumerate(cases.asked):
            progress.stage("Checking", done, len(cases.asked))
            if faults := _faults_of(device, pair, progress):
                return replace(trial, faults=faults)
        done, every = 0, [pair for pairs in cases.rounds for pair in pairs]
        for pairs in cases.rounds:
            report = functools.partial(progress.stage, "Checking the edges", done, len(every))
            changed, done = _changed(pairs, session.facts, progress), done + len(pairs)
            build_pipelines(session, (k for pair in changed for k in pair.edited.kernels), lambda *_, r=report: r())
            for pair in changed:
                report()
                if error := judge_plan(device, pair.edited).error:
                    failed = f"For {pair.edited.problem} on {pair.edited.path}, {error}."
                    return replace(trial, faults=_faults_of(device, pair, progress), failed_case=failed)
        unreached = unreached_lines(device, trial.file, changes, every + cases.asked, progress)
        records = run_sweep(session, request, progress)
    shared = {pair.edited.problem: _shared_bytes(pair) for pair in cases.asked}
    records = [_with_shared_bytes(r, shared[r.problem]) if r.label == EDITED else r for r in records]
    scope = Scope.of([pair.edited for pair in cases.asked + every], cases.types_left_out)
    return replace(trial, records=records, unreached=unreached, scope=scope)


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


def _with_shared_bytes(record: Record, shared_bytes: int) -> Record:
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
