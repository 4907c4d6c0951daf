"""What to multiply: D = B·Aᵀ, with A m × k weights, B n × k activations and D n × m."""

from dataclasses import dataclass

from lab.errors import InputError, whole_number
from lab.quants.types import WeightType, weight_type


@dataclass(frozen=True)
class Problem:
    type: str
    m: int
    n: int
    k: int
    a_offset: int = 0  # elements before A's first row
    a_stride: int | None = None  # elements from one row of A to the next; None is dense

    def __post_init__(self) -> None:
        object.__setattr__(self, "type", weight_type(self.type).name)
        for name in ("m", "n", "k"):
            object.__setattr__(self, name, whole_number(name, getattr(self, name)))
        whole_number("a_offset", self.a_offset, least=0)
        for name, elements in (("k", self.k), ("a_offset", self.a_offset), ("a_stride", self.row_stride)):
            self.weight_type.require_whole_blocks(name, elements)
        if self.row_stride < self.k:
            raise InputError(f"a_stride={self.a_stride} is shorter than a row; make it at least k={self.k}")

    @property
    def weight_type(self) -> WeightType:
        return weight_type(self.type)

    @property
    def row_stride(self) -> int:
        return self.k if self.a_stride is None else self.a_stride

    @property
    def a_bytes(self) -> int:
        """From the start of A's buffer to the end of its last row."""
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
        """The least possible: each input read once and each output written once."""
        return self.weight_type.bytes_of(self.m * self.k) + self.b_bytes + self.d_bytes

    def __str__(self) -> str:
        return f"{self.type} m={self.m} n={self.n} k={self.k}"
