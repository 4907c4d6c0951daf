"""Runs one plan against the float64 product, its guard bytes and a repeat of itself."""

from typing import TYPE_CHECKING

import numpy as np

from lab.quants.vectors import Vector
from lab.run.guards import Guards
from lab.run.operands import Operands
from lab.run.reference import Judgement, Reference
from lab.spec.plan import Plan

if TYPE_CHECKING:
    from lab.gpu.device import Device


def judge_plan(device: "Device", plan: Plan, vector: Vector | None = None, guarded: bool = True) -> Judgement:
    """Unguarded, each buffer has exactly the size that the plan needs, so the validation layer sees any overrun."""
    problem, guards = plan.problem, Guards(device)
    weights, decoded = vector.shuffled_to(problem.m, problem.k) if vector else (None, None)
    operands = Operands.random(problem, weights)
    with operands.launcher(device, [plan], guards.allocate if guarded else None) as launcher:
        d = launcher.product(plan)
        changed = np.count_nonzero(d.view(np.uint32) != launcher.product(plan).view(np.uint32))
        breach = guards.breach()
    judgement = Reference(problem, operands, [plan], decoded).judge(plan.precision, d)
    faults = [judgement.error, breach, f"{changed} of {d.size} outputs differ on a repeat" if changed else None]
    return Judgement(judgement.nmse, "; ".join(filter(None, faults)) or None)
