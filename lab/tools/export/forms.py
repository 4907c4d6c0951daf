"""For each form of a bundle's plan: what it reads besides A and B in a check, and how its result is judged."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lab.quants.weights import Weights
from lab.run.operands import Operands
from lab.run.reference import Reference
from lab.spec import Plan, Problem
from lab.spec.plan import EPSILON, FUSED, GATE, GATE_A, NORM, Form

_EPSILON = np.float32(0.125)  # large enough to be missed

_Given = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Trial:
    plan: Plan
    given: _Given  # by the names of the plan's buffers. B is among them if it is not the operands' own
    operands: Operands  # whose plain product the plan works out on its way

    def error_in(self, d: NDArray[Any]) -> str | None:
        plan, problem, operands = self.plan, self.plan.problem, self.operands
        reference = Reference(problem, operands, [plan])
        if Form.PAIRED in plan.form:
            gates = replace(operands, weights=Weights(problem.type, self.given[GATE_A]))
            reference.gate_by(Reference(problem, gates, [plan]))
        if Form.FUSED in plan.form:
            first, second = (self.given[name] for name in FUSED)
            d = d / second - first[operands.sources(problem)[0]] if problem.experts else d - first - second
        return reference.judge(plan.precision, d).error


def trial_of(plan: Plan, operands: Operands) -> Trial:
    problem, random, given = plan.problem, np.random.default_rng(2), _Given()
    b = operands.b[: problem.b_rows]
    if Form.FUSED in plan.form:
        given |= _terms(problem, random)
    if Form.PAIRED in plan.form:
        given[GATE_A] = np.roll(operands.weights.blocks, 1, axis=0)
    if Form.GATED in plan.form:
        gate = 8 * random.random(b.shape, np.float32) - 4
        given, b = given | {GATE: gate, "b": b}, b * gate / (1 + np.exp(-gate))
    if Form.NORMED in plan.form:
        weights = random.uniform(-1, 1, problem.k).astype(np.float32)
        b = b * random.uniform(0.5, 4, (len(b), 1)).astype(np.float32)
        given, b = given | {NORM: weights, "b": b}, b * weights / np.sqrt(np.mean(b**2, 1, keepdims=True) + _EPSILON)
        plan = _with_an_epsilon(plan)
    return Trial(plan, given, replace(operands, b=b))


def _terms(problem: Problem, random: np.random.Generator) -> _Given:
    """What is added is about as large as the product, so that the check sees if it is left out."""
    rows = problem.matrices if problem.experts else problem.n
    first, second = (0.03 * problem.k**0.5 * random.standard_normal((2, rows, problem.m))).astype(np.float32)
    scales = random.uniform(0.25, 0.75, (problem.d_rows, 1)).astype(np.float32)
    return dict(zip(FUSED, (first, scales if problem.experts else second), strict=True))


def _with_an_epsilon(plan: Plan) -> Plan:
    bits = int(_EPSILON.view(np.uint32))
    passes = (
        replace(step, arguments=tuple((name, bits if name == EPSILON else value) for name, value in step.arguments))
        for step in plan.passes
    )
    return replace(plan, passes=tuple(passes))
