"""The type table. Each row has a decoder of the same name in shaders/types/."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from lab.errors import InputError, SetupError, one_of
from lab.quants import formats
from lab.quants.codebooks import Table, grid_of_bit_pairs, grid_of_bytes, levels
from lab.quants.scales import Scale, as_e4m3, as_e8m0, as_f16_in_nibbles


@dataclass(frozen=True)
class WeightType:
    name: str
    scales: tuple[Scale, ...] = ()
    table: Callable[[Any], Table] | None = None  # makes its codebook
    table_of: str | None = None  # the type whose values those are, if not its own
    has_pair_decode: bool = False
    beyond_f16: bool = False  # its weights can be far larger or smaller than any f16
    decode_cost: float = 2  # the time to load and decode a span, beside q4_K's; for the cost model
    run_steps: int = 2  # of its span decoder, that share a scale: 8, 4 or 2. shaders/include/runs.glsl says more
    has_whole_quarters: bool = False  # a second span decoder, and with `has_units` a third: see spans.glsl
    has_units: bool = False
    has_realigned: bool = False  # the span decoder of realigning.glsl
    in_words: bool = False  # its decoder of single elements loads nothing under 32 bits
    own_format: formats.Format | None = None  # where the gguf package cannot be relied on to know it

    @functools.cached_property
    def format(self) -> formats.Format:
        if self.own_format:
            return self.own_format
        if (known := gguf.GGMLQuantizationType.__members__.get(self.name.upper())) is None:
            raise self._unknown_to_gguf()
        return formats.Format(int(known), *gguf.GGML_QUANT_SIZES[known])

    @property
    def block_size(self) -> int:
        return self.format.block_size

    @property
    def block_bytes(self) -> int:
        return self.format.block_bytes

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
        """This is the reference, and shares nothing with the shaders."""
        blocks = np.ascontiguousarray(blocks)
        if own := self.format.decode:
            return own(blocks.reshape(-1, self.block_bytes)).reshape(*blocks.shape[:-1], -1)
        try:
            return np.asarray(gguf.dequantize(blocks, gguf.GGMLQuantizationType(self.format.id)), np.float32)
        except NotImplementedError:
            raise self._unknown_to_gguf() from None

    def encode(self, values: NDArray[np.float32]) -> NDArray[np.uint8]:
        """It is for the unquantised types."""
        if own := self.format.encode:
            return own(values)
        return np.asarray(gguf.quantize(values, gguf.GGMLQuantizationType(self.format.id))).view(np.uint8)

    def codebook(self) -> bytes:
        """It is empty for a type that has none."""
        return self._table.tobytes()

    @property
    def codebook_entry_bytes(self) -> int:
        return int(self._table.shape[-1])

    @functools.cached_property
    def _table(self) -> Table:
        if not self.table:
            return np.zeros(0, np.uint8)
        if not (quant := getattr(gguf.quants, (self.table_of or self.name).upper(), None)):
            raise self._unknown_to_gguf()
        return self.table(quant)

    def _unknown_to_gguf(self) -> SetupError:
        return SetupError(
            f"the installed gguf package cannot decode {self.name}, so there is nothing to check against; use that of "
            "a llama.cpp tree that has the type: set PYTHONPATH=TREE/gguf-py, or run pip install TREE/gguf-py"
        )


_LEADING_SCALE = (Scale(0),)

TYPES = {
    row.name: row
    for row in (
        WeightType("f32", beyond_f16=True, decode_cost=3.0, in_words=True),
        WeightType("f16", decode_cost=1.4),
        WeightType("bf16", beyond_f16=True, decode_cost=1.7),
        WeightType("f8_e4m3", own_format=formats.F8_E4M3),
        WeightType("q1_0", _LEADING_SCALE, own_format=formats.Q1_0, run_steps=8),
        WeightType("q2_0", _LEADING_SCALE, own_format=formats.Q2_0, run_steps=8),
        WeightType("q4_0", _LEADING_SCALE, decode_cost=1.2, run_steps=8, has_whole_quarters=True),
        WeightType("q4_1", (Scale(0), Scale(2, -7.5)), decode_cost=1.2, run_steps=8),
        WeightType("q5_0", _LEADING_SCALE, run_steps=8),
        WeightType("q5_1", (Scale(0), Scale(2, -15.5)), run_steps=8),
        WeightType("q8_0", _LEADING_SCALE, decode_cost=1.9, run_steps=8, has_whole_quarters=True, has_realigned=True),
        WeightType("q2_K", (Scale(80), Scale(82, 1.5)), decode_cost=1.3, run_steps=4),
        WeightType("q3_K", (Scale(108),), decode_cost=2.6, run_steps=4),
        WeightType(
            "q4_K",
            (Scale(0), Scale(2, 7.5)),
            decode_cost=1,
            run_steps=8,
            has_whole_quarters=True,
            has_units=True,
            in_words=True,
        ),
        WeightType("q5_K", (Scale(0), Scale(2, 15.5)), decode_cost=1.9, run_steps=8, in_words=True),
        WeightType("q6_K", (Scale(208),), decode_cost=2.9, run_steps=4, has_realigned=True),
        WeightType("iq1_s", _LEADING_SCALE, grid_of_bit_pairs, run_steps=8),
        WeightType("iq1_m", (Scale(48, write=as_f16_in_nibbles),), grid_of_bit_pairs, run_steps=4),
        WeightType("iq2_xxs", _LEADING_SCALE, grid_of_bytes, has_pair_decode=True, decode_cost=1.9, run_steps=8),
        WeightType("iq2_xs", _LEADING_SCALE, grid_of_bytes, has_pair_decode=True, decode_cost=2.1, run_steps=4),
        WeightType("iq2_s", _LEADING_SCALE, grid_of_bytes, has_pair_decode=True, decode_cost=2.3, run_steps=4),
        WeightType("iq3_xxs", _LEADING_SCALE, grid_of_bytes, has_pair_decode=True, decode_cost=2.5, run_steps=8),
        WeightType("iq3_s", _LEADING_SCALE, grid_of_bytes, has_pair_decode=True, decode_cost=2.7, run_steps=8),
        WeightType("iq4_nl", _LEADING_SCALE, levels, decode_cost=2.6, run_steps=8),
        WeightType("iq4_xs", _LEADING_SCALE, levels, table_of="iq4_nl", decode_cost=2.4, run_steps=8, in_words=True),
        WeightType("mxfp4", (Scale(0, write=as_e8m0),), levels, beyond_f16=True, decode_cost=2.6, run_steps=8),
        WeightType(
            "nvfp4",
            tuple(Scale(group, write=as_e4m3) for group in range(4)),
            levels,
            decode_cost=2.6,
            run_steps=4,
            in_words=True,
        ),
        WeightType("tq1_0", (Scale(52),)),
        WeightType("tq2_0", (Scale(64),), decode_cost=1.1, run_steps=4),
    )
}

_BY_LOWER_CASE = {name.lower(): row for name, row in TYPES.items()}
# What llama.cpp's quantiser calls a whole file, and the type of most of that file's weights.
_MIXES = {r"(?:ud-)?(q[2-68])_k_(?:s|m|l|xl)": r"\1_k", "iq2_m": "iq2_s", "iq3_xs|iq3_m": "iq3_s", "mxfp4_moe": "mxfp4"}


def known_type(name: str) -> WeightType | None:
    """The name may have any letter case."""
    return _BY_LOWER_CASE.get(name.strip().lower())


def weight_type(name: str) -> WeightType:
    if isinstance(name, str):
        if row := known_type(name):
            return row
        for pattern, main in _MIXES.items():
            if mix := re.fullmatch(pattern, name.strip().lower()):
                usual = known_type(mix.expand(main)) or TYPES["q8_0"]
                raise InputError(
                    f"{name.strip()} names a mix of types for a whole model, and one matrix has one type; "
                    f"use {usual.name}, which the mix is built around, or give the GGUF file to `matmul-lab model`"
                )
    return TYPES[one_of("type", name, TYPES)]
