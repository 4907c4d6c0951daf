"""The check's default: every path in full on one type, and each decoder of every other type on some path.

A driver takes a second or two for each pipeline, and the whole check has over five hundred.
"""

from collections.abc import Sequence

from lab.analysis.grouping import grouped
from lab.gpu.sources import sources_of
from lab.kernels.path import Path
from lab.quants.types import TYPES
from lab.spec import DeviceFacts, Kernel, Plan
from lab.tools.check.random_cases import USUAL_COUNT, random_cases
from lab.tools.check.running import Case, edge_cases
from lab.tools.check.stacks import stack_cases

FULL_TYPE = "q4_K"
_OTHER_DECODERS = "WHOLE_QUARTERS", "REALIGNED", "SHORT_TURNS"
_MOST_CASES = 6  # of one kernel


def brief_cases(paths: Sequence[Path], facts: DeviceFacts, seed: int) -> tuple[list[Case], list[Case]]:
    """Gives those at the edges, and those at random."""
    edges = edge_cases([FULL_TYPE], paths, facts)
    edges += stack_cases([FULL_TYPE], paths, facts)
    for turn, type in enumerate(name for name in TYPES if name != FULL_TYPE):
        own = [case for case in edge_cases([type], paths, facts) if _decodes_its_type(case)]
        by_kernel = grouped(own, lambda case: case.plan.matmul.kernel)
        for families in grouped(by_kernel.values(), lambda cases: _decoder_of(cases[0].plan)).values():
            by_path = list(grouped(families, lambda cases: cases[0].plan.path).values())
            edges += _hardest(by_path[turn % len(by_path)])
    return edges, random_cases([FULL_TYPE], paths, facts, USUAL_COUNT, seed)


def takes_spans(kernel: Kernel) -> bool:
    """Says which of a type's two decoders it has, as operands.glsl tells them apart."""
    return "#define SPANS" in sources_of(kernel.shader)[kernel.shader.file]


def _decoder_of(plan: Plan) -> tuple[bool, ...]:
    kernel, defines = plan.matmul.kernel, dict(plan.matmul.kernel.shader.defines)
    return takes_spans(kernel), plan.precision.quantises_b, *(name in defines for name in _OTHER_DECODERS)


def _decodes_its_type(case: Case) -> bool:
    """Where a first pass rounds A, the matmul is f16's."""
    return "a" in case.plan.matmul.buffers


def _hardest(families: Sequence[list[Case]]) -> list[Case]:
    """Each family shares a kernel. The one that is taken has the longest tail of K, and then the most switches."""

    def difficulty(case: Case) -> tuple[int, int, int]:
        return case.plan.problem.k, len(case.variant.switches), case.plan.problem.m % 2

    usual = [family for family in families if family[0].plan.precision.sums == "f32"]
    family = max(usual, key=lambda cases: max(map(difficulty, cases)))
    return sorted(family, key=difficulty)[-_MOST_CASES:]
