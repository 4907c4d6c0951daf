"""Which configs `fragment` can run for a problem, and their order by the cost model."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lab.errors import UnsupportedError
from lab.kernels.cost import cores_of
from lab.kernels.features import why_too_much_shared
from lab.kernels.passes import SPAN, has_light_spans
from lab.kernels.paths.fragment_config import (
    FragmentConfig,
    cycles_of,
    lanes_of,
    matrix_widths,
    spans_per_split,
    staged_bytes,
    tiles_of,
    used_steps,
)
from lab.kernels.paths.fragment_sliced import sliced_configs, sliced_cycles, why_not_sliced
from lab.kernels.stacks import likely_columns, usual_rows
from lab.spec import DeviceFacts, Problem, Tile
from lab.spec.plan import divide_up, round_up

_DEPTHS = (256, 128, 64)  # of a stage of B
_MAX_SUMS = 160  # for one lane; more leave no registers for anything else
_SHAPES = ((8, 2), (4, 2), (8, 1), (4, 1))  # subgroups, and matrices along m for each
WIDEST = 136  # so that one token past a multiple of 128 adds no column of tiles
_WIDEST_CONVERTING = 72
_WIDEST_CONVERTING_HEADS = 64
_MATRICES_AHEAD = 4
_MAX_SPLITS, _MAX_WAVES_TO_SPLIT, _MAX_WAVES_TO_SPLIT_EXPERTS = 32, 6, 2
# lavapipe's compile time grows with every matrix, and it runs a workgroup's subgroups in turn.
_SOFTWARE_SHAPES, _SOFTWARE_WIDEST = ((4, 1),), 32
# An expert's rows are not known, so no tile can fit them. On an H100, one of these few is near the best.
# Few rows leave a workgroup waiting for memory, so it looks far ahead, or has a shallow stage to make room for more.
_FOR_EXPERTS: dict[tuple[int, int, int], dict[str, Any]] = {
    (4, 1, 8): {"load_ahead": 16},
    (8, 1, 16): {"load_ahead": 16, "narrow": 8},
    (4, 2, 24): {"narrow": 8},
    (4, 2, 48): {"depth": 64, "narrow": 16},
    (8, 2, 80): {"narrow": 32},
    (8, 2, 128): {"narrow": 32},
}
# What NVIDIA's compiler makes of a setting differs from type to type. With 8 subgroups of two matrices, these
# gained 3 to 15% on an H100, at such of the widths as were tried.
_FOR_TYPES: dict[str, dict[range, dict[str, Any]]] = {
    "q4_K": {
        range(16, 33): {"load_ahead": 12},
        range(48, 97, 16): {"b_ahead": 2},
        range(40, 97, 16): {"b_ahead": 4},
        range(88, 137): {"steered": True},
        range(136, 137): {"b_ahead": 1},
    },
    "q6_K": {range(32, 33): {"matrix_n": 8, "b_ahead": 2}, range(128, 129): {"b_ahead": 1}},
    "f16": {range(128, 129): {"steered": True}, range(136, 137): {"load_ahead": 2, "b_ahead": 2}},
}
# On an H100, a pass is quicker than stream-K at adding up wider tiles, or those of more workgroups.
_WIDEST_STREAMED, _MOST_WAVES_STREAMED = 16, 2
_STREAMS_FOR_A_CORE = (1, 2, 3, 4)
_MOST_TILES_FOR_A_STREAM = 8  # a workgroup cannot be cut short, so none may run for long


@functools.lru_cache(1024)
def ranked_configs(
    problem: Problem, facts: DeviceFacts, tile: Tile | None, split_k: int | None, stream_k: bool
) -> Sequence[FragmentConfig]:
    """Where none can run, it gives one whose plan will say why. Unasked, only equal splits of a narrow tile stream."""
    matrix_m, configs = lanes_of(facts).shape.m, list[FragmentConfig]()
    shapes: Sequence[tuple[int, int]] = _SOFTWARE_SHAPES if facts.software else _SHAPES
    if tile and not (shapes := [(tile.m // (m * matrix_m), m) for m in (1, 2, 4) if tile.m % (m * matrix_m) == 0]):
        rule = f"its m must be a multiple of {matrix_m}"
        raise UnsupportedError(f"fragment cannot run a {tile} tile on {facts.name}: {rule}")
    sizes = [(*shape, width) for shape in shapes for width in ([tile.n] if tile else _widths(problem, facts))]
    for_experts = _FOR_EXPERTS if problem.experts and not (tile or facts.software) else {}
    for subgroups, matrices_m, wanted in for_experts or sizes:
        width = round_up(wanted, matrix_widths(facts)[-1]) if for_experts else wanted
        tiles = divide_up(problem.m, subgroups * matrices_m * matrix_m) * math.ceil(
            likely_columns(problem, width).occupied
        )
        may_halve = problem.type == "f32" and problem.n > width and not (facts.software or problem.stack)
        halving = (False, True) if may_halve else (False,)
        usual = [
            usual_config(problem, facts, subgroups, matrices_m, width, half, tile.k if tile else 0) for half in halving
        ]
        if for_experts:
            usual = [_adjusted(problem, one, for_experts[subgroups, matrices_m, wanted], facts) for one in usual]
        elif (subgroups, matrices_m) == _SHAPES[0] and not problem.stack:
            usual = [_for_its_type(problem, one, facts) for one in usual]
        widest = 0 if problem.experts else _WIDEST_CONVERTING_HEADS if problem.heads else _WIDEST_CONVERTING
        if width <= widest and not facts.software:
            usual += [_converting(problem, one) for one in usual]
        every_split = [split_k] if split_k else _splits(problem, tiles, facts)
        configs += [replace(config, splits=splits) for splits in every_split for config in usual]
    valid = [config for config in configs if not why_invalid(problem, config, facts)]
    if stream_k and not split_k:
        valid = list(dict.fromkeys(one for config in valid for one in streamed_forms(problem, config, facts))) or valid
    elif not (split_k or facts.software):
        narrow = [config for config in valid if config.splits > 1 and config.width <= _WIDEST_STREAMED]
        streamed = (one for config in narrow for one in streamed_forms(problem, config, facts))
        valid += [one for one in streamed if one.streams <= _MOST_WAVES_STREAMED * cores_of(facts)]
        valid += [] if tile else sliced_configs(problem, facts)
    return sorted(valid, key=lambda config: predicted_cycles(problem, config, facts)) or configs[:1]


def predicted_cycles(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> float:
    return (sliced_cycles if config.sliced else cycles_of)(problem, config, facts)


def streamed_forms(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> list[FragmentConfig]:
    """Equal splits keep their shares, and only lose the pass that adds them up. Whole tiles get even waves."""
    tiles, cores = tiles_of(problem, config, facts), cores_of(facts)
    least = round_up(divide_up(tiles, _MOST_TILES_FOR_A_STREAM), cores)
    counts = sorted({max(each * cores, least) for each in _STREAMS_FOR_A_CORE})
    if config.splits > 1:
        counts = [] if divide_up(problem.k, SPAN) % config.splits else [tiles * config.splits]
    return [] if problem.stack else [replace(config, splits=1, streams=count) for count in counts]


def usual_config(
    problem: Problem, facts: DeviceFacts, subgroups: int, matrices_m: int, width: int, halves_a: bool, depth: int = 0
) -> FragmentConfig:
    """Fills in what the cost model does not see, with what measured best on an H100."""
    threads, widths = subgroups * facts.subgroup_size, matrix_widths(facts)
    matrix_n = next((n for n in widths if width % n == 0), widths[-1])
    # A deeper stage has fewer barriers, but must fit in shared memory, and in registers on its way there.
    room = min((facts.shared_bytes - len(problem.weight_type.codebook()) - 1024) // 4 - 8 * width, 40 * threads)
    depths = [k for k in _DEPTHS if k <= 16 * used_steps(problem)]
    depth = depth or next((k for k in depths if width * k <= room and 8 * threads % k == 0), 64)
    crowded = matrices_m * lanes_of(facts).shape.m * width // facts.subgroup_size > 96  # with sums
    reads_floats = problem.type == "f32" and not halves_a
    load_ahead = (2 if crowded else 4) if reads_floats and matrices_m > 1 else (3 if crowded else 8)
    b_ahead = min(3 if problem.weight_type.quantised else 1, width // matrix_n - 1) if crowded else 0
    return FragmentConfig(subgroups, matrices_m, width, matrix_n, depth, 1, halves_a, False, load_ahead, b_ahead)


def _for_its_type(problem: Problem, usual: FragmentConfig, facts: DeviceFacts) -> FragmentConfig:
    config = usual
    for widths, changes in _FOR_TYPES.get(problem.type, {}).items():
        config = replace(config, **changes) if usual.width in widths else config
    return usual if why_invalid(problem, config, facts) else config


def _converting(problem: Problem, usual: FragmentConfig) -> FragmentConfig:
    """A wide tile of narrow matrices has many loads of B to wait for, and gains an eighth by starting them early."""
    many = not problem.stack and usual.width // usual.matrix_n > _MATRICES_AHEAD
    return replace(usual, converts_b=True, b_ahead=_MATRICES_AHEAD if many else usual.b_ahead)


def _adjusted(problem: Problem, usual: FragmentConfig, changes: dict[str, Any], facts: DeviceFacts) -> FragmentConfig:
    config, widths = replace(usual, **changes), matrix_widths(facts)
    if not has_light_spans(problem):
        config = replace(config, load_ahead=usual.load_ahead)
    narrow = round_up(config.narrow, widths[-1]) % config.width
    return replace(config, narrow=narrow, matrix_n=next(n for n in widths if config.width % n == narrow % n == 0))


def _widths(problem: Problem, facts: DeviceFacts) -> list[int]:
    """Each shares n out evenly among some number of columns of tiles."""
    if facts.software:
        return [_SOFTWARE_WIDEST]  # one pipeline for every n
    step = matrix_widths(facts)[-1]
    n = usual_rows(problem)
    fewest = divide_up(n, WIDEST // step * step)
    counts = (fewest, fewest + 1, fewest + 2, *(fewest * times for times in (2, 3, 4, 8)))
    return list(dict.fromkeys(round_up(divide_up(n, count), step) for count in counts))


def _splits(problem: Problem, tiles: int, facts: DeviceFacts) -> list[int]:
    """Lists those that leave no split empty. A card that is full already gains nothing by one."""
    waves = _MAX_WAVES_TO_SPLIT_EXPERTS if problem.experts else _MAX_WAVES_TO_SPLIT
    most = 1 if facts.software else min(_MAX_SPLITS, max(1, waves * cores_of(facts) // tiles))
    return sorted({divide_up(problem.k, SPAN * spans_per_split(problem, s)) for s in range(1, most + 1)})


def why_invalid(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> str | None:
    if config.sliced:
        return why_not_sliced(problem, config, facts)
    threads, widths = config.subgroups * facts.subgroup_size, matrix_widths(facts)
    if config.depth not in _DEPTHS:
        return f"its k must be one of {', '.join(map(str, reversed(_DEPTHS)))}"
    if min(config.matrices_m, config.width) < 1 or config.matrix_n not in widths or config.width % config.matrix_n:
        return f"its n must be a multiple of {widths[-1]}"
    if not 0 < threads <= facts.max_threads_in_subgroups or threads % (config.depth // 8):
        return f"its {threads} threads must be a multiple of k/8, and at most {facts.max_threads_in_subgroups}"
    if config.tile(facts).m * config.width > _MAX_SUMS * threads:
        return f"each of {threads} threads would hold over {_MAX_SUMS} sums; make it smaller"
    if reason := why_too_much_shared(shared_bytes(problem, config, facts), facts):
        return reason
    if config.halves_a and (problem.type != "f32" or problem.a_offset or problem.a_stride or problem.stack):
        return "only a dense f32 A can be rounded first"
    in_range = 1 <= config.load_ahead <= 16 and 0 <= config.b_ahead < config.width // config.matrix_n
    in_range &= config.narrow in range(0, config.width if problem.stack else 1, config.matrix_n)
    in_range &= not (config.steered and problem.stack)
    in_range &= config.streams == 0 or (config.streams > 0 and config.splits == 1 and not problem.stack)
    return None if in_range and config.splits >= 1 else "one of its settings is out of range"


def why_no_sums(sums: str, config: FragmentConfig, facts: DeviceFacts) -> str | None:
    shape = replace(lanes_of(facts).shape, n=config.matrix_n, accumulate=sums)
    return None if shape in facts.subgroup_matrices else f"it has no such matrices with {sums} sums; accumulate in f32"


def shared_bytes(problem: Problem, config: FragmentConfig, facts: DeviceFacts, sums: str = "f32") -> int:
    indices = (4 if sums == "f32" else 2) * lanes_of(facts).shape.m * config.matrix_n
    arrivals = (1 if sums == "f32" else 4) if config.streams else 0
    words = config.width if problem.experts else arrivals
    return staged_bytes(config) + indices + 4 * words + len(problem.weight_type.codebook())
