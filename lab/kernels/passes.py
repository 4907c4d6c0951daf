"""What plans are made of: a matmul's shader and arguments, and the passes that go before and after it."""

from dataclasses import replace

from lab.spec import DeviceFacts, Kernel, Pass, Precision, Problem, Shader, divide_up, round_up

HELPER_THREADS = 128  # the most that every device allows
SPAN = 256  # weights; shaders/include/spans.glsl has the picture


def fold(workgroups: int, facts: DeviceFacts) -> tuple[int, int]:
    """Lays a line of workgroups on two axes, as launch.glsl reads it."""
    folds = divide_up(workgroups, facts.max_groups)
    return divide_up(workgroups, folds), folds


def matmul_shader(file: str, problem: Problem, precision: Precision, *, pair_decode: bool = False) -> Shader:
    """Gives a path's shader for one type, with the definitions that operands.glsl lists."""
    kind = problem.weight_type
    defines = {
        "BLOCK_SIZE": kind.block_size,
        "BLOCK_BYTES": kind.block_bytes,
        "CODEBOOK_WORDS": len(kind.codebook()) // 4,
        "PAIR_DECODE": int(pair_decode and kind.has_pair_decode),
        "WEIGHT_BITS": 16 if precision.rounds_a else 32,
        "SUM_BITS": 16 if precision.sums == "f16" else 32,
    }
    return Shader(file, tuple(defines.items()), overlay=(("type.glsl", f'#include "types/{kind.name}.glsl"\n'),))


def span_shader(file: str, problem: Problem, precision: Precision, facts: DeviceFacts) -> Shader:
    """Adds the definitions that spans.glsl lists."""
    shader = matmul_shader(file, problem, precision)
    defines = {
        "SOFTWARE": int(facts.software),
        "CODEBOOK_ENTRY_WORDS": problem.weight_type.codebook_entry_bytes // 4,
        "QUANT_BITS": 16 if "shaderFloat16" in facts.features else 32,
    } | ({"HAS_INT64": 1} if "shaderInt64" in facts.features else {})
    return replace(shader, defines=(*shader.defines, *defines.items()), vulkan="1.3" if precision.rounds_a else "1.2")


def matmul_constants(threads: int, problem: Problem) -> dict[str, int]:
    """Gives the constants that every shader with operands.glsl has."""
    kind = problem.weight_type
    misaligned = kind.bytes_of(problem.a_offset) % 16 or kind.bytes_of(problem.row_stride) % 16
    return {"THREADS": threads, "A_ALIGNED": int(kind.quantised or not misaligned)}


def span_constants(threads: int, problem: Problem) -> dict[str, int]:
    constants = matmul_constants(threads, problem)
    if not problem.weight_type.quantised and problem.weight_type.bytes_of(problem.k) % 16:
        constants["A_ALIGNED"] = 0  # the last wide load would run past the row
    return constants | {"WHOLE_SPANS": int(problem.k % SPAN == 0)}


def matmul_arguments(problem: Problem, *, b_stride: int, b_rows: int, k_per_split: int) -> tuple[tuple[str, int], ...]:
    """Gives the push constants of operands.glsl that follow the addresses."""
    a_stride, part_stride = problem.row_stride // problem.weight_type.block_size, round_up(problem.m * problem.n, 4)
    sizes = {"m": problem.m, "n": problem.n, "k": problem.k, "a_stride": a_stride, "b_stride": b_stride}
    return tuple((sizes | {"b_rows": b_rows, "k_per_split": k_per_split, "part_stride": part_stride}).items())


def convert_pass(name: str, source: str, target: str, rows: int, k: int, facts: DeviceFacts) -> Pass:
    """Rounds a matrix to f16. The target's rows are a multiple of 8 long."""
    groups = helper_groups(rows * divide_up(k, 8), facts)
    return Pass(name, _helper("convert.comp"), (source, target), (("n", rows), ("k", k)), groups)


def reduce_pass(problem: Problem, splits: int, facts: DeviceFacts) -> tuple[Pass, int]:
    """Gives the pass that adds up a split K, and the bytes of the scratch `parts` that it reads."""
    outputs = problem.m * problem.n
    arguments, groups = (("outputs", outputs), ("splits", splits)), helper_groups(divide_up(outputs, 4), facts)
    return Pass("reduce", _helper("reduce.comp"), ("parts", "d"), arguments, groups), 4 * round_up(outputs, 4) * splits


def helper_groups(threads: int, facts: DeviceFacts) -> tuple[int, int]:
    return fold(divide_up(threads, HELPER_THREADS), facts)


def _helper(file: str) -> Kernel:
    return Kernel(Shader(file), (("THREADS", HELPER_THREADS),))
