"""Runs one plan against the float64 product, its guard bytes and a repeat of itself."""

import contextlib
from collections.abc import Iterator

import numpy as np

from lab import gpu
from lab.quants.vectors import Vector
from lab.quants.weights import Weights
from lab.run.operands import Operands
from lab.run.reference import Judgement, Reference
from lab.spec import Plan, round_up
from lab.spec.routing import Ids

_GUARD_BYTES = 2**14
_PATTERN = 0xFFA5FFA5  # NaN as f32, f16 and bf16, so that a stray read spoils the result too


class Guards:
    """Puts buffers between guard bytes, which show a write out of bounds on any driver."""

    def __init__(self, device: "gpu.Device") -> None:
        self._device = device
        self._guards: dict[str, gpu.Region] = {}

    @contextlib.contextmanager
    def allocate(self, name: str, size: int) -> Iterator["gpu.Region"]:
        size = round_up(size, 4)
        with self._device.allocate(size + 2 * _GUARD_BYTES) as whole:
            starts = {"before": 0, "after": _GUARD_BYTES + size}
            guards = {f"{side} {name}": whole.part(start, _GUARD_BYTES) for side, start in starts.items()}
            self._device.fill(list(guards.values()), _PATTERN)
            self._guards |= guards
            yield whole.part(_GUARD_BYTES, size)

    def breach(self) -> str | None:
        """Ask while the buffers are still there."""
        for place, guard in self._guards.items():
            if words := np.count_nonzero(self._device.download(guard, guard.size).view(np.uint32) != _PATTERN):
                return f"it wrote {4 * words} bytes {place}"
        return None


def judge_plan(
    device: "gpu.Device", plan: Plan, vector: Vector | None = None, guarded: bool = True, ids: Ids | None = None
) -> Judgement:
    """Unguarded, each buffer has exactly the size that the plan needs, so the validation layer sees any overrun."""
    problem, guards = plan.problem, Guards(device)
    weights, decoded = vector.shuffled_to(problem.matrices * problem.m, problem.k) if vector else (None, None)
    if weights and problem.stack:
        weights = Weights(weights.type, weights.blocks.reshape(problem.matrices, problem.m, -1))
    operands = Operands.random(problem, weights, given=ids)
    with operands.launcher(device, [plan], guards.allocate if guarded else None) as launcher:
        d = launcher.product(plan)
        changed = np.count_nonzero(d.view(np.uint32) != launcher.product(plan).view(np.uint32))
        breach = guards.breach()
    judgement = Reference(problem, operands, [plan], decoded).judge(plan.precision, d)
    faults = [judgement.error, breach, f"{changed} of {d.size} outputs differ on a repeat" if changed else None]
    return Judgement(judgement.nmse, "; ".join(filter(None, faults)) or None)
