"""Judges a kernel's output against a float64 product of the `gguf` package's decoding."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import threadpoolctl
from numpy.typing import NDArray

from lab.quants.weights import Weights
from lab.run.operands import Operands
from lab.spec import Plan, Precision, Problem

_WHOLE_UP_TO = 2**27  # multiply-adds
_SAMPLED_ROWS, _SAMPLED_COLUMNS = 48, 96
_FEW_OUTPUTS = 64


@dataclass(frozen=True)
class Judgement:
    nmse: float | None
    error: str | None = None


class Reference:
    """It holds the true product: all of it when small, else a sample that includes the tiles' edges."""

    def __init__(
        self, problem: Problem, operands: Operands, plans: Iterable[Plan], decoded: NDArray[np.float32] | None = None
    ) -> None:
        """`decoded` stands in for the decoding of the weights."""
        weights, b = operands.weights, operands.b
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

    def judge(self, precision: Precision, d: NDArray[np.float32]) -> Judgement:
        if not_finite := d.size - np.count_nonzero(np.isfinite(d)):
            cause = "overflowed f16 or were never written" if precision.sums == "f16" else "are NaN or infinite"
            return Judgement(None, f"{not_finite} of {d.size} outputs {cause}")
        nmse = float(((d[np.ix_(self._columns, self._rows)] - self._product) ** 2).sum()) / self._energy
        limit = precision.nmse_limit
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
