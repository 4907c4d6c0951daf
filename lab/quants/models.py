"""A model, as the list of its weights' matmuls: a preset from data/models/, or a user's GGUF file."""

import collections
import dataclasses
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from lab.errors import InputError, UnsupportedError, one_of, whole_number
from lab.files import DATA, as_path
from lab.plurals import listed
from lab.quants.gguf_file import Tensor, read_gguf
from lab.quants.tensor_uses import OUTPUT, Use, role_of, uses_in
from lab.quants.types import TYPES, weight_type

MICRO_BATCH = 512  # llama-bench's default
_LEFT_OUT = {Use.NOT_MULTIPLIED: "Looked up or applied, and no matmul", Use.NEVER: "Never run for a prompt"}
_MOST_NAMED = 40
_LAST_OF_AN_EXPERT = "ffn_down_exps"
_OF_EXPERTS = ("ffn_gate_exps", "ffn_up_exps", "ffn_gate_up_exps", _LAST_OF_AN_EXPERT)
_OF_HEADS = ("attn_k_b", "attn_v_b")


@dataclass(frozen=True)
class Matmul:
    tensor: str
    type: str
    m: int
    k: int
    count: int  # in one pass through the model
    outputs_only: bool = False  # it runs for a prompt's last token alone
    experts: tuple[int, int] | None = None  # all, and those that a token uses
    heads: int | None = None

    @property
    def separate_b(self) -> bool:
        """Each expert's last matmul takes what its own first ones gave."""
        return self.tensor == _LAST_OF_AN_EXPERT


@dataclass(frozen=True)
class Model:
    name: str
    matmuls: tuple[Matmul, ...]
    not_counted: tuple[str, ...] = ()  # a sentence for each kind of matmul that the lab cannot run
    notes: tuple[str, ...] = ()  # a sentence for each kind of tensor that rightly takes no time

    @property
    def has_experts(self) -> bool:
        return any(one.experts for one in self.matmuls)

    def shrunk(self, times: int) -> "Model":
        """This is for a slow device. n stays as it is, and so do the cliffs."""
        if whole_number("shrink", times) == 1:
            return self
        smaller = []
        for one in self.matmuls:
            block = weight_type(one.type).block_size
            m, k = math.ceil(one.m / times), math.ceil(one.k / times / block) * block
            smaller.append(dataclasses.replace(one, m=m, k=k))
        return dataclasses.replace(self, name=f"{self.name} with m and k ÷ {times}", matmuls=tuple(smaller))

    def without_stacks(self) -> "Model":
        plain = tuple(one for one in self.matmuls if not (one.experts or one.heads))
        if len(plain) in (0, len(self.matmuls)):
            return self
        names = listed(list(dict.fromkeys(one.tensor for one in self.matmuls if one not in plain)), _MOST_NAMED)
        note = f"Not counted: {names}, since these results have no experts or heads, so the real time is longer."
        return dataclasses.replace(self, matmuls=plain, not_counted=(*self.not_counted, note))

    def uncropped(self) -> "Model":
        """Its last layer runs for every token."""
        matmuls = tuple(dataclasses.replace(one, outputs_only=one.tensor == OUTPUT) for one in self.matmuls)
        return dataclasses.replace(self, matmuls=matmuls)


def presets() -> dict[str, Path]:
    return {file.stem: file for file in sorted((DATA / "models").glob("*.json"))}


def load_model(source: object) -> Model:
    """Takes a preset's name, or a file."""
    path, known = as_path(source), presets()
    if isinstance(source, str) and (source.strip().lower() in known or not _looks_like_a_file(source, path)):
        try:
            return msgspec.json.decode(known[one_of("model", source, known)].read_bytes(), type=Model)
        except InputError as error:
            raise InputError(f"{error}, or name a GGUF file") from None
    return _from_gguf(path)


def _looks_like_a_file(source: str, path: Path) -> bool:
    return bool(source) and (path.suffix.lower() == ".gguf" or len(path.parts) > 1 or os.path.isfile(path))  # noqa: PTH113


def _from_gguf(path: Path) -> Model:
    file = read_gguf(path)
    uses = list(uses_in(file))
    unknown = [tensor for tensor, use in uses if use is Use.UNKNOWN]
    multiplied = [tensor for tensor, use in uses if use in (Use.EVERY_TOKEN, Use.OUTPUTS)]
    used = file.metadata.get(f"{file.metadata.get('general.architecture')}.expert_used_count")
    understood = {tensor: stack for tensor in multiplied if (stack := _stack_of(tensor, used))}
    stacked = [tensor for tensor in multiplied if tensor not in understood]
    lacking = [tensor for tensor in understood if tensor.type not in TYPES]

    notes = []
    if stacked:
        notes.append(
            f"Not counted: {_described(stacked, multiplied)}. These are stacks of matrices, and the file does not "
            "say how many of them a token uses, so the real time is longer."
        )
    if lacking:
        types = ", ".join(sorted({tensor.type for tensor in lacking}))
        notes.append(f"Not counted: {_described(lacking, multiplied)}, stored as {types}, which the lab lacks.")
    if unknown:
        notes.append(
            f"Not counted: {_described(unknown, multiplied + unknown)}, since the lab does not know their use."
        )
    runnable = set(understood) - set(lacking)
    counts = collections.Counter(
        Matmul(role_of(t), t.type, t.shape[1], t.shape[0], 1, use is Use.OUTPUTS, *understood[t])
        for t, use in uses
        if t in runnable
    )
    if not counts:
        raise UnsupportedError(" ".join([f"{path} has no matmul that the lab can run; try another file.", *notes]))
    matmuls = [dataclasses.replace(one, count=count) for one, count in counts.items()]
    left_out = {words: [tensor for tensor, use in uses if use is kind] for kind, words in _LEFT_OUT.items()}
    return Model(
        str(file.metadata.get("general.name") or path.stem),
        tuple(sorted(matmuls, key=lambda one: one.tensor == OUTPUT)),
        tuple(notes),
        tuple(
            f"{words}: {_named(tensors, words == _LEFT_OUT[Use.NEVER])}."
            for words, tensors in left_out.items()
            if tensors
        ),
    )


def _stack_of(tensor: Tensor, used: object) -> tuple[tuple[int, int] | None, int | None] | None:
    """Gives its experts and its heads, or None for a stack whose use is not known."""
    role, matrices = role_of(tensor), math.prod(tensor.shape[2:])
    if not tensor.shape[2:]:
        return None, None
    if role in _OF_EXPERTS and isinstance(used, int) and 0 < used <= matrices:
        return (matrices, used), None
    return (None, matrices) if role in _OF_HEADS else None


def _named(tensors: Sequence[Tensor], by_block: bool = False) -> str:
    """A role that other blocks do run needs its block's number."""
    names = list(dict.fromkeys(t.name.removesuffix(".weight") if by_block else role_of(t) for t in tensors))
    return listed(names, _MOST_NAMED)


def _described(some: Sequence[Tensor], among: Sequence[Tensor]) -> str:
    part, whole = (sum(math.prod(tensor.shape) for tensor in tensors) for tensors in (some, among))
    return f"{_named(some)} ({part / whole:.0%} of the weights)"
