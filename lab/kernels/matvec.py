"""Plans shaders/matvec.comp."""

from lab.errors import UnsupportedError
from lab.gpu.facts import DeviceFacts
from lab.gpu.work import Kernel
from lab.kernels import scalar
from lab.kernels.plan import Pass, Plan, divide_up, fold, leading_constants, matmul_shader, operands
from lab.kernels.problem import Problem
from lab.kernels.variant import Variant

FEATURES = (*scalar.FEATURES, "subgroupArithmetic")
MAX_N = 8

_THREADS = 128
_SOFTWARE_THREADS = 16  # lavapipe runs a workgroup's subgroups in turn, so more only lengthen the final sum


def plan(problem: Problem, variant: Variant, facts: DeviceFacts) -> Plan:
    if problem.n > MAX_N:
        raise UnsupportedError(f"matvec takes n up to {MAX_N}, not n={problem.n}; use path auto")
    if variant.tile and variant.path == "matvec":
        raise UnsupportedError("matvec has no tiles; leave the tile out or use a tiled path")
    threads = _SOFTWARE_THREADS if facts.software else _THREADS
    # Rows share their reads of B, which outweigh a quantised A's.
    rows = 4 if problem.weight_type.quantised else 1
    pairs_aligned = problem.type == "f32" and problem.a_offset % 2 == problem.row_stride % 2 == 0
    constants = leading_constants(threads, problem) | {
        "ROWS": rows,
        "COLUMNS": problem.n,
        "MAX_SUBGROUPS": divide_up(threads, facts.min_subgroup_size),
        "B_ALIGNED": int(problem.k % 4 == 0),
        "PAIRED_LOADS": int(variant.has("paired_loads") and pairs_aligned),
    }
    shader = matmul_shader("matvec.comp", problem, pair_decode=True, half_weights=False, accumulate="f32")
    matmul = Pass(
        "matmul",
        Kernel(shader, tuple(constants.items())),
        ("a", "b", "d", "codebook"),
        operands(problem, b_stride=problem.k, b_rows=problem.n, k_per_split=problem.k),
        fold(divide_up(problem.m, rows), facts),
    )
    return Plan(problem, "matvec", "f32", (matmul,))
