"""What to multiply: D = B·Aᵀ, with A m × k weights, B n × k activations and D n × m.

With experts or heads, A is a stack of such matrices. B and D are then still lists of rows, with their leading
dimensions run together.
"""

from collections.abc import Collection, Container, Iterable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import msgspec

from lab.errors import InputError, whole_number
from lab.quants.formats import NO_ID, Format
from lab.quants.types import WeightType, weight_type
from lab.spec.forms import FORM_COLUMNS, Form, Layout
from lab.spec.stacks import SHARED, STACK_COLUMNS, UNIFORM, Experts, Heads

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
    # They are left out of the repr, by which stored records are known.
    experts: Experts | None = field(default=None, repr=False)
    heads: Heads | None = field(default=None, repr=False)
    form: Form | None = field(default=None, repr=False)
    layout: Layout | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.form and not self.form.columns:
            object.__setattr__(self, "form", None)
        if self.a_stride == self._least_stride:
            object.__setattr__(self, "a_stride", None)

    def checked(self) -> "Problem":
        """Gives the problem with ggml's spelling of its type, or raises an InputError."""
        kind = self.weight_type
        for name in DIMENSIONS:
            whole_number(name, getattr(self, name))
        for name, elements in (("k", self.k), ("a_offset", self.a_offset), ("a_stride", self.row_stride)):
            kind.require_whole_blocks(name, whole_number(name, elements, least=0))
        if self.experts and self.heads:
            raise InputError("a matmul has experts or heads, and not both; leave one out")
        if self.stack:
            self.stack.require_sound()
        if self.stack and self.adds:
            raise InputError("an add is fused with a plain matmul only; leave out the experts or heads")
        if self.row_stride < self._least_stride:
            raise InputError(f"a_stride={self.a_stride} is shorter than a row; make it at least k={self._least_stride}")
        return self if kind.name == self.type else replace(self, type=kind.name)

    @property
    def weight_type(self) -> WeightType:
        if self.layout:
            return WeightType(self.type, own_format=Format(NO_ID, self.layout.block_size, self.layout.block_bytes))
        return weight_type(self.type)

    @property
    def is_for_ggml_alone(self) -> bool:
        return bool(self.form or self.layout)

    @property
    def adds(self) -> int:
        return self.form.adds if self.form else 0

    @property
    def b_is_f16(self) -> bool:
        return bool(self.form and self.form.b_type == "f16")

    @property
    def stack(self) -> Experts | Heads | None:
        return self.experts or self.heads

    @property
    def matrices(self) -> int:
        return self.stack.count if self.stack else 1

    @property
    def d_rows(self) -> int:
        if self.heads:
            return self.heads.count * self.heads.shared_by * self.n
        return self.n * self.experts.used if self.experts else self.n

    @property
    def b_rows(self) -> int:
        return self.n if self.experts and not self.experts.separate_b else self.d_rows

    @property
    def row_stride(self) -> int:
        return self._least_stride if self.a_stride is None else self.a_stride

    @property
    def matrix_stride(self) -> int:
        return self.k if self._permuted else self.m * self.row_stride

    @property
    def matrix_bytes(self) -> int:
        """Counts from a matrix's first weight to its last."""
        return self.weight_type.bytes_of((self.m - 1) * self.row_stride + self.k)

    @property
    def a_bytes(self) -> int:
        """A's buffer ends with its last row."""
        return self.weight_type.bytes_of(self.a_offset + (self.matrices - 1) * self.matrix_stride) + self.matrix_bytes

    @property
    def b_bytes(self) -> int:
        return (2 if self.b_is_f16 else 4) * self.b_rows * self.k

    @property
    def d_bytes(self) -> int:
        return 4 * self.d_rows * self.m

    @property
    def flops(self) -> int:
        return 2 * self.m * self.d_rows * self.k

    @property
    def bytes_moved(self) -> int:
        """This is the least possible: each input is read once and each output written once."""
        return self.bytes_touching(self.matrices)

    def bytes_touching(self, matrices: float) -> int:
        """An expert that has no token is not read."""
        others = self.b_bytes + (1 + self.adds) * self.d_bytes
        return round(matrices * self.weight_type.bytes_of(self.m * self.k)) + others

    @property
    def columns(self) -> dict[str, str | int | None]:
        """Gives its part of a table's row, with None for what a log leaves empty. A stack or a form adds columns."""
        plain = {name: getattr(self, name) or None for name in COLUMNS}
        return plain | (self.stack.columns if self.stack else {}) | (self.form.columns if self.form else {})

    @property
    def order(self) -> tuple[str, str, int, int, int]:
        """Sorts problems so that those of one A stand together."""
        return self.type, repr(self.stack or "") + str(self.form or ""), self.m, self.k, self.n

    @property
    def _permuted(self) -> bool:
        return bool(self.heads and self.heads.permuted)

    @property
    def _least_stride(self) -> int:
        return self.matrices * self.k if self._permuted else self.k

    def with_stack(self, stack: Experts | Heads | None) -> "Problem":
        experts, heads = stack if isinstance(stack, Experts) else None, stack if isinstance(stack, Heads) else None
        return replace(self, experts=experts, heads=heads)

    def plain(self, n: int) -> "Problem":
        """Gives one of its matrices, with so many rows of B."""
        return replace(self, n=n, a_stride=self.row_stride, experts=None, heads=None)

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

    def terms(self, only: Container[str] | None = None) -> list[str]:
        """Gives a word for each column that is not empty, as in q4_K and m=4096."""
        told = {name: value for name, value in self.columns.items() if value and value not in (UNIFORM, SHARED)}
        return [
            str(value) if name == "type" else f"{name}={value}"
            for name, value in told.items()
            if only is None or name in only
        ]

    def __str__(self) -> str:
        if self.test:
            return ", ".join(filter(None, (self.model, self.test.replace(LENGTH, str(self.n or "N")))))
        return " ".join(filter(None, (*self.terms(), self.op)))


def stack_columns(problems: Iterable[Problem]) -> list[str]:
    """Names the columns that a table of these needs for their experts, heads and forms."""
    parts = {part for problem in problems for part in (problem.stack, problem.form)}
    used = {name for part in parts if part for name in part.columns}
    return [name for name in (*STACK_COLUMNS, *FORM_COLUMNS) if name in used]


def columns_of(problems: Iterable[Problem]) -> list[str]:
    return [*COLUMNS, *stack_columns(problems)]


def varying_columns(problems: Collection[Problem]) -> list[str]:
    return [name for name in columns_of(problems) if len({problem.columns.get(name) for problem in problems}) > 1]


def shuffled_axis(problems: Collection[Problem]) -> str | None:
    """Gives m or k, if the matrices differ in that alone, and are enough to make a curve."""
    for axis in ("m", "k"):
        if len({p.without(axis, "n") for p in problems}) == 1 and len({p.size(axis) for p in problems}) > 2:
            return axis
    return None
