"""A Plan: all that will run for one Problem and Variant on one device, as pure data."""

import dataclasses
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from lab.gpu.compiler import Shader
from lab.gpu.facts import DeviceFacts
from lab.gpu.work import Kernel
from lab.kernels.problem import Problem
from lab.kernels.variant import Tile


@dataclass(frozen=True)
class Pass:
    """One dispatch. Its push constants are the addresses of `buffers`, then `arguments`."""

    name: str
    kernel: Kernel
    buffers: tuple[str, ...]  # a, b, d, codebook, or a name from the plan's scratch
    arguments: tuple[tuple[str, int], ...]
    groups: tuple[int, int]


@dataclass(frozen=True)
class Tiling:
    """How D is shared out. Each workgroup is counted once, as full, narrow or clamped."""

    tile: Tile
    rows: int  # of tiles, along m
    columns: int  # along n
    splits: int  # along k
    full: int
    narrow: int
    clamped: int
    last_width: int  # at which the last column's unclamped tiles run
    padded_n: int  # rows in B's scratch
    wasted_columns: int  # computed and dropped
    waves: float | None  # workgroups for each core; None where the core count is unknown


@dataclass(frozen=True)
class Plan:
    problem: Problem
    path: str
    accumulate: str
    passes: tuple[Pass, ...]
    scratch: tuple[tuple[str, int], ...] = ()  # name and bytes
    tiling: Tiling | None = None
    setup: Hashable = None  # of `fragment` or `matvec`; with it, another problem gets the same kernel
    tuned: bool = False  # chosen by `tune`, not by the planner
    shared_bytes: int = 0  # that the matmul's workgroup asks for

    @property
    def matmul(self) -> Pass:
        return next(step for step in self.passes if step.name == "matmul")

    @property
    def kernels(self) -> list[Kernel]:
        return [step.kernel for step in self.passes]

    @property
    def rounds_b(self) -> bool:
        return self.path != "matvec"

    @property
    def rounds_a(self) -> bool:
        return any(("WEIGHT_BITS", 16) in step.kernel.shader.defines for step in self.passes)

    def with_edit(self, file: str, source: str) -> "Plan":
        """A pass that does not include the file keeps its pipeline."""

        def edited(kernel: Kernel) -> Kernel:
            shader = dataclasses.replace(kernel.shader, overlay=(*kernel.shader.overlay, (file, source)))
            return dataclasses.replace(kernel, shader=shader) if file in kernel.shader.sources() else kernel

        return self.with_kernels(edited)

    def with_kernels(self, change: Callable[[Kernel], Kernel]) -> "Plan":
        passes = (dataclasses.replace(step, kernel=change(step.kernel)) for step in self.passes)
        return dataclasses.replace(self, passes=tuple(passes))

    def as_data(self) -> dict[str, Any]:
        """What a results file keeps, in JSON's own types."""
        return {
            "path": self.path,
            "accumulate": self.accumulate,
            "tiling": self.tiling and {**dataclasses.asdict(self.tiling), "tile": list(self.tiling.tile)},
            "scratch_bytes": dict(self.scratch),
            "shared_bytes": self.shared_bytes,
            "passes": [
                {
                    "name": step.name,
                    "shader": step.kernel.shader.file,
                    "constants": dict(step.kernel.shader.defines + step.kernel.constants),
                    "groups": list(step.groups),
                }
                for step in self.passes
            ],
        } | ({"tuned": True} if self.tuned else {})


def divide_up(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return divide_up(value, multiple) * multiple


def fold(workgroups: int, facts: DeviceFacts) -> tuple[int, int]:
    """A line of workgroups on two axes, as launch.glsl reads it."""
    folds = divide_up(workgroups, facts.max_groups)
    return divide_up(workgroups, folds), folds


def matmul_shader(file: str, problem: Problem, *, pair_decode: bool, half_weights: bool, accumulate: str) -> Shader:
    """A path's shader for one type, with the definitions that operands.glsl lists."""
    kind = problem.weight_type
    defines = {
        "BLOCK_SIZE": kind.block_size,
        "BLOCK_BYTES": kind.block_bytes,
        "CODEBOOK_WORDS": len(kind.codebook()) // 4,
        "PAIR_DECODE": int(pair_decode and kind.has_pair_decode),
        "WEIGHT_BITS": 16 if half_weights else 32,
        "SUM_BITS": 16 if accumulate == "f16" else 32,
    }
    return Shader(file, tuple(defines.items()), overlay=(("type.glsl", f'#include "types/{kind.name}.glsl"\n'),))


def leading_constants(threads: int, problem: Problem) -> dict[str, int]:
    """Specialization constants 0 and 1 of every matmul shader."""
    kind = problem.weight_type
    misaligned = kind.bytes_of(problem.a_offset) % 16 or kind.bytes_of(problem.row_stride) % 16
    return {"THREADS": threads, "A_ALIGNED": int(kind.quantised or not misaligned)}


def operands(problem: Problem, *, b_stride: int, b_rows: int, k_per_split: int) -> tuple[tuple[str, int], ...]:
    """The push constants of operands.glsl that follow the addresses."""
    return (
        ("m", problem.m),
        ("n", problem.n),
        ("k", problem.k),
        ("a_stride", problem.row_stride // problem.weight_type.block_size),
        ("b_stride", b_stride),
        ("b_rows", b_rows),
        ("k_per_split", k_per_split),
        ("part_stride", round_up(problem.m * problem.n, 4)),
    )
