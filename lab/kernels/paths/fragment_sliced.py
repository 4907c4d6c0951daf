"""The one-pass kernels of `fragment`, whose subgroups share out K: shaders/paths/fragment_sliced.comp."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from lab.kernels.cost import RateGroup, cores_of, pass_cycles, resident_workgroups, room_in_shared_memory
from lab.kernels.features import why_too_much_shared
from lab.kernels.passes import SPAN, even_tiling, fold, has_light_spans, matmul_arguments, matmul_buffers
from lab.kernels.path import half_and_twice
from lab.kernels.paths.fragment_config import FragmentConfig, cost_of_its_decoder, matrix_widths
from lab.kernels.paths.fragment_decoders import DECODERS, other_decoders, realigned, with_whole_quarters
from lab.spec import MATMUL, DeviceFacts, Kernel, Pass, Plan, Precision, Problem, divide_up, round_up


class _Rates(NamedTuple):
    """The first two are a core's cycles for one span."""

    decode: float  # of 16 rows
    convert_b: float  # of one token
    latency: float  # a core with this many subgroups runs at half speed
    start: float  # before a workgroup's first multiply
    wait: float = 0  # for a span that was not loaded ahead
    fill: float = 0  # of each round of workgroups: the part of its start that waiting for memory can hide


_SLICED = RateGroup("sliced", _Rates(78, 11, 3.9, 2000))
_IN_WHOLE_QUARTERS = RateGroup("sliced_whole", _Rates(97, 4.4, 2.9, 250, 110, 2650))
_REALIGNED = RateGroup("sliced_realigned", _Rates(73.7, 8.85, 3.52, 61.5, 111, 2720))

_SHAPES, _SOFTWARE_SHAPES = tuple(itertools.product((2, 4, 8), (1, 2))), ((2, 2),)  # subgroups, and matrices along m
# Each shape at some widths, with the settings that measured best there on an H200.
_Forms = list[tuple[tuple[int, int], tuple[int, ...], dict[str, Any]]]
_FOR_WHOLE_QUARTERS: _Forms = [
    *(((subgroups, 1), (2,), {"load_ahead": 0}) for subgroups in (4, 8, 16)),
    *((shape, (4, 6, 8), {}) for shape in ((4, 1), (8, 1), (4, 2))),
    ((8, 2), (2, 4), {"double_buffered": True, "load_ahead": 16}),
    ((8, 2), (6, 8), {}),
]
# Likewise on an H100.
_FOR_REALIGNED: _Forms = [
    ((4, 1), (2, 4), {"load_ahead": 0}),
    ((8, 1), (2,), {"load_ahead": 0}),
    *((shape, (6, 8), {}) for shape in ((4, 1), (4, 2))),
    ((8, 1), (2, 4, 6, 8), {}),
    ((8, 2), (4, 6, 8), {}),
]
_FILLS_A_CORE = 16  # matrices along m, in all, whose registers leave none for a second workgroup
_SUBGROUPS_FOR_A_TALL_MATRIX = 2  # which have not been measured with the other decoders
_MOST_TOKENS_FOR_A_TALL_MATRIX = 2  # with more, whole quarters were up to 1.35× as quick
_MOST_TOKENS = 64  # beyond these, decoding A again for each few of them never pays


def sliced_configs(problem: Problem, facts: DeviceFacts) -> list[FragmentConfig]:
    if problem.stack or problem.n > _MOST_TOKENS:
        return []
    shapes = _SOFTWARE_SHAPES if facts.software else _SHAPES
    if problem.type == "f32":  # two matrices' spans do not fit in the registers, and take twice as long
        shapes = tuple(dict.fromkeys((subgroups, 1) for subgroups, _ in shapes))
    configs = [sliced_config(problem, facts, *shape) for shape in shapes]
    if facts.nvidia and (quicker := list(_with_a_quicker_decoder(problem, facts))):
        loses = quicker[0].whole_quarters and problem.n > _MOST_TOKENS_FOR_A_TALL_MATRIX
        configs = quicker + [one for one in configs if one.subgroups == _SUBGROUPS_FOR_A_TALL_MATRIX and not loses]
    return [config for config in configs if not why_not_sliced(problem, config, facts)]


def _with_a_quicker_decoder(problem: Problem, facts: DeviceFacts) -> Iterator[FragmentConfig]:
    forms = _FOR_REALIGNED if problem.weight_type.has_realigned else _FOR_WHOLE_QUARTERS
    for (subgroups, matrices_m), widths, changes in forms:
        usual = with_whole_quarters(problem, sliced_config(problem, facts, subgroups, matrices_m), facts, in_units=True)
        usual = realigned(problem, usual, facts)
        # A small matrix fills more cores if each workgroup takes fewer tokens.
        offered = {usual.width, *(width for width in (2, 4) if width < usual.width and matrices_m == 1)}
        if usual.whole_quarters or usual.realigned:
            yield from (replace(usual, width=width, **changes) for width in widths if width in offered)


def sliced_config(problem: Problem, facts: DeviceFacts, subgroups: int, matrices_m: int) -> FragmentConfig:
    matrix_n = matrix_widths(facts)[-1]
    ahead = 16 if problem.weight_type.block_size == SPAN and has_light_spans(problem) else 8  # as measured on an H100
    width = round_up(divide_up(problem.n, divide_up(problem.n, matrix_n)), 2)  # a subgroup of 32 moves two at a time
    return FragmentConfig(subgroups, matrices_m, width, matrix_n, SPAN, 1, load_ahead=ahead, sliced=True)


def sliced_neighbours(best: FragmentConfig) -> Iterator[FragmentConfig]:
    yield from (replace(best, load_ahead=ahead) for ahead in (0, 4, 8, 16))
    yield from other_decoders(best)
    yield replace(best, double_buffered=not best.double_buffered, load_ahead=16)
    yield from (replace(best, width=round_up(width, 2)) for width in half_and_twice(best.width))
    yield from (replace(best, subgroups=subgroups) for subgroups in half_and_twice(best.subgroups))
    yield from (replace(best, matrices_m=matrices) for matrices in half_and_twice(best.matrices_m))


def why_not_sliced(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> str | None:
    threads, most = config.subgroups * facts.subgroup_size, facts.max_threads_in_subgroups
    if not 0 < threads <= most:
        return f"it needs {threads} threads, of {most}; make it smaller"
    own = {name: getattr(config, name) for name in ("width", "load_ahead", "double_buffered", *DECODERS)}
    in_range = config == replace(sliced_config(problem, facts, config.subgroups, config.matrices_m), **own)
    in_range &= config.matrices_m >= 1 and config.load_ahead in ((16,) if config.double_buffered else range(17))
    in_range &= 1 <= config.width <= config.matrix_n and not problem.stack
    if not in_range or 4 * config.tile(facts).m * config.matrix_n > _slice_bytes(config):  # sums take B's place
        return "one of its settings is out of range"
    return why_too_much_shared(_shared_bytes(problem, config), facts)


def sliced_plan(
    problem: Problem, config: FragmentConfig, precision: Precision, kernel: Kernel, facts: DeviceFacts
) -> Plan:
    tiling = even_tiling(problem, config.tile(facts), 1, facts, SPAN)
    arguments = matmul_arguments(problem, b_stride=problem.k, b_rows=problem.n, k_per_split=problem.k)
    matmul = Pass(MATMUL, kernel, matmul_buffers(problem, "a", "b", 1), arguments, fold(tiling.workgroups, facts))
    return Plan(problem, config, precision, (matmul,), (), tiling, _shared_bytes(problem, config))


def sliced_cycles(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> float:
    kind, tile = problem.weight_type, config.tile(facts)
    rates = (_REALIGNED if config.realigned else _IN_WHOLE_QUARTERS if config.whole_quarters else _SLICED).on(facts)
    rows, columns = divide_up(problem.m, tile.m), divide_up(problem.n, tile.n)
    waves, spans = divide_up(rows * columns, cores_of(facts)), round_up(divide_up(problem.k, SPAN), config.subgroups)
    registers = 30 + 10 * config.width + (45 + 12 * kind.decode_cost) * config.matrices_m
    if config.whole_quarters or (config.realigned and not config.load_ahead):
        registers = 40 + 7 * config.width + (68 if config.load_ahead else 40) * config.matrices_m
    resident = resident_workgroups(waves, config.subgroups * facts.subgroup_size, min(registers, 255))
    rounds = divide_up(waves, min(resident, room_in_shared_memory(_shared_bytes(problem, config), facts)))
    span_cycles = tile.m / 16 * rates.decode * cost_of_its_decoder(kind, config, facts)
    span_cycles += rates.convert_b * round_up(config.width, 2)
    work = spans * span_cycles * (waves + rates.latency * rounds / config.subgroups)
    work += 0 if config.load_ahead else rounds * spans / config.subgroups * rates.wait
    work += rounds * rates.fill

    from_cache = columns * kind.bytes_of(problem.m * problem.k) + rows * problem.b_bytes
    from_memory = problem.bytes_touching(1)
    return rounds * rates.start + pass_cycles(work, from_memory, from_cache, facts)


def _shared_bytes(problem: Problem, config: FragmentConfig) -> int:
    return config.subgroups * _slice_bytes(config) + len(problem.weight_type.codebook())


def _slice_bytes(config: FragmentConfig) -> int:
    folds = folds_of(config)
    return ((folds - 1) * config.width + config.matrix_n) * (2 * SPAN // folds + 16)


def folds_of(config: FragmentConfig) -> int:
    """It is a power of two, since each fold holds whole steps. Folding costs a little, and makes room on a core."""
    if config.matrices_m > 1 and config.subgroups * config.matrices_m >= _FILLS_A_CORE:
        return 1
    return 1 << (config.matrix_n // config.width).bit_length() - 1
