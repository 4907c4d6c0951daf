"""Where a block keeps its scales, and how. Only random blocks need this: any other bits are valid as they fall."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Puts one value into each block, whose random bytes it is given from the scale's offset on.
_Writer = Callable[[NDArray[np.uint8], NDArray[np.float64]], None]


def _as_f16(blocks: NDArray[np.uint8], values: NDArray[np.float64]) -> None:
    blocks[:, :2] = values.astype(np.float16)[:, None].view(np.uint8)


def as_f16_in_nibbles(blocks: NDArray[np.uint8], values: NDArray[np.float64]) -> None:
    """It lies at the top of four 16-bit words, lowest first."""
    nibbles = values.astype(np.float16).view(np.uint16)[:, None] >> 4 * np.arange(4) & 0x0F
    blocks[:, 1:8:2] = blocks[:, 1:8:2] & 0x0F | nibbles << 4


def as_e8m0(blocks: NDArray[np.uint8], values: NDArray[np.float64]) -> None:
    blocks[:, 0] = np.round(np.log2(values)) + 127


def as_e4m3(blocks: NDArray[np.uint8], values: NDArray[np.float64]) -> None:
    """The mantissa stays random, so that the scales of one block differ."""
    blocks[:, 0] = blocks[:, 0] & 7 | np.clip(np.floor(np.log2(values)) + 7, 0, 14).astype(np.uint8) << 3


class Scale(NamedTuple):
    offset: int  # in bytes
    size: float = 1.0  # beside the block's other scales, in real weights
    write: _Writer = _as_f16
