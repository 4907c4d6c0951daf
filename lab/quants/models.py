"""A model, as the list of its weights' matmuls: a preset from data/models/, or a user's GGUF file."""

import collections
import dataclasses
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lab.errors import InputError, UnsupportedError, one_of, whole_number
from lab.files import DATA, as_path
from lab.quants.gguf_file import Tensor, read_gguf
from lab.quants.types import TYPES, weight_type

MICRO_BATCH = 512  # llama-bench's default
OUTPUT = "output"  # runs for a prompt's last token only
_EMBEDDING = "token_embd"
# Two-dimensional, but looked up, convolved or applied element by element.
_NOT_MULTIPLIED = re.compile(r"embd|token_types|conv|norm|rel_b|lerp|time_mix_first")


@dataclass(frozen=True)
class Matmul:
    tensor: str
    type: str
    m: int
    k: int
    count: int  # in one pass through the model


@dataclass(frozen=True)
class Model:
    name: str
    matmuls: tuple[Matmul, ...]
    not_counted: tuple[str, ...] = ()  # a sentence for each kind of matmul that the lab cannot run

    def shrunk(self, times: int) -> "Model":
        """This is for a slow device. n stays as it is, and so do the cliffs."""
        if whole_number("shrink", times) == 1:
            return self
        smaller = []
        for one in self.matmuls:
            block = weight_type(one.type).block_size
            m, k = math.ceil(one.m / times), math.ceil(one.k / times / block) * block
            smaller.append(dataclasses.replace(one, m=m, k=k))
        return Model(f"{self.name} with m and k ÷ {times}", tuple(smaller), self.not_counted)


def presets() -> dict[str, Path]:
    return {file.stem: file for file in sorted((DATA / "models").glob("*.json"))}


def load_model(source: object) -> Model:
    """Takes a preset's name, or a file."""
    path, known = as_path(source), presets()
    if isinstance(source, str) and (source.strip().lower() in known or not _looks_like_a_file(source, path)):
        try:
            preset = json.loads(known[one_of("model", source, known)].read_bytes())
        except InputError as error:
            raise InputError(f"{error}, or name a GGUF file") from None
        return Model(preset["name"], tuple(Matmul(**one) for one in preset["matmuls"]))
    return _from_gguf(path)


def _looks_like_a_file(source: str, path: Path) -> bool:
    return bool(source) and (path.suffix.lower() == ".gguf" or len(path.parts) > 1 or path.is_file())


def _from_gguf(path: Path) -> Model:
    file = read_gguf(path)
    weights = [t for t in file.tensors.values() if t.name.endswith(".weight") and t.shape[1:] and all(t.shape)]
    multiplied = [tensor for tensor in weights if not _NOT_MULTIPLIED.search(tensor.name)]
    if all(_role(tensor) != OUTPUT for tensor in multiplied):  # then the embedding doubles as the output
        multiplied += [dataclasses.replace(t, name=OUTPUT) for t in weights if _role(t) == _EMBEDDING]
    stacked = [tensor for tensor in multiplied if tensor.shape[2:]]
    plain = [tensor for tensor in multiplied if not tensor.shape[2:]]
    lacking = [tensor for tensor in plain if tensor.type not in TYPES]

    notes = []
    if stacked:
        opening = "This is a mixture of experts. " if any("_exps" in tensor.name for tensor in stacked) else ""
        notes.append(
            f"{opening}Not counted: {_described(stacked, multiplied)}. The lab "
            "multiplies one matrix at a time, and these are stacks of them, so the real time is longer."
        )
    if lacking:
        types = ", ".join(sorted({tensor.type for tensor in lacking}))
        notes.append(f"Not counted: {_described(lacking, multiplied)}, stored as {types}, which the lab lacks.")
    counts = collections.Counter((_role(t), t.type, t.shape[1], t.shape[0]) for t in plain if t.type in TYPES)
    if not counts:
        raise UnsupportedError(" ".join([f"{path} has no matmul that the lab can run; try another file.", *notes]))
    matmuls = sorted((Matmul(*key, count) for key, count in counts.items()), key=lambda one: one.tensor == OUTPUT)
    return Model(str(file.metadata.get("general.name") or path.stem), tuple(matmuls), tuple(notes))


def _role(tensor: Tensor) -> str:
    return re.sub(r"blk\.\d+\.|\.weight$", "", tensor.name)


def _described(some: Sequence[Tensor], among: Sequence[Tensor]) -> str:
    part, whole = (sum(math.prod(tensor.shape) for tensor in tensors) for tensors in (some, among))
    return f"{', '.join(dict.fromkeys(map(_role, some)))} ({part / whole:.0%} of the weights)"
