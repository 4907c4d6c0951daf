"""A cliff sweep sized for the device at hand."""

import functools
import itertools
from typing import Any

from lab import gpu
from lab.bench.progress import Progress, sole_use_of_device
from lab.bench.reference import random_activations
from lab.errors import UnsupportedError
from lab.gpu.facts import DeviceFacts
from lab.gpu.work import Step, Timestamp
from lab.kernels.launcher import launcher_for, upload_inputs
from lab.kernels.planner import make_plan
from lab.kernels.problem import Problem
from lab.kernels.variant import Variant
from lab.quants.weights import Weights

TYPE = "q4_K"
N = "1-16,24-384:8,127,129,255,257"
RACE_N = "1,8,9,32,64,65,96,128,129,192,256,257,384"
# m and k, up to Phi-3's ffn_up, whose one column of tiles fills even an H100. Only these two shrink
# on a slow device: with a smaller n or tile, the cliffs would move.
SHAPES = ((128, 256), (256, 256), (256, 512), (512, 1024), (1024, 1024), (4096, 1024), (8192, 3072), (16384, 3072))
_PROBE_N = 256
_MAX_PROBE_US = 20_000  # a sweep is about 1,200 such operations


def default_sweep(n: str = N) -> dict[str, Any]:
    """Arguments for a before/after sweep that takes well under a minute."""
    m, k = _largest_quick_shape(gpu.default_facts())
    return {"type": TYPE, "m": m, "k": k, "n": n, "variant": ["before", "after"]}


def default_race() -> dict[str, Any]:
    """The same shape, at both sides of every n where ggml or a tiled path has a cliff."""
    return {name: value for name, value in default_sweep(RACE_N).items() if name != "variant"}


@functools.cache  # for each device, so that a second panel starts as the first did
def _largest_quick_shape(facts: DeviceFacts) -> tuple[int, int]:
    return [SHAPES[0], *itertools.takewhile(lambda shape: _quick_enough(*shape), SHAPES[1:])][-1]


def _quick_enough(m: int, k: int) -> bool:
    """A rough probe that is never reported, so it needs neither a check nor a woken card."""
    problem = Problem(TYPE, m, _PROBE_N, k)
    with sole_use_of_device(Progress()) as device:
        try:
            plan = make_plan(problem, Variant("after"), device.facts)
        except UnsupportedError:
            return False
        blocks, b = Weights.random(TYPE, m, k).blocks, random_activations(_PROBE_N, k)
        with upload_inputs(device, problem, blocks, b) as inputs, launcher_for(inputs, [plan]) as launcher:
            steps: list[Step] = [Timestamp(), *launcher.dispatches(plan), Timestamp()]
            # The first run can include the driver's compiling.
            return bool(device.facts.timestamp_bits) and any(device.run(steps)[0] < _MAX_PROBE_US for _ in range(3))
