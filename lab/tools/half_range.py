"""Keeps a user's own values from being lost unnoticed in the f16 that most paths round to."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lab.errors import UnsupportedError, WrongResultError
from lab.quants.types import weight_type
from lab.quants.weights import Weights
from lab.spec import Precision

_LARGEST_HALF, _LARGEST_EXPONENT = 65504.0, 15
_SMALLEST_NORMAL_HALF = 2.0**-14  # below it, f16 loses precision bit by bit
_SAMPLED_ROWS, _VALUES_AT_ONCE = 16, 2**22
_GROSS_NMSE = 0.0025  # an error of 5%, which sound f16 sums of any real length stay well under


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


def require_no_underflow(d: NDArray[np.float32], weights: Weights, b: NDArray[np.float32], kernel: Rounding) -> None:
    """A tiny scale of a block, or a tiny product in an f16 sum, silently becomes zero. So some rows are redone here."""
    rows, step = np.unique(np.linspace(0, weights.m - 1, _SAMPLED_ROWS).astype(int)), _VALUES_AT_ONCE // weights.k + 1
    errors, sizes = np.empty(len(b)), np.empty(len(b))
    with np.errstate(all="ignore"):
        a = Weights(weights.type, weights.blocks[rows]).decode().astype(float).T
        for tokens in (slice(first, first + step) for first in range(0, len(b), step)):
            part = b[tokens].astype(float)
            product = part @ a
            error, size = (d[tokens, rows] - product) ** 2, np.maximum(product**2, part**2 @ a**2)
            errors[tokens], sizes[tokens] = (x.sum(axis=1, where=np.isfinite(error)) for x in (error, size))
    # With f32 sums, a token that meets only negligible weights, as a row of the identity can, is no fault.
    lost = errors > _GROSS_NMSE * (sizes if kernel.precision.sums == "f16" else np.maximum(sizes, sizes.mean()))
    if lost.any():
        remedy = "accumulate in f32" if kernel.precision.sums == "f16" else "use path matvec, on 8 tokens at a time"
        raise UnsupportedError(
            f"token {lost.argmax()} meets values outside the range or the precision of f16, "
            f"to which {kernel.path} rounds them; {remedy}"
        )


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
