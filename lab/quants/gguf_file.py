"""The tensors of a GGUF file, whole or in shards. Only the header is read; data is mapped when it is asked for.

`gguf.GGUFReader` makes arrays of each of a tokenizer's strings, refuses a whole file for one unknown type, and does
not say when a file is cut short. So the header is walked here, with that package's constants.
"""

import math
import mmap
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from lab.errors import FileError
from lab.files import file_errors
from lab.quants.types import TYPES

_VERSIONS = (2, 3)
_NUMBER_CODES = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))  # by gguf.GGUFValueType
_SIZES = gguf.GGML_QUANT_SIZES | {gguf.GGMLQuantizationType.Q8_1: (32, 36)}  # the package says 40, and ggml 36
_LENGTH = struct.Struct("<Q")
_SHARD = re.compile(r"-\d{5}-of-\d{5}\.gguf$")
# The format's limit on a name, twice its limit on a tensor's rank, and several times the largest vocabulary.
_LONGEST_NAME, _MOST_DIMENSIONS, _MOST_TEXTS = 2**16, 8, 2**21
_IMPOSTORS = {b"version https://git-lfs": "a Git LFS pointer", b"<!doctype": "a web page", b"<html": "a web page"}


@dataclass(frozen=True)
class Tensor:
    name: str
    type: str  # as ggml spells it, whether or not the lab has it
    shape: tuple[int, ...]  # k first, without ones after the second
    file: Path
    offset: int
    size: int  # in bytes; 0 if the type is unknown

    def mapped(self) -> NDArray[np.uint8]:
        with file_errors("read", self.file):
            return np.asarray(np.memmap(self.file, np.uint8, "r", self.offset, (self.size,)))


@dataclass(frozen=True)
class GgufFile:
    metadata: dict[str, Any]  # numbers and short texts; the rest is passed over
    tensors: dict[str, Tensor]


def read_gguf(path: Path) -> GgufFile:
    """Any one shard names them all."""
    given = _read_one(path)
    count = given.metadata.get("split.count", 1)
    if not isinstance(count, int) or count <= 1:
        return given
    if not _SHARD.search(path.name):
        raise FileError(
            f"{path} is one of {count} shards; give them back their names, such as -00001-of-{count:05}.gguf"
        )
    shards = []
    for number in range(1, count + 1):
        shard = path.with_name(_SHARD.sub(f"-{number:05}-of-{count:05}.gguf", path.name))
        if not shard.exists():
            raise FileError(f"shard {shard} is missing; put all {count} in one folder")
        shards.append(_read_one(shard))
    return GgufFile(shards[0].metadata, {name: one for shard in shards for name, one in shard.tensors.items()})


def _read_one(path: Path) -> GgufFile:
    with file_errors("read", path), path.open("rb") as file:
        _require_gguf(path, file.read(64))
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            try:
                found = _Header(content).parse(path)
            except (struct.error, KeyError, ValueError, TypeError, ArithmeticError, RecursionError):
                raise FileError(f"{path} is not a whole GGUF file: its header is damaged; download it again") from None
            if cut := next((t for t in found.tensors.values() if t.offset + t.size > len(content)), None):
                raise FileError(f"{path} is not a whole GGUF file: it ends before {cut.name} does; download it again")
    return found


def _require_gguf(path: Path, start: bytes) -> None:
    if not start.startswith(b"GGUF"):
        what = next(
            (f", but {name}" for mark, name in _IMPOSTORS.items() if start.lstrip().lower().startswith(mark)), ""
        )
        raise FileError(f"{path} is not a GGUF file{what}; download the model itself")
    if int.from_bytes(start[4:8], "big") in _VERSIONS:
        raise FileError(f"{path} is big-endian, which cannot be decoded here; convert it with gguf-convert-endian")
    if len(start) >= 8 and (version := int.from_bytes(start[4:8], "little")) not in _VERSIONS:
        raise FileError(f"{path} is GGUF version {version}, and the lab reads 2 and 3; convert it, or upgrade the lab")


class _Header:
    def __init__(self, content: mmap.mmap) -> None:
        self._content, self._at = content, 8

    def parse(self, path: Path) -> GgufFile:
        tensor_count, value_count = self._number("Q"), self._number("Q")
        metadata = {self._name(): self._value(self._number("I")) for _ in range(value_count)}
        listed = [(self._name(), self._shape(), self._number("I"), self._number("Q")) for _ in range(tensor_count)]
        alignment = int(metadata.get("general.alignment", gguf.GGUF_DEFAULT_ALIGNMENT))
        start = self._at + -self._at % alignment
        tensors = {}
        for name, shape, type_id, offset in listed:
            type, size = _type_and_size(type_id, shape)
            tensors[name] = Tensor(name, type, shape, path, start + offset, size)
        return GgufFile(metadata, tensors)

    def _number(self, code: str) -> Any:
        (value,) = struct.unpack_from(f"<{code}", self._content, self._at)
        self._at += struct.calcsize(f"<{code}")
        return value

    def _text(self) -> str | None:
        """It gives None for a long one, such as a whole tokenizer."""
        length = self._number("Q")
        start, self._at = self._at, self._at + length
        if self._at > len(self._content):
            raise ValueError
        return self._content[start : self._at].decode(errors="replace") if length < _LONGEST_NAME else None

    def _name(self) -> str:
        """Zeros would read as empty names without end, and a wrong length takes in those of other fields."""
        if not (name := self._text()) or "\0" in name:
            raise ValueError
        return name

    def _shape(self) -> tuple[int, ...]:
        if (rank := self._number("I")) > _MOST_DIMENSIONS:
            raise ValueError
        shape = [self._number("Q") for _ in range(rank)]
        while shape[2:] and shape[-1] == 1:
            shape.pop()
        return tuple(shape)

    def _value(self, kind: int) -> Any:
        if kind == gguf.GGUFValueType.STRING:
            return self._text()
        if kind != gguf.GGUFValueType.ARRAY:
            return self._number(_NUMBER_CODES[kind])
        kind, count = self._number("I"), self._number("Q")
        if kind in _NUMBER_CODES:
            self._at += count * struct.calcsize(f"<{_NUMBER_CODES[kind]}")
        elif count > _MOST_TEXTS:
            raise ValueError
        elif kind == gguf.GGUFValueType.STRING:
            for _ in range(count):
                self._at += _LENGTH.size + _LENGTH.unpack_from(self._content, self._at)[0]
        else:
            for _ in range(count):
                self._value(kind)
        if self._at > len(self._content):
            raise ValueError
        return None


def _type_and_size(type_id: int, shape: tuple[int, ...]) -> tuple[str, int]:
    if newer := next((kind for kind in TYPES.values() if kind.own_format and kind.own_format.id == type_id), None):
        name, block_size, block_bytes = newer.name, newer.block_size, newer.block_bytes
    elif type_id in _SIZES:
        kind = gguf.GGMLQuantizationType(type_id)
        name, (block_size, block_bytes) = re.sub("_k$", "_K", kind.name.lower()), _SIZES[kind]
    else:
        return f"type {type_id}", 0
    if not shape or shape[0] % block_size:
        raise ValueError
    return name, math.prod(shape) // block_size * block_bytes
