"""The one way from a Problem and a Variant to a Plan, and the choice among the paths."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

from lab.errors import InputError, UnsupportedError, one_of
from lab.gpu.sources import sources_of
from lab.kernels.path import Path
from lab.kernels.paths import EVERY_PATH, PATH_NAMES, PATHS, PATHS_FOR, path_of
from lab.kernels.quick_start import with_quick_starts
from lab.plurals import listed
from lab.quants.weights import MAX_MATRIX_BYTES
from lab.spec import (
    AUTO,
    GGML,
    HALVES,
    Q8_1,
    SWITCHES,
    DeviceFacts,
    Kernel,
    Plan,
    Precision,
    Problem,
    TileConfig,
    Variant,
)
from lab.spec.variant import Edit

SLOW_MATRICES = "by its ceilings, this device's are hardly faster than plain multiplies"
_USABLE_MEMORY = 0.9  # the driver and the desktop need the rest


class _Auto(Path):
    name = AUTO

    def __init__(self, activations: str) -> None:
        self.activations, self._paths = activations, PATHS_FOR[activations]

    def obstacle(self, facts: DeviceFacts) -> str | None:
        reasons = [path.obstacle(facts) for path in self._fallbacks()]
        return reasons[0 if self.activations == Q8_1 else -1] if all(reasons) else None  # that which needs the least

    def plan(self, problem: Problem, variant: Variant, facts: DeviceFacts) -> Plan:
        usable = [path for path in self._paths.values() if path.takes(problem.n) and not path.obstacle(facts)]
        if facts.slow_matrices:
            usable = [path for path in usable if not path.uses_matrices] or usable
        modelled = [path for path in usable if variant.open_to_choice and not path.misfit(facts)]
        costs = {path: cycles for path in modelled if (cycles := path.cost(problem, facts)) is not None}
        refusals = []
        for path in [
            *sorted(costs, key=costs.__getitem__)[:1],
            *(path for path in self._fallbacks() if path in usable),
        ]:
            try:
                return _plan_on(path, problem, variant, facts)
            except UnsupportedError as refusal:
                refusals.append(refusal)
        raise refusals[0]

    def _fallbacks(self) -> list[Path]:
        return list(self._paths.values()) if self.activations == Q8_1 else fixed_order()


_WITH_AUTO = {kind: {AUTO: _Auto(kind), **paths} for kind, paths in PATHS_FOR.items()}


def path_name(name: str) -> str:
    return one_of("path", name, [AUTO, *PATH_NAMES, GGML])


def activations_of(path: str) -> list[str]:
    """Lists those that a path can take, with its usual one first."""
    return [kind for kind, paths in _WITH_AUTO.items() if path in paths]


def fixed_order() -> list[Path]:
    """Lists the paths on which the presets' switches act, best first. One that is made for a few tokens leads."""
    paths = (path for path in PATHS.values() if path.follows_presets)
    return sorted(paths, key=lambda path: path.max_n is None)


def paths_with(switch: str) -> list[Path]:
    return [path for path in PATHS.values() if switch in path.switches]


def available_paths(facts: DeviceFacts, activations: str = HALVES) -> list[str]:
    return [name for name, path in PATHS_FOR[activations].items() if not path.obstacle(facts)]


def paths_to_offer(facts: DeviceFacts) -> list[str]:
    """Lists those that the device can run with any activations."""
    return list(dict.fromkeys(name for kind in PATHS_FOR for name in available_paths(facts, kind)))


def obstacles(facts: DeviceFacts) -> dict[str, str]:
    return {path_title(path): reason for path in EVERY_PATH if (reason := path.obstacle(facts))}


def path_title(path: Path) -> str:
    return path.name if activations_of(path.name)[0] == path.activations else f"{path.name} with {path.activations}"


def why_auto_keeps_to_tiles(facts: DeviceFacts) -> str | None:
    """Says why the cost model has no path to offer for many tokens, if so."""
    if facts.slow_matrices:
        return f"it takes no matrices, since {SLOW_MATRICES}"
    reasons = {
        path.name: f"this device cannot run {path.name}, since {why}"
        if (why := path.obstacle(facts))
        else path.misfit(facts)
        for path in PATHS.values()
        if path.modelled and not path.max_n
    }
    return "; ".join(map(str, reasons.values())) if all(reasons.values()) else None


def runnable_path(name: str, facts: DeviceFacts, activations: str = HALVES) -> Path:
    require_activations(name, [activations])
    path = _WITH_AUTO[activations][name]
    if reason := path.obstacle(facts):
        others = available_paths(facts, activations)
        remedy = f"use {', '.join(others)} or {AUTO}" if others else "try a newer driver"
        raise UnsupportedError(f"{facts.name} cannot run {path_title(path)}: {reason}; {remedy}")
    return path


def require_activations(path: str, asked: Sequence[str]) -> None:
    """One of them must suit it."""
    own = activations_of(one_of("path", path, [AUTO, *PATH_NAMES]))
    if not set(own) & set(asked):
        others = listed(list(PATHS_FOR[asked[0]]))
        raise InputError(f"{path} takes activations in {own[0]}, not {asked[0]}; the paths for {asked[0]} are {others}")


def as_it_applies(precision: Precision, problem: Problem) -> Precision:
    """An A that is not quantised has no integers for a quantised B to meet, and integers have no f16 sums."""
    if not problem.weight_type.quantised:
        return replace(precision, activations=HALVES)
    return Precision(activations=Q8_1) if precision.quantises_b else precision


def why_b_is_kept(precision: Precision, problem: Problem) -> str | None:
    if precision.quantises_b and not problem.weight_type.quantised:
        return f"B is not quantised for {problem.type}, which has no integers to meet it"
    return None


def make_plan(problem: Problem, variant: Variant, facts: DeviceFacts, *, quick_starts: bool = True) -> Plan:
    require_memory(problem := problem.checked(), facts)
    if problem.is_for_ggml_alone:
        raise UnsupportedError(f"the lab's own kernels do not take {problem}; run it with --path ggml alone")
    if HALVES in activations_of(variant.path):
        variant = replace(variant, precision=as_it_applies(variant.precision, problem))
    path = runnable_path(variant.path, facts, variant.precision.activations)
    plan = _plan_on(path, problem, variant, facts)
    if quick_starts and path_of(plan).starts_quickly:
        plan = with_quick_starts(plan)
    if facts.lavapipe and facts.subgroup_size > 8:  # launch.glsl says why
        plan = plan.with_kernels(lambda kernel: kernel.with_define("WHOLE_ADDRESSES"))
    if not (facts.nvidia or facts.lavapipe):  # decoding.glsl says why
        plan = plan.with_kernels(lambda kernel: kernel.with_define("MAY_REASSOCIATE"))
    return with_edit(plan, variant.edit) if variant.edit else plan


def with_edit(plan: Plan, edit: Edit) -> Plan:
    return plan.with_kernels(functools.partial(_edited, edit))


def acting_switches(plan: Plan, variant: Variant, facts: DeviceFacts) -> list[str]:
    """Lists the switches of the plan's variant without which its path would have done other work."""
    path = path_of(plan)
    # A switch may act by choosing the config, so that stays open unless the tuner or the user fixed it.
    by_name = variant.config == replace(variant.wishes, path=plan.path)
    reopened = (isinstance(plan.config, TileConfig) or by_name) and not plan.tuned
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


def _plan_on(path: Path, problem: Problem, variant: Variant, facts: DeviceFacts) -> Plan:
    if reason := path.why_not(problem.weight_type, facts):
        raise UnsupportedError(f"{facts.name} cannot run {problem} on {path.name}: {reason}; try another type")
    plan = path.plan(problem, variant, facts)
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
