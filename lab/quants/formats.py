"""The types of llama.cpp 1.0.0 that no release of the `gguf` package can decode.

The tests hold each against that tree's own decoding.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_Blocks = NDArray[np.uint8]
_Values = NDArray[np.float32]

NO_ID = -1  # of a type that only a build of ggml knows, and finds by its name


class Format(NamedTuple):
    id: int  # in a GGUF file, and in ggml
    block_size: int
    block_bytes: int
    decode: Callable[[_Blocks], _Values] | None = None  # a block a row; None leaves it to the package
    encode: Callable[[_Values], _Blocks] | None = None  # for an unquantised type's random weights


def _scaled_fields(blocks: _Blocks, levels: tuple[int, ...]) -> _Values:
    """An f16 scale comes first, and then a field for each weight, which picks its level."""
    bits = len(levels).bit_length() - 1
    fields = blocks[:, 2:, None] >> np.arange(0, 8, bits, dtype=np.uint8) & len(levels) - 1
    return np.asarray(np.array(levels, np.float32)[fields].reshape(len(blocks), -1) * blocks[:, :2].view(np.float16))


def _e4m3_magnitudes() -> _Values:
    exponents, mantissas = np.divmod(np.arange(127), 8)
    return np.asarray(np.ldexp(mantissas + 8.0 * (exponents > 0), np.maximum(exponents, 1) - 10), np.float32)


def _from_e4m3(blocks: _Blocks) -> _Values:
    positive = np.append(_e4m3_magnitudes(), np.float32("nan"))
    return np.concatenate([positive, -positive])[blocks]


def _to_e4m3(values: _Values) -> _Blocks:
    magnitudes = _e4m3_magnitudes()
    nearest = np.searchsorted((magnitudes[:-1] + magnitudes[1:]) / 2, np.abs(values))
    return (nearest + 128 * (values < 0)).astype(np.uint8)


Q1_0 = Format(41, 128, 18, functools.partial(_scaled_fields, levels=(-1, 1)))
Q2_0 = Format(42, 64, 18, functools.partial(_scaled_fields, levels=(-1, 0, 1, 2)))
F8_E4M3 = Format(43, 1, 1, _from_e4m3, _to_e4m3)
