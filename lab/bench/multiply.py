"""One product of a user's own data, which may lie outside the range that a kernel can hold."""

import dataclasses
from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lab.bench import survey
from lab.bench.checking.judging import judge_plan
from lab.bench.ggml.builds import find_build
from lab.bench.ggml.peer import start_peer
from lab.bench.progress import Progress, sole_use_of_device
from lab.bench.tuning.store import choose_plan
from lab.errors import InputError, UnsupportedError, WrongResultError
from lab.kernels import matvec
from lab.kernels.launcher import launcher_for, upload_inputs
from lab.kernels.plan import Plan
from lab.kernels.planner import GGML, make_plan
from lab.kernels.problem import Problem
from lab.kernels.variant import Variant
from lab.quants.types import weight_type
from lab.quants.weights import Weights

if TYPE_CHECKING:
    from lab.gpu.device import Device

_LARGEST_HALF, _LARGEST_EXPONENT = 65504.0, 15
_SAMPLED, _GROSS_NMSE = 16, 0.01
_SMALLEST_NORMAL_HALF = 2.0**-14  # below it, f16 loses precision bit by bit
_TRIAL_SIDE = 256  # a multiple of every block and alignment, so that a trial needs the same kernel

_found_right: set[Hashable] = set()


def multiply(weights: Weights, activations: ArrayLike, variant: Variant) -> NDArray[np.float32]:
    if not isinstance(weights, Weights):
        raise InputError(f"the weights must be a lab.Weights, not {type(weights).__name__}")
    b = _as_activations(activations, weights.k)
    if len(b) <= matvec.MAX_N:  # `auto` then means matvec, which rounds nothing: nobody is timing this
        variant = dataclasses.replace(variant, fastest=False)
    plan = choose_plan(Problem(weights.type, weights.m, len(b), weights.k), variant, survey.default_facts())
    exponents = _exponents_into_half_range(b) if plan.rounds_b else np.zeros((len(b), 1), np.int32)
    b = np.ldexp(b, -exponents) if exponents.any() else b
    if plan.rounds_a and plan.problem.weight_type.beyond_f16:
        _require_half_range(weights.decode(), plan)
    with sole_use_of_device(Progress()) as device:
        if plan.path == GGML:
            with start_peer(find_build(variant.ggml), device.facts) as peer:
                peer.load_weights(weights)
                peer.load_activations(b)
                d = peer.product()
        else:
            _require_right_kernel(device, plan, variant)
            with (
                upload_inputs(device, plan.problem, weights.blocks, b) as inputs,
                launcher_for(inputs, [plan]) as launcher,
            ):
                d = launcher.product(plan)
    if plan.rounds_a or plan.accumulate != "f32":
        _require_no_underflow(d, weights, b, plan)
    with np.errstate(over="ignore"):
        d = np.ldexp(d, exponents) if exponents.any() else d
    _require_finite(d, weights, b, plan)
    return d


def _require_right_kernel(device: "Device", plan: Plan, variant: Variant) -> None:
    """A driver can miscompile a sound shader, so each kernel is first tried on a small problem with a known answer."""
    key = (device.facts, *plan.kernels)
    if key in _found_right:
        return
    problem = plan.problem
    m, n, k = (min(size, _TRIAL_SIDE + size % _TRIAL_SIDE) for size in (problem.m, problem.n, problem.k))
    tile = plan.tiling.tile if plan.tiling else None
    same_kernel = dataclasses.replace(variant, path=plan.path, tile=tile, setup=plan.setup)
    if error := judge_plan(
        device, make_plan(Problem(problem.type, m, n, k), same_kernel, survey.default_facts())
    ).error:
        raise WrongResultError(
            f"{plan.path} gives wrong results for {problem.type} on {device.facts.name} ({error}); "
            "use another path, and report what `matmul-lab check` prints"
        )
    _found_right.add(key)


def _as_activations(activations: ArrayLike, k: int) -> NDArray[np.float32]:
    try:
        given = np.asarray(activations)
    except ValueError as error:
        raise InputError("B must be an n × k array, but its rows differ in length") from error
    if given.dtype.kind not in "fiub":
        raise InputError(f"B must hold real numbers, not {given.dtype}")
    if given.ndim != 2 or given.shape[1] != k or not given.size:
        raise InputError(f"B must be n × {k}, with n at least 1, to match the weights' k; it has shape {given.shape}")
    return np.ascontiguousarray(given, np.float32)


def _exponents_into_half_range(b: NDArray[np.float32]) -> NDArray[np.int32]:
    """For each token, 0 or the power of two to divide it by. That is exact, and the product is scaled back."""
    largest = np.abs(b).max(axis=1, keepdims=True, where=np.isfinite(b), initial=0)
    exponents = np.frexp(largest)[1]
    too_large, too_small = largest > _LARGEST_HALF, largest < _SMALLEST_NORMAL_HALF
    return np.asarray(np.select([too_large, too_small], [exponents - _LARGEST_EXPONENT, exponents]), np.int32)


def _require_no_underflow(d: NDArray[np.float32], weights: Weights, b: NDArray[np.float32], plan: Plan) -> None:
    """A tiny scale of a block, or a tiny product in an f16 sum, silently becomes zero. So a sample is redone here."""
    rows, columns = (np.unique(np.linspace(0, size - 1, _SAMPLED).astype(int)) for size in (weights.m, len(b)))
    with np.errstate(all="ignore"):
        a64, b64 = Weights(weights.type, weights.blocks[rows]).decode().astype(float), b[columns].astype(float)
        product = b64 @ a64.T
        error = ((d[np.ix_(columns, rows)] - product) ** 2).sum()
        lost = np.isfinite(error) and error > _GROSS_NMSE * np.maximum(product**2, b64**2 @ a64.T**2).sum()
    if lost:
        raise UnsupportedError(
            f"these values are outside the range or the precision of f16, in which {plan.path} holds "
            f"{'the weights' if plan.accumulate == 'f32' else 'its sums'}; use path scalar with f32 sums"
        )


def _require_half_range(a: NDArray[np.float32], plan: Plan) -> None:
    largest = float(np.abs(a).max(where=np.isfinite(a), initial=0))
    if largest > _LARGEST_HALF or 0 < largest < _SMALLEST_NORMAL_HALF:
        raise UnsupportedError(
            f"A's largest value, {largest:.3g}, is outside the range of f16, "
            f"to which {plan.path} rounds it; use path scalar with f32 sums"
        )


def _require_finite(d: NDArray[np.float32], weights: Weights, b: NDArray[np.float32], plan: Plan) -> None:
    """A NaN or infinity in the inputs passes through to its outputs, as in any product. Any other is an overflow."""
    suspect = ~np.isfinite(d)
    if not suspect.any():
        return
    suspect[~np.isfinite(b).all(axis=1)] = False
    with np.errstate(all="ignore"):
        for row in np.flatnonzero(suspect.any(axis=0)):
            if np.isfinite(values := weight_type(weights.type).decode(weights.blocks[row])).all():
                remedy = "accumulate in f32" if plan.accumulate == "f16" else "scale the inputs down"
                if plan.rounds_a and np.abs(values).max() > _LARGEST_HALF:
                    remedy = "that row is outside the range of f16, so use path scalar with f32 sums"
                raise WrongResultError(
                    f"the result overflowed on {plan.path} with {plan.accumulate} sums, "
                    f"first at row {row} of A; {remedy}"
                )
