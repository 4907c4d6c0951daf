"""Runs every path and type, before and after, at the shapes where a tiled kernel can go wrong."""

import dataclasses
import itertools
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lab import gpu
from lab.bench.progress import Progress, sole_use_of_device
from lab.bench.reference import Judgement, Reference, random_activations
from lab.errors import SetupError, UnsupportedError
from lab.gpu.compiler import Shader
from lab.gpu.facts import DeviceFacts
from lab.gpu.work import Dispatch, Kernel
from lab.kernels import matvec
from lab.kernels.launcher import launcher_for, upload_inputs
from lab.kernels.plan import Plan
from lab.kernels.planner import make_plan
from lab.kernels.problem import Problem
from lab.kernels.variant import PRESETS, Variant
from lab.quants.types import weight_type
from lab.quants.vectors import Vector
from lab.quants.weights import Weights

if TYPE_CHECKING:
    from lab.gpu.device import Device

_K = 768
# Each has a whole tile and a ragged one. Rows of D are aligned in the first and not in the second.
_M_ALIGNED, _M_ODD = 164, 139
_EDGES_OF_N = (1, 8, 9, 127, 128, 129, 255, 256, 257)
_NARROW_N = (40, 160, 190, 330)  # half and quarter tiles, filled and not


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    variant: Variant
    judgement: Judgement


def cases(type: str, path: str, facts: DeviceFacts) -> Iterator[tuple[Variant, Plan]]:
    block = weight_type(type).block_size
    tiled = path != "matvec"
    edges = [n for n in _EDGES_OF_N if tiled or n <= matvec.MAX_N]
    problems = [Problem(type, m, n, _K) for m in (_M_ALIGNED, _M_ODD) for n in edges]
    problems += [Problem(type, _M_ALIGNED, n, _K) for n in _NARROW_N if tiled]
    # A tail of K, as short as the type allows.
    problems += [
        Problem(type, _M_ODD, edges[-1], _K + tail) for tail in ([block, 64 + block] if block < 256 else [256])
    ]
    for label, optimizations in PRESETS.items():
        variant = Variant(label, path, optimizations)
        yield from ((variant, make_plan(problem, variant, facts)) for problem in problems)
        if tiled:
            split = dataclasses.replace(variant, label=f"{label}, K split", split_k=2)
            yield from ((split, make_plan(problem, split, facts)) for problem in problems[-2:])
    if tiled:
        halves = Variant("after, f16 sums", path, accumulate="f16")
        try:
            yield halves, make_plan(Problem(type, _M_ALIGNED, edges[-1], _K), halves, facts)
        except UnsupportedError:
            return  # f16 sums are an extra that a device may lack


def run_conformance(
    types: Sequence[str], paths: Sequence[str], progress: Progress, vectors: dict[str, Vector] | None = None
) -> list[Outcome]:
    """With `vectors`, their blocks are the weights and their expected values the reference."""
    facts = gpu.default_facts()
    planned = [case for type, path in itertools.product(types, paths) for case in cases(type, path, facts)]
    outcomes = []
    with sole_use_of_device(progress) as device:
        kernels = (kernel for _, plan in planned for kernel in plan.kernels)
        device.pipelines.build(kernels, lambda done, total: progress.stage("Building pipelines", done, total))
        for done, (variant, plan) in enumerate(planned):
            progress.stage("Checking", done, len(planned))
            outcomes.append(Outcome(plan, variant, judge_plan(device, plan, (vectors or {}).get(plan.problem.type))))
    return outcomes


def judge_plan(device: "Device", plan: Plan, vector: Vector | None = None) -> Judgement:
    """Every buffer has exactly the size that the plan needs, so the validation layer sees any overrun."""
    problem = plan.problem
    if vector:
        weights, decoded = vector.shuffled_to(problem.m, problem.k)
    else:
        weights, decoded = Weights.random(problem.type, problem.m, problem.k), None
    b = random_activations(problem.n, problem.k)
    with upload_inputs(device, problem, weights.blocks, b) as inputs, launcher_for(inputs, [plan]) as launcher:
        return Reference([plan], weights, b, decoded).judge(plan, launcher.product(plan))


def prove_validation() -> str:
    """Plants a read out of bounds and returns the layer's name for it. Silence means nothing without this."""
    messages = gpu.current_instance().validation_messages
    kernel = Kernel(Shader("planted_fault.comp"), (("THREADS", 1),))
    with sole_use_of_device(Progress()) as device, device.allocate(16) as buffer:
        device.upload(buffer, np.zeros(4, np.uint32))
        device.run([Dispatch(kernel, struct.pack("<QI", buffer.address, 3), (1, 1))])
        earlier = len(messages)
        device.run([Dispatch(kernel, struct.pack("<QI", buffer.address, 4), (1, 1))])
    planted = messages[earlier:]
    if not planted:
        raise SetupError("the validation layer missed a planted read out of bounds; install a newer Vulkan SDK")
    del messages[earlier:]
    return planted[0].partition(":")[0]
