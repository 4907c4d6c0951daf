"""One product of a user's own data, which may lie outside the range that a kernel can hold."""

import dataclasses
from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lab.bench import half_range, survey
from lab.bench.checking.judging import judge_plan
from lab.bench.ggml.builds import find_build
from lab.bench.ggml.peer import start_peer
from lab.bench.progress import Progress, sole_use_of_device
from lab.bench.tuning.store import choose_plan
from lab.errors import InputError, WrongResultError
from lab.kernels import matvec
from lab.kernels.launcher import launcher_for, upload_inputs
from lab.kernels.plan import Plan
from lab.kernels.planner import GGML, make_plan
from lab.kernels.problem import Problem
from lab.kernels.variant import Variant
from lab.quants.weights import Weights

if TYPE_CHECKING:
    from lab.gpu.device import Device

_TRIAL_SIDE = 256  # a multiple of every block and alignment, so that a trial needs the same kernel

_found_right: set[Hashable] = set()


def multiply(weights: Weights, activations: ArrayLike, variant: Variant) -> NDArray[np.float32]:
    if not isinstance(weights, Weights):
        raise InputError(f"the weights must be a lab.Weights, not {type(weights).__name__}")
    b = _as_activations(activations, weights.k)
    if len(b) <= matvec.MAX_N:  # `auto` then means matvec, which rounds nothing: nobody is timing this
        variant = dataclasses.replace(variant, fastest=False)
    plan = choose_plan(Problem(weights.type, weights.m, len(b), weights.k), variant, survey.default_facts())
    exponents = half_range.scaling_exponents(b, plan)
    b = np.ldexp(b, -exponents) if exponents.any() else b
    if plan.rounds_a and plan.problem.weight_type.beyond_f16:
        half_range.require_half_range(weights.decode(), plan)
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
    if plan.rounds_b:
        half_range.require_no_underflow(d, weights, b, plan)
    with np.errstate(over="ignore"):
        d = np.ldexp(d, exponents) if exponents.any() else d
    half_range.require_finite(d, weights, b, plan)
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
    with np.errstate(over="ignore"):
        b = np.ascontiguousarray(given, np.float32)
    if given.dtype != b.dtype and (
        (np.isinf(b) != np.isinf(given)).any() or (b.any(axis=1) != given.any(axis=1)).any()
    ):
        raise InputError("B holds a token outside the range of f32, which is what the kernels read; scale it first")
    return b
