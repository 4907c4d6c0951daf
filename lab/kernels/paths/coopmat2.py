"""One workgroup-scope matrix for each tile, with decode callbacks: shaders/paths/coopmat2.comp."""

from collections.abc import Sequence
from dataclasses import replace

from lab.errors import UnsupportedError
from lab.kernels.features import MATRICES, storable, why_lacking
from lab.kernels.passes import matmul_shader
from lab.kernels.tiled import Layout, TiledPath
from lab.spec import Config, DeviceFacts, Plan, Problem, Shader, Tile, TileConfig, Variant

_TILES = (Tile(128, 256, 64), Tile(128, 128, 64), Tile(64, 64, 64))
# 64×128 is what upstream had for K-quants when it made these changes, with a depth of 64; the depth of 128 is the
# lab's. This tile was chosen because it shows `narrow_tiles`: 128 rows are faster at n=128 on an H100, but there a
# narrow tile saves nothing.
_K_QUANT_TILES = (Tile(64, 128, 128), Tile(64, 64, 64), Tile(32, 32, 128))
# Past three columns of those, decoding A half as often gains more than a wider last column wastes.
_WIDE_ABOVE_N = 384
_LIGHT_TILE = Tile(32, 128, 64)
_NEEDED = ("WorkgroupScope", "FlexibleDimensions", "TensorAddressing", "BlockLoads")


class Coopmat2(TiledPath):
    name = "coopmat2"
    features = (*MATRICES, *(f"cooperativeMatrix{name}" for name in _NEEDED))

    def shader(self, problem: Problem, variant: Variant, facts: DeviceFacts) -> Shader:
        if problem.weight_type.bytes_of(problem.a_offset) % 16:
            raise UnsupportedError("coopmat2 needs A to start on a multiple of 16 bytes; use coopmat for this offset")
        if problem.matrices > 1 and problem.weight_type.bytes_of(problem.matrix_stride) % 16:
            raise UnsupportedError("coopmat2 needs each matrix of A to start on a multiple of 16 bytes; use coopmat")
        if problem.experts and (reason := why_lacking(["cooperativeMatrixPerElementOperations"], facts)):
            raise UnsupportedError(f"{facts.name} cannot run experts on coopmat2: {reason}; use coopmat")
        shader = matmul_shader("coopmat2.comp", problem, variant.precision, pair_decode=variant.has("pair_decode"))
        return replace(shader, vulkan="1.3")

    def tiles(self, problem: Problem, facts: DeviceFacts) -> Sequence[Tile]:
        if not problem.type.endswith("_K"):
            return _TILES
        return (_TILES[0], *_K_QUANT_TILES) if problem.n > _WIDE_ABOVE_N else _K_QUANT_TILES

    def lay_out(self, tile: Tile, sums: str, facts: DeviceFacts) -> Layout:
        shapes = sorted(storable(facts.workgroup_matrices, sums), key=lambda shape: (-(shape.threads or 0), shape.n))
        if not shapes:
            raise UnsupportedError(f"the device has no workgroup matrices with {sums} sums; use coopmat")
        if max(tile) > facts.max_matrix_dimension:
            raise UnsupportedError(f"no side may exceed {facts.max_matrix_dimension}")
        for shape in shapes:
            if shape.threads and tile.m % shape.m == tile.n % shape.n == tile.k % shape.k == 0:
                return Layout(tile, shape.threads, shape.n, facts.reserved_shared_bytes, {"UNROLLED_K": 256})
        raise UnsupportedError(f"it must be a multiple of {Tile(shapes[-1].m, shapes[-1].n, shapes[-1].k)}")

    def lighter(self, plan: Plan) -> Config | None:
        assert isinstance(plan.config, TileConfig)
        return replace(plan.config, tile=_LIGHT_TILE)


PATH = Coopmat2()
