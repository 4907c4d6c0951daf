"""A Request, a Plan or a Record as JSON, and back, for a reader of the same version of the lab."""

from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
import numpy as np

from lab.errors import FileError
from lab.kernels.paths import EVERY_PATH
from lab.quants.weights import Weights
from lab.spec import Config, Peer, Plan, Record, Request, Side, TileConfig, Variant

_Noun = TypeVar("_Noun", Request, Plan, Record)


@dataclass(frozen=True)
class _PackedWeights:
    type: str
    name: str | None
    shape: tuple[int, ...]
    blocks: bytes


def to_json(noun: _Noun) -> bytes:
    return msgspec.json.encode(noun, enc_hook=_packed, order="deterministic" if isinstance(noun, Request) else None)


def from_json(text: bytes | str, kind: type[_Noun]) -> _Noun:
    try:
        return msgspec.json.decode(text, type=kind, dec_hook=unpacked)
    except msgspec.DecodeError as error:
        raise FileError(f"that is not a whole {kind.__name__}: {error}") from None


def _packed(weights: Weights) -> _PackedWeights:
    return _PackedWeights(weights.type, weights.name, weights.blocks.shape, weights.blocks.tobytes())


def unpacked(kind: type, fields: Any) -> object:
    """Reads what has several forms. A Config's form is known only to its path, of which two may share a name."""
    if kind is Config:
        forms = [path.Config for path in EVERY_PATH if path.name == fields.get("path") and "tile" not in fields]
        own = max(forms, key=lambda form: len(fields.keys() & form.__annotations__), default=TileConfig)
        return msgspec.convert(fields, own, strict=False)
    if kind is Side:
        return msgspec.convert(fields, Peer if "backend" in fields else Variant, dec_hook=unpacked)
    packed = msgspec.convert(fields, _PackedWeights)
    weights = Weights(packed.type, np.frombuffer(packed.blocks, np.uint8).reshape(packed.shape))
    weights.name = packed.name
    return weights
