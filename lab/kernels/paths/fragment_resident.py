"""The kernels of `fragment` that keep their share of B in shared memory: shaders/paths/fragment_resident.comp."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from lab.kernels.cost import RateGroup, cores_of, pass_cycles
from lab.kernels.passes import SPAN, has_light_spans
from lab.kernels.paths.fragment_config import (
    RESIDENT_ROW_BYTES,
    FragmentConfig,
    cost_of_its_decoder,
    matrix_widths,
    spans_per_split,
    spans_per_workgroup,
    tiles_of,
    tiling_of,
)
from lab.kernels.paths.fragment_decoders import DECODERS, other_decoders, realigned, with_whole_quarters
from lab.kernels.paths.fragment_teams import teamed
from lab.spec import DeviceFacts, Problem, divide_up

_STEPS = 16  # of a span, for which a workgroup has a thread each
_MOST_SPANS = 8  # a thread fetches all its steps of B at once, and more would not fit in its registers
_OTHER_SHARED_BYTES = 1040  # for the indices and the count
# With this many rows, what one workgroup holds of B is a small part of what it reads. Each has subgroups, and matrices.
_SHAPES = (16, 1), (8, 2)


class _Rates(NamedTuple):
    """The first two are a core's cycles for one span of 16 rows."""

    decode: float
    multiply: float  # by a column
    convert_b: float  # one span of one token
    start: float  # before a workgroup's first multiply, and after its last. It is an estimate, and not fitted
    part: float  # for each output of a part that the last workgroup on a tile adds up
    start_of_a_team: float  # in place of the last two


_RESIDENT = RateGroup("resident", _Rates(92.4, 6.09, 0.823, 7000, 0.03, 5700))


def resident_config(problem: Problem, facts: DeviceFacts, subgroups: int, matrices_m: int) -> FragmentConfig:
    """It holds as many spans as it can, and gives each workgroup that many."""
    widths = matrix_widths(facts)
    width = next((width for width in reversed(widths) if width >= problem.n), widths[0])
    # Tokens that are left out make room for spans, but every number of them is a pipeline.
    tokens = problem.n if widths[-1] < problem.n <= width * 3 // 4 else width
    room = (facts.shared_bytes - len(problem.weight_type.codebook()) - _OTHER_SHARED_BYTES) // RESIDENT_ROW_BYTES
    spans = max(min((room - width) // tokens + 1, _MOST_SPANS if tokens == widths[-1] else _MOST_SPANS - 1), 1)
    config = FragmentConfig(subgroups, matrices_m, width, width, SPAN * spans, 1, converts_b=True, steered=True)
    config = with_whole_quarters(problem, replace(config, resident=tokens), facts, in_units=True)
    return _in_shares_of(spans, problem, realigned(problem, config, facts) if facts.nvidia else config, facts)


def resident_configs(problem: Problem, facts: DeviceFacts) -> list[FragmentConfig]:
    """They may not fit the device."""
    if problem.stack or problem.n > matrix_widths(facts)[0]:
        return []
    return _every_share(problem, resident_config(problem, facts, *_SHAPES[0]), facts)


def resident_neighbours(problem: Problem, best: FragmentConfig, facts: DeviceFacts) -> Iterator[FragmentConfig]:
    for (subgroups, matrices_m), ahead in itertools.product(_SHAPES, (16, 8)):
        yield replace(best, subgroups=subgroups, matrices_m=matrices_m, load_ahead=ahead)
    yield from other_decoders(best)
    yield from sorted(_every_share(problem, best, facts), key=lambda one: resident_cycles(problem, one, facts))[:3]


def _every_share(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> list[FragmentConfig]:
    shares = range(1, min(config.depth // SPAN, divide_up(problem.k, SPAN)) + 1)
    streamed = [_in_shares_of(spans, problem, config, facts) for spans in shares]
    splits = dict.fromkeys(divide_up(problem.k, SPAN * spans) for spans in shares)
    teams = (teamed(problem, replace(config, streams=0, splits=count, teamed=False), facts) for count in splits)
    return streamed + [_for_a_team(problem, team) for team in teams if team.teamed]


def _for_a_team(problem: Problem, config: FragmentConfig) -> FragmentConfig:
    """On an H100, q4_K's team gains 8% at n=8 by loading a whole span ahead."""
    return replace(config, load_ahead=16) if has_light_spans(problem) else config


def _in_shares_of(spans: int, problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> FragmentConfig:
    streams = divide_up(tiles_of(problem, config, facts) * divide_up(problem.k, SPAN), spans)
    return replace(config, streams=streams, splits=1, teamed=False)


def why_not_resident(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> str | None:
    if problem.n > config.resident != config.width:
        return f"it holds {config.resident} tokens, and there are {problem.n}"
    plain = FragmentConfig(config.subgroups, config.matrices_m, config.width, config.width, config.depth, 1)
    own = {name: getattr(config, name) for name in ("load_ahead", "streams", "splits", "teamed", "resident", *DECODERS)}
    in_range = config == replace(plain, converts_b=True, steered=True, **own) and (config.streams > 0) != config.teamed
    in_range &= config.depth in range(SPAN, _MOST_SPANS * SPAN + 1, SPAN) and 0 < config.resident <= config.width
    in_range &= not config.teamed or spans_per_split(problem, max(config.splits, 1)) <= config.depth // SPAN
    in_range &= config.subgroups * facts.subgroup_size % _STEPS == 0
    return None if in_range else "one of its settings is out of range"


def resident_cycles(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> float:
    """A core has the registers for one workgroup."""
    kind, rates, tiling = problem.weight_type, _RESIDENT.on(facts), tiling_of(problem, config, facts)
    tile, spans, share = tiling.tile, divide_up(problem.k, SPAN), spans_per_workgroup(problem, config, facts)
    waves, met = divide_up(tiling.workgroups, cores_of(facts)), 1 + bool(spans % share)
    span_cycles = tile.m / 16 * (rates.decode * cost_of_its_decoder(kind, config, facts) + rates.multiply * tile.n)
    work = waves * share * span_cycles
    edges = waves * share * config.resident * rates.convert_b
    if config.teamed:
        edges += waves * rates.start_of_a_team
    else:
        edges += waves * met * rates.start + (tiling.splits + met - 1) * tile.m * tile.n * rates.part
    from_cache = tiling.columns * kind.bytes_of(problem.m * problem.k) + tiling.rows * problem.b_bytes
    return edges + pass_cycles(work, problem.bytes_touching(1), from_cache, facts)
