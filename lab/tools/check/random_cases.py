"""Seeded random cases: shapes, A's offset and stride, splits of K, switches, sums and setups.

A pipeline can take seconds to build, and a case milliseconds to run. So cases come in families that share a kernel.
"""

import contextlib
import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

from lab.errors import InputError, UnsupportedError, whole_number
from lab.kernels.passes import SPAN
from lab.kernels.path import Path
from lab.kernels.paths import path_of
from lab.kernels.planner import make_plan, path_title
from lab.quants.types import weight_type
from lab.spec import SWITCHES, DeviceFacts, Experts, Heads, Precision, Problem, Variant, divide_up
from lab.spec.stacks import SKEWED, UNIFORM
from lab.tools.check.running import Case, paths_and_types

USUAL_COUNT, _MAX_CASES = 10, 100_000
SHAPES = PLAIN, EXPERTS, HEADS = "plain", "experts", "heads"
_MOST_WEIGHTS, _MOST_MATRICES = 2**22, 300  # of a stack
_FAMILY = 40
_TRIES = 200  # for each case; most are refused for needing another kernel than their family's
_LARGEST_M, _LARGEST_N, _LARGEST_K = 600, 600, 2304
_TILE_SIDES = (8, 16, 32, 64, 128, 256)


def random_cases(
    types: Sequence[str],
    paths: Sequence[str | Path],
    facts: DeviceFacts,
    count: int,
    seed: int = 0,
    shapes: Sequence[str] = (PLAIN,),
) -> list[Case]:
    """Draws `count` for each shape, path and type. Their cases do not depend on which others are asked for."""
    count, seed = whole_number("the number of random cases", count, 0), whole_number("the seed", seed, 0)
    if count * len(shapes) * len(paths) * len(types) > _MAX_CASES:
        raise InputError(f"that is over {_MAX_CASES:,} random cases in all; ask for fewer, and again with another seed")
    cases: list[Case] = []
    for shape, (path, type) in itertools.product(shapes, paths_and_types(paths, types, facts)):
        rng = random.Random(f"{seed} {path_title(path)} {type}" + f" {shape}" * (shape != PLAIN))
        families = (_family(rng, type, shape, path, facts) for _ in range(_TRIES + count))
        cases += itertools.islice(itertools.chain.from_iterable(families), count)
    return cases


def _family(rng: random.Random, type: str, shape: str, path: Path, facts: DeviceFacts) -> Iterator[Case]:
    problem = _problem(rng, type, shape, rng.randint(1, path.max_n) if path.max_n else _size(rng, _LARGEST_N))
    try:
        variant = _variant(rng, problem, path, facts)
        plan = make_plan(problem, variant, facts)
    except UnsupportedError:  # such as f16 sums, or an offset, that this path lacks here
        return
    yield (first := Case(replace(variant, config=plan.config), plan))
    for _ in range(_FAMILY - 1):
        yield from itertools.islice(_relatives(rng, first, shape, facts), 1)


def _relatives(rng: random.Random, first: Case, shape: str, facts: DeviceFacts) -> Iterator[Case]:
    problem, config = first.plan.problem, first.plan.config
    for _ in range(_TRIES):
        most = path_of(first.plan).max_n
        n = _size(rng, _LARGEST_N) if not most else rng.randint(1, most) if problem.stack else problem.n
        other = _problem(rng, problem.type, shape, n)
        variant = replace(first.variant, config=config.with_splits(rng.choice((1, 1, 2, 3, 8))))
        with contextlib.suppress(UnsupportedError):
            plan = make_plan(other, variant, facts)
            if plan.matmul.kernel == first.plan.matmul.kernel:
                yield Case(variant, plan)


def _variant(rng: random.Random, problem: Problem, path: Path, facts: DeviceFacts) -> Variant:
    """Its config is any that the planner or the tuner might choose for a model's shape."""
    switches = {name for name in SWITCHES if rng.random() < 0.6}
    switches |= {needed for name in switches if (needed := SWITCHES[name].needs)}
    precision = Precision("f16" if rng.random() < 0.15 else "f32", activations=path.activations)
    large = replace(problem, m=4096)
    variant = Variant("random", rng.choice(path.configs(large, facts)), frozenset(switches), precision)
    if rng.random() < 0.4 and (neighbours := list(path.neighbours(make_plan(large, variant, facts), facts))):
        return replace(variant, config=rng.choice(neighbours))
    return variant


def _problem(rng: random.Random, type: str, shape: str, n: int) -> Problem:
    block = SPAN if rng.random() < 0.3 else weight_type(type).block_size  # some decoders need whole spans
    k = block * divide_up(_size(rng, _LARGEST_K) if rng.random() < 0.3 else rng.randint(1, _LARGEST_K), block)
    offset, gap = (block * rng.randint(0, 9) for _ in range(2)) if rng.random() < 0.25 else (0, 0)
    problem = Problem(type, _size(rng, _LARGEST_M), n, k, offset, k + gap)
    if shape == PLAIN:
        return problem
    count = rng.randint(1, min(max(_MOST_WEIGHTS // (problem.m * k), 2), _MOST_MATRICES))
    if shape == EXPERTS:
        used, routing = rng.randint(1, min(count, 8)), rng.choice((UNIFORM, SKEWED))
        return problem.with_stack(Experts(count, used, routing, rng.random() < 0.5, rng.choice((None, count))))
    heads = Heads(min(count, rng.randint(1, 12)), rng.randint(1, 4), permuted=rng.random() < 0.3)
    a_stride = heads.count * k + gap if heads.permuted else k + gap
    return replace(problem, n=n if n <= 8 else divide_up(n, heads.shared_by), a_stride=a_stride, heads=heads)


def _size(rng: random.Random, largest: int) -> int:
    """It is tiny, near the edge of a tile, or anything."""
    side = rng.choice(_TILE_SIDES)
    near_an_edge = side * rng.randint(1, largest // side) + rng.randint(-1, 1)
    return rng.choice((round(largest ** rng.random()), near_an_edge, rng.randint(1, largest)))
