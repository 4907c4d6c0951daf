"""Turns what a user asks of a sweep into problems and variants, refusing what is wrong on any device."""

import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from lab.errors import InputError, one_of, whole_number
from lab.files import as_path
from lab.kernels import matvec
from lab.kernels.planner import AUTO, GGML, path_name
from lab.kernels.problem import Problem
from lab.kernels.variant import BARE, PRESETS, TILED_PATHS, Tile, Variant, parse_optimizations
from lab.quants.types import weight_type
from lab.quants.weights import Weights

CACHE_MODES = ("warm", "cold")
_ABLATION = "ablation"
_NO_VARIANT = "none"  # as None, for the command line
_MAX_MEASUREMENTS = 100_000
_RANGE = re.compile(r"(-?\d{1,18})(?:\s*[-–]\s*(\d{1,18})(?:\s*:\s*(\d{1,18}))?)?")


@dataclass(frozen=True)
class Request:
    """Every variant is measured at every problem, in every cache mode."""

    problems: tuple[Problem, ...]
    variants: tuple[Variant, ...]
    caches: tuple[str, ...]
    weights: Weights | None = None  # A for every problem, in place of random blocks


def make_request(
    *,
    type: Any = None,
    m: Any = None,
    k: Any = None,
    n: Any,
    path: Any = "auto",
    variant: Any = None,
    accumulate: Any = "f32",
    cache: Any = "warm",
    tile: Any = None,
    ggml: Any = None,
    tuning: bool = True,
    weights: Weights | None = None,
) -> Request:
    """Each argument is one value or several."""
    type, m, k = _shape_of_a(weights, {"type": type, "m": m, "k": k})
    types, sizes = _several("type", type), [sizes_of(name, value) for name, value in (("m", m), ("k", k), ("n", n))]
    paths = [path_name(name) for name in _several("path", path)]
    names = [step for name in _several("variant", variant) for step in _spelled_out(name, types, paths, sizes[2])]
    ways = [names, _several("accumulate", accumulate), parse_tiles(tile)]
    caches = tuple(dict.fromkeys(one_of("cache mode", mode, CACHE_MODES) for mode in _several("cache", cache)))
    count = 1
    for values in (types, *sizes, paths, *ways, caches):
        count *= len(values)
    require_short("the sweep", count)
    problems = dict.fromkeys(Problem(t, m, n, k) for t, m, k, n in itertools.product(types, *sizes))
    if ggml is not None and GGML not in paths:
        raise InputError('a build of ggml is named, but the path is not ggml; add --path ggml or path="ggml"')
    if not isinstance(tuning, bool):
        raise InputError(f"tuning must be True or False, not {tuning!r}")
    variants = []
    for name in paths:
        own = [dataclasses.replace(make_variant(name, *way), tuning=tuning) for way in itertools.product(*ways)]
        variants += _builds(ggml) if name == GGML else own  # ggml has no switches, sums or tiles to choose
    labels = [{one.label for one in variants if (one.path == GGML) == of_ggml} for of_ggml in (True, False)]
    if taken := labels[0] & labels[1]:
        raise InputError(f"the label {min(taken)!r} is also one of the lab's own in this sweep; give the build another")
    return Request(tuple(problems), _numbered(variants), caches, weights)


def make_variant(path: str, name: str | None, accumulate: str, tile: Any) -> Variant:
    """With no name, every switch is on and the label is the path."""
    path = path_name(path)
    if isinstance(name, str) and name.strip().lower() == _NO_VARIANT:
        name = None
    optimizations = PRESETS["after"] if name is None else parse_optimizations(name)
    label = path if name is None else "".join(name.lower().split())
    return Variant(label, path, optimizations, accumulate, None if tile is None else _tile(tile), fastest=name is None)


def _shape_of_a(weights: Weights | None, given: dict[str, Any]) -> tuple[Any, ...]:
    named = [name for name, value in given.items() if value is not None]
    if weights is None:
        if missing := [name for name in given if name not in named]:
            raise InputError(
                f"the sweep lacks {', '.join(missing)}; give type, m and k, or else the weights themselves"
            )
        return tuple(given.values())
    if not isinstance(weights, Weights):
        raise InputError(f"the weights must be a lab.Weights, not {type(weights).__name__}; try Weights.from_gguf")
    if named:
        raise InputError(f"the weights have their own type, m and k; leave out {', '.join(named)}")
    return weights.type, weights.m, weights.k


def _spelled_out(name: Any, types: list[str], paths: list[str], ns: list[int]) -> list[Any]:
    """An ablation starts with no switch, and adds one at a time of those that can act in this sweep."""
    if not (isinstance(name, str) and name.strip().lower() == _ABLATION):
        return [name]
    kinds, auto = [weight_type(type) for type in types], AUTO in paths
    tiled = any(path in TILED_PATHS for path in paths) or (auto and ns[-1] > matvec.MAX_N)
    few_tokens = "matvec" in paths or (auto and ns[0] <= matvec.MAX_N)
    steps = {
        "pair_decode": tiled and any(kind.has_pair_decode for kind in kinds),
        "pad_n": tiled,
        "narrow_tiles": tiled,
        "paired_loads": few_tokens and any(kind.name == "f32" for kind in kinds),
    }
    added = (f"+{switch}" for switch, can_act in steps.items() if can_act)
    return [BARE] * tiled + list(itertools.accumulate(added, initial="before"))


def _builds(ggml: Any) -> list[Variant]:
    """One folder, several, or a mapping from labels to folders."""
    if isinstance(ggml, Mapping):
        builds = list(ggml.items())
    else:
        sources = [ggml] if isinstance(ggml, str) else _several("ggml", ggml)  # a folder's name may hold a comma
        builds = [(GGML, source) for source in sources]
    if not builds or not all(isinstance(label, str) and label.strip() and source != "" for label, source in builds):
        raise InputError("each build of ggml needs a label and a folder, and neither may be empty")
    return [Variant(label, GGML, ggml=None if source is None else str(as_path(source))) for label, source in builds]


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


def _several(what: str, value: Any) -> list[Any]:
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
        alike = dataclasses.replace(variant, ggml=None)  # two builds must not share a label
        seen[alike] += 1
        label = variant.label + f" ({seen[alike]})" * (seen[alike] > 1)
        numbered.append(Variant(**{**vars(variant), "label": label}))
    return tuple(numbered)


def require_short(what: str, count: int) -> None:
    if count > _MAX_MEASUREMENTS:
        raise InputError(f"{what} asks for over {_MAX_MEASUREMENTS:,} measurements; use a step, or several sweeps")
