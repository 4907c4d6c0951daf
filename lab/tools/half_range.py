"""Keeps a user's own values from being lost unnoticed, in the f16 that most paths round to or at the ends of f32."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lab.errors import UnsupportedError, WrongResultError
from lab.quants.types import weight_type
from lab.quants.weights import Weights
from lab.spec import Q8_1, Precision

_LARGEST_HALF, _LARGEST_EXPONENT = 65504.0, 15
_SMALLEST_NORMAL_HALF = 2.0**-14  # below it, f16 loses precision bit by bit
_MIXTURES, _VALUES_AT_ONCE = 32, 2**22
_LEEWAY = 5  # times the check's limit, which is for the mean of many tokens


class Rounding(NamedTuple):
    path: str
    precision: Precision


def scaling_exponents(b: NDArray[np.float32], kernel: Rounding) -> NDArray[np.int32]:
    """Gives 0, or the power of two to divide each token by. That is exact, and the product is scaled back."""
    largest = np.abs(b).max(axis=1, keepdims=True, where=np.isfinite(b), initial=0)
    exponents = np.frexp(largest)[1]
    # A small one is scaled on any path, since a device may flush f32's subnormals too.
    too_large, too_small = (largest > _LARGEST_HALF) & kernel.precision.rounds_b, largest < _SMALLEST_NORMAL_HALF
    return np.asarray(np.select([too_large, too_small], [exponents - _LARGEST_EXPONENT, exponents]), np.int32)


def require_half_range(a: NDArray[np.float32], kernel: Rounding) -> None:
    largest = float(np.abs(a).max(where=np.isfinite(a), initial=0))
    if largest > _LARGEST_HALF or 0 < largest < _SMALLEST_NORMAL_HALF:
        raise UnsupportedError(
            f"A's largest value, {largest:.3g}, is outside the range of f16, "
            f"to which {kernel.path} rounds it; use path scalar with f32 sums"
        )


def require_every_token(
    d: NDArray[np.float32], weights: Weights, b: NDArray[Any], kernel: Rounding, numbers: NDArray[np.intp]
) -> None:
    """Redoes in float64 a few random mixtures of all A's rows, whose errors tell the size of each token's own.

    `numbers` are those by which the user knows these rows' tokens.
    """
    mixtures = np.eye(weights.m) if weights.m <= _MIXTURES else _random_signs(weights.m)
    mixed, squares = np.zeros((weights.k, mixtures.shape[1])), np.zeros(weights.k)
    with np.errstate(all="ignore"):
        for rows in _in_parts(weights.m, weights.k):
            a = weight_type(weights.type).decode(weights.blocks[rows]).astype(float)
            spoilt = ~np.isfinite(a).all(axis=1)
            a[spoilt] = mixtures[rows][spoilt] = 0
            mixed += a.T @ mixtures[rows]
            squares += np.einsum("ij,ij->j", a, a)
        for tokens in _in_parts(len(b), max(weights.m, weights.k)):
            part = b[tokens].astype(float)
            expected = part @ mixed
            errors = ((np.nan_to_num(d[tokens], posinf=0, neginf=0) @ mixtures - expected) ** 2).sum(axis=1)
            # No kernel can do better where the products cancel, so their own size counts too.
            sizes = np.maximum((expected**2).sum(axis=1), part**2 @ squares)
            if (lost := errors > _LEEWAY * kernel.precision.nmse_limit * sizes).any():
                raise UnsupportedError(f"token {numbers[tokens][lost.argmax()]} {_loss(kernel)}")


def _random_signs(rows: int) -> NDArray[np.float64]:
    size = math.sqrt(1 / _MIXTURES)
    return np.random.default_rng(0).choice(np.array([-size, size]), (rows, _MIXTURES))


def _in_parts(count: int, length: int) -> Iterator[slice]:
    step = _VALUES_AT_ONCE // length + 1
    return (slice(first, first + step) for first in range(0, count, step))


def _loss(kernel: Rounding) -> str:
    if kernel.precision.quantises_b:
        return f"has values that 8 bits lose beside larger ones in their block of 32; leave activations={Q8_1!r} out"
    if not (kernel.precision.rounds_a or kernel.precision.rounds_b):
        return f"meets values too small for f32, which {kernel.path} takes for zero; scale A or B up"
    remedy = "accumulate in f32" if kernel.precision.sums == "f16" else "use path matvec, on 8 tokens at a time"
    return f"meets values outside the range or the precision of f16, to which {kernel.path} rounds them; {remedy}"


def require_finite(d: NDArray[np.float32], weights: Weights, b: NDArray[np.float32], kernel: Rounding) -> None:
    """A NaN or infinity in the inputs passes through to its outputs, as in any product. Any other is an overflow."""
    suspect = ~np.isfinite(d)
    if not suspect.any():
        return
    suspect[~np.isfinite(b).all(axis=1)] = False
    with np.errstate(all="ignore"):
        for row in np.flatnonzero(suspect.any(axis=0)):
            if np.isfinite(values := weight_type(weights.type).decode(weights.blocks[row])).all():
                remedy = "accumulate in f32" if kernel.precision.sums == "f16" else "scale the inputs down"
                if kernel.precision.rounds_a and np.abs(values).max() > _LARGEST_HALF:
                    remedy = "that row is outside the range of f16, so use path scalar with f32 sums"
                raise WrongResultError(
                    f"the result overflowed on {kernel.path} with {kernel.precision.sums} sums, "
                    f"first at row {row} of A; {remedy}"
                )
