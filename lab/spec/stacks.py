"""The two ways in which A can be a stack of matrices. docs/experts.md has the shapes."""

from dataclasses import dataclass
from typing import Annotated

import msgspec

from lab.errors import InputError, whole_number

UNIFORM, SKEWED, GIVEN = "uniform", "skewed", "given"
SHARED, SEPARATE = "shared", "separate"
STACK_COLUMNS = ("experts", "routing", "b_rows", "heads")

_Count = Annotated[int, msgspec.Meta(gt=0, lt=2**40)]


@dataclass(frozen=True, slots=True)
class Experts:
    """Each token meets `used` of the `count` matrices, as in ggml's MUL_MAT_ID."""

    count: _Count
    used: _Count
    routing: str = UNIFORM  # or SKEWED, or GIVEN and a hash of the user's ids
    separate_b: bool = False  # B has a row for each of a token's experts, and not one for them all
    ids_stride: _Count | None = None  # from one token's ids to the next; None is dense

    def require_sound(self) -> None:
        if whole_number("the experts used", self.used) > whole_number("the number of experts", self.count):
            raise InputError(
                f"a token cannot use {self.used} of {self.count} experts; give all, then used, as in 128/8"
            )
        if self.ids_apart < self.used:
            raise InputError(f"tokens' ids that are {self.ids_stride} apart overlap, since each has {self.used}")

    @property
    def ids_apart(self) -> int:
        return self.ids_stride or self.used

    @property
    def columns(self) -> dict[str, str]:
        return {"experts": str(self), "routing": self.routing, "b_rows": SEPARATE if self.separate_b else SHARED}

    def __str__(self) -> str:
        return f"{self.count}/{self.used}"


@dataclass(frozen=True, slots=True)
class Heads:
    """Each of the `count` matrices of A meets `shared_by` matrices of B, as in a batched MUL_MAT."""

    count: _Count
    shared_by: _Count
    permuted: bool = False  # A lies as attention's cache does: a row of every head, then the next row of every head

    def require_sound(self) -> None:
        whole_number("the number of heads", self.count)
        whole_number("the matrices of B for each head", self.shared_by)

    @property
    def columns(self) -> dict[str, str]:
        return {"heads": str(self)}

    def __str__(self) -> str:
        return f"{self.count}x{self.shared_by}{'p' if self.permuted else ''}"
