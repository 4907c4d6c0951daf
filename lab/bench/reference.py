"""Judges a kernel's output against a float64 product of the `gguf` package's decoding."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import threadpoolctl
from numpy.typing import NDArray

from lab.kernels.plan import Plan
from lab.kernels.planner import GGML_SUMS
from lab.quants.weights import Weights

NMSE_LIMITS = {"f32": 1e-5, "f16": 5e-4, GGML_SUMS: 5e-4}  # by accumulator; 5e-4 is ggml's own
_WHOLE_UP_TO = 2**27  # multiply-adds
_SAMPLED_ROWS, _SAMPLED_COLUMNS = 48, 96
_FEW_OUTPUTS = 64


@dataclass(frozen=True)
class Judgement:
    nmse: float | None
    error: str | None = None


def random_activations(n: int, k: int) -> NDArray[np.float32]:
    """Uniform in [−1, 1), as in ggml's tests. A smaller n gives the first rows of a larger one."""
    b = np.random.default_rng(1).random((n, k), np.float32)
    b *= 2
    b -= 1
    return b


class Reference:
    """The true product for one problem: all of it when small, else a sample that includes the tiles' edges."""

    def __init__(
        self,
        plans: Sequence[Plan],
        weights: Weights,
        b: NDArray[np.float32],
        decoded: NDArray[np.float32] | None = None,
    ) -> None:
        """`decoded` stands in for the decoding of `weights`."""
        problem = plans[0].problem
        whole = problem.m * problem.n * problem.k <= _WHOLE_UP_TO
        tiles = [plan.tiling.tile for plan in plans if plan.tiling]
        self._rows = _sample(problem.m, problem.m if whole else _SAMPLED_ROWS, [tile.m for tile in tiles])
        self._columns = _sample(problem.n, problem.n if whole else _SAMPLED_COLUMNS, [tile.n for tile in tiles])
        a = Weights(weights.type, weights.blocks[self._rows]).decode() if decoded is None else decoded[self._rows]
        a64, b64 = a.astype(np.float64), b[self._columns].astype(np.float64)
        # Idle BLAS threads spin for a while, on the cores that a software device is about to be timed on.
        with _blas().limit(limits=1):
            self._product = b64 @ a64.T
            # A few outputs can all be near zero by cancellation, which says nothing about the kernel.
            energy = b64**2 @ a64.T**2 if self._product.size < _FEW_OUTPUTS else self._product**2
        self._energy = max(float(energy.sum()), float(np.finfo(np.float32).tiny))

    def judge(self, plan: Plan, d: NDArray[np.float32]) -> Judgement:
        if not_finite := d.size - np.count_nonzero(np.isfinite(d)):
            cause = "overflowed f16 or were never written" if plan.accumulate == "f16" else "are NaN or infinite"
            return Judgement(None, f"{not_finite} of {d.size} outputs {cause}")
        nmse = float(((d[np.ix_(self._columns, self._rows)] - self._product) ** 2).sum()) / self._energy
        limit = NMSE_LIMITS[plan.accumulate]
        return Judgement(nmse, None if nmse <= limit else f"NMSE {nmse:.1e} is over the limit of {limit:.0e}")


def _sample(size: int, count: int, tile_sizes: Sequence[int]) -> NDArray[np.intp]:
    if size <= count:
        return np.arange(size)
    last_tiles = [(size - 1) // tile * tile for tile in tile_sizes]
    edges = [0, size - 2, size - 1, *last_tiles, *(max(start - 1, 0) for start in last_tiles)]
    return np.union1d(edges, np.random.default_rng(size).choice(size, count, replace=False))


@functools.cache
def _blas() -> Any:
    return threadpoolctl.ThreadpoolController()
