"""What must be said wherever some records are shown."""

from collections.abc import Iterable

from lab.analysis.grouping import splits_of
from lab.plurals import counted
from lab.spec import Q8_1, Record


def drift_notice(records: Iterable[Record]) -> str | None:
    if not (moved := [record.drift for record in records if record.drifted]):
        return None
    return (
        f"the reference point's time moved by {max(moved, key=abs):+.0%} during the sweep, so steps of that size "
        "along a curve may be drift; variants within one run took turns, and their speed-ups still hold"
    )


def wrong_notice(records: Iterable[Record]) -> str | None:
    if not (wrong := [record for record in records if record.error]):
        return None
    first = wrong[0]
    return f"{len(wrong)} wrong and not timed; the first is {first.label} at {first.problem}: {first.error}"


def splits_notice(records: Iterable[Record]) -> str | None:
    if not (record := next((r for r in records if r.variant.split_k not in (None, splits_of(r))), None)):
        return None
    why = "its parts are equal multiples of 256" if record.plan.tiling else f"{record.plan.path} does not split it"
    parts = counted(splits_of(record), "part")
    return f"for {record.problem}, K ran in {parts} and not {record.variant.split_k}, since {why}"


def sums_notice(records: Iterable[Record]) -> str | None:
    overruled = (r.plan for r in records if r.plan.accumulate != r.variant.accumulate)
    plan = next(overruled, None)
    if plan and plan.quantises_b:
        return f"with B in {Q8_1}, {plan.path} always sums in {plan.accumulate}"
    return f"{plan.path} always sums in {plan.accumulate}; f16 sums need a path with tiles" if plan else None
