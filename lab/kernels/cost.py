"""Predicts the time of a `fragment` or `matvec` setup, in cycles of one core.

An operation is a few passes. Each pays to start, and then takes as long as the tightest of three limits allows:
the work on the busiest core, the bytes that come from memory, and the bytes that the cache hands to the cores.
The first counts waves of workgroups and wasted columns, which is where cliffs come from.

The rates are fitted to an H100. Only their ratios matter, and those differ far less between cards than the rates
do. docs/tuning.md says how good the choices are; `tune` corrects them by measuring.
"""

from dataclasses import dataclass

from lab.gpu.facts import DeviceFacts
from lab.kernels import fragment, matvec
from lab.kernels.plan import divide_up
from lab.kernels.problem import Problem
from lab.kernels.spans import SPAN
from lab.quants.types import weight_type

_CORES_IF_UNKNOWN = 32
_REGISTERS = 65536  # of a core
_SHARPNESS = 3  # of the corner where one limit takes over from another


@dataclass(frozen=True)
class Rates:
    launch: float = 4900  # cycles for a pass that does nothing
    memory: float = 12  # bytes a cycle, for each core
    cache: float = 29
    # fragment: cycles for one span of 16 rows, or of one column
    decode: float = 91
    multiply: float = 1.4  # for each column
    read_b: float = 2.3  # for each column and subgroup
    stage_b: float = 15
    convert_b: float = 30
    latency: float = 1.3  # a core with this many subgroups runs at half speed
    start: float = 1400  # cycles before a workgroup's first multiply
    store: float = 0.45  # cycles for each output
    spill: float = 0.0064  # slowdown for each register that a lane lacks
    # matvec: cycles for one span of 16 rows
    vector_decode: float = 64
    vector_multiply: float = 49  # for each column
    vector_read_b: float = 130  # for each column, divided among a thread's rows
    vector_latency: float = 1.1
    vector_start: float = 1100
    run_decode: float = 250  # the same three on matvec.comp
    run_multiply: float = 140
    run_read_b: float = 120


_RATES = Rates()


def cores_of(facts: DeviceFacts) -> int:
    return facts.cores or _CORES_IF_UNKNOWN


def fragment_cycles(problem: Problem, setup: fragment.Setup, facts: DeviceFacts, rates: Rates = _RATES) -> float:
    assert facts.lanes
    kind = weight_type("f16") if setup.halves_a else problem.weight_type
    cores, tile = cores_of(facts), setup.tile(facts.lanes)
    spans = fragment.spans_per_split(problem, setup.splits)
    rows, columns = divide_up(problem.m, tile.m), divide_up(problem.n, tile.n)
    splits = divide_up(problem.k, spans * SPAN)
    waves = divide_up(rows * columns * splits, cores)

    threads = setup.subgroups * facts.subgroup_size
    registers = 60 + tile.m * tile.n / threads + (25 + 8 * kind.decode_cost) * setup.matrices_m
    resident = min(waves, max(1, int(_REGISTERS / threads / min(registers, 255))))
    span_cycles = tile.m / 16 * (rates.decode * kind.decode_cost + rates.multiply * tile.n) + tile.n * (
        rates.read_b * setup.subgroups + (rates.convert_b if setup.converts_b else rates.stage_b)
    )
    span_cycles *= (1 + rates.latency / (resident * setup.subgroups)) * (1 + rates.spill * max(registers - 255, 0))
    edges = divide_up(waves, resident) * rates.start + waves * tile.m * tile.n * rates.store

    a_bytes = kind.bytes_of(problem.m * problem.k)
    b_bytes, parts_bytes = problem.b_bytes // (1 if setup.converts_b else 2), splits * problem.d_bytes
    from_memory, from_cache = a_bytes + b_bytes + parts_bytes, columns * a_bytes + rows * b_bytes + parts_bytes
    cycles = edges + _pass(waves * spans * span_cycles, from_memory, from_cache, cores, rates)
    if setup.halves_a:
        cycles += _pass(0, 3 * a_bytes, 0, cores, rates)
    if not setup.converts_b:
        cycles += _pass(0, 3 * b_bytes, 0, cores, rates)
    if splits > 1:
        cycles += _pass(0, 0, parts_bytes + problem.d_bytes, cores, rates)
    return cycles


def matvec_cycles(problem: Problem, setup: matvec.Setup, facts: DeviceFacts, rates: Rates = _RATES) -> float:
    kind, cores, rows = problem.weight_type, cores_of(facts), matvec.workgroup_rows(setup, facts)
    waves = divide_up(divide_up(problem.m, rows), cores)
    if setup.spans:
        slices = setup.threads // matvec.slice_threads(facts)
        spans = float(divide_up(problem.k, slices * SPAN) * slices)
        per_column = rates.vector_multiply + rates.vector_read_b / setup.rows
        span_cycles = rates.vector_decode * kind.decode_cost + problem.n * per_column
        registers = 24 + setup.rows * (12 + 8 * problem.n) * (1 + setup.ahead / 2)
    else:
        spans = divide_up(problem.k, 8 * setup.threads) * 8 * setup.threads / SPAN
        per_column = rates.run_multiply + rates.run_read_b / setup.rows
        span_cycles = rates.run_decode * kind.decode_cost * kind.quantised + problem.n * per_column
        registers = 24 + setup.rows * (4 + problem.n)
    resident = min(waves, max(1, int(_REGISTERS / setup.threads / registers)))
    span_cycles *= 1 + rates.vector_latency / (resident * setup.threads / facts.subgroup_size)
    work = waves * rows / 16 * spans * span_cycles + divide_up(waves, resident) * rates.vector_start
    return _pass(work, problem.bytes_moved, 0, cores, rates)


def _pass(work: float, from_memory: int, from_cache: int, cores: int, rates: Rates) -> float:
    limits = (work, from_memory / cores / rates.memory, from_cache / cores / rates.cache)
    return rates.launch + float(sum(limit**_SHARPNESS for limit in limits) ** (1 / _SHARPNESS))
