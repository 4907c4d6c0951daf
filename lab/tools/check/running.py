"""The cases at the edges, and how any cases are run."""

import contextlib
import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lab.errors import CompileError, DeviceError
from lab.kernels.planner import make_plan, runnable_path
from lab.quants.vectors import Vector
from lab.run.building import build_pipelines
from lab.run.judging import judge_plan
from lab.run.progress import Progress
from lab.run.reference import Judgement
from lab.run.session import Session
from lab.spec import DeviceFacts, Plan, Variant


class Case(NamedTuple):
    variant: Variant
    plan: Plan


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    variant: Variant
    judgement: Judgement


def edge_cases(types: Sequence[str], paths: Sequence[str], facts: DeviceFacts) -> list[Case]:
    return [
        Case(variant, make_plan(problem, variant, facts))
        for path, type in itertools.product(paths, types)
        for variant, problem in runnable_path(path, facts).edge_cases(type, facts)
    ]


def run_cases(
    session: Session,
    cases: Sequence[Case],
    progress: Progress,
    vectors: Mapping[str, Vector] | None = None,
    guarded: bool = True,
) -> list[Outcome]:
    """A case that the driver fails on is wrong, and the rest still run.

    With `vectors`, their blocks are the weights and their expected values the reference.
    """
    outcomes = []
    with session.turn(progress):
        kernels = (kernel for _, plan in cases for kernel in plan.kernels)
        with contextlib.suppress(CompileError, DeviceError):  # met again below, by the cases that it concerns
            build_pipelines(session, kernels, functools.partial(progress.stage, "Building pipelines"))
        for done, (variant, plan) in enumerate(cases):
            progress.stage("Checking", done, len(cases))
            device = session.device
            try:
                judgement = judge_plan(device, plan, (vectors or {}).get(plan.problem.type), guarded)
            except (CompileError, DeviceError) as error:
                judgement, device.failed = Judgement(None, str(error)), isinstance(error, DeviceError)
            outcomes.append(Outcome(plan, variant, judgement))
    return outcomes
