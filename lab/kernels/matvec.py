"""Turns one Setup of the `matvec` path into a Plan, on matvec.comp or matvec_spans.comp."""

from dataclasses import dataclass

from lab.errors import UnsupportedError
from lab.gpu.facts import DeviceFacts
from lab.gpu.work import Kernel
from lab.kernels import scalar
from lab.kernels.plan import Pass, Plan, divide_up, fold, leading_constants, matmul_shader, operands
from lab.kernels.problem import Problem
from lab.kernels.spans import span_constants, span_shader

FEATURES = (*scalar.FEATURES, "subgroupArithmetic")
MAX_N = 8

_STAGED_SPAN_BYTES = 72 * 16
_SLICE_WITHOUT_SUBGROUPS = 32


@dataclass(frozen=True)
class Setup:
    spans: bool  # which shader
    threads: int
    rows: int  # for each thread
    ahead: int  # turns along K that are loaded before they are needed


def slice_threads(facts: DeviceFacts) -> int:
    return facts.subgroup_size if _slices_are_subgroups(facts) else _SLICE_WITHOUT_SUBGROUPS


def workgroup_rows(setup: Setup, facts: DeviceFacts) -> int:
    return setup.rows * (slice_threads(facts) // 4 if setup.spans else 1)


def shared_bytes(problem: Problem, setup: Setup, facts: DeviceFacts) -> int:
    if setup.spans:
        column = setup.threads // slice_threads(facts) * _STAGED_SPAN_BYTES + 4 * setup.rows * setup.threads
    else:
        column = 4 * setup.rows * divide_up(setup.threads, facts.min_subgroup_size)
    return problem.n * column + len(problem.weight_type.codebook())


def why_invalid(problem: Problem, setup: Setup, facts: DeviceFacts) -> str | None:
    if problem.n > MAX_N:
        return f"matvec takes n up to {MAX_N}, not n={problem.n}; use path auto"
    most = facts.max_threads_in_subgroups if setup.spans and _slices_are_subgroups(facts) else facts.max_threads
    sound = 0 < setup.threads <= most and 1 <= setup.rows <= 8 and 0 <= setup.ahead < 8
    if setup.spans:
        sound = (
            sound and problem.weight_type.quantised and setup.threads % slice_threads(facts) == 0 and setup.ahead < 2
        )
    if not sound or shared_bytes(problem, setup, facts) > facts.shared_bytes:
        return f"matvec cannot run {problem} with {setup.threads} threads of {setup.rows} rows on {facts.name}"
    return None


def plan_setup(problem: Problem, setup: Setup, facts: DeviceFacts, paired_loads: bool) -> Plan:
    if reason := why_invalid(problem, setup, facts):
        raise UnsupportedError(reason)
    matmul = Pass(
        "matmul",
        _span_kernel(problem, setup, facts) if setup.spans else _run_kernel(problem, setup, facts, paired_loads),
        ("a", "b", "d", "codebook"),
        operands(problem, b_stride=problem.k, b_rows=problem.n, k_per_split=problem.k),
        fold(divide_up(problem.m, workgroup_rows(setup, facts)), facts),
    )
    return Plan(problem, "matvec", "f32", (matmul,), setup=setup, shared_bytes=shared_bytes(problem, setup, facts))


def _slices_are_subgroups(facts: DeviceFacts) -> bool:
    return {"computeFullSubgroups", "subgroupSizeControl"} <= set(facts.features) and 4 <= facts.subgroup_size <= 64


def _run_kernel(problem: Problem, setup: Setup, facts: DeviceFacts, paired_loads: bool) -> Kernel:
    pairs_aligned = problem.type == "f32" and problem.a_offset % 2 == problem.row_stride % 2 == 0
    constants = leading_constants(setup.threads, problem) | {
        "ROWS": setup.rows,
        "COLUMNS": problem.n,
        "MAX_SUBGROUPS": divide_up(setup.threads, facts.min_subgroup_size),
        "B_ALIGNED": int(problem.k % 4 == 0),
        "PAIRED_LOADS": int(paired_loads and pairs_aligned),
        "UNROLLED_ROUNDS": 1 + setup.ahead,
    }
    shader = matmul_shader("matvec.comp", problem, pair_decode=True, half_weights=False, accumulate="f32")
    return Kernel(shader, tuple(constants.items()))


def _span_kernel(problem: Problem, setup: Setup, facts: DeviceFacts) -> Kernel:
    constants = span_constants(setup.threads, problem) | {
        "COLUMNS": problem.n,
        "ROWS": setup.rows,
        "SLICE": slice_threads(facts),
        "SLICE_IS_SUBGROUP": int(_slices_are_subgroups(facts)),
        "PREFETCH": setup.ahead,
    }
    shader = span_shader("matvec_spans.comp", problem, facts, half_weights=False)
    return Kernel(shader, tuple(constants.items()), facts.subgroup_size if _slices_are_subgroups(facts) else None)
