"""The kernels of `fragment` that keep B in registers while A streams past: shaders/paths/fragment_swept.comp."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from lab.kernels.cost import RateGroup, cores_of, pass_cycles, room_in_shared_memory
from lab.kernels.features import why_too_much_shared
from lab.kernels.passes import SPAN, even_tiling, fold, matmul_arguments
from lab.kernels.paths.fragment_config import FragmentConfig, cost_of_its_decoder, lanes_of, matrix_widths
from lab.kernels.paths.fragment_decoders import DECODERS, other_decoders, realigned, with_whole_quarters
from lab.spec import MATMUL, DeviceFacts, Kernel, Pass, Plan, Precision, Problem, Tiling, divide_up, round_up
from lab.spec.plan import COUNTERS


class _Rates(NamedTuple):
    """The first four are cycles for each subgroup of a core's busiest scheduler."""

    decode: float  # in a round
    multiply: float  # likewise, by one matrix of B
    convert_b: float  # one matrix, which happens once
    convert_ragged_b: float  # in place of that, where k is no whole spans
    latency: float  # a scheduler with fewer subgroups than this is no quicker
    gather: float  # in a round, for each subgroup that a barrier waits for
    meet: float  # for each doubling of the members, and each matrix of B
    in_order: float  # the share of its usual time that memory takes


_SWEPT = RateGroup("swept", _Rates(327, 100, 708, 1340, 3.4, 51, 362, 0.86))

_MOST_TOKENS, _MOST_TOKENS_FETCHED_AT_ONCE = 16, 12
_SCHEDULERS = 4  # of a core, among which its subgroups are dealt out
_SUBGROUPS_ON_A_CORE, _SUBGROUPS_WITH_SPARE_REGISTERS = 16, 12
_MOST_MEMBERS = 16
# A workgroup cannot be cut short, so none may run for long. Members also keep all their outputs in shared memory.
_MOST_ROUNDS, _MOST_ROUNDS_OF_A_MEMBER = 64, 16
_MOST_BYTES_AHEAD = 288  # of a row. More would not fit in the registers
_HALF_SPAN_WORDS = 17  # of a token in shared memory, each of 16 bytes
_STEPS, _LOADS_AHEAD = 16, (16, 8, 4)  # of a span


def swept_config(problem: Problem, facts: DeviceFacts, width: int, splits: int) -> FragmentConfig:
    """It has the fewest subgroups that cover K, and the fewest rounds that fill the cores evenly."""
    kind, matrix_n = problem.weight_type, matrix_widths(facts)[-1]
    fitting = (steps for steps in _LOADS_AHEAD if kind.bytes_of(SPAN) * steps // _STEPS <= _MOST_BYTES_AHEAD)
    config = FragmentConfig(1, 1, width, matrix_n, SPAN, splits, converts_b=True, steered=True)
    subgroups = divide_up(problem.k, SPAN * config.folds * splits)
    config = replace(config, subgroups=subgroups, depth=SPAN * config.folds * subgroups, load_ahead=next(fitting))
    config = with_whole_quarters(problem, config, facts, in_units=True)
    config = replace(realigned(problem, config, facts) if facts.nvidia else config, swept=1)
    places = cores_of(facts) * _on_a_core(problem, config, facts) // (splits * divide_up(problem.n, width))
    rounds = divide_up(divide_up(problem.m, config.tile(facts).m), max(places, 1))
    return replace(config, swept=divide_up(rounds, divide_up(rounds, _most_rounds(config))))


def swept_configs(problem: Problem, facts: DeviceFacts) -> list[FragmentConfig]:
    if problem.stack or problem.n > _MOST_TOKENS:
        return []
    matrix_n, configs = matrix_widths(facts)[-1], []
    within_one = [width for width in (1, 2, 4, 8, 16) if width <= matrix_n and problem.n <= 4 * width]
    for width in within_one + [round_up(problem.n, 4)] * (problem.n > matrix_n):
        unsplit = swept_config(problem, facts, width, 1).subgroups
        splits = [divide_up(unsplit, _SUBGROUPS_WITH_SPARE_REGISTERS if width > matrix_n else _SUBGROUPS_ON_A_CORE)]
        splits += [1] if unsplit <= _SUBGROUPS_ON_A_CORE else []
        configs += [swept_config(problem, facts, width, count) for count in splits]
    return [config for config in dict.fromkeys(configs) if not why_not_swept(problem, config, facts)]


def swept_neighbours(problem: Problem, best: FragmentConfig, facts: DeviceFacts) -> Iterator[FragmentConfig]:
    yield from sorted(swept_configs(problem, facts), key=lambda one: swept_cycles(problem, one, facts))[:3]
    yield from (swept_config(problem, facts, best.width, splits) for splits in (best.splits + 1, 2 * best.splits))
    yield from (replace(best, swept=rounds) for rounds in (best.swept + 1, 2 * best.swept))
    yield from other_decoders(best)


def why_not_swept(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> str | None:
    threads, most = config.subgroups * facts.subgroup_size, facts.max_threads_in_subgroups
    if not 0 < threads <= most:
        return f"it needs {threads} threads, of {most}; make it smaller"
    if not 1 <= config.width <= 2 * matrix_widths(facts)[-1] or problem.stack:
        return "only a plain matmul is swept, in tiles of one or two matrices"
    usual = swept_config(problem, facts, config.width, 1)
    own = {name: getattr(config, name) for name in ("subgroups", "depth", "splits", "swept", *DECODERS)}
    in_range = config == replace(usual, **own) and config.depth == SPAN * config.folds * config.subgroups
    in_range &= 1 <= config.splits <= _MOST_MEMBERS and 1 <= config.swept <= _most_rounds(config)
    if not in_range or lanes_of(facts).shape.m % config.folds or facts.subgroup_size > 8 * config.matrix_n:
        return "one of its settings is out of range"
    if problem.k > config.splits * config.depth:
        return f"it covers a k of {config.splits * config.depth}, and k is {problem.k}"
    return why_too_much_shared(_shared_bytes(problem, config, facts), facts)


def swept_constants(problem: Problem, config: FragmentConfig) -> dict[str, int]:
    has_registers = config.width <= _MOST_TOKENS_FETCHED_AT_ONCE and config.subgroups <= _SUBGROUPS_WITH_SPARE_REGISTERS
    constants = {"COLUMNS": config.width, "FOLDS": config.folds, "LOAD_AHEAD": config.load_ahead}
    constants |= {"HOLDS_ALL_TOKENS": int(problem.n <= config.width)}
    constants |= {"FETCHES_AT_ONCE": int(config.matrices_n == 1 or has_registers)}
    return constants | ({"MEMBERS": config.splits, "ROUNDS": config.swept} if config.splits > 1 else {})


def swept_plan(
    problem: Problem, config: FragmentConfig, precision: Precision, kernel: Kernel, facts: DeviceFacts
) -> Plan:
    tiling = _tiling_of(problem, config, facts)
    arguments = matmul_arguments(problem, b_stride=problem.k, b_rows=problem.n, k_per_split=config.depth)
    arguments += (("rows_apart", divide_up(tiling.rows, config.swept) * tiling.tile.m),)
    meetings = {COUNTERS: 4 * (config.splits - 1) * dict(arguments)["part_stride"]} if config.splits > 1 else {}
    matmul = Pass(MATMUL, kernel, ("a", "b", "d", "codebook", *meetings), arguments, fold(tiling.workgroups, facts))
    shared = _shared_bytes(problem, config, facts)
    return Plan(problem, config, precision, (matmul,), tuple(meetings.items()), tiling, shared)


def swept_cycles(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> float:
    kind, rates, tile = problem.weight_type, _SWEPT.on(facts), config.tile(facts)
    rows, columns = divide_up(problem.m, config.swept * tile.m), divide_up(problem.n, tile.n)
    on_a_core = divide_up(rows * columns * config.splits, cores_of(facts))
    waves = divide_up(on_a_core, _on_a_core(problem, config, facts))
    busiest = divide_up(on_a_core * config.subgroups, _SCHEDULERS)
    of_a_round = rates.decode * cost_of_its_decoder(kind, config, facts) + rates.multiply * config.matrices_n
    work = config.swept * (max(busiest, rates.latency) * of_a_round + waves * rates.gather * config.subgroups)
    work += busiest * config.matrices_n * (rates.convert_ragged_b if problem.k % SPAN else rates.convert_b)
    edges = waves * rates.meet * config.matrices_n * (config.splits - 1).bit_length()
    from_cache = columns * kind.bytes_of(problem.m * problem.k) + rows * problem.b_bytes
    return edges + pass_cycles(work, rates.in_order * problem.bytes_touching(1), from_cache, facts)


def _tiling_of(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> Tiling:
    tiling = replace(even_tiling(problem, config.tile(facts), config.splits, facts, config.depth), rounds=config.swept)
    return replace(tiling, waves=round(tiling.workgroups / facts.cores, 3) if facts.cores else None)


def _on_a_core(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> int:
    """Counts the workgroups that fit at once. With two matrices of B, a subgroup may take twice the registers."""
    by_registers = max(_SUBGROUPS_ON_A_CORE // config.matrices_n // config.subgroups, 1)
    return min(by_registers, room_in_shared_memory(_shared_bytes(problem, replace(config, splits=1), facts), facts))


def _most_rounds(config: FragmentConfig) -> int:
    return _MOST_ROUNDS_OF_A_MEMBER if config.splits > 1 else _MOST_ROUNDS


def _shared_bytes(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> int:
    of_a_slice = 16 * config.matrix_n * max(_HALF_SPAN_WORDS, lanes_of(facts).shape.m)
    parts = 4 * config.swept * config.tile(facts).m * config.width if config.splits > 1 else 0
    return config.subgroups * of_a_slice + parts + len(problem.weight_type.codebook())
