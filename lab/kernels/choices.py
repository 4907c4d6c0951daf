"""The setups of `fragment` and `matvec` that are worth considering for a problem, best first by the cost model."""

import functools
import itertools
from collections.abc import Iterator

from lab.errors import UnsupportedError
from lab.gpu.facts import DeviceFacts
from lab.kernels import fragment, matvec
from lab.kernels.cost import cores_of, fragment_cycles, matvec_cycles
from lab.kernels.plan import Plan, divide_up, round_up
from lab.kernels.problem import Problem
from lab.kernels.spans import SPAN
from lab.kernels.variant import Tile, Variant

_SHAPES = ((8, 2), (4, 2), (8, 1), (4, 1))  # subgroups, and matrices along m for each
_WIDEST = 136  # so that one token past a multiple of 128 adds no column of tiles
_WIDEST_CONVERTING = 32
_MAX_SPLITS = 32
_MAX_WAVES_TO_SPLIT = 6
# lavapipe's compile time grows with every matrix, and it runs a workgroup's subgroups in turn.
_SOFTWARE_SHAPES, _SOFTWARE_WIDEST, _SOFTWARE_THREADS = ((4, 1),), 32, 16


def plan_fragment(problem: Problem, variant: Variant, facts: DeviceFacts) -> Plan:
    setup = variant.setup or fragment_setups(problem, facts, variant.tile, variant.split_k)[0]
    assert isinstance(setup, fragment.Setup)
    return fragment.plan_setup(problem, setup, facts)


def plan_matvec(problem: Problem, variant: Variant, facts: DeviceFacts) -> Plan:
    if variant.tile and variant.path == "matvec":
        raise UnsupportedError("matvec has no tiles; leave the tile out or use a tiled path")
    setup = variant.setup or matvec_setups(problem, facts)[0]
    assert isinstance(setup, matvec.Setup)
    return matvec.plan_setup(problem, setup, facts, variant.has("paired_loads"))


@functools.lru_cache(1024)
def fragment_setups(
    problem: Problem, facts: DeviceFacts, tile: Tile | None = None, split_k: int | None = None
) -> tuple[fragment.Setup, ...]:
    """Never empty: where none can run, it holds one whose plan will say why."""
    assert facts.lanes
    setups = list(_fragment_setups(problem, facts, tile, split_k))
    valid = [setup for setup in setups if not fragment.why_invalid(problem, setup, facts)]
    if not setups:
        raise UnsupportedError(
            f"fragment cannot run a {tile} tile on {facts.name}: its m must be a multiple of {facts.lanes.shape.m}"
        )
    return tuple(sorted(valid, key=lambda setup: fragment_cycles(problem, setup, facts)) or setups[:1])


@functools.lru_cache(1024)
def matvec_setups(problem: Problem, facts: DeviceFacts) -> tuple[matvec.Setup, ...]:
    """Never empty, as above."""
    quantised = problem.weight_type.quantised
    if facts.software:
        setups = [matvec.Setup(False, _SOFTWARE_THREADS, 4 if quantised else 1, 3 * (problem.type == "f32"))]
    else:
        ahead = 3 if problem.type == "f32" else int(not quantised)
        setups = [matvec.Setup(False, threads, rows, ahead) for threads in (128, 256) for rows in (1, 2, 4)]
        # A second span fits in registers beside one column's sums, unless the type has over 6 bits a weight.
        ahead = int(problem.n == 1 and problem.weight_type.bytes_of(SPAN) <= 192)
        setups += [matvec.Setup(True, threads, rows, ahead) for threads in (64, 128, 256) for rows in (1, 2)]
    valid = [setup for setup in setups if not matvec.why_invalid(problem, setup, facts)]
    return tuple(sorted(valid, key=lambda setup: matvec_cycles(problem, setup, facts)) or setups[:1])


def _fragment_setups(
    problem: Problem, facts: DeviceFacts, tile: Tile | None, split_k: int | None
) -> Iterator[fragment.Setup]:
    assert facts.lanes
    matrix_m = facts.lanes.shape.m
    shapes: tuple[tuple[int, int], ...] = _SOFTWARE_SHAPES if facts.software else _SHAPES
    if tile:
        shapes = tuple((tile.m // (each * matrix_m), each) for each in (1, 2, 4) if tile.m % (each * matrix_m) == 0)
    for (subgroups, matrices_m), width in itertools.product(shapes, [tile.n] if tile else _widths(problem, facts)):
        tiles = divide_up(problem.m, subgroups * matrices_m * matrix_m) * divide_up(problem.n, width)
        for splits, converts_b, halves_a in itertools.product(
            [split_k] if split_k else _splits(problem, tiles, facts),
            (False, True)[: 1 + (width <= _WIDEST_CONVERTING and not facts.software)],
            (False, True)[: 1 + (problem.type == "f32" and problem.n > width and not facts.software)],
        ):
            shape = {"subgroups": subgroups, "matrices_m": matrices_m, "width": width, "splits": splits}
            yield usual_setup(problem, facts, **shape, converts_b=converts_b, halves_a=halves_a, depth=tile and tile.k)


def usual_setup(
    problem: Problem,
    facts: DeviceFacts,
    *,
    subgroups: int,
    matrices_m: int,
    width: int,
    splits: int,
    converts_b: bool,
    halves_a: bool = False,
    depth: int | None = None,
) -> fragment.Setup:
    """Fills in what the cost model does not see, with what measured best on an H100."""
    assert facts.lanes
    threads, widths = subgroups * facts.subgroup_size, fragment.matrix_widths(facts)
    matrix_n = next((n for n in widths if width % n == 0), widths[-1])
    # A deeper stage has fewer barriers, but must fit in shared memory, and in registers on its way there.
    room = min((facts.shared_bytes - len(problem.weight_type.codebook()) - 1024) // 4 - 8 * width, 40 * threads)
    depth = depth or next((k for k in fragment.DEPTHS if width * k <= room and 8 * threads % k == 0), 64)
    sums = matrices_m * facts.lanes.shape.m * width // facts.subgroup_size
    crowded, reads_floats = sums > 96, problem.type == "f32" and not halves_a
    load_ahead = (2 if crowded else 4) if reads_floats and matrices_m > 1 else (3 if crowded else 8)
    b_ahead = min(3 if problem.weight_type.quantised else 1, width // matrix_n - 1) * crowded
    return fragment.Setup(
        subgroups, matrices_m, width, matrix_n, depth, splits, halves_a, converts_b, load_ahead, b_ahead
    )


def _widths(problem: Problem, facts: DeviceFacts) -> list[int]:
    """Each shares n out evenly among some number of columns of tiles."""
    if facts.software:
        return [_SOFTWARE_WIDEST]  # one pipeline for every n
    step = fragment.matrix_widths(facts)[-1]
    fewest = divide_up(problem.n, _WIDEST // step * step)
    counts = (fewest, fewest + 1, fewest + 2, *(fewest * times for times in (2, 3, 4, 8)))
    return list(dict.fromkeys(round_up(divide_up(problem.n, count), step) for count in counts))


def _splits(problem: Problem, tiles: int, facts: DeviceFacts) -> list[int]:
    """Those that leave no split empty. A card that is full already gains nothing by one."""
    most = 1 if facts.software else min(_MAX_SPLITS, max(1, _MAX_WAVES_TO_SPLIT * cores_of(facts) // tiles))
    return sorted({divide_up(problem.k, SPAN * fragment.spans_per_split(problem, s)) for s in range(1, most + 1)})
