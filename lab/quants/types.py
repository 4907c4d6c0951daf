"""The type table. Each row has a decoder of the same name in shaders/types/."""

import functools
from dataclasses import dataclass
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from lab.errors import InputError, one_of


@dataclass(frozen=True)
class WeightType:
    name: str
    # The byte offset of each f16 scale in a block, and its size beside the others in real weights.
    scales: tuple[tuple[int, float], ...] = ()
    has_codebook: bool = False
    has_pair_decode: bool = False
    decode_cost: float = 2  # the time to load and decode a span, beside q4_K's; for lab/kernels/cost.py

    @functools.cached_property
    def ggml_type(self) -> gguf.GGMLQuantizationType:
        return gguf.GGMLQuantizationType[self.name.upper()]

    @property
    def block_size(self) -> int:
        return gguf.GGML_QUANT_SIZES[self.ggml_type][0]

    @property
    def block_bytes(self) -> int:
        return gguf.GGML_QUANT_SIZES[self.ggml_type][1]

    @property
    def quantised(self) -> bool:
        return self.block_size > 1

    def bytes_of(self, elements: int) -> int:
        return elements // self.block_size * self.block_bytes

    def require_whole_blocks(self, what: str, elements: int) -> None:
        if elements % self.block_size:
            above = elements - elements % self.block_size + self.block_size
            raise InputError(
                f"{what}={elements} is not a multiple of {self.name}'s block of {self.block_size}; try {what}={above}"
            )

    def decode(self, blocks: NDArray[np.uint8]) -> NDArray[np.float32]:
        """The reference decoding, which shares nothing with the shaders."""
        return np.asarray(gguf.dequantize(np.ascontiguousarray(blocks), self.ggml_type), np.float32)

    def codebook(self) -> bytes:
        """The grid of an IQ type, one signed byte a value; empty for the other types."""
        return self._grid.tobytes()

    @property
    def codebook_entry_bytes(self) -> int:
        return int(self._grid.shape[-1])

    @functools.cached_property
    def _grid(self) -> NDArray[np.int8]:
        if not self.has_codebook:
            return np.zeros(0, np.int8)
        quant: Any = getattr(gguf.quants, self.name.upper())
        quant.init_grid()
        return np.asarray(quant.grid, np.int8)


_LEADING_SCALE = ((0, 1.0),)

TYPES = {
    row.name: row
    for row in (
        WeightType("f32", decode_cost=3.0),
        WeightType("f16", decode_cost=1.4),
        WeightType("q4_0", _LEADING_SCALE, decode_cost=1.2),
        WeightType("q8_0", _LEADING_SCALE, decode_cost=1.9),
        WeightType("q4_K", ((0, 1.0), (2, 7.5)), decode_cost=1),
        WeightType("q5_K", ((0, 1.0), (2, 15.5)), decode_cost=1.9),
        WeightType("q6_K", ((208, 1.0),), decode_cost=2.9),
        WeightType("iq2_xxs", _LEADING_SCALE, has_codebook=True, has_pair_decode=True, decode_cost=1.9),
        WeightType("iq2_xs", _LEADING_SCALE, has_codebook=True, has_pair_decode=True, decode_cost=2.1),
        WeightType("iq2_s", _LEADING_SCALE, has_codebook=True, has_pair_decode=True, decode_cost=2.3),
        WeightType("iq3_xxs", _LEADING_SCALE, has_codebook=True, has_pair_decode=True, decode_cost=2.5),
        WeightType("iq3_s", _LEADING_SCALE, has_codebook=True, has_pair_decode=True, decode_cost=2.7),
    )
}


def weight_type(name: str) -> WeightType:
    return TYPES[one_of("type", name, TYPES)]
