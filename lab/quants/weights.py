"""A, the weight matrix, in ggml's byte layout."""

import difflib

import numpy as np
from numpy.typing import NDArray

from lab.errors import InputError, UnsupportedError, whole_number
from lab.files import FileName, as_path
from lab.quants.gguf_file import read_gguf
from lab.quants.types import TYPES, WeightType, weight_type

MAX_MATRIX_BYTES = 2**32 - 1  # shaders compute byte offsets in 32 bits
_MAX_STACK_BYTES = 2**36
_WEIGHTS_AT_ONCE = 2**22  # so that making a matrix takes little more memory than holding it
TYPICAL_WEIGHT = 0.05  # root mean square, about that of a trained layer


class Weights:
    """This is an m × k matrix of one ggml type. `blocks` is a uint8 array of m × bytes per row.

    For experts or heads it is a stack of such `matrices`, and `blocks` has that as a first dimension.
    """

    def __init__(self, type: str, blocks: NDArray[np.uint8], *, _kind: WeightType | None = None) -> None:
        self._kind = kind = _kind or weight_type(type)
        if (
            not isinstance(blocks, np.ndarray)
            or blocks.dtype != np.uint8
            or blocks.ndim not in (2, 3)
            or not blocks.size
        ):
            found = f"{blocks.dtype} of shape {blocks.shape}" if isinstance(blocks, np.ndarray) else "not an array"
            raise InputError(
                f"blocks must be a uint8 array of m × bytes per row, or a stack of those, but is {found}; "
                "try .view(np.uint8)"
            )
        if blocks.shape[-1] % kind.block_bytes:
            raise InputError(
                f"a row of {blocks.shape[-1]} bytes is not a whole number of {kind.name} blocks "
                f"of {kind.block_bytes} bytes; check the type"
            )
        self.type = kind.name
        self.blocks = blocks
        self.name: str | None = None  # of the tensor, if it is from a file
        self.matrices: int | None = len(blocks) if blocks.ndim == 3 else None
        self.m: int = blocks.shape[-2]
        self.k: int = blocks.shape[-1] // kind.block_bytes * kind.block_size

    @property
    def stacked(self) -> NDArray[np.uint8]:
        """Gives the blocks with three dimensions, even for one matrix."""
        return self.blocks if self.matrices else self.blocks[None]

    @classmethod
    def random(cls, type: str, m: int, k: int, seed: int = 0, *, matrices: int | None = None) -> "Weights":
        """Makes valid blocks with random quants and realistic scales."""
        kind, m, k = weight_type(type), whole_number("m", m), whole_number("k", k)
        kind.require_whole_blocks("k", k)
        if kind.bytes_of(m * k) > MAX_MATRIX_BYTES:
            raise InputError(f"{m} × {k} {kind.name} weights are too large: the limit is 4 GiB; reduce m or k")
        rng = np.random.default_rng(whole_number("seed", seed, least=0))
        if matrices is None:
            return cls(type, _random_rows(kind, m, k, rng))
        if whole_number("matrices", matrices) * kind.bytes_of(m * k) > _MAX_STACK_BYTES:
            raise InputError(f"{matrices:,} such matrices are too large: the limit is 64 GiB; reduce them, m or k")
        return cls(type, _random_rows(kind, matrices * m, k, rng).reshape(matrices, m, -1))

    @classmethod
    def from_gguf(cls, file: FileName, tensor: str) -> "Weights":
        """Opens one 2-D or 3-D tensor. It is mapped, so the rest of the file is never read."""
        path = as_path(file)
        tensors = read_gguf(path).tensors
        if not isinstance(tensor, str) or tensor not in tensors:
            matrices = [name for name, one in tensors.items() if len(one.shape) in (2, 3)]
            nearest = ", ".join(difflib.get_close_matches(str(tensor), matrices, cutoff=0)) or "another file"
            raise InputError(f"{path} has no tensor {tensor!r}; try {nearest}")
        found = tensors[tensor]
        if len(found.shape) not in (2, 3) or not all(found.shape):
            raise InputError(f"{tensor} has the shape {found.shape[::-1]}, and A is m × k; choose a 2-D or 3-D tensor")
        if found.type not in TYPES:
            raise UnsupportedError(f"{tensor} is {found.type}, which the lab lacks; choose one of {', '.join(TYPES)}")
        weights = cls(found.type, found.mapped().reshape(*found.shape[:0:-1], -1))
        weights.name = tensor
        return weights

    def decode(self) -> NDArray[np.float32]:
        """Gives the m × k values of each matrix, by the `gguf` package's decoding."""
        rows = self.blocks.reshape(-1, self.blocks.shape[-1])
        return self._kind.decode(rows).reshape(*self.blocks.shape[:-1], self.k)

    def __repr__(self) -> str:
        return f"<Weights {self.type}, {f'{self.matrices} matrices, ' if self.matrices else ''}m={self.m}, k={self.k}>"


def _random_rows(kind: WeightType, m: int, k: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    if kind.quantised:
        return _random_blocks(kind, m * k // kind.block_size, rng).reshape(m, -1)
    blocks, rows_at_once = np.empty((m, kind.bytes_of(k)), np.uint8), max(_WEIGHTS_AT_ONCE // k, 1)
    for first in range(0, m, rows_at_once):
        values = rng.standard_normal((min(rows_at_once, m - first), k), np.float32)
        values *= TYPICAL_WEIGHT
        blocks[first : first + rows_at_once] = kind.encode(values)
    return blocks


def _random_blocks(kind: WeightType, count: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Any bits are valid quants; only the scales need care."""

    def with_scales(scales: NDArray[np.float64]) -> NDArray[np.uint8]:
        blocks = rng.integers(0, 256, (len(scales), kind.block_bytes), np.uint8)
        for offset, size, write in kind.scales:
            write(blocks[:, offset:], scales * size)
        return blocks

    size_at_scale_one = np.sqrt(np.mean(kind.decode(with_scales(np.ones(64))) ** 2))
    return with_scales(rng.uniform(0.5, 1.5, count) * (TYPICAL_WEIGHT / size_at_scale_one))
