"""The shaders, definitions and constants that a config of `fragment` comes to."""

from dataclasses import replace

from lab.kernels.lanes import STEP
from lab.kernels.passes import (
    HELPER_THREADS,
    SPAN,
    convert_pass,
    fold,
    helper_groups,
    matmul_arguments,
    span_constants,
    span_shader,
)
from lab.kernels.paths.fragment_config import (
    FragmentConfig,
    lanes_of,
    steps_run,
    tiling_of,
)
from lab.kernels.paths.fragment_sliced import (
    folds_of,
)
from lab.kernels.paths.fragment_swept import swept_constants
from lab.kernels.quick_start import QUICK_START
from lab.spec import DeviceFacts, Kernel, Pass, Precision, Problem
from lab.spec.plan import EPSILON, NORM, NOTHING, round_up

_QUARTER = SPAN // 4  # weights, which one thread decodes
_THREADS_TO_NORMALISE = 256
_WIDEST_WITH_AN_EARLY_HEADER = 48  # of the tiles that convert B


def span_kernel(
    file: str, problem: Problem, precision: Precision, threads: int, constants: dict[str, int], facts: DeviceFacts
) -> Kernel:
    """Both shaders put B in the order in which the lanes decode A."""
    nibbles = sum(source << 4 * column for column, source in enumerate(lanes_of(facts).sources))
    order = span_constants(threads, problem) | {"LOW_COLUMNS": nibbles % 2**32, "HIGH_COLUMNS": nibbles >> 32}
    return Kernel(span_shader(file, problem, precision, facts), tuple((order | constants).items()))


def halved(problem: Problem, facts: DeviceFacts) -> tuple[Problem, Pass]:
    """Gives the problem as the matmul then sees it, and the pass that makes A f16."""
    if not problem.weight_type.quantised:
        rounding = convert_pass("convert A", "a", "a_halves", problem.m, problem.k, facts)
        return replace(problem, type="f16", a_stride=round_up(problem.k, 8)), rounding
    halves = Problem("f16", problem.m, problem.n, round_up(problem.k, SPAN))
    shader = span_shader("decode.comp", problem, Precision(), facts)
    kernel = Kernel(shader, tuple(span_constants(HELPER_THREADS, problem).items()))
    arguments = matmul_arguments(problem, b_stride=0, b_rows=0, k_per_split=0)
    groups = helper_groups(halves.m * halves.k // _QUARTER, facts)
    return halves, Pass("convert A", kernel, ("a", NOTHING, "a_halves", "codebook"), arguments, groups)


def normalising(convert: Pass, problem: Problem, facts: DeviceFacts) -> Pass:
    threads = {"THREADS": _THREADS_TO_NORMALISE if facts.max_threads >= _THREADS_TO_NORMALISE else HELPER_THREADS}
    arguments, groups = (*convert.arguments, (EPSILON, 0)), fold(problem.b_rows, facts)
    defines = tuple(one for one in convert.kernel.shader.defines if one[0] != QUICK_START or groups[1] == 1)
    shader = replace(convert.kernel.shader, file="normalise.comp", defines=defines)
    kernel = Kernel(shader, tuple((dict(convert.kernel.constants) | threads).items()))
    return replace(convert, kernel=kernel, arguments=arguments, groups=groups).also_reading((NORM,), "NORMED")


def matmul_kernel(problem: Problem, config: FragmentConfig, precision: Precision, facts: DeviceFacts) -> Kernel:
    lanes, size = lanes_of(facts), facts.subgroup_size
    constants = {"TM": lanes.shape.m, "TN": config.matrix_n, "TK": lanes.shape.k, "SUBGROUP_SIZE": size}
    constants |= {"LANES_DOWN": lanes.down, "LANES_ACROSS": lanes.across}
    constants |= {"DOWN_STRIDE": lanes.down_stride, "ACROSS_STRIDE": lanes.across_stride, "RUN": lanes.run}
    constants |= {"TILES_M": config.matrices_m, "TILES_N": config.matrices_n - bool(config.tail)}
    defines = {"STEERED": config.steered, "STREAMED": config.streams, "DOUBLE_BUFFERED": config.double_buffered}
    defines |= {"WHOLE_QUARTERS": config.whole_quarters, "IN_UNITS": config.in_units and precision.sums == "f32"}
    defines |= {"PHASED": config.phased, "REALIGNED": config.realigned, "EARLY_HEADER": _has_an_early_header(config)}
    defines |= {"TEAMED": config.teamed, "LOADS_IN_ORDER": config.teamed and facts.nvidia}
    constants |= {"MEMBERS": tiling_of(problem, config, facts).splits} if config.teamed else {}
    if config.sliced:
        file = "fragment_sliced.comp"
        constants |= {"COLUMNS": config.width, "FOLDS": folds_of(config), "LOAD_AHEAD": config.load_ahead}
        defines["NOTHING_AHEAD"] = not config.load_ahead
    elif config.swept:
        file = "fragment_swept.comp"
        constants |= swept_constants(problem, config)
        defines["SPLIT"] = config.splits > 1
    elif config.resident:
        file = "fragment_resident.comp"
        constants |= {"BK": config.depth, "COLUMNS": config.resident, "LOAD_AHEAD": config.load_ahead}
    else:
        file = "fragment.comp"
        constants |= {"BK": config.depth, "CONVERTS_B": int(config.converts_b)}
        constants |= {"LOAD_AHEAD": config.load_ahead, "B_AHEAD": config.b_ahead}
        constants |= {"TAIL_N": config.tail} if config.tail else {}
        defines |= {"TAILED": config.tail, "QUAD_TURN": _ends_in_a_quad_turn(problem, config, facts)}
    if problem.stack:
        constants |= {"NARROW_N": config.narrow // config.matrix_n, "USED_STEPS": steps_run(problem, config)}
    kernel = span_kernel(file, problem, precision, config.subgroups * size, constants, facts)
    for name in filter(defines.get, defines):
        kernel = kernel.with_define(name)
    return replace(kernel, subgroup_size=size)


def _has_an_early_header(config: FragmentConfig) -> bool:
    has_registers = not config.converts_b or config.width <= _WIDEST_WITH_AN_EARLY_HEADER
    return config.phased and config.realigned and has_registers


def _ends_in_a_quad_turn(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> bool:
    """fragment_stages.glsl says what that is, and what it needs of the order of B."""
    threads, sources = config.subgroups * facts.subgroup_size, lanes_of(facts).sources
    turns, left = divmod(config.width * config.depth // STEP, threads)
    in_pairs = all(source == column % 8 // 2 * 4 + sources[column & 9] for column, source in enumerate(sources))
    suits = config.uses_then_loads and config.converts_b and problem.k % SPAN == 0
    return suits and in_pairs and turns > 0 and 4 * left == threads
