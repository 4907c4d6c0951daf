"""The passes around a matmul: rounding a matrix to f16 before it, and adding up a split K after it."""

from lab.gpu.compiler import Shader
from lab.gpu.facts import DeviceFacts
from lab.gpu.work import Kernel
from lab.kernels.plan import Pass, divide_up, fold, round_up
from lab.kernels.problem import Problem

HELPER_THREADS = 128  # the most that every device allows


def convert_pass(name: str, source: str, target: str, rows: int, k: int, facts: DeviceFacts) -> Pass:
    """The target's rows are a multiple of 8 long."""
    groups = _groups(rows * divide_up(k, 8), facts)
    return Pass(name, _kernel("convert.comp"), (source, target), (("n", rows), ("k", k)), groups)


def reduce_pass(problem: Problem, splits: int, facts: DeviceFacts) -> tuple[Pass, int]:
    """The pass, and the bytes of the scratch `parts` that it reads."""
    outputs = problem.m * problem.n
    arguments, groups = (("outputs", outputs), ("splits", splits)), _groups(divide_up(outputs, 4), facts)
    return Pass("reduce", _kernel("reduce.comp"), ("parts", "d"), arguments, groups), 4 * round_up(outputs, 4) * splits


def _kernel(file: str) -> Kernel:
    return Kernel(Shader(file), (("THREADS", HELPER_THREADS),))


def _groups(threads: int, facts: DeviceFacts) -> tuple[int, int]:
    return fold(divide_up(threads, HELPER_THREADS), facts)
