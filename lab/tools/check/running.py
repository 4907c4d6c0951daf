"""The cases at the edges, and how any cases are run."""

import contextlib
import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lab.errors import CompileError, DeviceError
from lab.kernels.path import Path
from lab.kernels.planner import activations_of, available_paths, make_plan, require_activations, runnable_path
from lab.quants.types import weight_type
from lab.quants.vectors import Vector
from lab.run.building import build_pipelines
from lab.run.judging import judge_plan
from lab.run.progress import Progress
from lab.run.reference import Judgement
from lab.run.session import Session
from lab.spec import ACTIVATIONS, HALVES, DeviceFacts, Plan, Variant


class Case(NamedTuple):
    variant: Variant
    plan: Plan


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    variant: Variant
    judgement: Judgement


def paths_named(names: Sequence[str], facts: DeviceFacts, activations: Sequence[str] = ()) -> list[Path]:
    """With no activations asked for, a name stands for each form of it that the device has."""
    found: list[Path] = []
    for name in names:
        if activations:
            require_activations(name, activations)
        kinds = [kind for kind in activations_of(name) if kind in (activations or ACTIVATIONS)]
        able = [kind for kind in kinds if name in available_paths(facts, kind)]
        found += [runnable_path(name, facts, kind) for kind in able or kinds[:1]]
    return found


def edge_cases(types: Sequence[str], paths: Sequence[str | Path], facts: DeviceFacts) -> list[Case]:
    return [
        Case(variant, make_plan(problem, variant, facts))
        for path, type in paths_and_types(paths, types, facts)
        for variant, problem in path.edge_cases(type, facts)
    ]


def paths_and_types(paths: Sequence[str | Path], types: Sequence[str], facts: DeviceFacts) -> list[tuple[Path, str]]:
    """A name is the path with its usual activations. A quantised B goes with the quantised types alone."""
    found = (runnable_path(one, facts, activations_of(one)[0]) if isinstance(one, str) else one for one in paths)
    pairs = (pair for pair in itertools.product(found, types) if not pair[0].why_not(weight_type(pair[1]), facts))
    return [(path, type) for path, type in pairs if path.activations == HALVES or weight_type(type).quantised]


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
