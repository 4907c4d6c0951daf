"""The conformance run's report, for a bug tracker."""

from collections.abc import Sequence

import pandas as pd

from lab.analysis.explanation import sharing_of_k
from lab.plurals import counted
from lab.spec.switches import name_switches
from lab.tools.check.order import Checked
from lab.tools.check.running import Outcome
from lab.tools.check.validated import Validated
from lab.views.tables import format_frame

TITLE = "# Vulkan matmul lab: conformance"
_LISTED, _LONGEST_LINE = 50, 600  # of each kind of fault, since a bug tracker limits a comment's length


def described(outcome: Outcome) -> str:
    plan, problem = outcome.plan, outcome.plan.problem
    parts = [f"{plan.precision.labelled(plan.path)} {problem}", name_switches(outcome.variant.switches, "after")]
    if problem.a_offset or problem.a_stride:
        parts.append(f"A's offset {problem.a_offset} and stride {problem.row_stride}")
    if plan.tiling:
        parts += [
            f"tile {plan.tiling.tile}",
            sharing_of_k(plan.tiling) if plan.tiling.streams else f"K in {plan.tiling.splits}",
        ]
    parts += [f"{plan.precision.sums} sums", plan.matmul.kernel.shader.file]
    return f"{', '.join(parts)}: {outcome.judgement.error}"


def wrong_cases(done: Validated) -> list[str]:
    return [described(outcome) for outcome in done.outcomes if outcome.judgement.error]


def verdict(checked: Checked, validated: bool) -> str:
    facts, done = checked.facts, checked.done
    words = f"{counted(len(done.outcomes), 'case')} on {facts.name} ({facts.driver}): {len(wrong_cases(done))} wrong"
    return words + (f", {len(done.messages)} validation messages" if validated else "")


def totals(outcomes: Sequence[Outcome], by: list[str]) -> pd.DataFrame:
    frame = pd.DataFrame(
        (
            o.plan.precision.labelled(o.plan.path),
            o.plan.problem.type,
            o.plan.precision.sums,
            bool(o.judgement.error),
            o.judgement.nmse,
        )
        for o in outcomes
    ).set_axis(["path", "type", "accumulate", "wrong", "nmse"], axis="columns")
    groups = frame.astype({"nmse": float}).groupby(by, sort=False, as_index=False)
    return groups.agg(cases=("wrong", "size"), wrong=("wrong", "sum"), nmse=("nmse", "max"))


def report(opening: list[str], done: Validated) -> str:
    types = f"types: {', '.join(dict.fromkeys(outcome.plan.problem.type for outcome in done.outcomes))}"
    by_path = totals(done.outcomes, ["path", "accumulate"]).sort_values("path", kind="stable")
    parts = [TITLE, _as_typed([*opening, types]), format_frame(by_path, "markdown")]
    if wrong := wrong_cases(done):
        failing = totals(done.outcomes, ["path", "type"]).query("wrong > 0")
        parts += ["## Wrong", format_frame(failing, "markdown"), _as_typed(_shortened(wrong))]
    if done.messages:
        parts += ["## Validation messages", _as_typed(_shortened(list(dict.fromkeys(done.messages))))]
    return "\n\n".join(parts) + "\n"


def _shortened(lines: list[str]) -> list[str]:
    more = [f"and {len(lines) - _LISTED} more"] if len(lines) > _LISTED else []
    return [" ".join(line.split())[:_LONGEST_LINE] for line in lines[:_LISTED]] + more


def _as_typed(lines: list[str]) -> str:
    """No text of a driver's can break out of an indented block, as it could of a fence."""
    return "\n".join(f"    {part}".rstrip() for line in lines for part in line.splitlines() or [""])
