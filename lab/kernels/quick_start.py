"""Gives a small dispatch the form of its kernel that starts sooner. shaders/include/launch.glsl has their side."""

from dataclasses import replace

from lab.kernels.passes import SPAN
from lab.spec import Pass, Plan, divide_up
from lab.spec.plan import REDUCE

QUICK_START = "QUICK_START"
LARGEST_DIVIDED = 2**20 - 1
_MOST_PARTS_AT_ONCE = 8


def with_quick_starts(plan: Plan) -> Plan:
    """A stack's shaders find their tiles in other ways, and keep their usual form."""
    if plan.problem.stack or _largest_divided(plan) > LARGEST_DIVIDED:
        return plan
    return replace(plan, passes=tuple(_quickened(step) if step.groups[1] == 1 else step for step in plan.passes))


def _largest_divided(plan: Plan) -> int:
    """Stream-K numbers the spans of all the tiles."""
    if not (tiling := plan.tiling):
        return 0
    return tiling.rows * tiling.columns * (divide_up(plan.problem.k, SPAN) if tiling.streams else tiling.splits)


def _quickened(step: Pass) -> Pass:
    kernel = step.kernel.with_define(QUICK_START)
    if step.name == REDUCE:
        at_once = min(1 << (dict(step.arguments)["splits"] - 1).bit_length(), _MOST_PARTS_AT_ONCE)
        kernel = replace(kernel, constants=(*kernel.constants, ("AT_ONCE", at_once)))
    return replace(step, kernel=kernel)
