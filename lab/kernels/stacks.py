"""What the paths share for experts and heads: shaders/include/stacks.glsl.

The ids are made on the device, so a plan never depends on them. It launches enough tiles for the worst routing, and
chooses its tile for a mixture of likely ones.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from lab.errors import UnsupportedError
from lab.spec import DeviceFacts, Kernel, Pass, Problem, Shader, Tile, Tiling, divide_up, round_up
from lab.spec.plan import GROUP, Ragged
from lab.spec.routing import popularity

_EXPERTS_STEP, _BYTES_FOR_AN_EXPERT = 256, 12  # of the grouping pass's counters
_FEW_ROWS = 1024
_SHARE_OF_SKEWED = 0.25
_RANKS = 8  # groups of experts that are about as popular


class Columns(NamedTuple):
    """Counts the columns of tiles that hold any row."""

    wide: float
    narrow: float

    @property
    def occupied(self) -> float:
        return self.wide + self.narrow


def usual_rows(problem: Problem) -> int:
    """Gives the rows of B that one matrix meets, in the mean."""
    return divide_up(problem.d_rows, problem.matrices)


def columns_launched(problem: Problem, width: int) -> int:
    if not problem.experts:
        return problem.matrices * divide_up(usual_rows(problem), width)
    return (problem.d_rows + min(problem.matrices, problem.d_rows) * (width - 1)) // width


def likely_columns(problem: Problem, width: int, narrow: int = 0) -> Columns:
    if experts := problem.experts:
        return _likely_columns(experts.count, experts.used, problem.n, width, narrow)
    is_narrow = 0 < usual_rows(problem) % width <= narrow
    return Columns(columns_launched(problem, width) - problem.matrices * is_narrow, problem.matrices * is_narrow)


def likely_matrices(problem: Problem) -> float:
    """Counts those that have a row."""
    return likely_columns(problem, problem.d_rows).occupied


def stack_tiling(
    problem: Problem,
    tile: Tile,
    splits: int,
    padded_n: int,
    ragged: Ragged,
    facts: DeviceFacts,
    k_step: int | None = None,
) -> Tiling:
    rows, columns = divide_up(problem.m, tile.m), columns_launched(problem, tile.n)
    workgroups = rows * columns * splits
    waves = round(workgroups / facts.cores, 3) if facts.cores else None
    return Tiling(tile, rows, columns, splits, workgroups, 0, 0, tile.n, padded_n, 0, waves, k_step, ragged)


def group_pass(problem: Problem, width: int, facts: DeviceFacts) -> tuple[Pass, int]:
    """Gives the pass that sorts D's rows by their experts, and the bytes of the scratch `routes` that it writes."""
    assert problem.experts
    most = round_up(problem.matrices, _EXPERTS_STEP)
    if most * _BYTES_FOR_AN_EXPERT >= facts.shared_bytes:
        limit = (facts.shared_bytes - 1) // _BYTES_FOR_AN_EXPERT // _EXPERTS_STEP * _EXPERTS_STEP
        raise UnsupportedError(f"{facts.name} can group tokens for {limit:,} experts, and not {problem.matrices:,}")
    threads = 64 if facts.software else min(256 if problem.d_rows <= _FEW_ROWS else 1024, facts.max_threads)
    kernel = Kernel(Shader("group.comp"), (("THREADS", threads), ("MOST_EXPERTS", most)))
    columns = columns_launched(problem, width)
    arguments = {"d_rows": problem.d_rows, "used": problem.experts.used, "ids_stride": problem.experts.ids_apart}
    arguments |= {"experts": problem.matrices, "width": width, "columns": columns}
    size = 4 * (4 * columns + columns * width + problem.d_rows)
    return Pass(GROUP, kernel, ("ids", "routes"), tuple(arguments.items()), (1, 1)), size


@functools.lru_cache(4096)
def _likely_columns(count: int, used: int, n: int, width: int, narrow: int) -> Columns:
    occupied = narrower = 0.0
    for experts, chance in _chances(count, used):
        mean, spread = n * chance, math.sqrt(n * chance * (1 - chance))
        surely = max(int((mean - 4 * spread) // width), 0)  # columns that such an expert fills
        occupied += experts * surely
        for start in range(surely * width, min(int(mean + 4 * spread) + width, n), width):
            begun = _chance_of_more(start, n, chance)
            occupied += experts * begun
            narrower += experts * max(begun - _chance_of_more(start + narrow, n, chance), 0)
    return Columns(occupied - narrower, narrower)


@functools.lru_cache(64)
def _chances(count: int, used: int) -> list[tuple[float, float]]:
    """Gives numbers of experts, each with the chance that a token goes to one of those."""
    low, high = 0.0, 40.0 * count
    for _ in range(40):  # for the time by which `used` of the waits in routing.py have ended
        skewed = -np.expm1(-(low + high) / 2 * popularity(count))
        low, high = ((low + high) / 2, high) if skewed.sum() < used else (low, (low + high) / 2)
    ranks = np.split(skewed, np.unique(np.geomspace(1, count, _RANKS).astype(int))[:-1])
    even = (1 - _SHARE_OF_SKEWED) * count, used / count
    return [even, *((_SHARE_OF_SKEWED * len(group), float(group.mean())) for group in ranks)]


def _chance_of_more(rows: int, n: int, chance: float) -> float:
    """An expert's rows are binomial, which is near enough to normal once it has any."""
    if rows == 0:
        return 1 - (1 - chance) ** n
    spread = math.sqrt(2 * n * chance * (1 - chance))
    return math.erfc((rows + 0.5 - n * chance) / max(spread, 1e-9)) / 2 if rows < n else 0
