"""One workgroup for a few rows of A and all of B: shaders/paths/matvec.comp and matvec_spans.comp."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lab.errors import UnsupportedError
from lab.kernels.cost import RateGroup, cores_of, decode_cost, pass_cycles, resident_workgroups
from lab.kernels.features import ADDRESSES, has_full_subgroups, why_not_by_element
from lab.kernels.passes import (
    SPAN,
    fold,
    has_light_spans,
    matmul_arguments,
    matmul_constants,
    matmul_shader,
    span_constants,
    span_shader,
)
from lab.kernels.path import EDGE_K, M_ODD, EdgeCases, Path, half_and_twice, ks_with_tails
from lab.kernels.stacks import likely_matrices
from lab.quants.types import WeightType
from lab.spec import MATMUL, Config, DeviceFacts, Kernel, Pass, Plan, Precision, Problem, Variant, divide_up
from lab.spec import variant as spec

_EXACT = Precision("f32", "f32", "f32")
_STAGED_SPAN_BYTES = 72 * 16
_SLICE_WITHOUT_SUBGROUPS = 32
_MOST_COLUMNS = 8
_LONG_ROW = 2048  # matvec.comp waits for memory at each turn along it, which its cost does not count
_OF_HALVES = "f16", "bf16"
_SOFTWARE_THREADS = 16  # lavapipe runs a workgroup's subgroups in turn


class _Rates(NamedTuple):
    """The first three are cycles for one span of 16 rows."""

    decode: float
    multiply: float  # by a column
    read_b: float  # that column, which a thread's rows share
    latency: float = 1.1  # a core with this many subgroups runs at half speed
    start: float = 1100  # before a workgroup's first multiply


_IN_SPANS, _IN_RUNS = (
    RateGroup("matvec_spans", _Rates(83, 49, 130)),
    RateGroup("matvec", _Rates(250, 140, 120)),
)


@dataclass(frozen=True)
class MatvecConfig(Config):
    path: str = field(default="matvec", kw_only=True)
    spans: bool  # which shader
    threads: int
    rows: int  # for each thread
    ahead: int  # turns along K that are loaded before they are needed
    slice: int = 0  # threads that share a span, if fewer than a subgroup: a small matrix then makes more workgroups
    short_turns: bool = False  # a thread takes four of A's halves at a time, so that it reads B in whole lines


class Matvec(Path):
    name = "matvec"
    Config = MatvecConfig
    features = (*ADDRESSES, "subgroupArithmetic")
    switches = ("paired_loads",)
    max_n = _MOST_COLUMNS
    starts_quickly = True

    def why_not(self, kind: WeightType, facts: DeviceFacts) -> str | None:
        return None if kind.quantised else why_not_by_element(kind, facts)

    def precision(self, asked: Precision) -> Precision:
        return _EXACT

    def plan(self, problem: Problem, variant: Variant, facts: DeviceFacts) -> Plan:
        if not self.takes(problem.n):
            raise UnsupportedError(f"matvec takes n up to {self.max_n}, not n={problem.n}; use path auto")
        if variant.wishes.tile and variant.path == self.name:  # `auto` keeps its tile for larger n
            raise UnsupportedError("matvec has no tiles; leave the tile out or use a tiled path")
        if (variant.wishes.split_k or 1) > 1 and variant.path == self.name:
            raise UnsupportedError("matvec does not split K; leave the splits out or use a tiled path")
        config = variant.config if isinstance(variant.config, MatvecConfig) else _configs(problem, facts)[0]
        if not _can_run(problem, config, facts):
            shape = f"{config.threads} threads of {config.rows} rows"
            raise UnsupportedError(f"matvec cannot run {problem} with {shape} on {facts.name}")
        kernel = _span_kernel(problem, config, facts) if config.spans else _run_kernel(problem, config, variant, facts)
        arguments = matmul_arguments(problem, b_stride=problem.k, b_rows=problem.b_rows, k_per_split=problem.k)
        buffers = "a", "b", "d", "codebook", *(["ids"] if problem.experts else [])
        matmul = Pass(MATMUL, kernel, buffers, arguments, fold(_workgroups(problem, config, facts), facts))
        return Plan(problem, config, _EXACT, (matmul,), shared_bytes=_shared_bytes(problem, config, facts))

    def configs(self, problem: Problem, facts: DeviceFacts) -> Sequence[MatvecConfig]:
        return _configs(problem, facts)

    def cycles(self, problem: Problem, config: spec.Config, facts: DeviceFacts) -> float:
        assert isinstance(config, MatvecConfig)
        return _cycles(problem, config, facts)

    def candidates(self, problem: Problem, facts: DeviceFacts) -> Sequence[spec.Config]:
        """A lone subgroup for each row suits floats that come from memory, and is many neighbours away."""
        lone = MatvecConfig(False, _slice_threads(facts), rows=problem.n, ahead=7 // problem.n)
        return [
            *super().candidates(problem, facts),
            *([] if problem.weight_type.quantised or problem.stack else [lone]),
        ]

    def neighbours(self, plan: Plan, facts: DeviceFacts) -> Iterator[MatvecConfig]:
        best = plan.config
        assert isinstance(best, MatvecConfig)
        yield from (replace(best, ahead=ahead) for ahead in (0, 1, 3))
        yield from (replace(best, threads=threads) for threads in half_and_twice(best.threads))
        yield from (replace(best, rows=rows) for rows in half_and_twice(best.rows))
        yield replace(best, short_turns=not best.short_turns)
        if not plan.problem.stack:
            yield replace(best, slice=0 if best.slice else _slice_threads(facts) // 2)

    def alternatives(self, facts: DeviceFacts) -> Iterable[MatvecConfig]:
        return [MatvecConfig(spans, 2 * _slice_threads(facts), rows=2, ahead=0) for spans in (False, True)]

    def can_fuse(self, problem: Problem, config: spec.Config) -> bool:
        return True

    def edge_cases(self, type: str, facts: DeviceFacts) -> EdgeCases:
        """Adds matvec_spans.comp, whether or not the planner would take it here."""
        yield from super().edge_cases(type, facts)
        for n, ahead in ((1, 1), (2, 0)):
            problem = Problem(type, M_ODD, n, ks_with_tails(type)[-1])
            if _can_run(problem, config := MatvecConfig(True, 2 * _slice_threads(facts), 2, ahead), facts):
                yield Variant("in spans", config), problem
        short = MatvecConfig(False, 2 * _slice_threads(facts), 2, 1, short_turns=True)
        if type in _OF_HALVES and _can_run(problem := Problem(type, M_ODD, 2, EDGE_K + 8), short, facts):
            yield Variant("short turns", short), problem


@functools.lru_cache(1024)
def _configs(problem: Problem, facts: DeviceFacts) -> tuple[MatvecConfig, ...]:
    quantised = problem.weight_type.quantised
    if facts.software:
        configs = [MatvecConfig(False, _SOFTWARE_THREADS, 4 if quantised else 1, 3 if problem.type == "f32" else 0)]
        configs += [] if _can_run(problem, configs[0], facts) else [MatvecConfig(True, 2 * _slice_threads(facts), 2, 0)]
    else:
        ahead = 3 if problem.type == "f32" else int(not quantised)
        configs = [MatvecConfig(False, threads, rows, ahead) for threads in (128, 256) for rows in (1, 2, 4)]
        ahead = int(_columns(problem) == 1 and has_light_spans(problem))
        sizes: Sequence[int] = (64, 128, 256)
        if problem.experts:  # they make many short workgroups, which hide each other's waiting
            sizes, ahead = (128,), 0
        configs += [MatvecConfig(True, threads, rows, ahead) for threads in sizes for rows in (1, 2)]
        if facts.nvidia and _leaves_cores_idle(problem, facts):
            configs.append(MatvecConfig(True, 256, 1, 0, slice=_slice_threads(facts) // 2))
    valid = [config for config in configs if _can_run(problem, config, facts)]
    if not problem.stack and problem.n <= 2 and problem.k >= _LONG_ROW:
        valid = [config for config in valid if config.spans] or valid
    return tuple(sorted(valid, key=lambda config: _cycles(problem, config, facts)) or configs[:1])


def _leaves_cores_idle(problem: Problem, facts: DeviceFacts) -> bool:
    """It would fill at most half of them, with a subgroup to each span of its rows."""
    return (
        not problem.stack and problem.n <= 2 and 2 * divide_up(problem.m, _slice_threads(facts) // 4) <= cores_of(facts)
    )


def _cycles(problem: Problem, config: MatvecConfig, facts: DeviceFacts) -> float:
    kind, cores, rows = problem.weight_type, cores_of(facts), _workgroup_rows(config, facts)
    waves, columns = divide_up(_workgroups(problem, config, facts), cores), _columns(problem)
    if config.spans:
        slices = config.threads // _slice_of(config, facts)
        spans = float(divide_up(problem.k, slices * SPAN) * slices)
        registers = 24 + config.rows * (12 + 8 * columns) * (1 + config.ahead / 2)
    else:
        spans = divide_up(problem.k, 8 * config.threads) * 8 * config.threads / SPAN
        registers = 24 + config.rows * (4 + columns)
    rates = (_IN_SPANS if config.spans else _IN_RUNS).on(facts)
    span_cycles = rates.decode * decode_cost(kind, facts) if kind.bytes_of(SPAN) < 2 * SPAN else 0
    span_cycles += columns * (rates.multiply + rates.read_b / config.rows)
    resident = resident_workgroups(waves, config.threads, registers)
    span_cycles *= 1 + rates.latency / (resident * config.threads / facts.subgroup_size)
    work = waves * rows / 16 * spans * span_cycles + divide_up(waves, resident) * rates.start
    read_again = (problem.d_rows // columns - 1) * kind.bytes_of(problem.m * problem.k)
    return pass_cycles(work, problem.bytes_touching(likely_matrices(problem)), read_again, facts)


def _columns(problem: Problem) -> int:
    """Counts the rows of B that a workgroup takes. They must all meet one matrix."""
    if heads := problem.heads:
        most = max(_MOST_COLUMNS // problem.n, 1)
        return problem.n * max(together for together in range(1, most + 1) if heads.shared_by % together == 0)
    return 1 if problem.experts else problem.n


def _workgroups(problem: Problem, config: MatvecConfig, facts: DeviceFacts) -> int:
    return divide_up(problem.m, _workgroup_rows(config, facts)) * problem.d_rows // _columns(problem)


def _slice_threads(facts: DeviceFacts) -> int:
    return facts.subgroup_size if has_full_subgroups(facts) else _SLICE_WITHOUT_SUBGROUPS


def _slice_of(config: MatvecConfig, facts: DeviceFacts) -> int:
    return config.slice or _slice_threads(facts)


def _workgroup_rows(config: MatvecConfig, facts: DeviceFacts) -> int:
    return config.rows * (_slice_of(config, facts) // 4 if config.spans else 1)


def _shared_bytes(problem: Problem, config: MatvecConfig, facts: DeviceFacts) -> int:
    if config.spans:
        column = config.threads // _slice_of(config, facts) * _STAGED_SPAN_BYTES + 4 * config.rows * config.threads
    else:
        column = 4 * config.rows * divide_up(config.threads, facts.min_subgroup_size)
    return _columns(problem) * column + len(problem.weight_type.codebook())


def _can_run(problem: Problem, config: MatvecConfig, facts: DeviceFacts) -> bool:
    most = facts.max_threads_in_subgroups if config.spans and has_full_subgroups(facts) else facts.max_threads
    if config.spans and (
        not problem.weight_type.quantised or config.threads % _slice_threads(facts) or config.ahead > 1
    ):
        return False
    if not config.spans and why_not_by_element(problem.weight_type, facts):
        return False
    in_range = 0 < config.threads <= most and 1 <= config.rows <= 8 and 0 <= config.ahead < 8
    in_range &= not config.slice or (
        config.spans and config.slice in (4, 8, 16, 32) and config.slice < _slice_threads(facts)
    )
    in_range &= not config.short_turns or (
        problem.type in _OF_HALVES and bool(matmul_constants(0, problem)["A_ALIGNED"])
    )
    return in_range and _shared_bytes(problem, config, facts) <= facts.shared_bytes


def _run_kernel(problem: Problem, config: MatvecConfig, variant: Variant, facts: DeviceFacts) -> Kernel:
    pairs_aligned = (
        problem.type == "f32" and problem.a_offset % 2 == problem.row_stride % 2 == problem.matrix_stride % 2 == 0
    )
    constants = matmul_constants(config.threads, problem) | {
        "ROWS": config.rows,
        "COLUMNS": _columns(problem),
        "MAX_SUBGROUPS": divide_up(config.threads, facts.min_subgroup_size),
        "B_ALIGNED": int(problem.k % 4 == 0),
        "PAIRED_LOADS": int(variant.has("paired_loads") and pairs_aligned),
        "UNROLLED_ROUNDS": 1 + config.ahead,
    }
    kernel = Kernel(matmul_shader("matvec.comp", problem, _EXACT, pair_decode=True), tuple(constants.items()))
    return kernel.with_define("SHORT_TURNS") if config.short_turns else kernel


def _span_kernel(problem: Problem, config: MatvecConfig, facts: DeviceFacts) -> Kernel:
    constants = span_constants(config.threads, problem) | {
        "COLUMNS": _columns(problem),
        "ROWS": config.rows,
        "SLICE": _slice_of(config, facts),
        "SLICE_IS_SUBGROUP": int(has_full_subgroups(facts) and not config.slice),
        "PREFETCH": config.ahead,
    }
    shader = span_shader("matvec_spans.comp", problem, _EXACT, facts)
    return Kernel(shader, tuple(constants.items()), facts.subgroup_size if has_full_subgroups(facts) else None)


PATH = Matvec()
