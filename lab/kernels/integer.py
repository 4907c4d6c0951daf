"""What the paths with a quantised B share: shaders/include/integer_tiles.glsl."""

import functools
import itertools
import math
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lab.errors import UnsupportedError
from lab.kernels.cost import RateGroup, TileRates, cores_of, decode_cost, pass_cycles, resident_workgroups
from lab.kernels.features import has_full_subgroups, why_too_much_shared
from lab.kernels.passes import (
    HELPER_THREADS,
    SPAN,
    even_tiling,
    fold,
    has_light_spans,
    helper_groups,
    matmul_arguments,
    matmul_buffers,
    span_constants,
    span_shader,
)
from lab.kernels.path import EDGE_K, M_ALIGNED, M_ODD, EdgeCases, Path, half_and_twice, ks_with_tails
from lab.kernels.stacks import group_pass, likely_columns, likely_matrices, stack_tiling, usual_rows
from lab.quants.types import WeightType, weight_type
from lab.spec import MATMUL, Q8_1, Config, DeviceFacts, Kernel, Pass, Plan, Precision, Problem, Tile, Tiling, Variant
from lab.spec import variant as spec
from lab.spec.plan import QUANTISE, Ragged, divide_up, round_up

PRECISION = Precision("f32", "f32", Q8_1)  # no weight is rounded
_LINE_BYTES, _QUANT_LINES = 16, 16
_SHAPES = ((1, 8), (1, 4), (2, 4), (2, 2), (4, 2), (4, 1), (8, 1))  # subgroups in a slice, and slices
_SOFTWARE_SHAPES, _SOFTWARE_WIDTHS = ((1, 2),), (2, 8)
_WIDEST, _MOST_SUMS = 16, 64  # for one lane
# As RADV compiles for AMD's subgroups of 64, more threads leave each 128 or 192 registers, and four rows of some types
# spill even with all 256. The tuner may still try both.
_MOST_THREADS, _WIDE_SUBGROUP = 256, 32
_EVERY_WIDTH_UP_TO, _WIDTH_STEP = 9, 4  # beyond that, one pipeline serves a few values of n
_EDGES_OF_N = (1, 7, 8, 9, 16, 17, 129)


@dataclass(frozen=True)
class IntegerConfig(Config):
    path: str = field(kw_only=True)
    subgroups: int  # in a slice
    slices: int
    rows: int  # for each lane
    width: int
    prefetch: bool

    def brief(self, leaving_out: Container[str] = ("path", "width", "slices")) -> str:
        return super().brief(leaving_out)


class Geometry(NamedTuple):
    """This is what a path's way of multiplying asks of a workgroup."""

    subgroup: int  # threads
    row_lanes: int  # of those, along m
    row_step: int  # a lane's rows are a multiple of this
    width_step: int
    round: int  # columns whose sums are added up at a time
    column_bytes: int  # of a span's quants, in shared memory


class IntegerPath(Path):
    """A subclass gives its shader, its rates, its geometry, and any constants of its own."""

    Config = IntegerConfig
    activations = Q8_1
    shader: str
    rates: RateGroup[TileRates]

    def geometry(self, facts: DeviceFacts) -> Geometry:
        raise NotImplementedError

    def specialised(self, kernel: Kernel, facts: DeviceFacts) -> Kernel:
        return kernel

    def precision(self, asked: Precision) -> Precision:
        return PRECISION

    def plan(self, problem: Problem, variant: Variant, facts: DeviceFacts) -> Plan:
        config = self._config_for(problem, variant, facts)
        if reason := self._why_invalid(problem, config, facts):
            tile = self._tile(config, facts)
            raise UnsupportedError(f"{self.name} cannot run a {tile} tile with {Q8_1} on {facts.name}: {reason}")
        tiling, passes, scratch = self._tiling(problem, config, facts), list[Pass](), dict[str, int]()
        if problem.experts:
            group, scratch["routes"] = group_pass(problem, config.width, facts)
            passes.append(group)
        sizes = {"b_stride": problem.k, "b_rows": problem.b_rows, "k_per_split": round_up(problem.k, SPAN)}
        quantise, scratch["b_bytes"] = _quantise_pass(problem.plain(problem.b_rows), sizes, facts)
        arguments = matmul_arguments(problem, **sizes, columns=tiling.columns)
        buffers, groups = matmul_buffers(problem, "a", "b_bytes", 1), fold(tiling.workgroups, facts)
        passes.append(replace(quantise, waits=not problem.experts))
        passes.append(Pass(MATMUL, self._kernel(problem, config, facts), buffers, arguments, groups))
        shared = self._shared_bytes(problem, config, facts)
        return Plan(problem, config, PRECISION, tuple(passes), tuple(scratch.items()), tiling, shared)

    def configs(self, problem: Problem, facts: DeviceFacts) -> Sequence[IntegerConfig]:
        return _configs(self, problem, facts)

    def cycles(self, problem: Problem, config: spec.Config, facts: DeviceFacts) -> float:
        assert isinstance(config, IntegerConfig)
        kind, rates, tile = problem.weight_type, self.rates.on(facts), self._tile(config, facts)
        rows, columns = divide_up(problem.m, tile.m), likely_columns(problem, config.width).occupied
        waves, threads = math.ceil(rows * columns / cores_of(facts)), self._threads(config, facts)
        registers = 40 + config.rows * (config.width + kind.run_steps + 12 * (1 + config.prefetch))
        resident = resident_workgroups(waves, threads, min(registers, 255))

        span_cycles = tile.m / 16 * (rates.decode * decode_cost(kind, facts) + rates.multiply * config.width)
        span_cycles += config.width * (rates.read_b * config.subgroups + rates.stage_b)
        span_cycles *= 1 + rates.latency / (resident * config.subgroups * config.slices * (1 + config.prefetch))
        work = waves * divide_up(problem.k, tile.k) * config.slices * span_cycles
        edges = math.ceil(waves / resident) * rates.start + waves * tile.m * tile.n * config.slices * rates.store

        a_bytes, b_bytes = kind.bytes_of(problem.m * problem.k), _quantised_bytes(problem)
        from_cache = columns * a_bytes + rows * b_bytes * (problem.d_rows // problem.b_rows)
        matmul = pass_cycles(work, likely_matrices(problem) * a_bytes + b_bytes + problem.d_bytes, from_cache, facts)
        return edges + matmul + pass_cycles(0, problem.b_bytes + b_bytes, 0, facts)

    def candidates(self, problem: Problem, facts: DeviceFacts) -> Sequence[IntegerConfig]:
        return self.configs(problem, facts)[:3]

    def neighbours(self, plan: Plan, facts: DeviceFacts) -> Iterator[IntegerConfig]:
        best = plan.config
        assert isinstance(best, IntegerConfig)
        yield replace(best, prefetch=not best.prefetch)
        yield from (replace(best, slices=slices) for slices in half_and_twice(best.slices))
        yield from (replace(best, rows=rows) for rows in half_and_twice(best.rows))
        yield from (replace(best, subgroups=subgroups) for subgroups in half_and_twice(best.subgroups))

    def alternatives(self, facts: DeviceFacts) -> Iterable[spec.Config]:
        return ()

    def edge_cases(self, type: str, facts: DeviceFacts) -> EdgeCases:
        """The planner's choice for a small problem, and then the other way of waiting and of loading."""
        if not weight_type(type).quantised:
            return
        whole, precision = Problem(type, M_ALIGNED, 8, EDGE_K), Precision(activations=Q8_1)
        usual = self.configs(whole, facts)[0]  # one for every n: pipelines build slowly
        yield from ((Variant("planned", usual, precision=precision), replace(whole, n=n)) for n in _EDGES_OF_N)
        geometry = self.geometry(facts)
        width, subgroups = 3 * geometry.width_step, 2 if usual.subgroups == 1 else 1
        other = IntegerConfig(subgroups, 2, geometry.row_step, width, not usual.prefetch, path=self.name)
        for k in ks_with_tails(type):
            if not self._why_invalid(ragged := Problem(type, M_ODD, 17, k), other, facts):
                yield Variant("in other slices", other, precision=precision), ragged

    def possible(self, problem: Problem, facts: DeviceFacts) -> list[IntegerConfig]:
        """Where none can run, it gives one whose plan will say why."""
        geometry, light = self.geometry(facts), has_light_spans(problem)
        usual: Sequence[tuple[int, int]] = _SOFTWARE_SHAPES if facts.software else _SHAPES
        shapes = [shape for shape in usual if math.prod(shape) * geometry.subgroup <= _MOST_THREADS] or usual
        counts = (4,) if facts.software else (1, 2) if geometry.subgroup > _WIDE_SUBGROUP else (1, 2, 4)
        rows = {round_up(count, geometry.row_step) for count in counts}
        configs = [
            IntegerConfig(*shape, count, width, light and count * width <= _MOST_SUMS // 2, path=self.name)
            for shape, count, width in itertools.product(shapes, sorted(rows), _widths(problem, geometry, facts))
        ]
        return [config for config in configs if not self._why_invalid(problem, config, facts)] or configs[:1]

    def _config_for(self, problem: Problem, variant: Variant, facts: DeviceFacts) -> IntegerConfig:
        if not problem.weight_type.quantised:
            raise UnsupportedError(f"{self.name} multiplies integers, and {problem.type} has none; use another path")
        if isinstance(variant.config, IntegerConfig):
            return variant.config
        if (variant.wishes.split_k or 1) > 1:
            raise UnsupportedError(f"with {Q8_1}, a workgroup takes all of K; leave the splits out")
        if not (tile := variant.wishes.tile):
            return self.configs(problem, facts)[0]
        geometry = self.geometry(facts)
        least = geometry.row_lanes * geometry.row_step
        if tile.k % SPAN or tile.m % least:
            rule = f"its m must be a multiple of {least}, and its k of {SPAN}"
            raise UnsupportedError(f"{self.name} cannot run a {tile} tile with {Q8_1} on {facts.name}: {rule}")
        twice = tile.m % (2 * least) == 0 and 2 * geometry.row_step * tile.n <= _MOST_SUMS
        rows = geometry.row_step * (2 if twice else 1)
        return IntegerConfig(tile.m // geometry.row_lanes // rows, tile.k // SPAN, rows, tile.n, False, path=self.name)

    def _tile(self, config: IntegerConfig, facts: DeviceFacts) -> Tile:
        return Tile(config.subgroups * self.geometry(facts).row_lanes * config.rows, config.width, SPAN * config.slices)

    def _threads(self, config: IntegerConfig, facts: DeviceFacts) -> int:
        return config.subgroups * config.slices * self.geometry(facts).subgroup

    def _tiling(self, problem: Problem, config: IntegerConfig, facts: DeviceFacts) -> Tiling:
        tile = self._tile(config, facts)
        if problem.stack:
            return stack_tiling(problem, tile, 1, problem.b_rows, Ragged((), clamped=False), facts, SPAN)
        return even_tiling(problem, tile, 1, facts, SPAN)

    def _shared_bytes(self, problem: Problem, config: IntegerConfig, facts: DeviceFacts) -> int:
        geometry, kind = self.geometry(facts), problem.weight_type
        staged = config.width * (geometry.column_bytes + _LINE_BYTES * _scale_lines(kind))
        sums = 16 * min(geometry.round, config.width) * self._tile(config, facts).m
        return config.slices * (staged + sums) + len(kind.codebook())

    def _why_invalid(self, problem: Problem, config: IntegerConfig, facts: DeviceFacts) -> str | None:
        geometry, most = (
            self.geometry(facts),
            facts.max_threads_in_subgroups if has_full_subgroups(facts) else facts.max_threads,
        )
        if min(config.subgroups, config.slices, config.rows) < 1 or config.rows % geometry.row_step:
            return "one of its settings is out of range"
        if config.width not in range(geometry.width_step, _WIDEST + 1, geometry.width_step):
            return f"its n must be at most {_WIDEST}" + (
                f", and a multiple of {geometry.width_step}" if geometry.width_step > 1 else ""
            )
        if (threads := self._threads(config, facts)) > most:
            return f"it needs {threads} threads, of {most}; make it smaller"
        if config.rows * config.width > _MOST_SUMS:
            return f"each thread would hold over {_MOST_SUMS} sums; make it smaller"
        return why_too_much_shared(self._shared_bytes(problem, config, facts), facts)

    def _kernel(self, problem: Problem, config: IntegerConfig, facts: DeviceFacts) -> Kernel:
        subgroup = facts.subgroup_size if has_full_subgroups(facts) else None
        constants = span_constants(self._threads(config, facts), problem) | {
            "COLUMNS": config.width,
            "ROWS": config.rows,
            "SLICE": config.subgroups * self.geometry(facts).subgroup,
            "SUBGROUP_SIZE": subgroup or 0,
            "PREFETCH": int(config.prefetch),
        }
        shader = span_shader(self.shader, problem, PRECISION, facts)
        return self.specialised(Kernel(shader, tuple(constants.items()), subgroup), facts)


@functools.lru_cache(1024)
def _configs(path: IntegerPath, problem: Problem, facts: DeviceFacts) -> list[IntegerConfig]:
    return sorted(path.possible(problem, facts), key=lambda config: path.cycles(problem, config, facts))


def _widths(problem: Problem, geometry: Geometry, facts: DeviceFacts) -> list[int]:
    """Each shares n out evenly among some number of columns of tiles."""
    n = usual_rows(problem)
    if facts.software:
        return [round_up(_SOFTWARE_WIDTHS[n > _SOFTWARE_WIDTHS[0]], geometry.width_step)]
    step = math.lcm(geometry.width_step, 1 if n <= _EVERY_WIDTH_UP_TO else _WIDTH_STEP)
    return list(dict.fromkeys(round_up(divide_up(n, times * divide_up(n, _WIDEST)), step) for times in (1, 2, 4)))


def _scale_lines(kind: WeightType) -> int:
    return 2 * 16 // kind.run_steps


def _quantised_bytes(problem: Problem) -> int:
    lines = _QUANT_LINES + _scale_lines(problem.weight_type)
    return problem.b_rows * divide_up(problem.k, SPAN) * lines * _LINE_BYTES


def _quantise_pass(of_b: Problem, sizes: dict[str, int], facts: DeviceFacts) -> tuple[Pass, int]:
    """Also gives the bytes that it writes. B stays in its own order, and needs no routes."""
    kernel = Kernel(span_shader("quantise.comp", of_b, PRECISION, facts), (("THREADS", HELPER_THREADS),))
    groups = helper_groups(of_b.n * round_up(of_b.k, SPAN) // (4 * of_b.weight_type.run_steps), facts)
    buffers = "a", "b", "b_bytes", "codebook"
    return Pass(QUANTISE, kernel, buffers, matmul_arguments(of_b, **sizes), groups), _quantised_bytes(of_b)
