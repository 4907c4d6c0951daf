"""Plain multiply-adds on tiles in shared memory, for any device: shaders/paths/scalar.comp."""

from collections.abc import Sequence
from dataclasses import replace

from lab.errors import UnsupportedError
from lab.kernels.features import ADDRESSES, why_not_by_element
from lab.kernels.passes import matmul_shader
from lab.kernels.tiled import Layout, TiledPath
from lab.quants.types import WeightType
from lab.spec import DeviceFacts, Precision, Problem, Shader, Tile, Variant

_TILES = (Tile(128, 128, 16), Tile(32, 128, 16), Tile(64, 64, 16), Tile(32, 32, 32), Tile(32, 32, 16))
_THREAD_GRIDS = ((16, 16), (16, 8), (8, 8))  # along m and n, best first
# lavapipe's compile time grows with every load and store in the code, so each thread does little.
_SOFTWARE_TILES = (Tile(32, 128, 16), Tile(32, 32, 16))


class Scalar(TiledPath):
    name = "scalar"
    features = ADDRESSES

    def why_not(self, kind: WeightType, facts: DeviceFacts) -> str | None:
        return why_not_by_element(kind, facts)

    def precision(self, asked: Precision) -> Precision:
        return replace(asked, weights=asked.sums)

    def shader(self, problem: Problem, variant: Variant, facts: DeviceFacts) -> Shader:
        if variant.precision.sums == "f16" and "shaderFloat16" not in facts.features:
            raise UnsupportedError(f"{facts.name} has no f16 arithmetic; accumulate in f32")
        precision = self.precision(variant.precision)
        return matmul_shader("scalar.comp", problem, precision, pair_decode=variant.has("pair_decode"))

    def tiles(self, problem: Problem, facts: DeviceFacts) -> Sequence[Tile]:
        return _SOFTWARE_TILES if facts.software else _TILES

    def lay_out(self, tile: Tile, sums: str, facts: DeviceFacts) -> Layout:
        for along_m, along_n in _THREAD_GRIDS:
            if tile.m % along_m == tile.n % along_n == 0 and along_m * along_n <= facts.max_threads:
                shared_bytes = (2 if sums == "f16" else 4) * (tile.m + tile.n) * (tile.k + 4)
                return Layout(tile, along_m * along_n, along_n, shared_bytes, {"THREADS_M": along_m})
        raise UnsupportedError("its m and n must be multiples of 8")


PATH = Scalar()
