"""The plans of a bundle: the lab's own choice for each problem, with the forms that only a graph has use for."""

from collections.abc import Sequence
from dataclasses import replace

from lab.analysis.grouping import grouped
from lab.kernels.passes import skip_pass
from lab.kernels.paths import PATHS, path_of
from lab.kernels.planner import make_plan
from lab.run.progress import Progress
from lab.spec import AUTO, DeviceFacts, Plan, Precision, Problem, Variant
from lab.spec.plan import FUSED
from lab.store.winners import Winners

_MOST_FUSED_WITH_EXPERTS = 8  # tokens. ggml fuses a plain matmul for one token only


def plan_every(
    problems: Sequence[Problem], variant: Variant, winners: Winners, facts: DeviceFacts, progress: Progress
) -> list[Plan]:
    plans = []
    for done, problem in enumerate(problems):
        progress.stage("Planning", done, len(problems))
        plans.append(plan := winners.plan(problem, variant))
        if problem.n <= (_MOST_FUSED_WITH_EXPERTS if problem.experts else 1):
            plans += map(with_fusion, _that_can_fuse(plan, variant, facts))
    return for_a_graph(plans, facts)


def for_a_graph(plans: Sequence[Plan], facts: DeviceFacts) -> list[Plan]:
    return [_zeroing_skipped(plan, facts) if plan.problem.experts else plan for plan in _sharing_b(plans)]


def _zeroing_skipped(plan: Plan, facts: DeviceFacts) -> Plan:
    """A host's id of -1 asks for a row of zeros."""
    if not plan.tiling:
        return plan.with_kernels(lambda kernel: kernel.with_define("ZEROES_SKIPPED"))
    after = plan.passes.index(plan.matmul) + 1
    skip = skip_pass(plan.matmul, plan.tiling.splits, facts)
    return replace(plan, passes=(*plan.passes[:after], skip, *plan.passes[after:]))


def _that_can_fuse(plan: Plan, variant: Variant, facts: DeviceFacts) -> list[Plan]:
    """Gives the plan itself, or the quickest that can where the path is open, or none."""
    if path_of(plan).can_fuse(plan.config):
        return [plan]
    problem = plan.problem
    paths = [path for path in PATHS.values() if path.takes(problem.n) and not path.obstacle(facts)]
    costs = {
        config: path.cycles(problem, config, facts) or 0
        for path in paths
        if variant.path == AUTO and path.is_offered(facts)
        for config in path.configs(problem, facts)
        if path.can_fuse(config)
    }
    best = sorted(costs, key=costs.__getitem__)[:1]
    return [make_plan(problem, replace(variant, config=config, precision=Precision()), facts) for config in best]


def with_fusion(plan: Plan) -> Plan:
    (step,) = plan.passes
    return replace(
        plan, passes=(replace(step, kernel=step.kernel.with_define("FUSED"), buffers=(*step.buffers, *FUSED)),)
    )


def _sharing_b(plans: Sequence[Plan]) -> list[Plan]:
    """Matmuls that may meet the same B give it as many rows as the one with the most padding."""

    def its_b(plan: Plan) -> tuple[int, int]:
        return plan.problem.b_rows, plan.problem.k

    def padded(plan: Plan) -> int:
        return plan.tiling.padded_n if plan.tiling else 0

    rows = {b: max(map(padded, alike)) for b, alike in grouped(plans, its_b).items()}
    return [path_of(plan).sharing_b(plan, rows[its_b(plan)]) for plan in plans]
