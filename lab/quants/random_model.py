"""A preset as a GGUF file that llama.cpp loads, with random weights and no vocabulary."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import gguf
import msgspec
import numpy as np
from numpy.typing import NDArray

from lab.errors import InputError, whole_number
from lab.files import DATA
from lab.quants.models import Matmul, load_model
from lab.quants.tensor_uses import OUTPUT
from lab.quants.types import weight_type
from lab.quants.weights import Weights

_DISTINCT_ROWS = 4099  # a matrix repeats them, which no kernel can tell. It is a prime, so experts differ
_NORM = 0.25  # keeps the activations within f16
_CONTEXT = 2**17


@dataclass(frozen=True)
class _Architecture:
    name: str
    mix: str
    keys: dict[str, int]
    vectors: dict[str, list[int]]


class _Tensor(NamedTuple):
    name: str
    type: str
    shape: tuple[int, ...]  # with a row's length last

    @property
    def shape_in_bytes(self) -> tuple[int, ...]:
        return *self.shape[:-1], weight_type(self.type).bytes_of(self.shape[-1])

    @property
    def size(self) -> int:
        return int(np.prod(self.shape_in_bytes))


class RandomModel:
    def __init__(self, preset: str, layers: int | None) -> None:
        self._model = load_model(preset)
        known = msgspec.toml.decode((DATA / "architectures.toml").read_bytes(), type=dict[str, _Architecture])
        self._architecture = known[preset]
        self._output = next(one for one in self._model.matmuls if one.tensor == OUTPUT)
        self._by_layer: dict[str, list[Matmul]] = {}
        for one in self._model.matmuls:
            self._by_layer.setdefault(one.tensor, []).extend([one] * one.count)
        del self._by_layer[OUTPUT]
        self._all_layers = len(next(iter(self._by_layer.values())))
        self._layers = self._all_layers if layers is None else whole_number("layers", layers)
        if self._layers > self._all_layers:
            raise InputError(f"{preset} has {self._all_layers} layers, and so not {self._layers:,}")
        part = f", {self._layers} of {self._all_layers} layers" if self._layers < self._all_layers else ""
        self.name, self._tensors = f"{self._model.name}{part}, random weights", list(self._listed())
        self.size = sum(tensor.size for tensor in self._tensors)
        self.recipe = ascii((self._architecture, self._tensors))  # all that its file depends on

    def write(self, file: Path, report: Callable[[int, int], None]) -> None:
        writer = gguf.GGUFWriter(file, self._architecture.name)
        writer.add_name(self.name)
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{self._architecture.mix}"])
        writer.add_tokenizer_model("no_vocab")
        writer.add_layer_norm_rms_eps(1e-5)
        keys = {"block_count": self._layers, "context_length": _CONTEXT, "embedding_length": self._output.k}
        keys |= {"vocab_size": self._output.m} | self._architecture.keys
        for count, used in {one.experts for one in self._model.matmuls if one.experts}:
            keys |= {"expert_count": count, "expert_used_count": used}
        for key, value in keys.items():
            writer.add_uint32(f"{self._architecture.name}.{key}", value)
        for tensor in self._tensors:
            kind = gguf.GGMLQuantizationType(weight_type(tensor.type).format.id)
            writer.add_tensor_info(tensor.name, tensor.shape_in_bytes, np.dtype(np.uint8), tensor.size, kind)
        rows = functools.cache(lambda type, k: Weights.random(type, _DISTINCT_ROWS, k).blocks)
        try:
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
            for done, tensor in enumerate(self._tensors):
                report(done, len(self._tensors))
                writer.write_tensor_data(self._content(tensor, done, rows))
        finally:
            writer.close()

    def _listed(self) -> Iterator[_Tensor]:
        vocabulary = self._output.m, self._output.k
        yield _Tensor("token_embd.weight", self._model.matmuls[0].type, vocabulary)
        yield _Tensor(f"{OUTPUT}.weight", self._output.type, vocabulary)
        yield _Tensor("output_norm.weight", "f32", vocabulary[1:])
        for layer in range(self._layers):
            for name, shape in self._architecture.vectors.items():
                yield _Tensor(f"blk.{layer}.{name}", "f32", tuple(shape))
            for role, matmuls in self._by_layer.items():
                one = matmuls[-1 - layer // 2 if layer % 2 else layer // 2]  # a few layers have each of its types too
                yield _Tensor(f"blk.{layer}.{role}.weight", one.type, (*(one.experts or ())[:1], one.m, one.k))

    def _content(self, tensor: _Tensor, place: int, rows: Callable[[str, int], NDArray[np.uint8]]) -> NDArray[np.uint8]:
        if len(tensor.shape) == 1 or tensor.name.endswith(".bias"):
            return np.full(tensor.shape, _NORM if "norm" in tensor.name else 0, np.float32).view(np.uint8)
        chosen = (np.arange(np.prod(tensor.shape[:-1])) + 131 * place) % _DISTINCT_ROWS
        return rows(tensor.type, tensor.shape[-1])[chosen].reshape(tensor.shape_in_bytes)


def write_empty_matrix(file: Path, name: str, type: str, m: int, k: int) -> None:
    """The model has one matmul, of zeros, and only the lab can load it."""
    writer, kind = gguf.GGUFWriter(file, "llama"), weight_type(type)
    writer.add_name(name)
    blocks = np.zeros((m, kind.bytes_of(k)), np.uint8)
    writer.add_tensor("blk.0.attn_q.weight", blocks, raw_dtype=gguf.GGMLQuantizationType(kind.format.id))
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()
