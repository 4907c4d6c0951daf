"""Plans shaders/scalar.comp."""

import functools

from lab.errors import UnsupportedError
from lab.gpu.facts import DeviceFacts
from lab.kernels.plan import Plan, matmul_shader
from lab.kernels.problem import Problem
from lab.kernels.tiled import Layout, plan_tiled
from lab.kernels.variant import Tile, Variant

FEATURES = ("bufferDeviceAddress", "storageBuffer16BitAccess", "storageBuffer8BitAccess", "shaderInt8", "shaderInt16")

_TILES = (Tile(128, 128, 16), Tile(32, 128, 16), Tile(64, 64, 16), Tile(32, 32, 32), Tile(32, 32, 16))
_THREAD_GRIDS = ((16, 16), (16, 8), (8, 8))  # along m and n, best first
# lavapipe's compile time grows with every load and store in the code, so each thread does little.
_SOFTWARE_TILES = (Tile(32, 128, 16), Tile(32, 32, 16))


def plan(problem: Problem, variant: Variant, facts: DeviceFacts) -> Plan:
    halves = variant.accumulate == "f16"
    if halves and "shaderFloat16" not in facts.features:
        raise UnsupportedError(f"{facts.name} has no f16 arithmetic; accumulate in f32")
    shader = matmul_shader(
        "scalar.comp",
        problem,
        pair_decode=variant.has("pair_decode"),
        half_weights=halves,
        accumulate=variant.accumulate,
    )
    lay_out = functools.partial(_lay_out, value_bytes=2 if halves else 4, facts=facts)
    return plan_tiled("scalar", problem, variant, facts, shader, _SOFTWARE_TILES if facts.software else _TILES, lay_out)


def _lay_out(tile: Tile, value_bytes: int, facts: DeviceFacts) -> Layout:
    for along_m, along_n in _THREAD_GRIDS:
        if tile.m % along_m == tile.n % along_n == 0 and along_m * along_n <= facts.max_threads:
            shared_bytes = value_bytes * (tile.m + tile.n) * (tile.k + 4)
            return Layout(tile, along_m * along_n, along_n, shared_bytes, (("THREADS_M", along_m),))
    raise UnsupportedError("its m and n must be multiples of 8")
