"""A Plan is all that will run for one Problem and Variant on one device."""

import enum
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated

import msgspec

from lab.spec.device import Amount
from lab.spec.kernel import Kernel
from lab.spec.precision import Precision
from lab.spec.problem import Problem
from lab.spec.variant import Config, Positive, Tile

MATMUL, GROUP = "matmul", "group"  # the names of the main pass, and of the one that sorts rows by their experts
QUANTISE, REDUCE = "quantise", "reduce"
COUNTERS = "counters"  # a scratch that must start as zeros, and that every operation leaves so
FUSED = ("first_fused", "second_fused")  # the buffers of what follows a matmul: operands.glsl says what they hold
GATE = "gate"  # the buffer whose SiLU multiplies B
GATE_A = "gate_a"  # a second A, the SiLU of whose product multiplies D
NORM, EPSILON = "norm", "epsilon"  # the weights of an RMS norm that B passes through, and an argument of it
NOTHING = "nothing"  # in place of a buffer that a pass does not read

Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]


class Form(enum.IntFlag):
    """This is what a bundle's plan does besides a plain matmul. The values are those of its manifest."""

    PLAIN = 0
    FUSED = 1
    GATED = 2
    IN_COMPANY = 4
    PAIRED = 8
    NORMED = 16


_FORMS = {FUSED[0]: Form.FUSED, GATE: Form.GATED, GATE_A: Form.PAIRED, NORM: Form.NORMED}


@dataclass(frozen=True)
class Pass:
    """This is one dispatch. Its push constants are the addresses of `buffers`, then `arguments`."""

    name: str
    kernel: Kernel
    buffers: tuple[str, ...]  # a, b, d, codebook, ids, one of those above, or a name from the plan's scratch
    arguments: tuple[tuple[str, int], ...]
    groups: tuple[int, int]
    waits: bool = True  # or else it may run beside the pass before

    def also_reading(self, buffers: tuple[str, ...], define: str) -> "Pass":
        return replace(self, kernel=self.kernel.with_define(define), buffers=(*self.buffers, *buffers))


@dataclass(frozen=True)
class Ragged:
    """This is how a stack's tile runs when its matrix has too few rows left to fill it."""

    narrow_widths: tuple[Positive, ...]  # it takes the least that holds them
    clamped: bool


@dataclass(frozen=True)
class Tiling:
    """This is how D is shared out. Each workgroup is counted once, as full, narrow or clamped.

    A stack's tiles are only known with its routing. It has `ragged`, and the columns that the worst routing needs.
    """

    tile: Tile
    rows: Positive  # of tiles, along m
    columns: Positive  # along n
    splits: Positive  # along k
    full: Count
    narrow: Count
    clamped: Count
    last_width: Positive  # at which the last column's unclamped tiles run
    padded_n: Positive  # rows in B's scratch
    wasted_columns: Count  # computed and dropped
    waves: Amount | None  # workgroups for each core; None where the core count is unknown
    k_step: Positive | None = field(default=None, compare=False)  # where K is padded to other than the tile
    ragged: Ragged | None = None
    streams: Positive | None = None  # the workgroups of stream-K; `splits` is then about how many share a tile
    rounds: Positive | None = None  # the most rows of tiles that one workgroup takes. The counts are then of tiles

    @property
    def workgroups(self) -> int:
        return self.streams or divide_up(self.rows, self.rounds or 1) * self.columns * self.splits

    def padded_rows(self, problem: Problem) -> int:
        """They are those of the last row of tiles that lie beyond A."""
        return self.rows * self.tile.m - problem.m

    def padded_k(self, problem: Problem) -> int:
        """It is the part of the last step that lies beyond K."""
        return -problem.k % (self.k_step or self.tile.k)

    @property
    def last_column_is_clamped(self) -> bool:
        """That column then hangs over the end of B, whatever m and k do."""
        return bool(self.padded_n % self.tile.n)


@dataclass(frozen=True)
class Plan:
    problem: Problem
    config: Config  # with nothing left open, so that another problem can get the same kernel
    precision: Precision
    passes: tuple[Pass, ...]
    scratch: tuple[tuple[str, int], ...] = ()  # name and bytes
    tiling: Tiling | None = None
    shared_bytes: int = 0  # that the matmul's workgroup asks for
    tuned: bool = False  # chosen by `tune`, not by the planner
    is_for_company: bool = False  # chosen to run beside the other matmuls that read its B

    @property
    def path(self) -> str:
        return self.config.path

    @property
    def matmul(self) -> Pass:
        return next(step for step in self.passes if step.name == MATMUL)

    @property
    def kernels(self) -> list[Kernel]:
        return [step.kernel for step in self.passes]

    @property
    def form(self) -> Form:
        read = {name for step in self.passes for name in step.buffers}
        forms = (form for name, form in _FORMS.items() if name in read)
        return Form(sum(forms, Form.IN_COMPANY * self.is_for_company))

    def with_kernels(self, change: Callable[[Kernel], Kernel]) -> "Plan":
        return replace(self, passes=tuple(replace(step, kernel=change(step.kernel)) for step in self.passes))


def divide_up(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return divide_up(value, multiple) * multiple
