"""Turns one Setup of shaders/fragment.comp into a Plan. choices.py picks the Setup."""

import dataclasses
from dataclasses import dataclass

from lab.errors import UnsupportedError
from lab.gpu.facts import DeviceFacts, LaneLayout
from lab.gpu.work import Kernel
from lab.kernels import coopmat
from lab.kernels.helpers import HELPER_THREADS, convert_pass, reduce_pass
from lab.kernels.plan import Pass, Plan, Tiling, divide_up, fold, operands, round_up
from lab.kernels.problem import Problem
from lab.kernels.spans import SPAN, span_constants, span_shader
from lab.kernels.variant import Tile

FEATURES = coopmat.FEATURES
DEPTHS = (256, 128, 64)  # of a stage of B
_MAX_SUMS = 160  # for one lane; more leave no registers for anything else


@dataclass(frozen=True)
class Setup:
    """Every choice in a `fragment` kernel. The shader explains the last three."""

    subgroups: int
    matrices_m: int  # for each subgroup
    width: int
    matrix_n: int
    depth: int
    splits: int
    halves_a: bool  # a first pass rounds an f32 A to f16, which pays when many tiles read each row
    converts_b: bool
    load_ahead: int
    b_ahead: int

    @property
    def tile_shape(self) -> tuple[int, int, int]:
        return self.subgroups, self.matrices_m, self.width

    def tile(self, lanes: LaneLayout) -> Tile:
        return Tile(self.subgroups * self.matrices_m * lanes.shape.m, self.width, self.depth)


def obstacle(facts: DeviceFacts) -> str | None:
    return coopmat.obstacle(facts) or (None if facts.lanes else facts.lanes_fault)


def matrix_widths(facts: DeviceFacts) -> list[int]:
    """Of the device's shapes whose left operand is the one that was probed, widest first."""
    assert facts.lanes
    probed = facts.lanes.shape
    return sorted((s.n for s in facts.subgroup_matrices if dataclasses.replace(s, n=probed.n) == probed), reverse=True)


def shared_bytes(problem: Problem, setup: Setup, lanes: LaneLayout) -> int:
    stages, indices = 2 * setup.width * (2 * setup.depth + 16), 4 * lanes.shape.m * setup.matrix_n
    return stages + indices + len(problem.weight_type.codebook())


def why_invalid(problem: Problem, setup: Setup, facts: DeviceFacts) -> str | None:
    assert facts.lanes
    threads, needed = setup.subgroups * facts.subgroup_size, shared_bytes(problem, setup, facts.lanes)
    if setup.depth not in DEPTHS:
        return f"its k must be one of {', '.join(map(str, reversed(DEPTHS)))}"
    if (
        setup.matrices_m < 1
        or setup.matrix_n not in matrix_widths(facts)
        or setup.width < 1
        or setup.width % setup.matrix_n
    ):
        return f"its n must be a multiple of {matrix_widths(facts)[-1]}"
    if not 0 < threads <= facts.max_threads_in_subgroups or threads % (setup.depth // 8):
        return f"its {threads} threads must be a multiple of k/8, and at most {facts.max_threads_in_subgroups}"
    if not 0 < setup.tile(facts.lanes).m * setup.width <= _MAX_SUMS * threads:
        return f"each of {threads} threads would hold over {_MAX_SUMS} sums; make it smaller"
    if needed > facts.shared_bytes:
        return f"it needs {needed} bytes of shared memory, of {facts.shared_bytes}; make it smaller"
    if setup.halves_a and (problem.type != "f32" or problem.a_offset or problem.row_stride != problem.k):
        return "only a dense f32 A can be rounded first"
    if not (1 <= setup.load_ahead <= 16 and 0 <= setup.b_ahead < setup.width // setup.matrix_n and setup.splits >= 1):
        return "one of its settings is out of range"
    return None


def spans_per_split(problem: Problem, splits: int) -> int:
    return divide_up(divide_up(problem.k, SPAN), splits)


def plan_setup(problem: Problem, setup: Setup, facts: DeviceFacts) -> Plan:
    assert facts.lanes
    if reason := why_invalid(problem, setup, facts):
        raise UnsupportedError(f"fragment cannot run a {setup.tile(facts.lanes)} tile on {facts.name}: {reason}")
    k_per_split = SPAN * spans_per_split(problem, setup.splits)
    tiling = _tiling(problem, setup.tile(facts.lanes), divide_up(problem.k, k_per_split), facts)
    passes, scratch, as_read = list[Pass](), dict[str, int](), problem
    if setup.halves_a:
        as_read = dataclasses.replace(problem, type="f16", a_stride=round_up(problem.k, 8))
        scratch["a_halves"] = 2 * problem.m * as_read.row_stride
        passes.append(convert_pass("convert A", "a", "a_halves", problem.m, problem.k, facts))
    arguments = operands(as_read, b_stride=problem.k, b_rows=tiling.padded_n, k_per_split=k_per_split)
    if not setup.converts_b:
        scratch["b_halves"] = 2 * tiling.padded_n * round_up(problem.k, SPAN)
        passes.append(_reorder_pass(as_read, arguments, facts))
    a, b = "a_halves" if setup.halves_a else "a", "b" if setup.converts_b else "b_halves"
    buffers = (a, b, "parts" if tiling.splits > 1 else "d", "codebook")
    workgroups = fold(tiling.rows * tiling.columns * tiling.splits, facts)
    passes.append(Pass("matmul", _kernel(as_read, setup, facts), buffers, arguments, workgroups))
    if tiling.splits > 1:
        reduce, scratch["parts"] = reduce_pass(problem, tiling.splits, facts)
        passes.append(reduce)
    shared = shared_bytes(problem, setup, facts.lanes)
    return Plan(problem, "fragment", "f32", tuple(passes), tuple(scratch.items()), tiling, setup, shared_bytes=shared)


def _order_constants(threads: int, problem: Problem, lanes: LaneLayout) -> dict[str, int]:
    nibbles = sum(source << 4 * column for column, source in enumerate(lanes.sources))
    return span_constants(threads, problem) | {"LOW_COLUMNS": nibbles % 2**32, "HIGH_COLUMNS": nibbles >> 32}


def _reorder_pass(problem: Problem, arguments: tuple[tuple[str, int], ...], facts: DeviceFacts) -> Pass:
    assert facts.lanes
    constants = _order_constants(HELPER_THREADS, problem, facts.lanes)
    kernel = Kernel(span_shader("reorder.comp", problem, facts, half_weights=True), tuple(constants.items()))
    workgroups = divide_up(problem.n * round_up(problem.k, SPAN) // 8, HELPER_THREADS)
    return Pass("convert", kernel, ("a", "b", "b_halves", "codebook"), arguments, fold(workgroups, facts))


def _kernel(problem: Problem, setup: Setup, facts: DeviceFacts) -> Kernel:
    lanes = facts.lanes
    assert lanes
    constants = _order_constants(setup.subgroups * facts.subgroup_size, problem, lanes) | {
        "TM": lanes.shape.m,
        "TN": setup.matrix_n,
        "TK": lanes.shape.k,
        "SUBGROUP_SIZE": facts.subgroup_size,
        "LANES_DOWN": lanes.down,
        "LANES_ACROSS": lanes.across,
        "DOWN_STRIDE": lanes.down_stride,
        "ACROSS_STRIDE": lanes.across_stride,
        "RUN": lanes.run,
        "TILES_M": setup.matrices_m,
        "TILES_N": setup.width // setup.matrix_n,
        "BK": setup.depth,
        "CONVERTS_B": int(setup.converts_b),
        "LOAD_AHEAD": setup.load_ahead,
        "B_AHEAD": setup.b_ahead,
    }
    shader = span_shader("fragment.comp", problem, facts, half_weights=True)
    return Kernel(shader, tuple(constants.items()), facts.subgroup_size)


def _tiling(problem: Problem, tile: Tile, splits: int, facts: DeviceFacts) -> Tiling:
    """Edge tiles run the same code as any other, so all count as full."""
    rows, columns = divide_up(problem.m, tile.m), divide_up(problem.n, tile.n)
    workgroups = rows * columns * splits
    return Tiling(
        tile=tile,
        rows=rows,
        columns=columns,
        splits=splits,
        full=workgroups,
        narrow=0,
        clamped=0,
        last_width=tile.n,
        padded_n=columns * tile.n,
        wasted_columns=columns * tile.n - problem.n,
        waves=round(workgroups / facts.cores, 3) if facts.cores else None,
    )
