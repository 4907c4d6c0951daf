"""Runs a bundle's plans, just as the runner will record them, against the float64 product."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lab import gpu
from lab.analysis.grouping import grouped
from lab.errors import WrongResultError
from lab.kernels.launcher import Inputs, Launcher, launcher_for
from lab.quants.weights import Weights
from lab.run.building import build_pipelines
from lab.run.judging import Guards
from lab.run.operands import Operands, sharing_a
from lab.run.progress import Progress
from lab.run.reference import Reference
from lab.run.session import Session
from lab.spec import Plan, Problem, round_up

# A plan runs uncut, since its pieces would be other pipelines. These keep a second n from taking long.
_MOST_FLOPS, _MOST_FLOPS_IN_SOFTWARE = 2**37, 2**31


def check_plans(session: Session, plans: Sequence[Plan], progress: Progress) -> None:
    chosen, done = to_check(plans, _MOST_FLOPS_IN_SOFTWARE if session.facts.software else _MOST_FLOPS), 0
    with session.turn(progress) as device:
        kernels = [kernel for plan in chosen for kernel in plan.kernels]
        build_pipelines(session, kernels, functools.partial(progress.stage, "Building pipelines"))
        for largest, alike in sharing_a(chosen, lambda plan: plan.problem):
            operands = Operands.random(largest)
            with operands.uploaded(device) as inputs:
                for plan in alike:
                    progress.stage("Checking", done, len(chosen))
                    done += 1
                    if error := _error_of(plan, operands, inputs):
                        raise WrongResultError(
                            f"{plan.path} gives wrong results for {plan.problem} on {device.facts.name} ({error}), so "
                            "nothing was written; use another path, and report what `matmul-lab check` prints"
                        )


def to_check(plans: Sequence[Plan], most_flops: int) -> list[Plan]:
    """Gives each shape's every config at its least n, and at its greatest that is quick."""
    chosen = []
    for alike in grouped(plans, lambda plan: (plan.problem.without("n"), plan.config, *plan.kernels)).values():
        chosen += [alike[0], *[plan for plan in alike[1:] if plan.problem.flops <= most_flops][-1:]]
    return chosen


def _error_of(plan: Plan, operands: Operands, inputs: Inputs) -> str | None:
    problem, guards, terms = plan.problem, Guards(inputs.device), _terms(plan)
    reference = Reference(problem, operands, [plan])
    with contextlib.ExitStack() as stack:
        if terms:
            first, second = (stack.enter_context(_uploaded(inputs.device, term)).address for term in terms)
            inputs = replace(inputs, fused=(first, second))
        if plan.is_gated:
            gate, b = (
                stack.enter_context(_uploaded(inputs.device, one)).address for one in _factors(problem, operands)
            )
            inputs = replace(inputs, b=b, gate=gate)
        if plan.is_paired:
            gates = Weights(problem.type, np.roll(operands.weights.blocks, 1, axis=0))
            inputs = replace(inputs, gate=stack.enter_context(_uploaded(inputs.device, gates.blocks)).address)
            reference.gate_by(Reference(problem, replace(operands, weights=gates), [plan]))
        launcher = stack.enter_context(launcher_for(replace(inputs, allocate=guards.allocate), [plan]))
        d = (launcher := replace(launcher, may_cut=False)).product(plan)
        fault = (problem.experts and _fault_in_skipping(plan, operands, launcher, d)) or guards.breach()
    if terms:
        d = d / terms[1] - terms[0][operands.sources(problem)[0]] if problem.experts else d - terms[0] - terms[1]
    return reference.judge(plan.precision, d).error or fault


def _fault_in_skipping(plan: Plan, operands: Operands, launcher: Launcher, d: NDArray[np.float32]) -> str | None:
    ids, expected = operands.sources(plan.problem)[0].astype(np.int32), d.copy()
    ids[::3], expected[::3] = -1, 0
    with _uploaded(launcher.inputs.device, ids) as buffer:
        found = replace(launcher, inputs=replace(launcher.inputs, routings=(buffer.address,))).product(plan)
    return None if np.array_equal(found, expected) else "an id of -1 does not zero its row, and that alone"


def _terms(plan: Plan) -> list[NDArray[np.float32]]:
    """What is added is about as large as the product, so that the check sees if it is left out."""
    problem, random = plan.problem, np.random.default_rng(2)
    if not plan.is_fused:
        return []
    rows = problem.matrices if problem.experts else problem.n
    first, second = (0.03 * problem.k**0.5 * random.standard_normal((2, rows, problem.m))).astype(np.float32)
    return [first, random.uniform(0.25, 0.75, (problem.d_rows, 1)).astype(np.float32) if problem.experts else second]


def _factors(problem: Problem, operands: Operands) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Gives a gate, and what its SiLU turns into the operands' own B."""
    b, random = operands.b[: problem.b_rows], np.random.default_rng(3)
    gate = 8 * random.random(b.shape, np.float32) - 4
    gate += np.copysign(np.float32(0.25), gate)
    return gate, b * (1 + np.exp(-gate)) / gate


def _uploaded(device: "gpu.Device", content: NDArray[Any]) -> contextlib.AbstractContextManager["gpu.Region"]:
    device.upload(buffer := device.allocate(round_up(content.nbytes, 16)), content)  # as A is loaded
    return buffer
