"""Subgroup matrices of any shape, fed through shared memory: shaders/paths/coopmat.comp."""

from collections.abc import Sequence
from dataclasses import replace

from lab.errors import UnsupportedError
from lab.kernels.features import MATRICES, subgroup_shapes, why_no_matrices
from lab.kernels.passes import matmul_shader
from lab.kernels.tiled import Layout, TiledPath
from lab.spec import DeviceFacts, Problem, Shader, Tile, Variant

_TILES = (Tile(128, 128, 32), Tile(64, 128, 32), Tile(64, 64, 32), Tile(32, 32, 32), Tile(16, 32, 16))
_SUBGROUP_GRIDS = ((4, 2), (2, 2), (4, 1), (2, 1), (1, 2), (1, 1))  # along m and n, best first
# lavapipe's compile time grows with every load and store in the code, so each subgroup does little.
_SOFTWARE_TILES = (Tile(32, 128, 8), Tile(32, 32, 8))
_SOFTWARE_GRIDS = ((4, 4), *_SUBGROUP_GRIDS)


class Coopmat(TiledPath):
    name = "coopmat"
    features = MATRICES

    def obstacle(self, facts: DeviceFacts) -> str | None:
        return why_no_matrices(facts)

    def shader(self, problem: Problem, variant: Variant, facts: DeviceFacts) -> Shader:
        if not subgroup_shapes(facts, sums := variant.precision.sums):
            raise UnsupportedError(f"{facts.name} has no matrices with {sums} sums; accumulate in f32")
        shader = matmul_shader("coopmat.comp", problem, variant.precision, pair_decode=variant.has("pair_decode"))
        # It is left to the driver to optimize, as ggml leaves its own KHR shaders.
        return replace(shader, vulkan="1.3", optimize=False)

    def tiles(self, problem: Problem, facts: DeviceFacts) -> Sequence[Tile]:
        return _SOFTWARE_TILES if facts.software else _TILES

    def lay_out(self, tile: Tile, sums: str, facts: DeviceFacts) -> Layout:
        shape, lanes = max(subgroup_shapes(facts, sums), key=lambda s: s.m * s.n * s.k), facts.subgroup_size
        if tile.m % shape.m or tile.n % shape.n or tile.k % shape.k:
            raise UnsupportedError(f"it must be a multiple of {Tile(shape.m, shape.n, shape.k)}")
        along_m, along_n = next(
            (along_m, along_n)
            for along_m, along_n in (_SOFTWARE_GRIDS if facts.software else _SUBGROUP_GRIDS)
            if tile.m % (along_m * shape.m) == tile.n % (along_n * shape.n) == 0
            and along_m * along_n * lanes <= facts.max_threads_in_subgroups
        )
        shared_bytes = 2 * (tile.m + tile.n) * (tile.k + 8) + 4 * along_m * along_n * shape.m * shape.n
        constants = {"TM": shape.m, "TN": shape.n, "TK": shape.k, "SUBGROUP_SIZE": lanes, "SUBGROUPS_M": along_m}
        return Layout(tile, along_m * along_n * lanes, along_n * shape.n, shared_bytes, constants, lanes)


PATH = Coopmat()
