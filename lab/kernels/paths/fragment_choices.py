"""The configs that `fragment` considers for a problem, and their order by the cost model."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lab.errors import UnsupportedError
from lab.kernels.cost import cores_of, decode_cost
from lab.kernels.passes import SPAN, has_light_spans
from lab.kernels.paths.fragment_by_type import (
    double_buffered_form,
    for_its_type,
    is_outdone,
    is_worth_sweeping,
    phased_forms,
    sweeping_outdoes_slices,
    teamed_if_it_gains,
    widened_if_it_gains,
    widest_steered,
    with_its_decoder,
)
from lab.kernels.paths.fragment_config import (
    MATRICES_AHEAD,
    FragmentConfig,
    cycles_of,
    lanes_of,
    matrix_widths,
    spans_per_split,
    tiles_of,
    used_steps,
)
from lab.kernels.paths.fragment_limits import DEPTHS, why_invalid
from lab.kernels.paths.fragment_resident import resident_configs, resident_cycles
from lab.kernels.paths.fragment_sliced import sliced_configs, sliced_cycles
from lab.kernels.paths.fragment_swept import swept_configs, swept_cycles
from lab.kernels.stacks import likely_columns, usual_rows
from lab.spec import DeviceFacts, Problem, Tile, TileConfig
from lab.spec.plan import divide_up, round_up

_SHAPES = ((8, 2), (4, 2), (8, 1), (4, 1))  # subgroups, and matrices along m for each
WIDEST = 136  # so that one token past a multiple of 128 adds no column of tiles
_WIDEST_CONVERTING = 72
_WIDEST_CONVERTING_HEADS = 64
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
# Decoding A in a pass of its own pays for a type that is dearer than this, with more tokens, if the scratch is modest.
_CHEAP_TO_DECODE, _TOO_FEW_TO_DECODE_FIRST, _MOST_DECODED_BYTES = 2, 4 * WIDEST, 2**28
# On an H100, a pass is quicker than stream-K at adding up the equal splits of wider tiles, or those of more workgroups.
_WIDEST_STREAMED, _MOST_WAVES_STREAMED = 16, 2
# The model puts the cycles of a wider tile's streams too low. A type that was not measured needs a clear gain.
_COST_OF_STREAMING, _UNMEASURED_COST_OF_STREAMING = {"q4_K": 1.04}, 1.12
_COST_OF_STREAMING_DOUBLE_BUFFERED = {"q4_K": 1.04, "q4_0": 1.03}
# These gained on an H100 or H200, and q8_0 and f16 did not. With over 12 tokens, too few spans fit.
_MOST_RESIDENT_TOKENS = {"q4_K": 12, "q4_0": 12, "iq2_xxs": 12, "q5_K": 8, "q6_K": 8}
_OPEN = TileConfig()
_STREAMS_FOR_A_CORE = (1, 2, 3, 4)
_MOST_TILES_FOR_A_STREAM = 8  # a workgroup cannot be cut short, so none may run for long


def ranked_configs(
    problem: Problem, facts: DeviceFacts, wishes: TileConfig = _OPEN, *, stream_k: bool = False, may_team: bool = True
) -> Sequence[FragmentConfig]:
    """Where none can run, it gives one whose plan will say why."""
    return _ranked(problem, facts, wishes.tile, wishes.split_k, stream_k, may_team)


@functools.lru_cache(1024)
def _ranked(
    problem: Problem, facts: DeviceFacts, tile: Tile | None, split_k: int | None, stream_k: bool, may_team: bool
) -> Sequence[FragmentConfig]:
    matrix_m, configs = lanes_of(facts).shape.m, list[FragmentConfig]()
    shapes: Sequence[tuple[int, int]] = _SOFTWARE_SHAPES if facts.software else _SHAPES
    if tile and not (shapes := [(tile.m // (m * matrix_m), m) for m in (1, 2, 4) if tile.m % (m * matrix_m) == 0]):
        rule = f"its m must be a multiple of {matrix_m}"
        raise UnsupportedError(f"fragment cannot run a {tile} tile on {facts.name}: {rule}")
    sizes = [(*shape, width) for shape in shapes for width in ([tile.n] if tile else _widths(problem, shape, facts))]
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
        usual = [with_its_decoder(problem, one, facts) for one in usual]
        unadjusted = usual[0]
        if for_experts:
            usual = [_adjusted(problem, one, for_experts[subgroups, matrices_m, wanted], facts) for one in usual]
        elif (subgroups, matrices_m) == _SHAPES[0] and not problem.stack:
            usual = [for_its_type(problem, one, facts) for one in usual]
        widest = 0 if problem.experts else _WIDEST_CONVERTING_HEADS if problem.heads else _WIDEST_CONVERTING
        if width <= widest and not facts.software:
            usual += [_converting(problem, one) for one in usual]
        if (subgroups, matrices_m) == _SHAPES[0] and not (problem.stack or facts.software):
            usual += _further_forms(problem, usual, facts)
            usual += [one for one in phased_forms(problem, unadjusted, facts) if not tile or one.depth == tile.k]
        every_split = [split_k] if split_k else _splits(problem, tiles, facts)
        configs += [replace(config, splits=splits) for splits in every_split for config in usual]
    valid = [config for config in configs if not why_invalid(problem, config, facts)]
    valid = [config for config in valid if tile or not is_outdone(problem, config, facts)]
    if stream_k and not split_k:
        valid = list(dict.fromkeys(one for config in valid for one in streamed_forms(problem, config, facts))) or valid
    elif not (split_k or facts.software):
        valid += [one for config in valid for one in _streamed_unasked(problem, config, facts)]
        valid = [teamed_if_it_gains(problem, config, facts) for config in valid] if may_team else valid
        valid += [] if tile else _for_few_tokens(problem, facts, may_team)
    return sorted(valid, key=lambda config: predicted_cycles(problem, config, facts)) or configs[:1]


def predicted_cycles(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> float:
    if config.swept:
        return swept_cycles(problem, config, facts)
    if config.sliced or config.resident:
        return (sliced_cycles if config.sliced else resident_cycles)(problem, config, facts)
    cycles = cycles_of(problem, config, facts)
    costs = _COST_OF_STREAMING_DOUBLE_BUFFERED if config.uses_then_loads else _COST_OF_STREAMING
    return cycles * costs.get(problem.type, _UNMEASURED_COST_OF_STREAMING) if streams_a_wide_tile(config) else cycles


def streams_a_wide_tile(config: FragmentConfig) -> bool:
    return bool(config.streams) and config.width > _WIDEST_STREAMED


def valid_resident_configs(problem: Problem, facts: DeviceFacts) -> list[FragmentConfig]:
    return [config for config in resident_configs(problem, facts) if not why_invalid(problem, config, facts)]


def _for_few_tokens(problem: Problem, facts: DeviceFacts, may_team: bool) -> list[FragmentConfig]:
    """Swept and resident kernels were measured only on NVIDIA, and with f32 sums."""
    if not (facts.nvidia and may_team):
        return sliced_configs(problem, facts)
    swept = [config for config in swept_configs(problem, facts) if is_worth_sweeping(problem, config)]
    drops_slices = swept and problem.k % SPAN == 0 and sweeping_outdoes_slices(problem)
    return [*([] if drops_slices else sliced_configs(problem, facts)), *_resident_unasked(problem, facts), *swept]


def _resident_unasked(problem: Problem, facts: DeviceFacts) -> list[FragmentConfig]:
    """Stream-K serves only where K is too long for a team."""
    is_measured = 2 < problem.n <= _MOST_RESIDENT_TOKENS.get(problem.type, 0)
    configs = valid_resident_configs(problem, facts) if is_measured else []
    return [config for config in configs if config.teamed] or configs


def _streamed_unasked(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> list[FragmentConfig]:
    """A narrow tile saves the pass that adds its splits. A wide one fills a wave that whole tiles would leave short."""
    is_whole = config.splits == 1 and (config.subgroups, config.matrices_m) == _SHAPES[0]
    if config.width > _WIDEST_STREAMED or (is_whole and config.double_buffered):
        return streamed_forms(problem, config, facts)[:1] if is_whole else []
    streamed = streamed_forms(problem, config, facts) if config.splits > 1 else []
    return [one for one in streamed if one.streams <= _MOST_WAVES_STREAMED * cores_of(facts)]


def streamed_forms(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> list[FragmentConfig]:
    """Equal splits keep their shares, and only lose the pass that adds them up. Whole tiles get even waves."""
    tiles, cores = tiles_of(problem, config, facts), cores_of(facts)
    least = round_up(divide_up(tiles, _MOST_TILES_FOR_A_STREAM), cores)
    counts = sorted({max(each * cores, least) for each in _STREAMS_FOR_A_CORE})
    if config.splits > 1:
        counts = [] if divide_up(problem.k, SPAN) % config.splits else [tiles * config.splits]
    return [] if problem.stack else [replace(config, splits=1, streams=count, teamed=False) for count in counts]


def usual_config(
    problem: Problem, facts: DeviceFacts, subgroups: int, matrices_m: int, width: int, halves_a: bool, depth: int = 0
) -> FragmentConfig:
    """Fills in what the cost model does not see, with what measured best on an H100."""
    threads, widths = subgroups * facts.subgroup_size, matrix_widths(facts)
    matrix_n = next((n for n in widths if width % n == 0), widths[-1])
    # A deeper stage has fewer barriers, but must fit in shared memory, and in registers on its way there.
    room = min((facts.shared_bytes - len(problem.weight_type.codebook()) - 1024) // 4 - 8 * width, 44 * threads)
    depths = [k for k in DEPTHS if k <= 16 * used_steps(problem)]
    depth = depth or next((k for k in depths if width * k <= room and 8 * threads % k == 0), 64)
    crowded = matrices_m * lanes_of(facts).shape.m * width // facts.subgroup_size > 96  # with sums
    reads_floats = problem.type == "f32" and not halves_a
    load_ahead = (2 if crowded else 4) if reads_floats and matrices_m > 1 else (3 if crowded else 8)
    b_ahead = min(3 if problem.weight_type.quantised else 1, width // matrix_n - 1) if crowded else 0
    return FragmentConfig(subgroups, matrices_m, width, matrix_n, depth, 1, halves_a, False, load_ahead, b_ahead)


def _converting(problem: Problem, usual: FragmentConfig) -> FragmentConfig:
    """A wide tile of narrow matrices has many loads of B to wait for, and gains an eighth by starting them early."""
    many = not problem.stack and usual.width // usual.matrix_n > MATRICES_AHEAD
    return replace(usual, converts_b=True, b_ahead=MATRICES_AHEAD if many else usual.b_ahead)


def _further_forms(problem: Problem, usual: Sequence[FragmentConfig], facts: DeviceFacts) -> list[FragmentConfig]:
    forms = [form for config in usual if config.converts_b and (form := double_buffered_form(problem, config, facts))]
    kind, fits = problem.weight_type, 2 * problem.m * problem.k <= _MOST_DECODED_BYTES
    if kind.quantised and decode_cost(kind, facts) > _CHEAP_TO_DECODE and problem.n > _TOO_FEW_TO_DECODE_FIRST and fits:
        forms.append(decoding_first(problem, usual[0], facts))
    return forms


def decoding_first(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> FragmentConfig:
    """It keeps the tile and the share of K. The matmul is then f16's, and takes the settings that suit that."""
    halves = Problem("f16", problem.m, problem.n, problem.k)
    usual = usual_config(halves, facts, config.subgroups, config.matrices_m, config.width, False, config.depth)
    suited = for_its_type(halves, usual, facts)
    return replace(suited, halves_a=True, splits=config.splits, streams=config.streams, teamed=config.teamed)


def _adjusted(problem: Problem, usual: FragmentConfig, changes: dict[str, Any], facts: DeviceFacts) -> FragmentConfig:
    config, widths = replace(usual, **changes), matrix_widths(facts)
    if not has_light_spans(problem):
        config = replace(config, load_ahead=usual.load_ahead)
    narrow = round_up(config.narrow, widths[-1]) % config.width
    return replace(config, narrow=narrow, matrix_n=next(n for n in widths if config.width % n == narrow % n == 0))


def _widths(problem: Problem, shape: tuple[int, int], facts: DeviceFacts) -> list[int]:
    """Each shares n out evenly among some number of columns of tiles."""
    if facts.software:
        return [_SOFTWARE_WIDEST]  # one pipeline for every n
    step = matrix_widths(facts)[-1]
    n = usual_rows(problem)
    fewest = divide_up(n, WIDEST // step * step)
    counts = [fewest, fewest + 1, fewest + 2, *(fewest * times for times in (2, 3, 4, 8))]
    counts += [] if problem.stack else [divide_up(n, width) for width in sorted(widest_steered(problem.type, facts))]
    widths = [round_up(divide_up(n, count), step) for count in counts]
    return list(
        dict.fromkeys(widened_if_it_gains(problem, one, facts) if shape == _SHAPES[0] else one for one in widths)
    )


def _splits(problem: Problem, tiles: int, facts: DeviceFacts) -> list[int]:
    """Lists those that leave no split empty. A card that is full already gains nothing by one."""
    waves = _MAX_WAVES_TO_SPLIT_EXPERTS if problem.experts else _MAX_WAVES_TO_SPLIT
    most = 1 if facts.software else min(_MAX_SPLITS, max(1, waves * cores_of(facts) // tiles))
    return sorted({divide_up(problem.k, SPAN * spans_per_split(problem, s)) for s in range(1, most + 1)})
