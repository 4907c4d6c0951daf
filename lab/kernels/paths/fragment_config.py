"""One kernel of `fragment`: its settings, how it tiles a problem, and what that is predicted to cost."""

import functools
import math
from collections.abc import Container
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from lab.kernels.cost import (
    RateGroup,
    TileRates,
    cores_of,
    decode_cost,
    pass_cycles,
    resident_workgroups,
    room_in_shared_memory,
)
from lab.kernels.passes import SPAN, even_tiling
from lab.kernels.stacks import likely_columns, likely_matrices, stack_tiling, usual_rows
from lab.quants.types import WeightType, weight_type
from lab.spec import Config, DeviceFacts, Problem, Tile, Tiling, divide_up
from lab.spec.device import LaneLayout
from lab.spec.plan import Ragged


class _StreamRates(NamedTuple):
    """The first two are cycles of a workgroup that shares a tile."""

    arrive: float
    part: float  # for each output that it writes or reads
    held: float  # bytes of B for each core, which the cache keeps however far apart along K the workgroups are
    missed: float  # what each row of tiles then takes from memory, for each byte beyond those


class _TeamRates(NamedTuple):
    """These are cycles of a member, beyond those of storing its tile."""

    arrive: float
    part: float  # for each output


class _DecoderRates(NamedTuple):
    """These multiply a type's cost of decoding."""

    in_lines: float  # for q4_K, whose B is then read in whole lines
    in_units: float
    in_pairs: float  # of blocks of 32


class _RealignedRates(NamedTuple):
    """These multiply a type's cost of decoding."""

    of_spans: float
    of_blocks: float  # of 32
    of_phased_blocks: float  # whose cost was mostly that of waiting for loads


PLAIN_RATES = RateGroup("fragment", TileRates(82, 1.0, 3.5, 4, 2.7, 2700, 0.31, convert_b=10, spill=0.01))
_DOUBLE_BUFFERED = RateGroup(
    "double_buffered", TileRates(68.1, 0.748, 2.17, 4, 2.79, 1400, 0.441, convert_b=8.32, fetch=37)
)
_DECODERS = RateGroup("whole_quarters", _DecoderRates(0.83, 0.69, 0.73))
_PHASED = RateGroup("phased", TileRates(53.9, 0.617, 1.67, 3.12, 2.6, 2030, 0.398, convert_b=18.2, fetch=64.7))
_REALIGNED = RateGroup("realigned", _RealignedRates(0.881, 0.911, 0.425))
_EXPERTS = RateGroup(
    "experts",
    TileRates(57, 0.22, 3.1, 0, 6, 1150, 0.29, tail=0.34, fetch=19, crowding=0.12, convert_b=30, spill=0.0064),
)
_STREAMS = RateGroup("stream_k", _StreamRates(2500, 0.065, 60800, 0.819))
_TEAMS = RateGroup("teams", _TeamRates(1670, 0.0968))
_SPILLED_BY_WINDOWS = 6  # registers for each unit of a type's cost, which realigning frees
MATRICES_AHEAD = 4
RESIDENT_ROW_BYTES = 2 * SPAN + 16  # for a span of one token


@dataclass(frozen=True)
class FragmentConfig(Config):
    """The shader explains those from `converts_b` on."""

    path: str = field(default="fragment", kw_only=True)
    subgroups: int
    matrices_m: int  # for each subgroup
    width: int
    matrix_n: int
    depth: int
    splits: int
    halves_a: bool = False  # a first pass decodes or rounds A to f16, which pays when many tiles read each row
    converts_b: bool = False
    load_ahead: int = 8
    b_ahead: int = 0
    narrow: int = 0  # the width of a second loop, for a stack's tiles that have few rows
    streams: int = 0  # with stream-K, the most workgroups that share the work, in place of `splits`
    sliced: bool = False  # the subgroups lie along K, and `width` is at most one matrix: see fragment_sliced.py
    steered: bool = False  # loads stay where the shader has them, whatever the driver's compiler would do
    double_buffered: bool = False  # a steered kernel loads A a whole span ahead, into a second set of registers
    tail: int = 0  # the width of the last matrix along n, if it is apart from the others
    whole_quarters: bool = False  # the type's decoder for a kernel with registers to spare: see spans.glsl
    in_units: bool = False  # with that, and f32 sums, the decoder of units.glsl
    resident: int = 0  # the tokens whose whole share of K stays in shared memory: see fragment_resident.py
    phased: bool = False  # a steered kernel whose stages each load the pieces of A that the next will decode
    realigned: bool = False  # the type's decoder of realigning.glsl
    teamed: bool = False  # the splits add up their own parts, with no pass: see fragment_teams.py
    swept: int = 0  # the rounds of a workgroup that keeps its B in registers: see fragment_swept.py

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.width, self.matrices_m, self.subgroups

    @property
    def uses_then_loads(self) -> bool:
        """fragment.comp's move_operands says what that is."""
        return self.double_buffered or self.phased

    @property
    def matrices_n(self) -> int:
        return divide_up(self.width - self.tail, self.matrix_n) + bool(self.tail)

    @property
    def folds(self) -> int:
        """Counts the spans that each subgroup of a swept kernel holds."""
        return max(self.matrix_n // max(self.width, 1), 1)

    @property
    def shares_tiles(self) -> bool:
        """Its workgroups then add up a tile's parts themselves, by way of counters."""
        return bool(self.streams) or self.teamed

    @property
    def needs_a_reduction(self) -> bool:
        """A further pass then adds up its splits."""
        return self.splits > 1 and not (self.teamed or self.swept)

    @property
    def is_for_few_tokens(self) -> bool:
        """It then has a shader of its own, and not fragment.comp."""
        return bool(self.sliced or self.resident or self.swept)

    def tile(self, facts: DeviceFacts) -> Tile:
        if self.swept:  # a round takes one tile
            return Tile(max(lanes_of(facts).shape.m // self.folds, 1), self.width, self.depth)
        along_m = 1 if self.sliced else self.subgroups
        return Tile(along_m * self.matrices_m * lanes_of(facts).shape.m, self.width, self.depth)

    def with_splits(self, splits: int) -> Self:
        if self.sliced or self.teamed or self.swept:
            return self
        return replace(self, streams=splits * self.streams) if self.streams else replace(self, splits=splits)

    def as_compiled(self) -> Self:
        if self.swept:
            return self if self.splits > 1 else replace(self, swept=1)
        return self if self.teamed else replace(self, splits=1, streams=min(self.streams, 1))

    def brief(self, leaving_out: Container[str] = ("path", "width", "depth", "splits", "matrices_m")) -> str:
        return super().brief(leaving_out)


def lanes_of(facts: DeviceFacts) -> LaneLayout:
    assert facts.lanes
    return facts.lanes


@functools.lru_cache(16)
def matrix_widths(facts: DeviceFacts) -> list[int]:
    """Lists those of the device's shapes whose left operand is the one that was probed, widest first."""
    probed = lanes_of(facts).shape
    return sorted((shape.n for shape in facts.subgroup_matrices if replace(shape, n=probed.n) == probed), reverse=True)


def double_buffered(config: FragmentConfig) -> FragmentConfig:
    """Steering holds back the loads from shared memory too, so those of B must be started early."""
    b_ahead = min(config.matrices_n - 1, MATRICES_AHEAD)
    return replace(config, double_buffered=True, phased=False, steered=True, load_ahead=16, b_ahead=b_ahead)


def phased(config: FragmentConfig) -> FragmentConfig:
    """It needs two stages in a span."""
    return replace(double_buffered(config), double_buffered=False, phased=True, depth=min(config.depth, SPAN // 2))


def with_a_tail(config: FragmentConfig, facts: DeviceFacts) -> FragmentConfig:
    """A tile that takes narrow matrices for the sake of its last few columns gets wide ones for the rest."""
    widest = matrix_widths(facts)[0]
    if config.width < widest or config.width % widest != config.matrix_n:
        return config
    tailed = replace(config, matrix_n=widest, tail=config.matrix_n)
    return replace(tailed, b_ahead=min(config.b_ahead, tailed.matrices_n - 1))


def staged_bytes(config: FragmentConfig) -> int:
    if config.resident:
        return ((config.depth // SPAN - 1) * config.resident + config.width) * RESIDENT_ROW_BYTES
    return 2 * config.width * (2 * config.depth + 16)


def used_steps(problem: Problem) -> int:
    """Attention's rows are often shorter than a span, and unquantised steps lie in order."""
    is_short = problem.stack and not problem.weight_type.quantised
    return next((steps for steps in (4, 8) if is_short and problem.k <= 16 * steps), 16)


def steps_run(problem: Problem, config: FragmentConfig) -> int:
    return max(used_steps(problem), config.depth // 16)


def spans_per_split(problem: Problem, splits: int) -> int:
    return divide_up(divide_up(problem.k, SPAN), splits)


def tiles_of(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> int:
    return divide_up(problem.m, config.tile(facts).m) * divide_up(problem.n, config.width)


def spans_per_workgroup(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> int:
    if not config.streams:
        return spans_per_split(problem, config.splits)
    share = divide_up(tiles_of(problem, config, facts) * divide_up(problem.k, SPAN), config.streams)
    return min(share, config.depth // SPAN) if config.resident else share


def tiling_of(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> Tiling:
    tile, splits = config.tile(facts), divide_up(problem.k, SPAN * spans_per_split(problem, config.splits))
    if problem.stack:
        padded_n = problem.b_rows + (0 if problem.experts else -usual_rows(problem) % tile.n)
        ragged = Ragged((config.narrow,) if config.narrow else (), clamped=False)
        return stack_tiling(problem, tile, splits, padded_n, ragged, facts, 16 * steps_run(problem, config))
    if not config.streams:
        return even_tiling(problem, tile, splits, facts, SPAN)
    spans, share = divide_up(problem.k, SPAN), spans_per_workgroup(problem, config, facts)
    streams = divide_up(tiles_of(problem, config, facts) * spans, share)
    return even_tiling(problem, tile, divide_up(spans, share), facts, SPAN, streams)


def cost_of_its_decoder(kind: WeightType, config: FragmentConfig, facts: DeviceFacts) -> float:
    if config.realigned:
        shares = _REALIGNED.on(facts)
        of_blocks = shares.of_phased_blocks if config.phased else shares.of_blocks
        return (shares.of_spans if kind.block_size == SPAN else of_blocks) * decode_cost(kind, facts)
    if not config.whole_quarters:
        return decode_cost(kind, facts)
    rates = _DECODERS.on(facts)
    share = rates.in_units if config.in_units else rates.in_lines if kind.block_size == SPAN else rates.in_pairs
    return share * decode_cost(kind, facts)


def cycles_of(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> float:
    kind = weight_type("f16") if config.halves_a else problem.weight_type
    steered = _DOUBLE_BUFFERED if config.double_buffered else _PHASED if config.phased else None
    rates = (_EXPERTS if problem.experts else steered or PLAIN_RATES).on(facts)
    decoding = cost_of_its_decoder(kind, config, facts)
    tiling, spans = tiling_of(problem, config, facts), spans_per_workgroup(problem, config, facts)
    tile, columns = tiling.tile, likely_columns(problem, config.width, config.narrow)
    width = (columns.wide * config.width + columns.narrow * config.narrow) / columns.occupied
    for_each_core = (tiling.streams or tiling.rows * columns.occupied * tiling.splits) / cores_of(facts)

    threads = config.subgroups * facts.subgroup_size
    registers = tile.m * tile.n / threads + (25 + 8 * kind.decode_cost) * config.matrices_m
    registers += 60 if problem.stack else 30 + 1.3 * tile.n * tile.k / threads / (1 if config.converts_b else 2)
    registers += 20 * config.matrices_m * config.double_buffered
    resident = resident_workgroups(math.ceil(for_each_core), threads, min(registers, 255))
    if not problem.stack:
        resident = min(resident, room_in_shared_memory(staged_bytes(config), facts))
    if problem.experts:  # whose workgroups differ in length, and in number from one routing to the next
        waves = max(for_each_core + rates.tail * resident, 1)
        rounds = waves / resident
    else:
        rounds = math.ceil((waves := math.ceil(for_each_core)) / resident)
    span_cycles = tile.m / 16 * (rates.fetch + rates.decode * decoding + rates.multiply * width)
    span_cycles += width * (rates.read_b * config.subgroups + (rates.convert_b if config.converts_b else rates.stage_b))
    spilled = max(registers - 255 - _SPILLED_BY_WINDOWS * kind.decode_cost * config.realigned, 0)
    span_cycles *= (1 + rates.latency * rounds / (waves * config.subgroups)) * (1 + rates.spill * spilled)
    span_cycles *= 1 + rates.crowding * bool(config.b_ahead)
    work = waves * spans * span_cycles * (steps_run(problem, config) / 16)
    edges = rounds * rates.start + waves * tile.m * width * rates.store
    if config.streams:
        edges = _edges_of_streams(problem, tiling, spans, rounds, waves, rates, facts)
    elif config.teamed:
        edges += rounds * _TEAMS.on(facts).arrive + waves * tile.m * width * _TEAMS.on(facts).part

    a_bytes, parts_bytes = kind.bytes_of(problem.m * problem.k), tiling.splits * problem.d_bytes
    b_bytes = problem.b_bytes if config.converts_b else problem.b_bytes // 2
    from_cache = columns.occupied * a_bytes + tiling.rows * b_bytes * (problem.d_rows // problem.b_rows) + parts_bytes
    from_memory = likely_matrices(problem) * a_bytes + b_bytes + parts_bytes
    if config.streams and _straddles(problem, spans):
        streams = _STREAMS.on(facts)
        from_memory += streams.missed * tiling.rows * max(b_bytes - streams.held * cores_of(facts), 0)
    cycles = edges + pass_cycles(work, from_memory, from_cache, facts)
    if config.halves_a:
        cycles += pass_cycles(0, problem.weight_type.bytes_of(problem.m * problem.k) + a_bytes, 0, facts)
    if problem.experts or not config.converts_b:  # the grouping pass runs beside the conversion
        cycles += pass_cycles(0, 0 if config.converts_b else 3 * b_bytes, 0, facts)
    if tiling.splits > 1 and config.needs_a_reduction:
        cycles += pass_cycles(0, 0, parts_bytes + problem.d_bytes, facts)
    return cycles


def _straddles(problem: Problem, share: int) -> bool:
    """Shares then start anywhere in their tiles."""
    spans = divide_up(problem.k, SPAN)
    return bool(share % spans and spans % share)


def _edges_of_streams(
    problem: Problem, tiling: Tiling, share: int, rounds: float, waves: float, rates: TileRates, facts: DeviceFacts
) -> float:
    """A workgroup starts afresh on each tile that it meets, and the last on a tile reads every part alone."""
    own, spans = _STREAMS.on(facts), divide_up(problem.k, SPAN)
    straddles = _straddles(problem, share)
    met, outputs = divide_up(share, spans) + straddles, tiling.tile.m * tiling.tile.n
    shared = min(met, 2) if share % spans else 0
    gathering = shared * (rounds * own.arrive + waves * outputs * own.part)
    gathering += bool(shared) * (tiling.splits + straddles) * outputs * own.part
    return met * rounds * rates.start + max(waves * share / spans, 1) * outputs * rates.store + gathering
