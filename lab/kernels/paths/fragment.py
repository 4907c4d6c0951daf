"""Subgroup matrices whose registers the lanes fill themselves: shaders/paths/fragment.comp."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from lab.errors import UnsupportedError
from lab.kernels.cost import cores_of
from lab.kernels.features import MATRICES, why_no_matrices
from lab.kernels.passes import (
    HELPER_THREADS,
    SPAN,
    convert_pass,
    fold,
    helper_groups,
    matmul_arguments,
    matmul_buffers,
    reduce_pass,
    span_constants,
    span_shader,
)
from lab.kernels.path import EDGE_K, EDGES_OF_N, M_ALIGNED, M_ODD, EdgeCases, Path, half_and_twice, ks_with_tails
from lab.kernels.paths.fragment_config import (
    PLAIN_RATES,
    STREAM_RATES,
    FragmentConfig,
    cycles_of,
    lanes_of,
    spans_per_split,
    spans_per_workgroup,
    steps_run,
    tiles_of,
    tiling_of,
    used_steps,
)
from lab.kernels.stacks import group_pass, likely_columns, usual_rows
from lab.spec import DeviceFacts, Kernel, Pass, Plan, Precision, Problem, Tile, Variant
from lab.spec import variant as spec
from lab.spec.plan import COUNTERS, MATMUL, divide_up, round_up

_DEPTHS = (256, 128, 64)  # of a stage of B
_MAX_SUMS = 160  # for one lane; more leave no registers for anything else
_SHAPES = ((8, 2), (4, 2), (8, 1), (4, 1))  # subgroups, and matrices along m for each
_WIDEST = 136  # so that one token past a multiple of 128 adds no column of tiles
_WIDEST_CONVERTING = 32
_WIDEST_CONVERTING_HEADS = 64
_MAX_SPLITS, _MAX_WAVES_TO_SPLIT, _MAX_WAVES_TO_SPLIT_EXPERTS = 32, 6, 2
# lavapipe's compile time grows with every matrix, and it runs a workgroup's subgroups in turn.
_SOFTWARE_SHAPES, _SOFTWARE_WIDEST = ((4, 1),), 32
_LOADS_AHEAD = (1, 2, 3, 4, 6, 8, 12, 16)
_LIGHT_MATRICES = 3  # along n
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
_STREAMS_FOR_A_CORE = (1, 2, 3, 4)
_MOST_TILES_FOR_A_STREAM = 8  # a workgroup cannot be cut short, so none may run for long
_LIGHT_SPAN_BYTES = 192  # a whole span of a heavier type does not fit in registers


class Fragment(Path):
    name = "fragment"
    Config = FragmentConfig
    features = MATRICES
    switches = ("stream_k",)
    uses_lanes = True

    def obstacle(self, facts: DeviceFacts) -> str | None:
        return why_no_matrices(facts) or (None if facts.lanes else facts.lanes_fault)

    def plan(self, problem: Problem, variant: Variant, facts: DeviceFacts) -> Plan:
        config, precision, wishes = variant.config, Precision(variant.precision.sums), variant.wishes
        if not isinstance(config, FragmentConfig):
            config = _configs(problem, facts, wishes.tile, wishes.split_k, variant.has("stream_k"))[0]
        if reason := _why_invalid(problem, config, facts) or _why_no_sums(precision.sums, config, facts):
            raise UnsupportedError(f"fragment cannot run a {config.tile(facts)} tile on {facts.name}: {reason}")
        tiling, k_per_split = tiling_of(problem, config, facts), SPAN * spans_per_workgroup(problem, config, facts)
        passes, scratch, as_read = list[Pass](), dict[str, int](), problem
        if config.halves_a:
            as_read = replace(problem, type="f16", a_stride=round_up(problem.k, 8))
            scratch["a_halves"] = 2 * problem.m * as_read.row_stride
            passes.append(convert_pass("convert A", "a", "a_halves", problem.m, problem.k, facts))
        if problem.experts:
            group, scratch["routes"] = group_pass(problem, config.width, facts)
            passes.append(group)
        sizes = {"b_stride": problem.k, "b_rows": tiling.padded_n, "k_per_split": k_per_split}
        if not config.converts_b:
            scratch["b_halves"] = 2 * tiling.padded_n * round_up(problem.k, SPAN)
            of_b = as_read.plain(problem.b_rows)  # it stays in its own order, and needs no routes
            reorder = _kernel("reorder.comp", of_b, Precision(), HELPER_THREADS, {}, facts)
            groups = helper_groups(of_b.n * round_up(problem.k, SPAN) // 8, facts)
            convert = Pass(
                "convert", reorder, ("a", "b", "b_halves", "codebook"), matmul_arguments(of_b, **sizes), groups
            )
            passes.append(replace(convert, waits=not problem.experts))
        a, b = "a_halves" if config.halves_a else "a", "b" if config.converts_b else "b_halves"
        buffers, groups = matmul_buffers(problem, a, b, tiling.splits), fold(tiling.workgroups, facts)
        arguments = matmul_arguments(as_read, **sizes, columns=tiling.columns)
        if config.streams:
            buffers = a, b, "d", "codebook", "parts", COUNTERS
            scratch["parts"] = 2 * tiling.workgroups * 4 * tiling.tile.m * tiling.tile.n
            scratch[COUNTERS] = 4 * tiling.rows * tiling.columns
        passes.append(Pass(MATMUL, _matmul_kernel(as_read, config, precision, facts), buffers, arguments, groups))
        if tiling.splits > 1 and not config.streams:
            reduce, scratch["parts"] = reduce_pass(problem, tiling.splits, facts)
            passes.append(reduce)
        shared = _shared_bytes(problem, config, facts, precision.sums)
        return Plan(problem, config, precision, tuple(passes), tuple(scratch.items()), tiling, shared)

    def configs(self, problem: Problem, facts: DeviceFacts) -> Sequence[FragmentConfig]:
        return _configs(problem, facts, None, None, False)

    def cycles(self, problem: Problem, config: spec.Config, facts: DeviceFacts) -> float:
        assert isinstance(config, FragmentConfig)
        return cycles_of(problem, config, facts)

    def misfit(self, facts: DeviceFacts) -> str | None:
        """A lane would decode weights that it does not use, or hold too many. Only timing can tell the cost."""
        suits = (4 * lanes_of(facts).down, lanes_of(facts).across) == (facts.subgroup_size, 4)
        return None if suits or PLAIN_RATES.fitted_on(facts) else "this device's lane layout suits fragment poorly"

    def offers(self, config: spec.Config, facts: DeviceFacts) -> bool:
        assert isinstance(config, FragmentConfig)
        return super().offers(config, facts) and (not config.streams or STREAM_RATES.fitted_on(facts))

    def candidates(self, problem: Problem, facts: DeviceFacts) -> Sequence[FragmentConfig]:
        by_kernel: dict[FragmentConfig, FragmentConfig] = {}
        for config in self.configs(problem, facts):
            by_kernel.setdefault(config.as_compiled(), config)
        first, *others = list(by_kernel.values())[:4]
        return list(dict.fromkeys([first, _configs(problem, facts, None, None, True)[0], *others]))

    def neighbours(self, plan: Plan, facts: DeviceFacts) -> Iterator[FragmentConfig]:
        best = plan.config
        assert isinstance(best, FragmentConfig)
        splits = dict.fromkeys(other.splits for other in self.configs(plan.problem, facts) if other.shape == best.shape)
        yield from (replace(best, splits=parts, streams=0) for parts in list(splits)[:3])
        streamed = _streamed(plan.problem, best, facts) + _streamed(plan.problem, replace(best, splits=1), facts)
        yield from sorted(dict.fromkeys(streamed), key=lambda one: cycles_of(plan.problem, one, facts))[:3]
        yield from (replace(best, b_ahead=ahead) for ahead in (0, 1, 3))
        fewer, more = [a for a in _LOADS_AHEAD if a < best.load_ahead], [a for a in _LOADS_AHEAD if a > best.load_ahead]
        yield from (replace(best, load_ahead=ahead) for ahead in fewer[-1:] + more[:2])
        yield from (replace(best, depth=depth) for depth in half_and_twice(best.depth))
        # Wider matrices take fewer loads, which can pay for the columns that they waste.
        yield from (replace(best, matrix_n=n, width=round_up(best.width, n)) for n in _matrix_widths(facts))
        yield from (replace(best, subgroups=subgroups) for subgroups in half_and_twice(best.subgroups))
        if plan.problem.stack:
            yield replace(best, converts_b=not best.converts_b)
            yield from (replace(best, width=best.width + by * best.matrix_n) for by in (-1, 1))
            yield from (replace(best, narrow=narrow) for narrow in (0, *half_and_twice(best.narrow)))
            yield replace(best, load_ahead=4, b_ahead=2)

    def alternatives(self, facts: DeviceFacts) -> Iterable[spec.Config]:
        streamed = _configs(Problem("q4_K", 4096, _WIDEST, 4096), facts, None, None, True)[0]
        return [*super().alternatives(facts), streamed]

    def lighter(self, plan: Plan) -> FragmentConfig | None:
        config = plan.config
        assert isinstance(config, FragmentConfig)
        along_n = config.width // config.matrix_n
        if config.matrices_m == 1 and along_n <= _LIGHT_MATRICES + 1:
            return None
        along_n = min(along_n, _LIGHT_MATRICES)
        config = replace(config, narrow=config.matrix_n if config.narrow and along_n > 1 else 0)
        return replace(config, matrices_m=1, width=along_n * config.matrix_n, b_ahead=min(config.b_ahead, along_n - 1))

    def edge_cases(self, type: str, facts: DeviceFacts) -> EdgeCases:
        """The planner's choice for a small problem is a small tile, so each mechanism also gets a config of its own."""
        whole, ragged = Problem(type, M_ALIGNED, 9, EDGE_K), Problem(type, M_ODD, 137, ks_with_tails(type)[-1])
        usual = self.configs(whole, facts)[0]  # one for every n: pipelines build slowly
        yield from ((Variant("planned", usual), replace(whole, n=n)) for n in EDGES_OF_N)
        narrow = _usual(ragged, facts, 4, 1, _matrix_widths(facts)[-1], halves_a=type == "f32")
        yield Variant("converts B", replace(narrow, splits=2, converts_b=True)), ragged
        if not _why_no_sums("f16", usual, facts):
            yield Variant("f16 sums", usual, precision=Precision("f16")), replace(whole, n=137)
        # With 7, some tiles are whole and some shared. With 999, every span is a workgroup's.
        switched = self.variant("after+stream_k")
        yield from ((replace(switched, config=replace(narrow, streams=count)), ragged) for count in (7, 999))
        widest = max(self.configs(Problem(type, 4096, 4 * _WIDEST, 4096), facts), key=lambda config: config.shape)
        yield Variant("widest", replace(widest, splits=2, streams=0, halves_a=False, b_ahead=1)), ragged


@functools.lru_cache(1024)
def _configs(
    problem: Problem, facts: DeviceFacts, tile: Tile | None, split_k: int | None, stream_k: bool
) -> Sequence[FragmentConfig]:
    """Where none can run, it gives one whose plan will say why. Unasked, it has stream-K only where that is fitted."""
    matrix_m, configs = lanes_of(facts).shape.m, list[FragmentConfig]()
    shapes: Sequence[tuple[int, int]] = _SOFTWARE_SHAPES if facts.software else _SHAPES
    if tile and not (shapes := [(tile.m // (m * matrix_m), m) for m in (1, 2, 4) if tile.m % (m * matrix_m) == 0]):
        rule = f"its m must be a multiple of {matrix_m}"
        raise UnsupportedError(f"fragment cannot run a {tile} tile on {facts.name}: {rule}")
    sizes = [(*shape, width) for shape in shapes for width in ([tile.n] if tile else _widths(problem, facts))]
    for_experts = _FOR_EXPERTS if problem.experts and not (tile or facts.software) else {}
    for subgroups, matrices_m, wanted in for_experts or sizes:
        width = round_up(wanted, _matrix_widths(facts)[-1]) if for_experts else wanted
        tiles = divide_up(problem.m, subgroups * matrices_m * matrix_m) * math.ceil(
            likely_columns(problem, width).occupied
        )
        may_halve = problem.type == "f32" and problem.n > width and not (facts.software or problem.stack)
        halving = (False, True) if may_halve else (False,)
        usual = [_usual(problem, facts, subgroups, matrices_m, width, half, tile.k if tile else 0) for half in halving]
        if for_experts:
            usual = [_adjusted(problem, one, for_experts[subgroups, matrices_m, wanted], facts) for one in usual]
        widest = 0 if problem.experts else _WIDEST_CONVERTING_HEADS if problem.heads else _WIDEST_CONVERTING
        converting = (False, True) if width <= widest and not facts.software else (False,)
        choices = itertools.product([split_k] if split_k else _splits(problem, tiles, facts), converting, usual)
        configs += [replace(config, splits=splits, converts_b=converts) for splits, converts, config in choices]
    valid = [config for config in configs if not _why_invalid(problem, config, facts)]
    if not split_k and (stream_k or STREAM_RATES.fitted_on(facts)):
        streamed = [one for config in valid for one in _streamed(problem, config, facts)]
        valid = list(dict.fromkeys(streamed if stream_k and streamed else valid + streamed))
    return sorted(valid, key=lambda config: cycles_of(problem, config, facts)) or configs[:1]


def _streamed(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> list[FragmentConfig]:
    """Equal splits keep their shares, and only lose the pass that adds them up. Whole tiles get even waves."""
    tiles, cores = tiles_of(problem, config, facts), cores_of(facts)
    least = round_up(divide_up(tiles, _MOST_TILES_FOR_A_STREAM), cores)
    counts = sorted({max(each * cores, least) for each in _STREAMS_FOR_A_CORE})
    if config.splits > 1:
        counts = [] if divide_up(problem.k, SPAN) % config.splits else [tiles * config.splits]
    return [] if problem.stack else [replace(config, splits=1, streams=count) for count in counts]


def _usual(
    problem: Problem, facts: DeviceFacts, subgroups: int, matrices_m: int, width: int, halves_a: bool, depth: int = 0
) -> FragmentConfig:
    """Fills in what the cost model does not see, with what measured best on an H100."""
    threads, widths = subgroups * facts.subgroup_size, _matrix_widths(facts)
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


def _adjusted(problem: Problem, usual: FragmentConfig, changes: dict[str, Any], facts: DeviceFacts) -> FragmentConfig:
    config, widths = replace(usual, **changes), _matrix_widths(facts)
    if problem.weight_type.bytes_of(SPAN) > _LIGHT_SPAN_BYTES:
        config = replace(config, load_ahead=usual.load_ahead)
    narrow = round_up(config.narrow, widths[-1]) % config.width
    return replace(config, narrow=narrow, matrix_n=next(n for n in widths if config.width % n == narrow % n == 0))


def _widths(problem: Problem, facts: DeviceFacts) -> list[int]:
    """Each shares n out evenly among some number of columns of tiles."""
    if facts.software:
        return [_SOFTWARE_WIDEST]  # one pipeline for every n
    step = _matrix_widths(facts)[-1]
    n = usual_rows(problem)
    fewest = divide_up(n, _WIDEST // step * step)
    counts = (fewest, fewest + 1, fewest + 2, *(fewest * times for times in (2, 3, 4, 8)))
    return list(dict.fromkeys(round_up(divide_up(n, count), step) for count in counts))


def _splits(problem: Problem, tiles: int, facts: DeviceFacts) -> list[int]:
    """Lists those that leave no split empty. A card that is full already gains nothing by one."""
    waves = _MAX_WAVES_TO_SPLIT_EXPERTS if problem.experts else _MAX_WAVES_TO_SPLIT
    most = 1 if facts.software else min(_MAX_SPLITS, max(1, waves * cores_of(facts) // tiles))
    return sorted({divide_up(problem.k, SPAN * spans_per_split(problem, s)) for s in range(1, most + 1)})


def _why_invalid(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> str | None:
    threads, widths = config.subgroups * facts.subgroup_size, _matrix_widths(facts)
    if config.depth not in _DEPTHS:
        return f"its k must be one of {', '.join(map(str, reversed(_DEPTHS)))}"
    if min(config.matrices_m, config.width) < 1 or config.matrix_n not in widths or config.width % config.matrix_n:
        return f"its n must be a multiple of {widths[-1]}"
    if not 0 < threads <= facts.max_threads_in_subgroups or threads % (config.depth // 8):
        return f"its {threads} threads must be a multiple of k/8, and at most {facts.max_threads_in_subgroups}"
    if config.tile(facts).m * config.width > _MAX_SUMS * threads:
        return f"each of {threads} threads would hold over {_MAX_SUMS} sums; make it smaller"
    if (needed := _shared_bytes(problem, config, facts)) > facts.shared_bytes:
        return f"it needs {needed} bytes of shared memory, of {facts.shared_bytes}; make it smaller"
    if config.halves_a and (problem.type != "f32" or problem.a_offset or problem.a_stride or problem.stack):
        return "only a dense f32 A can be rounded first"
    in_range = 1 <= config.load_ahead <= 16 and 0 <= config.b_ahead < config.width // config.matrix_n
    in_range &= config.narrow in range(0, config.width if problem.stack else 1, config.matrix_n)
    in_range &= config.streams == 0 or (config.streams > 0 and config.splits == 1 and not problem.stack)
    return None if in_range and config.splits >= 1 else "one of its settings is out of range"


def _why_no_sums(sums: str, config: FragmentConfig, facts: DeviceFacts) -> str | None:
    shape = replace(lanes_of(facts).shape, n=config.matrix_n, accumulate=sums)
    return None if shape in facts.subgroup_matrices else f"it has no such matrices with {sums} sums; accumulate in f32"


@functools.lru_cache(16)
def _matrix_widths(facts: DeviceFacts) -> list[int]:
    """Lists those of the device's shapes whose left operand is the one that was probed, widest first."""
    probed = lanes_of(facts).shape
    return sorted((shape.n for shape in facts.subgroup_matrices if replace(shape, n=probed.n) == probed), reverse=True)


def _shared_bytes(problem: Problem, config: FragmentConfig, facts: DeviceFacts, sums: str = "f32") -> int:
    stages = 2 * config.width * (2 * config.depth + 16)
    indices = (4 if sums == "f32" else 2) * lanes_of(facts).shape.m * config.matrix_n
    words = config.width if problem.experts else 1 if config.streams else 0  # the listed rows, or who has arrived
    return stages + indices + 4 * words + len(problem.weight_type.codebook())


def _kernel(
    file: str, problem: Problem, precision: Precision, threads: int, constants: dict[str, int], facts: DeviceFacts
) -> Kernel:
    """Both shaders put B in the order in which the lanes decode A."""
    nibbles = sum(source << 4 * column for column, source in enumerate(lanes_of(facts).sources))
    order = span_constants(threads, problem) | {"LOW_COLUMNS": nibbles % 2**32, "HIGH_COLUMNS": nibbles >> 32}
    return Kernel(span_shader(file, problem, precision, facts), tuple((order | constants).items()))


def _matmul_kernel(problem: Problem, config: FragmentConfig, precision: Precision, facts: DeviceFacts) -> Kernel:
    lanes, size = lanes_of(facts), facts.subgroup_size
    constants = {"TM": lanes.shape.m, "TN": config.matrix_n, "TK": lanes.shape.k, "SUBGROUP_SIZE": size}
    constants |= {"LANES_DOWN": lanes.down, "LANES_ACROSS": lanes.across}
    constants |= {"DOWN_STRIDE": lanes.down_stride, "ACROSS_STRIDE": lanes.across_stride, "RUN": lanes.run}
    constants |= {"TILES_M": config.matrices_m, "TILES_N": config.width // config.matrix_n, "BK": config.depth}
    constants |= {"CONVERTS_B": int(config.converts_b), "LOAD_AHEAD": config.load_ahead, "B_AHEAD": config.b_ahead}
    if problem.stack:
        constants |= {"NARROW_N": config.narrow // config.matrix_n, "USED_STEPS": steps_run(problem, config)}
    kernel = _kernel("fragment.comp", problem, precision, config.subgroups * size, constants, facts)
    return replace(kernel.with_define("STREAMED") if config.streams else kernel, subgroup_size=size)


PATH = Fragment()
