"""What plans are made of: a matmul's shader and arguments, and the passes that go before and after it."""

from dataclasses import replace

from lab.kernels.features import NARROW, why_lacking
from lab.spec import DeviceFacts, Kernel, Pass, Precision, Problem, Shader, Tile, Tiling, divide_up, round_up
from lab.spec.plan import REDUCE

HELPER_THREADS = 128  # the most that every device allows
SPAN = 256  # weights; shaders/include/spans.glsl has the picture
_LIGHT_SPAN_BYTES = 192


def has_light_spans(problem: Problem) -> bool:
    """A lane has the registers to load a whole span ahead, unless the type has over 6 bits a weight."""
    return problem.weight_type.bytes_of(SPAN) <= _LIGHT_SPAN_BYTES


def fold(workgroups: int, facts: DeviceFacts) -> tuple[int, int]:
    """Lays a line of workgroups on two axes, as launch.glsl reads it."""
    folds = divide_up(workgroups, facts.max_groups)
    return divide_up(workgroups, folds), folds


def even_tiling(
    problem: Problem, tile: Tile, splits: int, facts: DeviceFacts, k_step: int, streams: int | None = None
) -> Tiling:
    """Serves a kernel whose edge tiles run the same code as any other, so that all count as full."""
    rows, columns = divide_up(problem.m, tile.m), divide_up(problem.n, tile.n)
    workgroups, padded_n = streams or rows * columns * splits, columns * tile.n
    waves = round(workgroups / facts.cores, 3) if facts.cores else None
    counts = workgroups, 0, 0
    return Tiling(
        tile, rows, columns, splits, *counts, tile.n, padded_n, padded_n - problem.n, waves, k_step, None, streams
    )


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
    defines |= {name: 1 for name, has in (("STACKED", problem.stack), ("EXPERTS", problem.experts)) if has}
    return Shader(file, tuple(defines.items()), overlay=(("type.glsl", f'#include "types/{kind.name}.glsl"\n'),))


def span_shader(file: str, problem: Problem, precision: Precision, facts: DeviceFacts) -> Shader:
    """Adds the definitions that spans.glsl lists."""
    shader = matmul_shader(file, problem, precision)
    defines = {
        "SOFTWARE": int(facts.software),
        "CODEBOOK_ENTRY_WORDS": problem.weight_type.codebook_entry_bytes // 4,
        "QUANT_BITS": 8 if precision.quantises_b else 16 if "shaderFloat16" in facts.features else 32,
    } | ({"HAS_INT64": 1} if "shaderInt64" in facts.features else {})
    defines |= {"WORDS_ONLY": 1} if why_lacking(NARROW, facts) else {}
    defines |= {"RUN_STEPS": problem.weight_type.run_steps} if precision.quantises_b else {}
    return replace(shader, defines=(*shader.defines, *defines.items()), vulkan="1.3" if precision.rounds_a else "1.2")


def matmul_constants(threads: int, problem: Problem) -> dict[str, int]:
    """Gives the constants that every shader with operands.glsl has."""
    kind = problem.weight_type
    steps = problem.a_offset, problem.row_stride, problem.matrix_stride
    misaligned = any(kind.bytes_of(elements) % 16 for elements in steps)
    return {"THREADS": threads, "A_ALIGNED": int(kind.quantised or not misaligned)}


def span_constants(threads: int, problem: Problem) -> dict[str, int]:
    constants = matmul_constants(threads, problem)
    if not problem.weight_type.quantised and problem.weight_type.bytes_of(problem.k) % 16:
        constants["A_ALIGNED"] = 0  # the last wide load would run past the row
    return constants | {"WHOLE_SPANS": int(problem.k % SPAN == 0)}


def matmul_buffers(problem: Problem, a: str, b: str, splits: int) -> tuple[str, ...]:
    return a, b, "parts" if splits > 1 else "d", "codebook", *(["routes"] if problem.experts else [])


def matmul_arguments(
    problem: Problem, *, b_stride: int, b_rows: int, k_per_split: int, columns: int = 0
) -> tuple[tuple[str, int], ...]:
    """Gives the push constants of operands.glsl that follow the addresses. Only a stack has `columns`."""
    kind, experts, d_rows = problem.weight_type, problem.experts, problem.d_rows
    sizes = {"m": problem.m, "d_rows" if problem.stack else "n": d_rows, "k": problem.k}
    sizes |= {"a_stride": problem.row_stride // kind.block_size, "b_stride": b_stride, "b_rows": b_rows}
    sizes |= {"k_per_split": k_per_split, "part_stride": round_up(problem.m * d_rows, 4)}
    if problem.stack:
        sizes |= {
            "matrices": problem.matrices,
            "matrix_bytes": kind.bytes_of(problem.matrix_stride),
            "columns": columns,
        }
        sizes |= {"rows_together": experts.used if experts else d_rows // problem.matrices}
        sizes |= {"sharing_b": d_rows // problem.b_rows, "ids_stride": experts.ids_apart if experts else 0}
    return tuple(sizes.items())


def gather_pass(problem: Problem, columns: int, width: int, facts: DeviceFacts) -> Pass:
    """Rounds B to f16, with a row for each row of D, in the order that the grouping pass found."""
    plain = convert_pass("convert", "b", "b_halves", problem.d_rows, problem.k, facts)
    more = ("sharing_b", problem.d_rows // problem.b_rows), ("columns", columns), ("width", width)
    kernel = plain.kernel.with_define("EXPERTS")
    return replace(plain, kernel=kernel, buffers=(*plain.buffers, "routes"), arguments=(*plain.arguments, *more))


def convert_pass(name: str, source: str, target: str, rows: int, k: int, facts: DeviceFacts) -> Pass:
    """Rounds a matrix to f16. The target's rows are a multiple of 8 long."""
    groups = helper_groups(rows * divide_up(k, 8), facts)
    return Pass(name, _helper("convert.comp"), (source, target), (("n", rows), ("k", k)), groups)


def reduce_pass(problem: Problem, splits: int, facts: DeviceFacts) -> tuple[Pass, int]:
    """Gives the pass that adds up a split K, and the bytes of the scratch `parts` that it reads."""
    outputs = problem.m * problem.d_rows
    arguments, groups = (("outputs", outputs), ("splits", splits)), helper_groups(divide_up(outputs, 4), facts)
    return Pass(REDUCE, _helper("reduce.comp"), ("parts", "d"), arguments, groups), 4 * round_up(outputs, 4) * splits


def skip_pass(matmul: Pass, splits: int, facts: DeviceFacts) -> Pass:
    """Zeroes what a grouped matmul leaves unwritten, for ids that name no expert."""
    known, (_, _, target, *_) = dict(matmul.arguments), matmul.buffers
    shared = ((name, known[name]) for name in ("m", "d_rows", "rows_together", "ids_stride", "matrices", "part_stride"))
    groups = helper_groups(known["d_rows"], facts)
    return Pass("skip", _helper("skip.comp"), ("ids", target), (*shared, ("splits", splits)), groups, waits=False)


def helper_groups(threads: int, facts: DeviceFacts) -> tuple[int, int]:
    return fold(divide_up(threads, HELPER_THREADS), facts)


def _helper(file: str) -> Kernel:
    return Kernel(Shader(file), (("THREADS", HELPER_THREADS),))
