"""Test vectors: a GGUF file in which tensor `q4_K` holds blocks and `q4_K.expected` ggml's decoding of them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lab.errors import FileError
from lab.quants.gguf_file import read_gguf
from lab.quants.types import WeightType, weight_type
from lab.quants.weights import Weights


@dataclass(frozen=True)
class Vector:
    type: WeightType
    blocks: NDArray[np.uint8]  # one block a row
    expected: NDArray[np.float32]  # its values

    def shuffled_to(self, m: int, k: int) -> tuple[Weights, NDArray[np.float32]]:
        """Gives an m × k matrix that uses every block before it repeats one, with its expected values."""
        chosen = np.random.default_rng(0).permutation(m * k // self.type.block_size) % len(self.blocks)
        return Weights(self.type.name, self.blocks[chosen].reshape(m, -1)), self.expected[chosen].reshape(m, k)


def types_with_vectors(path: Path, types: Iterable[str]) -> list[str]:
    tensors = read_gguf(path).tensors
    return [name for name in types if name in tensors]


def read_vectors(path: Path, types: Iterable[str]) -> dict[str, Vector]:
    tensors, vectors = read_gguf(path).tensors, {}
    for kind in map(weight_type, types):
        blocks, expected = tensors.get(kind.name), tensors.get(f"{kind.name}.expected")
        if not (
            blocks
            and expected
            and (blocks.type, expected.type) in ((kind.name, "f32"), (kind.name, "f16"))
            and 0 < math.prod(blocks.shape) == math.prod(expected.shape)
        ):
            raise FileError(f"{path} lacks the tensors {kind.name} and {kind.name}.expected; leave that type out")
        vectors[kind.name] = Vector(
            kind,
            np.array(blocks.mapped()).reshape(-1, kind.block_bytes),
            np.array(weight_type(expected.type).decode(expected.mapped())).reshape(-1, kind.block_size),
        )
    return vectors
