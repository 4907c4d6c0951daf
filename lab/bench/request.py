"""Turns what a user asks of a sweep into problems and variants, refusing what is wrong on any device."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from lab.errors import InputError, one_of, whole_number
from lab.kernels.planner import path_name
from lab.kernels.problem import Problem
from lab.kernels.variant import PRESETS, Tile, Variant, parse_optimizations

CACHE_MODES = ("warm", "cold")
MAX_MEASUREMENTS = 100_000
_RANGE = re.compile(r"(-?\d{1,18})(?:\s*[-–]\s*(\d{1,18})(?:\s*:\s*(\d{1,18}))?)?")


@dataclass(frozen=True)
class Request:
    """Every variant is measured at every problem, in every cache mode."""

    problems: tuple[Problem, ...]
    variants: tuple[Variant, ...]
    caches: tuple[str, ...]


def make_request(
    *,
    type: Any,
    m: Any,
    k: Any,
    n: Any,
    path: Any = "auto",
    variant: Any = None,
    accumulate: Any = "f32",
    cache: Any = "warm",
    tile: Any = None,
) -> Request:
    """Each argument is one value or several."""
    types, sizes = _several("type", type), [_sizes(name, value) for name, value in (("m", m), ("k", k), ("n", n))]
    ways = [_several("path", path), _several("variant", variant), _several("accumulate", accumulate), parse_tiles(tile)]
    caches = tuple(dict.fromkeys(one_of("cache mode", mode, CACHE_MODES) for mode in _several("cache", cache)))
    count = 1
    for values in (types, *sizes, *ways, caches):
        count *= len(values)
    _require_short("the sweep", count)
    problems = dict.fromkeys(Problem(t, m, n, k) for t, m, k, n in itertools.product(types, *sizes))
    return Request(tuple(problems), _numbered([make_variant(*way) for way in itertools.product(*ways)]), caches)


def make_variant(path: str, name: str | None, accumulate: str, tile: Any) -> Variant:
    """With no name, every switch is on and the label is the path."""
    path = path_name(path)
    optimizations = PRESETS["after"] if name is None else parse_optimizations(name)
    label = path if name is None else "".join(name.lower().split())
    return Variant(label, path, optimizations, accumulate, None if tile is None else _tile(tile))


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
        _require_short(what, len(sizes) + len(span))
        sizes += span
    return sizes


def _several(what: str, value: Any) -> list[Any]:
    if isinstance(value, str):
        return value.split(",")
    if not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0:
        return [value]
    values = list(itertools.islice(value, MAX_MEASUREMENTS + 1))
    if not values:
        raise InputError(f"{what} is empty; give at least one value")
    _require_short(what, len(values))
    return values


def _sizes(what: str, value: Any) -> list[int]:
    if isinstance(value, str):
        return sorted(set(parse_sizes(what, value)))
    return sorted({whole_number(what, size) for size in _several(what, value)})


def parse_tiles(value: Any) -> list[Tile | None]:
    values = _several("tile", value)
    is_one_tile = all(item is not None and not isinstance(item, Iterable) for item in values)
    return [None if one is None else _tile(one) for one in ([value] if is_one_tile else values)]


def _tile(value: Any) -> Tile:
    if isinstance(value, str) and re.fullmatch(r"\d{1,9}([x×]\d{1,9}){2}", value.strip()):
        value = [int(side) for side in re.split("[x×]", value)]
    if isinstance(value, str) or not isinstance(value, Iterable) or len(sides := list(value)) != 3:
        raise InputError(f"a tile is three numbers, as in (128, 128, 64) or 128x128x64, not {value!r}")
    return Tile(*(whole_number("a tile's side", side) for side in sides))


def _numbered(variants: list[Variant]) -> tuple[Variant, ...]:
    """A variant given twice is measured twice, which shows the noise. The second is labelled "after (2)"."""
    seen = Counter[Variant]()
    numbered = []
    for variant in variants:
        seen[variant] += 1
        label = variant.label + f" ({seen[variant]})" * (seen[variant] > 1)
        numbered.append(Variant(**{**vars(variant), "label": label}))
    return tuple(numbered)


def _require_short(what: str, count: int) -> None:
    if count > MAX_MEASUREMENTS:
        raise InputError(f"{what} asks for over {MAX_MEASUREMENTS:,} measurements; use a step, or several sweeps")
