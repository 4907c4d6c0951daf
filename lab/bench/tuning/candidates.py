"""What the tuner tries for one problem: the planner's favourites, and the neighbours of the best so far."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence

from lab.errors import UnsupportedError
from lab.gpu.facts import DeviceFacts
from lab.kernels import choices, fragment, matvec
from lab.kernels.plan import Plan, round_up
from lab.kernels.planner import AUTO, available_paths, make_plan
from lab.kernels.problem import Problem
from lab.kernels.variant import TILED_PATHS, Tile, Variant

PLANNED = Variant(AUTO, fastest=True)

_FAVOURITE_FRAGMENTS, _FAVOURITE_MATVECS = 4, 2
_LOADS_AHEAD = (1, 2, 3, 4, 6, 8, 12, 16)


def candidates(problem: Problem, best: Variant, facts: DeviceFacts) -> Iterator[tuple[Variant, Plan]]:
    """Likeliest first. One plan may come more than once."""
    in_turns = itertools.zip_longest(_favourites(problem, facts), _neighbours(problem, best, facts))
    for variant in [*filter(None, itertools.chain(*in_turns)), *_tiled(facts)]:
        with contextlib.suppress(UnsupportedError):
            yield variant, make_plan(problem, variant, facts)


def spelled_out(problem: Problem, variant: Variant, facts: DeviceFacts) -> Variant:
    """With nothing left to the planner, so that it stays the same kernel when the planner changes."""
    plan = make_plan(problem, variant, facts)
    if plan.setup:
        return _with_setup(plan.setup)
    assert plan.tiling
    return Variant(AUTO, plan.path, tile=plan.tiling.tile, split_k=variant.split_k or plan.tiling.splits)


def _with_setup(setup: object) -> Variant:
    return Variant(AUTO, "fragment" if isinstance(setup, fragment.Setup) else "matvec", setup=setup)


def _favourites(problem: Problem, facts: DeviceFacts) -> Iterator[Variant]:
    paths = available_paths(facts)
    by_path: list[Sequence[object]] = []
    if "matvec" in paths and problem.n <= matvec.MAX_N:
        by_path.append(choices.matvec_setups(problem, facts)[:_FAVOURITE_MATVECS])
    if "fragment" in paths:
        by_kernel: dict[fragment.Setup, fragment.Setup] = {}
        for setup in choices.fragment_setups(problem, facts):
            by_kernel.setdefault(dataclasses.replace(setup, splits=1), setup)
        by_path.append(list(by_kernel.values())[:_FAVOURITE_FRAGMENTS])
    return map(_with_setup, filter(None, itertools.chain(*itertools.zip_longest(*by_path))))


def _tiled(facts: DeviceFacts) -> Iterator[Variant]:
    """The best tiled path is a check on the cost model. Where that is coopmat2, the others are far behind."""
    tiled = [path for path in TILED_PATHS if path in available_paths(facts)]
    yield from (Variant(AUTO, path) for path in (tiled[:1] if "coopmat2" in tiled else tiled))


def _neighbours(problem: Problem, best: Variant, facts: DeviceFacts) -> Iterator[Variant]:
    """Each differs from `best` in one choice."""
    if isinstance(best.setup, fragment.Setup):
        yield from map(_with_setup, _fragment_neighbours(problem, best.setup, facts))
    elif isinstance(best.setup, matvec.Setup):
        setup = best.setup
        changes = [{"ahead": ahead} for ahead in (0, 1, 3)]
        changes += [{name: new} for name in ("threads", "rows") for new in _half_and_twice(getattr(setup, name))]
        yield from (_with_setup(dataclasses.replace(setup, **change)) for change in changes)  # type: ignore[arg-type]
    elif best.tile and best.split_k:
        yield from (dataclasses.replace(best, split_k=splits) for splits in _half_and_twice(best.split_k))
        for side, size in best.tile._asdict().items():
            tiles = (Tile(**best.tile._asdict() | {side: new}) for new in _half_and_twice(size))
            yield from (dataclasses.replace(best, tile=tile) for tile in tiles)


def _fragment_neighbours(problem: Problem, setup: fragment.Setup, facts: DeviceFacts) -> Iterator[fragment.Setup]:
    replace, widths = dataclasses.replace, fragment.matrix_widths(facts)
    alike = (s for s in choices.fragment_setups(problem, facts) if s.tile_shape == setup.tile_shape)
    yield from (replace(setup, splits=splits) for splits in list(dict.fromkeys(s.splits for s in alike))[:3])
    yield from (replace(setup, b_ahead=ahead) for ahead in (0, 1, 3))
    yield from (replace(setup, load_ahead=ahead) for ahead in _around(setup.load_ahead, _LOADS_AHEAD))
    yield from (replace(setup, depth=depth) for depth in _half_and_twice(setup.depth))
    # Wider matrices take fewer loads, which can pay for the columns that they waste.
    yield from (replace(setup, matrix_n=n, width=round_up(setup.width, n)) for n in widths)
    yield from (replace(setup, subgroups=subgroups) for subgroups in _half_and_twice(setup.subgroups))


def _half_and_twice(value: int) -> list[int]:
    return [other for other in (value // 2, 2 * value) if other]


def _around(value: int, ladder: Sequence[int]) -> list[int]:
    return [*[rung for rung in ladder if rung < value][-1:], *[rung for rung in ladder if rung > value][:2]]
