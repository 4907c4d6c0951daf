"""The tables that decoders look quants up in: the `gguf` package's values, laid out for the shaders.

Each function takes a type's class from `gguf.quants`, and returns the table with one entry a row.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Table = NDArray[np.uint8]


def grid_of_bytes(quant: Any) -> Table:
    """An entry is 4 or 8 weights, a byte each."""
    quant.init_grid()
    return np.asarray(quant.grid, np.int8).reshape(quant.grid_shape).view(np.uint8)


def grid_of_bit_pairs(quant: Any) -> Table:
    """As bytes, 2,048 entries of eight weights from −1 to 1 would fill a small device's shared memory.

    A word holds two entries. From the bottom, its byte j has weights j and j + 4 of the first, then of the second.
    Each is two bits, and one more than its value.
    """
    quads = (grid_of_bytes(quant).view(np.int8) + 1).reshape(-1, 4, 4)
    return np.asarray((quads << 2 * np.arange(4)[:, None]).sum(axis=1), np.uint8)


def levels(quant: Any) -> Table:
    """Gives the 16 values that a nibble stands for. Each is an f16 in a word, and so a memory bank, of its own."""
    return np.asarray(quant.kvalues, np.float16).view(np.uint16).astype("<u4")[:, None].view(np.uint8)
