"""One product of a user's own data, which may lie outside the range that a kernel can hold."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lab.errors import InputError, WrongResultError
from lab.kernels.planner import fixed_order, make_plan, require_memory
from lab.quants.weights import Weights
from lab.run.ggml.peer import PRECISION
from lab.run.ggml.pool import PeerPool
from lab.run.judging import judge_plan
from lab.run.operands import Operands
from lab.run.session import Session
from lab.spec import GGML, Chooser, Peer, Plan, Problem, Variant
from lab.spec.problem import DIMENSIONS
from lab.tools import half_range

_TRIAL_SIDE = 256  # a multiple of every block and alignment, so that a trial needs the same kernel


def multiply(session: Session, weights: Weights, activations: ArrayLike, variant: Variant) -> NDArray[np.float32]:
    if not isinstance(weights, Weights):
        raise InputError(f"the weights must be a lab.Weights, not {type(weights).__name__}")
    b = _as_activations(activations, weights.k)
    problem = Problem(weights.type, weights.m, len(b), weights.k)
    if any(path.takes(len(b)) and not path.precision(variant.precision).rounds_b for path in fixed_order()):
        variant = replace(variant, chooser=Chooser.FIXED_ORDER)  # that path rounds nothing, and nobody is timing this
    require_memory(problem, session.facts)
    plan = None if variant.path == GGML else session.winners().plan(problem, variant)
    # ggml may keep A as it is, so its weights are judged by the result alone.
    kernel = half_range.Rounding(plan.path, plan.precision) if plan else half_range.Rounding(GGML, PRECISION)
    exponents = half_range.scaling_exponents(b, kernel)
    b = np.ldexp(b, -exponents) if exponents.any() else b
    if plan and plan.precision.rounds_a and problem.weight_type.beyond_f16:
        half_range.require_half_range(weights.decode(), kernel)
    operands = Operands(problem, weights, b)
    d = _by_the_lab(session, variant, plan, operands) if plan else _by_ggml(session, operands)
    with np.errstate(all="ignore"):
        d = np.ldexp(d, exponents) if exponents.any() else d
    half_range.require_finite(d, weights, b, kernel)
    half_range.require_every_token(d, weights, np.asarray(activations), kernel)
    return d


def _by_ggml(session: Session, operands: Operands) -> NDArray[np.float32]:
    with session.turn(), PeerPool(session) as pool, pool.contender(Peer(GGML)).holding(operands) as process:
        process.load_activations(operands.b)
        return process.product()


def _by_the_lab(session: Session, variant: Variant, plan: Plan, operands: Operands) -> NDArray[np.float32]:
    """A driver can miscompile a sound shader, so each kernel is first tried on a small problem with a known answer."""
    with session.turn() as device:
        if (kernels := tuple(plan.kernels)) not in session.kernels_found_right:
            sizes = {name: getattr(plan.problem, name) for name in DIMENSIONS}
            small = replace(plan.problem, **{name: min(s, _TRIAL_SIDE + s % _TRIAL_SIDE) for name, s in sizes.items()})
            if error := judge_plan(device, make_plan(small, replace(variant, config=plan.config), session.facts)).error:
                raise WrongResultError(
                    f"{plan.path} gives wrong results for {small.type} on {device.facts.name} ({error}); "
                    "use another path, and report what `matmul-lab check` prints"
                )
            session.kernels_found_right.add(kernels)
        with operands.launcher(device, [plan]) as launcher:
            return launcher.product(plan)


def _as_activations(activations: ArrayLike, k: int) -> NDArray[np.float32]:
    try:
        given = np.asarray(activations)
    except ValueError as error:
        raise InputError("B must be an n × k array, but its rows differ in length") from error
    if given.dtype.kind not in "fiub":
        raise InputError(f"B must hold real numbers, not {given.dtype}")
    if given.ndim != 2 or given.shape[1] != k or not given.size:
        raise InputError(f"B must be n × {k}, with n at least 1, to match the weights' k; it has shape {given.shape}")
    with np.errstate(over="ignore"):
        b = np.ascontiguousarray(given, np.float32)
    if given.dtype != b.dtype and (
        (np.isinf(b) != np.isinf(given)).any() or (b.any(axis=1) != given.any(axis=1)).any()
    ):
        raise InputError("B holds a token outside the range of f32, which is what the kernels read; scale it first")
    return b
