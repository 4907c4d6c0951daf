"""An argument that is one value, several, or text that lists them."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

from lab.errors import InputError, whole_number

_MAX_MEASUREMENTS = 100_000
_LEAST_IN_A_RANGE = 3
_RANGE = re.compile(r"(-?\d{1,18})(?:\s*[-–]\s*(\d{1,18})(?:\s*:\s*(\d{1,18}))?)?")


def parse_sizes(what: str, text: str) -> list[int]:
    """Numbers and inclusive ranges with an optional step: "1-16,120-136,512" or "16-512:16"."""
    sizes: list[int] = []
    for part in text.split(","):
        match = _RANGE.fullmatch(part.strip())
        if not match:
            raise InputError(f"{what}: cannot read {part.strip()!r}; write numbers and ranges, as in 1-8,16-256:16,257")
        first, last = whole_number(what, int(match[1])), int(match[2] or match[1])
        if last < first:
            raise InputError(f"{what}: the range {part.strip()} runs backwards; write {last}-{first}")
        span = range(first, last + 1, whole_number(f"the step of {what}", int(match[3] or 1)))
        require_short(what, len(sizes) + len(span))
        sizes += span
    return sizes


def sizes_text(sizes: Iterable[int]) -> str:
    """It is the inverse of `parse_sizes`."""
    ordered, parts, start = sorted(set(sizes)), [], 0
    while start < len(ordered):
        step, end = ordered[min(start + 1, len(ordered) - 1)] - ordered[start], start
        while end + 1 < len(ordered) and ordered[end + 1] - ordered[end] == step:
            end += 1
        if end - start + 1 < _LEAST_IN_A_RANGE:
            end = start
        span = f"{ordered[start]}-{ordered[end]}" + (f":{step}" if step > 1 else "")
        parts.append(span if end > start else str(ordered[start]))
        start = end + 1
    return ",".join(parts)


def several(what: str, value: Any) -> list[Any]:
    if isinstance(value, str):
        return value.split(",")
    if not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0:
        return [value]
    values = list(itertools.islice(value, _MAX_MEASUREMENTS + 1))
    if not values:
        raise InputError(f"{what} is empty; give at least one value")
    require_short(what, len(values))
    return values


def sizes_of(what: str, value: Any) -> list[int]:
    if isinstance(value, str):
        return sorted(set(parse_sizes(what, value)))
    return sorted({whole_number(what, size) for size in several(what, value)})


def require_short(what: str, count: int) -> None:
    if count > _MAX_MEASUREMENTS:
        raise InputError(f"{what} asks for over {_MAX_MEASUREMENTS:,} measurements; use a step, or several sweeps")
