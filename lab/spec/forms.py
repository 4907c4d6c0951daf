"""What a matmul of ggml's can have, and the lab's own kernels do not."""

from dataclasses import dataclass
from typing import Annotated, Literal, get_args

import msgspec

BType = Literal["f32", "f16"]
B_TYPES: tuple[BType, ...] = get_args(BType)
FUSIONS = ("none", "add", "add+add")  # by the number of adds
FORM_COLUMNS = ("b_type", "fused")

_Count = Annotated[int, msgspec.Meta(gt=0, lt=2**20)]


@dataclass(frozen=True, slots=True)
class Form:
    b_type: BType = "f32"  # as it lies in memory
    adds: Annotated[int, msgspec.Meta(ge=0, lt=len(FUSIONS))] = 0  # that follow, each of a matrix like D

    @property
    def columns(self) -> dict[str, str]:
        named = {"b_type": self.b_type, "fused": FUSIONS[self.adds]}
        return {name: value for name, value in named.items() if value not in (B_TYPES[0], FUSIONS[0])}


@dataclass(frozen=True, slots=True)
class Layout:
    """This is the block of a type that only a build of ggml knows."""

    block_size: _Count
    block_bytes: _Count
