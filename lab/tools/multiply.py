"""One product of a user's own data, which may lie outside the range that a kernel can hold."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lab.errors import InputError, LabWarning, WrongResultError
from lab.kernels.planner import as_it_applies, fixed_order, make_plan, require_memory, why_b_is_kept
from lab.quants.weights import Weights
from lab.run.ggml.peer import PRECISION
from lab.run.ggml.pool import PeerPool
from lab.run.judging import judge_plan
from lab.run.operands import Operands, by_matrix
from lab.run.session import Session
from lab.spec import GGML, Chooser, Experts, Heads, Peer, Plan, Problem, Variant
from lab.spec.problem import DIMENSIONS
from lab.spec.routing import Ids, name_of
from lab.spec.stacks import UNIFORM
from lab.tools import half_range
from lab.tools.stacks import as_ids

_TRIAL_HEADS = 3
_TRIAL_SIDE = 256  # a multiple of every block and alignment, so that a trial needs the same kernel


def multiply(
    session: Session, weights: Weights, activations: ArrayLike, variant: Variant, given_ids: ArrayLike | None = None
) -> NDArray[np.float32]:
    if not isinstance(weights, Weights):
        raise InputError(f"the weights must be a lab.Weights, not {type(weights).__name__}")
    if given_ids is not None and not weights.matrices:
        raise InputError(
            "ids choose among experts, and the weights are one matrix; give blocks of E × m × bytes per row"
        )
    ids = None if given_ids is None else as_ids(given_ids, weights.matrices or 1)
    given = _as_array(activations)
    problem, d_shape = _problem_of(weights, given.shape, ids)
    b = _as_floats(given := given.reshape(-1, weights.k))
    exact = (path for path in fixed_order() if path.takes(problem.n) and not path.precision(variant.precision).rounds_b)
    if any(exact) and not as_it_applies(variant.precision, problem).quantises_b:
        variant = replace(variant, chooser=Chooser.FIXED_ORDER)  # that path rounds nothing, and nobody is timing this
    require_memory(problem, session.facts)
    plan, stale = (None, None) if variant.path == GGML else session.winners().choose(problem, variant)
    for caution in filter(None, (stale, why_b_is_kept(variant.precision, problem))):
        warnings.warn(caution, LabWarning, stacklevel=3)
    # ggml may keep A as it is, so its weights are judged by the result alone.
    kernel = half_range.Rounding(plan.path, plan.precision) if plan else half_range.Rounding(GGML, PRECISION)
    exponents = half_range.scaling_exponents(b, kernel)
    b = np.ldexp(b, -exponents) if exponents.any() else b
    operands = Operands(problem, weights, b, ids=None if ids is None else ids[None])
    matrices, b_rows = operands.sources(problem)
    tokens = np.arange(problem.d_rows) // d_shape[1] if problem.experts else np.arange(problem.d_rows) % problem.n
    products = list(_products(weights, matrices))
    for a, _ in products if plan and plan.precision.rounds_a and problem.weight_type.beyond_f16 else ():
        half_range.require_half_range(a.decode(), kernel)
    d = _by_the_lab(session, variant, plan, operands) if plan else _by_ggml(session, operands)
    with np.errstate(all="ignore"):
        d = np.ldexp(d, exponents[b_rows]) if exponents.any() else d
    for a, rows in products:
        own = b_rows[rows] if problem.stack else rows
        half_range.require_finite(d[rows], a, b[own], kernel)
        half_range.require_every_token(d[rows], a, given[own], kernel, tokens[rows])
    return d.reshape(d_shape)


def _problem_of(weights: Weights, shape: tuple[int, ...], ids: Ids | None) -> tuple[Problem, tuple[int, ...]]:
    """Also gives the shape of D."""
    m, k, count = weights.m, weights.k, weights.matrices

    def require(sound: bool, wanted: str) -> None:
        if not sound:
            raise InputError(f"B must be {wanted} the weights' k; it has shape {shape}")

    if count and ids is not None:
        n, used = ids.shape
        require(shape in ((n, k), (n, 1, k), (n, used, k)), f"{n} × {k} or {n} × {used} × {k}, to match the ids and")
        experts = Experts(count, used, name_of(ids), separate_b=shape[1:] == (used, k))
        return Problem(weights.type, m, n, k, experts=experts), (n, used, m)
    if count:
        is_batch = len(shape) == 3 and shape[0] % count == 0 and shape[2] == k and all(shape)
        require(is_batch, f"R·{count} × n × {k} for heads, or come with ids= for experts, to match")
        return Problem(weights.type, m, shape[1], k, heads=Heads(count, shape[0] // count)), (*shape[:2], m)
    require(len(shape) == 2 and shape[1] == k and all(shape), f"n × {k}, with n at least 1, to match")
    return Problem(weights.type, m, shape[0], k), (shape[0], m)


def _products(weights: Weights, matrices: NDArray[np.intp]) -> Iterator[tuple[Weights, NDArray[np.intp] | slice]]:
    """Gives each matrix that is used, with its rows of D."""
    if not weights.matrices:
        yield weights, slice(None)
        return
    for matrix, rows in zip(*by_matrix(matrices), strict=True):
        yield Weights(weights.type, weights.blocks[matrix]), rows


def _by_ggml(session: Session, operands: Operands) -> NDArray[np.float32]:
    with session.turn(), PeerPool(session) as pool, pool.contender(Peer(GGML)).holding(operands) as process:
        process.load_activations(operands.problem, operands.b, operands.ids)
        return process.product()


def _by_the_lab(session: Session, variant: Variant, plan: Plan, operands: Operands) -> NDArray[np.float32]:
    """A driver can miscompile a sound shader, so each kernel is first tried on a small problem with a known answer."""
    with session.turn() as device:
        if (kernels := tuple(plan.kernels)) not in session.kernels_found_right:
            sizes = {name: getattr(plan.problem, name) for name in DIMENSIONS}
            small = replace(plan.problem, **{name: min(s, _TRIAL_SIDE + s % _TRIAL_SIDE) for name, s in sizes.items()})
            if experts := small.experts:
                small = replace(
                    small, experts=replace(experts, count=min(experts.count, 2 * experts.used), routing=UNIFORM)
                )
            elif heads := small.heads:
                small = replace(small, heads=replace(heads, count=min(heads.count, _TRIAL_HEADS)))
            if error := judge_plan(device, make_plan(small, replace(variant, config=plan.config), session.facts)).error:
                raise WrongResultError(
                    f"{plan.path} gives wrong results for {small.type} on {device.facts.name} ({error}); "
                    "use another path, and report what `matmul-lab check` prints"
                )
            session.kernels_found_right.add(kernels)
        with operands.launcher(device, [plan]) as launcher:
            return launcher.product(plan)


def _as_array(activations: ArrayLike) -> NDArray[Any]:
    try:
        given = np.asarray(activations)
    except ValueError as error:
        raise InputError("B must be an n × k array, but its rows differ in length") from error
    if given.dtype.kind not in "fiub":
        raise InputError(f"B must hold real numbers, not {given.dtype}")
    return given


def _as_floats(given: NDArray[Any]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        b = np.ascontiguousarray(given, np.float32)
    if given.dtype != b.dtype and (
        (np.isinf(b) != np.isinf(given)).any() or (b.any(axis=1) != given.any(axis=1)).any()
    ):
        raise InputError("B holds a token outside the range of f32, which is what the kernels read; scale it first")
    return b
