"""Runs cases, each against the float64 product, its guard bytes and a repeat of itself."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lab import gpu
from lab.bench.checking.guards import Guards
from lab.bench.progress import Progress, sole_use_of_device
from lab.bench.reference import Judgement, Reference, random_activations
from lab.errors import CompileError, DeviceError
from lab.gpu.building import build_pipelines
from lab.kernels.launcher import launcher_for, upload_inputs
from lab.kernels.plan import Plan
from lab.kernels.variant import Variant
from lab.quants.vectors import Vector
from lab.quants.weights import Weights

if TYPE_CHECKING:
    from lab.gpu.device import Device


class Case(NamedTuple):
    variant: Variant
    plan: Plan


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    variant: Variant
    judgement: Judgement


def run_cases(
    cases: Sequence[Case], progress: Progress, vectors: dict[str, Vector] | None = None, guarded: bool = True
) -> list[Outcome]:
    """A case that the driver fails on is wrong, and the rest still run.

    With `vectors`, their blocks are the weights and their expected values the reference.
    """
    outcomes = []
    with sole_use_of_device(progress) as device:
        kernels = (kernel for _, plan in cases for kernel in plan.kernels)
        with contextlib.suppress(CompileError, DeviceError):  # met again below, by the cases that it concerns
            build_pipelines(device, kernels, lambda done, total: progress.stage("Building pipelines", done, total))
        for done, (variant, plan) in enumerate(cases):
            progress.stage("Checking", done, len(cases))
            device = gpu.default_device()
            try:
                judgement = judge_plan(device, plan, (vectors or {}).get(plan.problem.type), guarded)
            except (CompileError, DeviceError) as error:
                judgement, device.failed = Judgement(None, str(error)), isinstance(error, DeviceError)
            outcomes.append(Outcome(plan, variant, judgement))
    return outcomes


def judge_plan(device: "Device", plan: Plan, vector: Vector | None = None, guarded: bool = True) -> Judgement:
    """Unguarded, each buffer has exactly the size that the plan needs, so the validation layer sees any overrun."""
    problem = plan.problem
    if vector:
        weights, decoded = vector.shuffled_to(problem.m, problem.k)
    else:
        weights, decoded = Weights.random(problem.type, problem.m, problem.k), None
    b, guards = random_activations(problem.n, problem.k), Guards(device)
    with (
        upload_inputs(device, problem, weights.blocks, b, allocate=guards.allocate if guarded else None) as inputs,
        launcher_for(inputs, [plan]) as launcher,
    ):
        d = launcher.product(plan)
        changed = np.count_nonzero(d.view(np.uint32) != launcher.product(plan).view(np.uint32))
        breach = guards.breach()
    judgement = Reference([plan], weights, b, decoded).judge(plan, d)
    faults = [judgement.error, breach, changed and f"{changed} of {d.size} outputs differ on a repeat"]
    return Judgement(judgement.nmse, "; ".join(str(fault) for fault in faults if fault) or None)
