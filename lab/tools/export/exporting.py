"""Plans, checks and writes a bundle."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lab.errors import UnsupportedError
from lab.kernels.features import BASIC, FULL_SUBGROUPS
from lab.kernels.paths import path_of
from lab.kernels.planner import require_memory
from lab.plurals import listed
from lab.run.progress import Progress
from lab.run.session import Session
from lab.spec import DeviceFacts, Peer, Plan, Variant
from lab.store.bundles import Header, bundle_files, require_room_in, write_bundle
from lab.tools.export.checking import check_plans
from lab.tools.export.planning import plan_every
from lab.tools.export.racing import without_the_slower
from lab.tools.export.shapes import Shapes
from lab.version import __version__

_USED_WHERE_PRESENT = (*BASIC, *FULL_SUBGROUPS, "shaderInt64", "shaderFloat16", "maintenance4")
_NOT_TO_ENABLE = "subgroupArithmetic"  # a property, which the lab lists among the features


@dataclass(frozen=True)
class Export:
    shapes: Shapes
    max_n: int
    variant: Variant
    rival: Peer | None  # keeps the matmuls at which it is quicker
    folder: Path
    overwrite: bool


def run_export(session: Session, export: Export, progress: Progress) -> None:
    require_room_in(export.folder, export.overwrite)
    winners, facts = session.winners(), session.facts
    for shape in export.shapes.problems:
        require_memory(replace(shape, n=export.max_n), facts)
        winners.plan(replace(shape, n=export.max_n), export.variant)  # refuses now what would be refused last
    problems = [replace(shape, n=n) for shape in export.shapes.problems for n in range(1, export.max_n + 1)]
    if export.rival and not (problems := without_the_slower(session, problems, export.variant, export.rival, progress)):
        raise UnsupportedError(f"{export.rival.label} is quicker at every shape and n, so there is nothing to export")
    plans = plan_every(problems, export.shapes.settings, export.variant, winners, facts, progress)
    check_plans(session, plans, progress)
    files = bundle_files(header_for(export.shapes.name, export.max_n, plans, facts), plans)
    require_room_in(export.folder, export.overwrite)
    write_bundle(export.folder, files)


def header_for(name: str, max_n: int, plans: Sequence[Plan], facts: DeviceFacts) -> Header:
    paths = set(map(path_of, plans))
    needed = {*_USED_WHERE_PRESENT, *(feature for path in paths for feature in path.features)} - {_NOT_TO_ENABLE}
    quantises = any(plan.precision.quantises_b for plan in plans)
    return Header(
        made_for=name,
        lab=__version__,
        device=facts.name,
        driver=facts.driver,
        subgroup_size=str(facts.subgroup_size),
        features=" ".join(feature for feature in facts.features if feature in needed),
        lanes="; ".join(dict.fromkeys(_lanes_of(plan, facts) for plan in plans if path_of(plan).uses_lanes)) or "any",
        max_n=str(max_n),
        precision="f32 sums" + (", with B in q8_1" if quantises else ""),
        values=_values_needed(plans),
    )


def _lanes_of(plan: Plan, facts: DeviceFacts) -> str:
    lanes, kind = (facts.byte_lanes, "int8") if plan.precision.quantises_b else (facts.lanes, "f16")
    assert lanes
    return (
        f"{kind} {lanes.shape.m}x{lanes.shape.k}: {lanes.down} lanes down, {lanes.down_stride} apart, "
        f"and {lanes.across} across, {lanes.across_stride} apart, in runs of {lanes.run}"
    )


def _values_needed(plans: Sequence[Plan]) -> str:
    """The runner records work, and never sees a value. So it cannot scale them as `lab.matmul` does."""
    types = [plan.problem.type for plan in plans if plan.precision.rounds_a and plan.problem.weight_type.beyond_f16]
    ranged = ["each token of B"] if any(plan.precision.rounds_b for plan in plans) else []
    ranged += [f"each A in {listed(list(dict.fromkeys(types)))}"] if types else []
    if not ranged:
        return "Any in the normal range of f32."
    return (
        f"The largest magnitude in {' and in '.join(ranged)} must lie within f16's range, 6.1e-5 to 65504, or be 0. "
        "Above it the outputs are wrong, and usually infinite or NaN. Below it they lose precision."
    )
