"""Plans shaders/coopmat2.comp."""

import dataclasses
import functools

from lab.errors import UnsupportedError
from lab.gpu.facts import DeviceFacts
from lab.kernels import coopmat
from lab.kernels.plan import Plan, matmul_shader
from lab.kernels.problem import Problem
from lab.kernels.tiled import Layout, plan_tiled
from lab.kernels.variant import Tile, Variant

FEATURES = (
    *coopmat.FEATURES,
    "cooperativeMatrixWorkgroupScope",
    "cooperativeMatrixFlexibleDimensions",
    "cooperativeMatrixTensorAddressing",
    "cooperativeMatrixBlockLoads",
)

_TILES = (Tile(128, 256, 64), Tile(128, 128, 64), Tile(64, 64, 64))
# 64×128, as upstream had for K-quants when it made these changes. With 128 rows, a narrow tile saves
# nothing on an H100.
_K_QUANT_TILES = (Tile(64, 128, 128), Tile(64, 64, 64), Tile(32, 32, 128))
# Past three columns of those, decoding A half as often gains more than a wider last column wastes.
_WIDE_ABOVE_N = 384


def plan(problem: Problem, variant: Variant, facts: DeviceFacts) -> Plan:
    if problem.weight_type.bytes_of(problem.a_offset) % 16:
        raise UnsupportedError("coopmat2 needs A to start on a multiple of 16 bytes; use coopmat for this offset")
    shader = matmul_shader(
        "coopmat2.comp",
        problem,
        pair_decode=variant.has("pair_decode"),
        half_weights=True,
        accumulate=variant.accumulate,
    )
    tiles: tuple[Tile, ...] = _TILES
    if problem.type.endswith("_K"):
        tiles = _TILES[:1] * (problem.n > _WIDE_ABOVE_N) + _K_QUANT_TILES
    lay_out = functools.partial(_lay_out, accumulate=variant.accumulate, facts=facts)
    return plan_tiled("coopmat2", problem, variant, facts, dataclasses.replace(shader, vulkan="1.3"), tiles, lay_out)


def _lay_out(tile: Tile, accumulate: str, facts: DeviceFacts) -> Layout:
    shapes = coopmat.storable(facts.workgroup_matrices, accumulate)
    if not shapes:
        raise UnsupportedError(f"the device has no workgroup matrices with {accumulate} sums; use coopmat")
    if max(tile) > facts.max_matrix_dimension:
        raise UnsupportedError(f"no side may exceed {facts.max_matrix_dimension}")
    shapes.sort(key=lambda shape: (-(shape.threads or 0), shape.n))
    for shape in shapes:
        if shape.threads and tile.m % shape.m == tile.n % shape.n == tile.k % shape.k == 0:
            return Layout(tile, shape.threads, shape.n, facts.reserved_shared_bytes, (("UNROLLED_K", 256),))
    raise UnsupportedError(f"it must be a multiple of {Tile(shapes[-1].m, shapes[-1].n, shapes[-1].k)}")
