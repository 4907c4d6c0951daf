"""What to multiply: D = B·Aᵀ, with A m × k weights, B n × k activations and D n × m."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Annotated, Any

import msgspec

from lab.errors import InputError, whole_number
from lab.quants.types import WeightType, weight_type

DIMENSIONS = ("m", "n", "k")
COLUMNS = ("type", *DIMENSIONS)
LARGEST_SIZE = 2**40
LENGTH = "#"  # stands for n in a test's name, so that the tests of a sweep are one curve

_Size = Annotated[int, msgspec.Meta(ge=0, lt=LARGEST_SIZE)]


@dataclass(frozen=True, slots=True)
class Problem:
    """A log can state a problem that the lab cannot run, or leave parts empty. `checked` refuses those."""

    type: str
    m: _Size
    n: _Size
    k: _Size
    a_offset: _Size = 0  # elements before A's first row
    a_stride: _Size | None = None  # elements from one row of A to the next; None is dense
    op: str = ""  # a log's words for a matmul that is not plain
    model: str = ""  # of a llama-bench test, which has only n
    test: str = ""

    def __post_init__(self) -> None:
        if self.a_stride == self.k:
            object.__setattr__(self, "a_stride", None)

    def checked(self) -> "Problem":
        """Gives the problem with ggml's spelling of its type, or raises an InputError."""
        kind = self.weight_type
        for name in DIMENSIONS:
            whole_number(name, getattr(self, name))
        for name, elements in (("k", self.k), ("a_offset", self.a_offset), ("a_stride", self.row_stride)):
            kind.require_whole_blocks(name, whole_number(name, elements, least=0))
        if self.row_stride < self.k:
            raise InputError(f"a_stride={self.a_stride} is shorter than a row; make it at least k={self.k}")
        return self if kind.name == self.type else replace(self, type=kind.name)

    @property
    def weight_type(self) -> WeightType:
        return weight_type(self.type)

    @property
    def row_stride(self) -> int:
        return self.k if self.a_stride is None else self.a_stride

    @property
    def a_bytes(self) -> int:
        """A's buffer ends with its last row."""
        return self.weight_type.bytes_of(self.a_offset + (self.m - 1) * self.row_stride + self.k)

    @property
    def b_bytes(self) -> int:
        return 4 * self.n * self.k

    @property
    def d_bytes(self) -> int:
        return 4 * self.n * self.m

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k

    @property
    def bytes_moved(self) -> int:
        """This is the least possible: each input is read once and each output written once."""
        return self.weight_type.bytes_of(self.m * self.k) + self.b_bytes + self.d_bytes

    @property
    def columns(self) -> dict[str, str | int | None]:
        """Gives its part of a table's row, with None for what a log leaves empty."""
        return {name: getattr(self, name) or None for name in COLUMNS}

    @property
    def order(self) -> tuple[str, int, int, int]:
        """Sorts problems so that those of one A stand together."""
        return self.type, self.m, self.k, self.n

    @property
    def test_name(self) -> str:
        return self.test.replace(LENGTH, str(self.n))

    def size(self, dimension: str) -> int:
        return int(getattr(self, dimension))

    def resized(self, dimension: str, size: int) -> "Problem":
        sizes: dict[str, Any] = {dimension: size}
        return replace(self, **sizes)

    def without(self, *axes: str) -> "Problem":
        """Leaves those columns empty. Problems that lie along the axes are then equal, and have one text."""
        empty: dict[str, Any] = {axis: type(getattr(self, axis))() for axis in axes}
        return replace(self, **empty)

    def terms(self) -> list[str]:
        """Gives a word for each column that is not empty, as in q4_K and m=4096."""
        return [str(value) if name == "type" else f"{name}={value}" for name, value in self.columns.items() if value]

    def __str__(self) -> str:
        if self.test:
            return ", ".join(filter(None, (self.model, self.test.replace(LENGTH, str(self.n or "N")))))
        return " ".join(filter(None, (*self.terms(), self.op)))


def shuffled_axis(problems: Collection[Problem]) -> str | None:
    """Gives m or k, if the matrices differ in that alone, and are enough to make a curve."""
    for axis in ("m", "k"):
        if len({p.without(axis, "n") for p in problems}) == 1 and len({p.size(axis) for p in problems}) > 2:
            return axis
    return None
