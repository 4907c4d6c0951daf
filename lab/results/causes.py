"""Names the cause of a step in time, from the plans on its two sides."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lab.results.measurement import IMPORTED, Measurement, tile_text

UNEXPLAINED = "unexplained"
_USUAL_WIDTHS = {512: "a micro-batch", 128: "a column of tiles", 32: "a column of small tiles"}
_FOLLOWS_N = "COLUMNS"  # matvec has a pipeline for each n, and that alone is no change of plan


@dataclass(frozen=True)
class Cause:
    name: str
    detail: str
    slower: bool | None = None  # which way it moves the time; None if it can be either


def causes_of_step(left: Measurement, right: Measurement, slower: bool) -> list[Cause]:
    """The weightiest first, and never empty. A difference that pulls the other way explains nothing."""
    found = differences(left, right)
    if fitting := [cause for cause in found if cause.slower in (None, slower)]:
        return fitting
    if left.source == IMPORTED:
        return [Cause(UNEXPLAINED, "a log has no plan" + (usual_edge(left, right) if slower else ""))]
    if not (has_plan(left) and has_plan(right)):
        return [Cause(UNEXPLAINED, "there is no plan to compare")]
    if found:
        return [Cause(UNEXPLAINED, "the plans differ only in what would pull the other way")]
    if left.plan["path"] == "matvec":
        return [Cause(UNEXPLAINED, "the plans differ only in n, for which matvec is compiled anew")]
    return [Cause(UNEXPLAINED, "the plans do not differ")]


def usual_edge(left: Measurement, right: Measurement) -> str:
    """For a log: a hint, not a cause. Empty if no such edge lies between the two."""
    for width, what in _USUAL_WIDTHS.items():
        edge = -(-left.problem["n"] // width) * width
        if edge < right.problem["n"] <= left.problem["n"] + width // 2 and (width < 512 or "test" in left.problem):
            return f", but n passes {edge}, where {what} often ends"
    return ""


def has_plan(measurement: Measurement) -> bool:
    return bool(measurement.plan["passes"])


def differences(left: Measurement, right: Measurement) -> list[Cause]:
    old, new = left.plan, right.plan
    if old["path"] != new["path"]:
        return [Cause("change of path", f"{old['path']} gives way to {new['path']}")]
    found = list(_in_tiling(old["tiling"], new["tiling"])) if old["tiling"] and new["tiling"] else []
    found = found or list(_in_constants(old, new))
    if (before := old.get("submissions", 1)) != (after := new.get("submissions", 1)):
        found.append(Cause("change of cut", f"its submissions go from {before} to {after}", after > before))
    return found


def last_column_is_clamped(tiling: dict[str, Any]) -> bool:
    """Because it hangs over the end of B, whatever m and k do."""
    return bool(tiling["padded_n"] % tiling["tile"][1])


def _in_tiling(old: dict[str, Any], new: dict[str, Any]) -> Iterator[Cause]:
    if old["tile"] != new["tile"]:
        yield Cause("change of tile", f"the tile goes from {tile_text(old['tile'])} to {tile_text(new['tile'])}")
    elif new["columns"] > old["columns"]:
        idle = f", and {new['wasted_columns']} of the last one's {new['last_width']} tokens are padding"
        yield Cause(
            "new column of tiles",
            f"columns of tiles go {_from_to(old, new, 'columns')}" + idle * bool(new["wasted_columns"]),
            True,
        )
    elif new["last_width"] != old["last_width"]:
        yield Cause(
            "change of tile",
            f"the last column's width goes {_from_to(old, new, 'last_width')}",
            new["last_width"] > old["last_width"],
        )
    if old["splits"] != new["splits"]:
        yield Cause("change of split", f"the parts of K go {_from_to(old, new, 'splits')}")
    # Waves of different tiles are of different lengths, so their number says nothing.
    if old["waves"] and new["waves"] and (old["tile"], old["splits"]) == (new["tile"], new["splits"]):
        before, after = math.ceil(old["waves"]), math.ceil(new["waves"])
        if after > before:
            yield Cause("new wave", f"waves of workgroups go from {before} to {after}", True)
    if last_column_is_clamped(old) != last_column_is_clamped(new) and old["clamped"] != new["clamped"]:
        yield Cause(
            "bounds checks", f"tiles that check bounds go {_from_to(old, new, 'clamped')}", last_column_is_clamped(new)
        )


def _in_constants(old: dict[str, Any], new: dict[str, Any]) -> Iterator[Cause]:
    before, after = (next((step for step in plan["passes"] if step["name"] == "matmul"), None) for plan in (old, new))
    if not (before and after):
        return
    if before["shader"] != after["shader"]:
        yield Cause("change of kernel", f"{before['shader']} gives way to {after['shader']}")
    elif changed := [
        f"{name} goes from {before['constants'].get(name)} to {value}"
        for name, value in after["constants"].items()
        if name != _FOLLOWS_N and before["constants"].get(name) != value
    ]:
        yield Cause("change of kernel", ", ".join(changed))


def _from_to(old: dict[str, Any], new: dict[str, Any], name: str) -> str:
    return f"from {old[name]:,} to {new[name]:,}"
