"""Plans shaders/coopmat.comp, for any matrix shape and subgroup size."""

import dataclasses
import functools
from collections.abc import Sequence

from lab.errors import UnsupportedError
from lab.gpu.facts import DeviceFacts, MatrixShape
from lab.kernels import scalar
from lab.kernels.plan import Plan, matmul_shader
from lab.kernels.problem import Problem
from lab.kernels.tiled import Layout, plan_tiled
from lab.kernels.variant import Tile, Variant

FEATURES = (
    *scalar.FEATURES,
    "cooperativeMatrix",
    "shaderFloat16",
    "vulkanMemoryModel",
    "maintenance4",
    "computeFullSubgroups",
    "subgroupSizeControl",
)

_TILES = (Tile(128, 128, 32), Tile(64, 128, 32), Tile(64, 64, 32), Tile(32, 32, 32), Tile(16, 32, 16))
_SUBGROUP_GRIDS = ((4, 2), (2, 2), (4, 1), (2, 1), (1, 2), (1, 1))  # along m and n, best first
# lavapipe's compile time grows with every load and store in the code, so each subgroup does little.
_SOFTWARE_TILES = (Tile(32, 128, 8), Tile(32, 32, 8))
_SOFTWARE_GRID = (4, 4)


def obstacle(facts: DeviceFacts) -> str | None:
    if not _shapes(facts, "f32"):
        return "it reports no f16 matrix shape with f32 sums"
    if facts.lavapipe and facts.subgroup_size != 8:
        return "lavapipe's matrices crash unless subgroups have 8 lanes (unset LP_NATIVE_VECTOR_WIDTH)"
    return None


def plan(problem: Problem, variant: Variant, facts: DeviceFacts) -> Plan:
    shapes = _shapes(facts, variant.accumulate)
    if not shapes:
        raise UnsupportedError(f"{facts.name} has no matrices with {variant.accumulate} sums; accumulate in f32")
    shader = matmul_shader(
        "coopmat.comp",
        problem,
        pair_decode=variant.has("pair_decode"),
        half_weights=True,
        accumulate=variant.accumulate,
    )
    # Left to the driver to optimize, as ggml leaves its own KHR shaders.
    shader = dataclasses.replace(shader, vulkan="1.3", optimize=False)
    lay_out = functools.partial(_lay_out, shape=max(shapes, key=lambda s: s.m * s.n * s.k), facts=facts)
    return plan_tiled(
        "coopmat", problem, variant, facts, shader, _SOFTWARE_TILES if facts.software else _TILES, lay_out
    )


def storable(shapes: Sequence[MatrixShape], accumulate: str) -> list[MatrixShape]:
    """D is f32, so f16 sums need the same shape in f32 too."""
    return [s for s in shapes if s.accumulate == accumulate and dataclasses.replace(s, accumulate="f32") in shapes]


def _shapes(facts: DeviceFacts, accumulate: str) -> list[MatrixShape]:
    """Staged rows are addressed in runs of 8."""
    return [shape for shape in storable(facts.subgroup_matrices, accumulate) if shape.k % 8 == shape.m % 4 == 0]


def _lay_out(tile: Tile, shape: MatrixShape, facts: DeviceFacts) -> Layout:
    if tile.m % shape.m or tile.n % shape.n or tile.k % shape.k:
        raise UnsupportedError(f"it must be a multiple of {Tile(shape.m, shape.n, shape.k)}")
    along_m, along_n = next(
        (along_m, along_n)
        for along_m, along_n in (_SOFTWARE_GRID,) * facts.software + _SUBGROUP_GRIDS
        if tile.m % (along_m * shape.m) == tile.n % (along_n * shape.n) == 0
        and along_m * along_n * facts.subgroup_size <= facts.max_threads_in_subgroups
    )
    threads = along_m * along_n * facts.subgroup_size
    shared_bytes = 2 * (tile.m + tile.n) * (tile.k + 8) + 4 * along_m * along_n * shape.m * shape.n
    constants = {
        "TM": shape.m,
        "TN": shape.n,
        "TK": shape.k,
        "SUBGROUP_SIZE": facts.subgroup_size,
        "SUBGROUPS_M": along_m,
    }
    return Layout(tile, threads, along_n * shape.n, shared_bytes, tuple(constants.items()), facts.subgroup_size)
