"""The plans of a bundle: the lab's own choice for each problem, with the forms that only a graph has use for."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from lab.analysis.grouping import grouped
from lab.errors import UnsupportedError
from lab.kernels.passes import skip_pass
from lab.kernels.paths import PATHS, path_of
from lab.kernels.planner import make_plan
from lab.run.progress import Progress
from lab.spec import AUTO, Config, DeviceFacts, Plan, Precision, Problem, Variant
from lab.spec.plan import FUSED, GATE, GATE_A, REDUCE
from lab.store.winners import Winners
from lab.tools.export.settings import Setting

_MOST_FUSED_WITH_EXPERTS = 8  # tokens. ggml itself fuses a plain matmul for one token only


def plan_every(
    problems: Sequence[Problem],
    settings: Mapping[Problem, Setting],
    variant: Variant,
    winners: Winners,
    facts: DeviceFacts,
    progress: Progress,
) -> list[Plan]:
    plans, plan_for = [], functools.cache(lambda problem: winners.plan(problem, variant))
    for done, problem in enumerate(problems):
        progress.stage("Planning", done, len(problems))
        setting = settings.get(replace(problem, n=1), Setting())
        plans += [plan := plan_for(problem), *_with_its_neighbours(plan, setting, variant, facts)]
        with contextlib.suppress(UnsupportedError):  # as one matrix, they may be too large
            plans += _sharing_its_b(plan, setting, plan_for, facts)
    return for_a_graph(plans, facts)


def for_a_graph(plans: Sequence[Plan], facts: DeviceFacts) -> list[Plan]:
    return [_zeroing_skipped(plan, facts) if plan.problem.experts else plan for plan in _sharing_b(plans)]


def with_fusion(plan: Plan) -> Plan:
    *earlier, last = plan.passes
    return replace(plan, passes=(*earlier, last.also_reading(FUSED, "FUSED")))


def with_a_gate(plan: Plan) -> Plan:
    passes = (step.also_reading((GATE,), "GATED") if "b" in step.buffers else step for step in plan.passes)
    return replace(plan, passes=tuple(passes))


def as_a_pair(both: Plan) -> Plan:
    """Half of its rows become a gate's."""
    passes = (step.also_reading((GATE_A,), "PAIRED") if step is both.matmul else step for step in both.passes)
    return replace(both, problem=replace(both.problem, m=both.problem.m // 2), passes=tuple(passes))


def _with_its_neighbours(plan: Plan, setting: Setting, variant: Variant, facts: DeviceFacts) -> Iterator[Plan]:
    """Gives the forms that also do what comes before it or after it."""
    problem = plan.problem
    if hosts_fuse := problem.n <= (_MOST_FUSED_WITH_EXPERTS if problem.experts else 1):
        yield from map(with_fusion, _that_can_fuse(plan, variant, facts))
    elif setting.is_added_to and _can_fuse(plan):
        yield with_fusion(plan)
    if setting.is_gated and not (problem.experts and hosts_fuse) and path_of(plan).can_gate(plan.config):
        yield with_a_gate(with_fusion(plan) if setting.is_added_to and _can_fuse(plan) else plan)


def _sharing_its_b(plan: Plan, setting: Setting, plan_for: Callable[[Problem], Plan], facts: DeviceFacts) -> list[Plan]:
    """Alone, a matmul splits K or narrows its tiles until it fills the device. With others, it need not."""
    if not setting.joint:
        return []
    pair = _paired(plan_for(replace(plan.problem, m=2 * plan.problem.m)), facts) if setting.is_paired else None
    chosen = pair or _in_company(plan, plan_for(replace(setting.joint, n=plan.problem.n)), facts) or plan
    normed = path_of(chosen).with_a_norm(replace(chosen, is_for_company=False), facts)
    return [one for one in (chosen, normed) if one and one is not plan]


def _paired(both: Plan, facts: DeviceFacts) -> Plan | None:
    config = path_of(both).for_a_pair(both, facts)
    return as_a_pair(_configured(both, config, facts)) if config else None


def _in_company(plan: Plan, joint: Plan, facts: DeviceFacts) -> Plan | None:
    config = path_of(joint).share_of(joint, plan.problem, facts)
    if not config or config == plan.config or joint.precision != plan.precision:
        return None
    return replace(_configured(plan, config, facts), is_for_company=True)


def _configured(plan: Plan, config: Config, facts: DeviceFacts) -> Plan:
    return make_plan(plan.problem, Variant(AUTO, config, precision=plan.precision), facts)


def _can_fuse(plan: Plan) -> bool:
    if plan.passes[-1].name == REDUCE:
        return not plan.problem.stack
    return path_of(plan).can_fuse(plan.problem, plan.config)


def _that_can_fuse(plan: Plan, variant: Variant, facts: DeviceFacts) -> list[Plan]:
    """Gives the plan itself, or the quickest that can where the path is open, or none."""
    if _can_fuse(plan):
        return [plan]
    problem = plan.problem
    paths = [path for path in PATHS.values() if path.takes(problem.n) and not path.obstacle(facts)]
    costs = {
        config: path.cycles(problem, config, facts) or 0
        for path in paths
        if variant.path == AUTO and path.is_offered(facts)
        for config in path.configs(problem, facts)
        if path.can_fuse(problem, config)
    }
    best = sorted(costs, key=costs.__getitem__)[:1]
    return [make_plan(problem, replace(variant, config=config, precision=Precision()), facts) for config in best]


def _zeroing_skipped(plan: Plan, facts: DeviceFacts) -> Plan:
    """A host's id of -1 asks for a row of zeros."""
    if not plan.tiling:
        return plan.with_kernels(lambda kernel: kernel.with_define("ZEROES_SKIPPED"))
    after = plan.passes.index(plan.matmul) + 1
    skip = skip_pass(plan.matmul, plan.tiling.splits, facts)
    return replace(plan, passes=(*plan.passes[:after], skip, *plan.passes[after:]))


def _sharing_b(plans: Sequence[Plan]) -> list[Plan]:
    """Matmuls that may meet the same B give it as many rows as the one with the most padding."""

    def its_b(plan: Plan) -> tuple[int, int]:
        return plan.problem.b_rows, plan.problem.k

    def padded(plan: Plan) -> int:
        return plan.tiling.padded_n if plan.tiling else 0

    rows = {b: max(map(padded, alike)) for b, alike in grouped(plans, its_b).items()}
    return [path_of(plan).sharing_b(plan, rows[its_b(plan)]) for plan in plans]
