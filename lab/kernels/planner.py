"""The table of paths, and the one way from a Problem and a Variant to a Plan."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lab.errors import UnsupportedError, one_of
from lab.gpu.facts import DeviceFacts
from lab.kernels import choices, coopmat, coopmat2, fragment, matvec, scalar
from lab.kernels.cost import fragment_cycles, matvec_cycles
from lab.kernels.plan import Plan
from lab.kernels.problem import Problem
from lab.kernels.variant import OPTIMIZATIONS, TILED_PATHS, Variant
from lab.quants.weights import MAX_MATRIX_BYTES

AUTO = "auto"
GGML = "ggml"  # the peer, which plans for itself
GGML_SUMS = "ggml's"
_USABLE_MEMORY = 0.9  # the driver and the desktop need the rest


@dataclass(frozen=True)
class Path:
    plan: Callable[[Problem, Variant, DeviceFacts], Plan]
    features: tuple[str, ...]
    obstacle: Callable[[DeviceFacts], str | None] = lambda facts: None  # any reason besides a missing feature


PATHS = {
    "coopmat2": Path(coopmat2.plan, coopmat2.FEATURES),
    "coopmat": Path(coopmat.plan, coopmat.FEATURES, coopmat.obstacle),
    "scalar": Path(scalar.plan, scalar.FEATURES),
    "matvec": Path(choices.plan_matvec, matvec.FEATURES),
    "fragment": Path(choices.plan_fragment, fragment.FEATURES, fragment.obstacle),
}


def path_name(name: str) -> str:
    return one_of("path", name, [AUTO, *PATHS, GGML])


def why_unavailable(path: str, facts: DeviceFacts) -> str | None:
    missing = [feature for feature in PATHS[path].features if feature not in facts.features]
    return f"it lacks {', '.join(missing)}" if missing else PATHS[path].obstacle(facts)


def available_paths(facts: DeviceFacts) -> list[str]:
    return [path for path in PATHS if why_unavailable(path, facts) is None]


def make_plan(problem: Problem, variant: Variant, facts: DeviceFacts) -> Plan:
    require_memory(problem, facts)
    if variant.path == AUTO:
        plan = _plan_auto(problem, variant, facts)
    elif variant.path == GGML:
        plan = Plan(problem, GGML, GGML_SUMS, passes=())
    else:
        require_path(variant.path, facts)
        plan = _plan_on(variant.path, problem, variant, facts)
    return plan.with_edit(*variant.edit) if variant.edit else plan


def require_path(path: str, facts: DeviceFacts) -> None:
    if reason := why_unavailable(path, facts):
        others = available_paths(facts)
        remedy = f"use {', '.join(others)} or {AUTO}" if others else "try a newer driver"
        raise UnsupportedError(f"{facts.name} cannot run {path}: {reason}; {remedy}")


def acting_optimizations(problem: Problem, variant: Variant, facts: DeviceFacts) -> list[str]:
    """The variant's switches that change what runs: those without which the plan would differ."""

    def plan_without(names: set[str]) -> object:
        plan = make_plan(problem, dataclasses.replace(variant, optimizations=variant.optimizations - names), facts)
        # A narrow loop that is compiled in, but that no tile takes, changes nothing that runs.
        return (plan.tiling, [kernel.shader for kernel in plan.kernels]) if plan.tiling else plan

    acting = []
    for name in filter(variant.has, OPTIMIZATIONS):
        dependents = {other.name for other in OPTIMIZATIONS.values() if other.needs == name}
        if plan_without(dependents) != plan_without(dependents | {name}):
            acting.append(name)
    return acting


def _plan_on(path: str, problem: Problem, variant: Variant, facts: DeviceFacts) -> Plan:
    plan = PATHS[path].plan(problem, variant, facts)
    require_memory(problem, facts, [size for _, size in plan.scratch])
    if facts.lavapipe and facts.subgroup_size > 8:  # launch.glsl says why
        return plan.with_kernels(lambda kernel: kernel.with_define("WHOLE_ADDRESSES"))
    return plan


def _plan_auto(problem: Problem, variant: Variant, facts: DeviceFacts) -> Plan:
    best_first = ["matvec"] * (problem.n <= matvec.MAX_N) + list(TILED_PATHS)
    if variant.open_to_choice and _fragment_is_fastest(problem, facts):
        best_first.insert(0, "fragment")
    refusals = []
    for path in best_first:
        if why_unavailable(path, facts) is None:
            try:
                return _plan_on(path, problem, variant, facts)
            except UnsupportedError as refusal:
                refusals.append(refusal)
    require_path("scalar", facts)
    raise refusals[0]


def why_auto_avoids_fragment(facts: DeviceFacts) -> str | None:
    if reason := why_unavailable("fragment", facts):
        return f"this device cannot run fragment, since {reason}"
    assert facts.lanes
    if (4 * facts.lanes.down, facts.lanes.across) != (facts.subgroup_size, 4):
        # A lane then decodes weights that it does not use, or holds too many. Only `tune` can tell what that costs.
        return "this device's lane layout suits fragment poorly"
    return None


def _fragment_is_fastest(problem: Problem, facts: DeviceFacts) -> bool:
    if why_auto_avoids_fragment(facts):
        return False
    if problem.n > matvec.MAX_N or why_unavailable("matvec", facts):
        return True
    fragment_setup, matvec_setup = choices.fragment_setups(problem, facts)[0], choices.matvec_setups(problem, facts)[0]
    return fragment_cycles(problem, fragment_setup, facts) < matvec_cycles(problem, matvec_setup, facts)


def require_memory(problem: Problem, facts: DeviceFacts, scratch: Sequence[int] = ()) -> None:
    sizes = {"A": problem.a_bytes, "B": problem.b_bytes, "D": problem.d_bytes}
    total = sum(sizes.values()) + sum(scratch)
    sizes["scratch"] = max(scratch, default=0)
    limit = min(facts.max_buffer_bytes, MAX_MATRIX_BYTES)
    for name, size in sizes.items():
        if size > limit:
            raise UnsupportedError(
                f"{problem} is too large for memory: {name} needs {_gib(size)}, and one buffer on {facts.name} "
                f"holds {_gib(limit)}; reduce m, n or k"
            )
    if total > _USABLE_MEMORY * facts.memory_bytes:
        raise UnsupportedError(
            f"{problem} is too large for memory: it needs {_gib(total)}, and {facts.name} "
            f"has {_gib(facts.memory_bytes)}; reduce m, n or k"
        )


def _gib(size: int) -> str:
    return f"{-(-size * 10 // 2**30) / 10:,.1f} GiB" if size < 2**60 else "over a billion GiB"
