"""The one way from a Problem and a Variant to a Plan, and the choice among the paths."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

from lab.errors import UnsupportedError, one_of
from lab.gpu.sources import sources_of
from lab.kernels.path import Path
from lab.kernels.paths import PATHS
from lab.quants.weights import MAX_MATRIX_BYTES
from lab.spec import AUTO, GGML, SWITCHES, DeviceFacts, Kernel, Plan, Problem, TileConfig, Variant
from lab.spec.variant import Edit

_USABLE_MEMORY = 0.9  # the driver and the desktop need the rest


class _Auto(Path):
    name = AUTO

    def obstacle(self, facts: DeviceFacts) -> str | None:
        """The last in the fixed order needs the least."""
        return fixed_order()[-1].obstacle(facts)

    def plan(self, problem: Problem, variant: Variant, facts: DeviceFacts) -> Plan:
        usable = [path for path in PATHS.values() if path.takes(problem.n) and not path.obstacle(facts)]
        modelled = [path for path in usable if variant.open_to_choice and not path.misfit(facts)]
        costs = {path: cycles for path in modelled if (cycles := path.cost(problem, facts)) is not None}
        refusals = []
        for path in [*sorted(costs, key=costs.__getitem__)[:1], *(path for path in fixed_order() if path in usable)]:
            try:
                return _within_memory(path.plan(problem, variant, facts), facts)
            except UnsupportedError as refusal:
                refusals.append(refusal)
        raise refusals[0]


_WITH_AUTO = {AUTO: _Auto(), **PATHS}


def path_name(name: str) -> str:
    return one_of("path", name, [*_WITH_AUTO, GGML])


def fixed_order() -> list[Path]:
    """Lists the paths on which switches act, best first. One that is made for a few tokens leads."""
    return sorted((path for path in PATHS.values() if path.switches), key=lambda path: path.max_n is None)


def paths_with(switch: str) -> list[Path]:
    return [path for path in PATHS.values() if switch in path.switches]


def available_paths(facts: DeviceFacts) -> list[str]:
    return [name for name, path in PATHS.items() if not path.obstacle(facts)]


def obstacles(facts: DeviceFacts) -> dict[str, str]:
    return {name: reason for name, path in PATHS.items() if (reason := path.obstacle(facts))}


def why_auto_keeps_to_tiles(facts: DeviceFacts) -> str | None:
    """Says why the cost model has no path to offer for many tokens, if so."""
    reasons = {
        path.name: f"this device cannot run {path.name}, since {why}"
        if (why := path.obstacle(facts))
        else path.misfit(facts)
        for path in PATHS.values()
        if type(path).cost is not Path.cost and not path.max_n
    }
    return "; ".join(map(str, reasons.values())) if all(reasons.values()) else None


def runnable_path(name: str, facts: DeviceFacts) -> Path:
    path = _WITH_AUTO[one_of("path", name, _WITH_AUTO)]
    if reason := path.obstacle(facts):
        others = available_paths(facts)
        remedy = f"use {', '.join(others)} or {AUTO}" if others else "try a newer driver"
        raise UnsupportedError(f"{facts.name} cannot run {name}: {reason}; {remedy}")
    return path


def make_plan(problem: Problem, variant: Variant, facts: DeviceFacts) -> Plan:
    require_memory(problem := problem.checked(), facts)
    plan = _within_memory(runnable_path(variant.path, facts).plan(problem, variant, facts), facts)
    if facts.lavapipe and facts.subgroup_size > 8:  # launch.glsl says why
        plan = plan.with_kernels(lambda kernel: kernel.with_define("WHOLE_ADDRESSES"))
    return with_edit(plan, variant.edit) if variant.edit else plan


def with_edit(plan: Plan, edit: Edit) -> Plan:
    return plan.with_kernels(functools.partial(_edited, edit))


def acting_switches(plan: Plan, variant: Variant, facts: DeviceFacts) -> list[str]:
    """Lists the switches of the plan's variant without which its path would have done other work."""
    path = PATHS[plan.path]
    # A switch may act by choosing the tile, so that stays open unless the tuner or the user fixed it.
    reopened = isinstance(plan.config, TileConfig) and not plan.tuned
    config = replace(variant.wishes, path=plan.path) if reopened else plan.config

    def work_without(names: set[str]) -> Plan:
        others = replace(variant, config=config, switches=variant.switches - names)
        return path.essence(path.plan(plan.problem, others, facts))

    acting = []
    for name in (name for name in SWITCHES if variant.has(name) and name in path.switches):
        dependents = {other.name for other in SWITCHES.values() if other.needs == name}
        if work_without(dependents) != work_without(dependents | {name}):
            acting.append(name)
    return acting


def _edited(edit: Edit, kernel: Kernel) -> Kernel:
    """A pass that includes none of the files keeps its pipeline."""
    own = kernel.shader.overlay
    included = sources_of(replace(kernel.shader, overlay=(*own, *edit)))
    used = tuple(file for file in edit if file[0] in included)
    return replace(kernel, shader=replace(kernel.shader, overlay=(*own, *used))) if used else kernel


def _within_memory(plan: Plan, facts: DeviceFacts) -> Plan:
    require_memory(plan.problem, facts, [size for _, size in plan.scratch])
    return plan


def require_memory(problem: Problem, facts: DeviceFacts, scratch: Sequence[int] = ()) -> None:
    sizes = {"A": problem.a_bytes, "B": problem.b_bytes, "D": problem.d_bytes}
    total = sum(sizes.values()) + sum(scratch)
    sizes["scratch"] = max(scratch, default=0)
    sizes["one matrix of A"] = problem.weight_type.bytes_of(problem.matrix_stride) if problem.stack else 0
    sizes["one matrix of A"] = max(sizes["one matrix of A"], problem.matrix_bytes)
    for name, size in sizes.items():
        # A stack's matrices are found with 64 bits.
        limit = min(facts.max_buffer_bytes, math.inf if name == "A" and problem.stack else MAX_MATRIX_BYTES)
        if size > limit:
            raise UnsupportedError(
                f"{problem} is too large for memory: {name} needs {_gib(size)}, and one buffer on {facts.name} "
                f"holds {_gib(int(limit))}; reduce m, n or k"
            )
    if total > _USABLE_MEMORY * facts.memory_bytes:
        raise UnsupportedError(
            f"{problem} is too large for memory: it needs {_gib(total)}, and {facts.name} "
            f"has {_gib(facts.memory_bytes)}; reduce m, n or k"
        )


def _gib(size: int) -> str:
    return f"{-(-size * 10 // 2**30) / 10:,.1f} GiB" if size < 2**60 else "over a billion GiB"
