"""Judges a kernel's output against a float64 product of the `gguf` package's decoding."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import threadpoolctl
from numpy.typing import NDArray

from lab.quants.weights import Weights
from lab.run.operands import Operands, by_matrix
from lab.spec import Plan, Precision, Problem

_WHOLE_UP_TO = 2**27  # multiply-adds
_SAMPLED_ROWS, _SAMPLED_COLUMNS = 48, 96
_SAMPLED_OF_A_STACK = 384  # rows of D, besides one of each matrix
_FEW_OUTPUTS = 64
_WEIGHTS_AT_ONCE = 2**22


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
        whole = problem.flops <= 2 * _WHOLE_UP_TO
        tiles = [plan.tiling.tile for plan in plans if plan.tiling]
        matrices, b_rows = operands.sources(problem)
        self._rows = _sample(problem.m, problem.m if whole else _SAMPLED_ROWS, [tile.m for tile in tiles])
        count = problem.d_rows if whole else _SAMPLED_OF_A_STACK if problem.stack else _SAMPLED_COLUMNS
        columns = _sample(problem.d_rows, count, [tile.n for tile in tiles])
        columns = np.union1d(columns, np.unique(matrices, return_index=True)[1][:count])
        touched, places = by_matrix(matrices[columns])
        self._columns = columns[np.concatenate(places)]
        b_of_each = (operands.b[b_rows[columns[own]]].astype(np.float64) for own in places)
        # A few outputs can all be near zero by cancellation, which says nothing about the kernel.
        few = len(self._columns) * len(self._rows) < _FEW_OUTPUTS
        products, energy = [], 0.0
        # Idle BLAS threads spin for a while, on the cores that a software device is about to be timed on.
        with _blas().limit(limits=1):
            for a, b in zip(self._decoded(operands.weights, touched, decoded), b_of_each, strict=True):
                products.append(b @ a.T)
                energy += float((b**2 @ a.T**2 if few else products[-1] ** 2).sum())
        self._product = np.concatenate(products)
        self._energy = max(energy, float(np.finfo(np.float32).tiny))

    def _decoded(
        self, weights: Weights, matrices: NDArray[np.intp], decoded: NDArray[np.float32] | None
    ) -> Iterator[NDArray[np.float64]]:
        """Gives the sampled rows of each of these."""
        at_once = _WEIGHTS_AT_ONCE // (len(self._rows) * weights.k) + 1
        for first in range(0, len(matrices), at_once):
            chosen = np.ix_(matrices[first : first + at_once], self._rows)
            if decoded is None:
                rows = Weights(weights.type, weights.stacked[chosen], _kind=weights._kind)
                yield from rows.decode().astype(np.float64)
            else:
                yield from decoded.reshape(-1, weights.m, weights.k)[chosen].astype(np.float64)

    def gate_by(self, gates: "Reference") -> None:
        """Multiplies the product by the SiLU of another one, of the same problem and plans."""
        self._product *= gates._product * (1 + np.tanh(gates._product / 2)) / 2
        self._energy = max(float((self._product**2).sum()), float(np.finfo(np.float32).tiny))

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
