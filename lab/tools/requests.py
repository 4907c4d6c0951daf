"""Turns what a user asks of a sweep into a Request, refusing what is wrong on any device."""

import hashlib
import itertools
import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lab.analysis.axes import AXES
from lab.errors import InputError, LabWarning, one_of, whole_number, yes_or_no
from lab.kernels.paths import PATHS
from lab.kernels.planner import activations_of, fixed_order, path_name, require_activations
from lab.quants.types import known_type, weight_type
from lab.quants.weights import Weights
from lab.spec import Experts, Heads, Peer, Precision, Problem, Request, Tile, TileConfig, Variant
from lab.spec.forms import Layout
from lab.spec.precision import ACCUMULATORS, ACTIVATIONS, HALVES
from lab.spec.request import CACHE_MODES
from lab.spec.switches import BARE, PRESETS, SWITCHES, parse_switches
from lab.spec.variant import AUTO, GGML, Chooser, Side
from lab.tools.peers import make_peers, parse_forms
from lab.tools.stacks import parse_stacks
from lab.tools.values import require_short, several, sizes_of

_ABLATION = "ablation"
_NO_VARIANT = "none"  # as None, for the command line
_MAX_SPLITS = 4096
COMPILE_ROUNDS, _BUILD_ROUNDS = 5, 3

AskForLayouts = Callable[[Sequence[Peer], Sequence[str]], dict[str, Layout]]  # of types that the lab lacks


def make_request(
    *,
    type: Any = None,
    m: Any = None,
    k: Any = None,
    n: Any,
    weights: Weights | None = None,
    experts: Any = None,
    routing: Any = None,
    b_rows: Any = None,
    heads: Any = None,
    b_type: Any = None,
    fused: Any = None,
    ask_ggml: AskForLayouts | None = None,
    **ways: Any,
) -> Request:
    """Each argument is one value or several. `ways` are those of `request_for`."""
    type, m, k = _shape_of_a(weights, {"type": type, "m": m, "k": k})
    stacks = parse_stacks(experts, routing, b_rows, heads)
    types, layouts = several("type", type), dict[str, Layout]()
    if ask_ggml and (unknown := [name for name in types if isinstance(name, str) and not known_type(name)]):
        ways = {name: list(value) if isinstance(value, Iterator) else value for name, value in ways.items()}
        if (sides := request_for([], **ways)).peers and not sides.variants:
            layouts = ask_ggml(sides.peers, unknown)
    axes = [types, stacks.forms, parse_forms(b_type, fused)]
    axes += [sizes_of("m", m), sizes_of("k", k), sizes_of("n", n)]
    require_short("the sweep", math.prod(map(len, axes)))
    problems = dict.fromkeys(
        Problem(type, m, n, k, form=form, layout=layouts.get(type) if layouts else None).with_stack(stack).checked()
        for type, stack, form, m, k, n in itertools.product(*axes)
    )
    request = request_for(list(problems), **ways)
    if stacks.ids is not None:
        if (longest := max(problem.n for problem in problems)) > len(stacks.ids):
            raise InputError(f"n={longest} needs ids for as many tokens, and the routing has {len(stacks.ids):,}")
        request = replace(request, ids=tuple(map(tuple, stacks.ids.tolist())))
    if weights is None:
        return request
    _require_same_stack(weights, stacks.forms)
    digest = hashlib.sha256(np.ascontiguousarray(weights.blocks).data).hexdigest()
    return replace(request, weights=weights, fingerprint=f"{weights.name or 'given weights'} {digest[:12]}")


def request_for(
    problems: Sequence[Problem],
    *,
    path: Any = AUTO,
    variant: Any = None,
    accumulate: Any = "f32",
    cache: Any = "warm",
    tile: Any = None,
    ggml: Any = None,
    backend: Any = None,
    tuning: bool = True,
    refine: bool = False,
    splits: Any = None,
    along: str | None = None,
    build_times: bool = False,
    activations: Any = None,
    env: Any = None,
    prec: Any = None,
) -> Request:
    paths = [path_name(name) for name in several("path", path)]
    names = [step for name in several("variant", variant) for step in _spelled_out(name, problems, paths)]
    ways = [names, several("accumulate", accumulate), parse_tiles(tile), parse_splits(splits)]
    caches = tuple(dict.fromkeys(one_of("cache mode", mode, CACHE_MODES) for mode in several("cache", cache)))
    kinds = [] if activations is None else list(map(parse_activations, several("activations", activations)))
    require_short("the sweep", math.prod(map(len, [problems, paths, *ways, caches, kinds or [None]])))
    of_ggml = {"build": ggml, "backend": backend, "switch": env, "precision": prec}
    if (named := [name for name, value in of_ggml.items() if value is not None]) and GGML not in paths:
        raise InputError(f'a {named[0]} of ggml is named, but the path is not ggml; add --path ggml or path="ggml"')
    tuning, refine = yes_or_no("tuning", tuning), yes_or_no("refine", refine)
    sides: list[Variant | Peer] = []
    for name in paths:
        own = [
            make_variant(name, step, sums, one, tuning, parts, kind)
            for kind, step, sums, one, parts in itertools.product(_activations_for(name, kinds), *ways)
        ]
        if any(one.precision.sums == Precision.sums for one in own):  # integers would only repeat those sums
            own = [one for one in own if one.precision.sums == Precision.sums or not one.precision.quantises_b]
        sides += make_peers(ggml, backend, env, prec) if name == GGML else own
    if GGML in paths:
        # Beside the lab's own paths, variants and tiles are plainly theirs. Sums could be taken for ggml's too.
        alone, sums = set(paths) == {GGML}, {one.precision.sums for one in own}
        asked = {
            "accumulate": sums != {Precision.sums},
            "variant": alone and any(names),
            "tile": alone and any(ways[2]),
        }
        asked["splits"] = alone and any(ways[3])
        asked["activations"] = alone and bool(set(kinds) - {HALVES})
        warn_of_ggmls_own_choice([name for name, given in asked.items() if given])
    if along is not None and not refine:
        raise InputError("along names the axis to refine; add refine=True or --refine, or leave it out")
    along = None if along is None else one_of("axis", along, AXES)
    rounds = (COMPILE_ROUNDS, _BUILD_ROUNDS) if yes_or_no("build_times", build_times) else (0, 0)
    request = Request(tuple(problems), numbered(sides), caches, None, None, refine, along, *rounds)
    if taken := {side.label for side in request.peers} & {side.label for side in request.variants}:
        raise InputError(f"the label {min(taken)!r} is also one of the lab's own in this sweep; give the build another")
    require_short("the sweep", len(request))
    return request


def warn_of_ggmls_own_choice(arguments: Sequence[str]) -> None:
    if arguments:
        ignored = (
            f"ggml chooses its own sums, switches and tiles, so it runs once and ignores {' and '.join(arguments)}"
        )
        warnings.warn(ignored, LabWarning, stacklevel=5)


def make_variant(
    path: str,
    name: str | None,
    accumulate: str,
    tile: Any,
    tuning: bool = True,
    splits: int | None = None,
    activations: str | None = None,
) -> Variant:
    """With no name, it has the switches of `after`, `auto` takes the fastest code, and the label is the path."""
    config = TileConfig(path_name(path), None if tile is None else _tile(tile), splits)
    (kind,) = _activations_for(config.path, [] if activations is None else [parse_activations(activations)])
    precision = Precision(one_of("accumulator type", accumulate, ACCUMULATORS), activations=kind)
    if name is None or _is_word(name, _NO_VARIANT):
        chooser = Chooser.TUNING if tuning else Chooser.COST_MODEL
        return Variant(precision.labelled(config.path), config, precision=precision, chooser=chooser)
    switches = parse_switches(name)
    return Variant(precision.labelled("".join(name.lower().split())), config, switches, precision)


def parse_types(value: Any) -> list[str]:
    return list(dict.fromkeys(weight_type(name).name for name in several("type", value)))


def parse_activations(name: Any) -> str:
    return one_of("format of the activations", name, ACTIVATIONS)


def _activations_for(path: str, asked: Sequence[str]) -> list[str]:
    """Gives those of them that the path takes, or if none were asked for, its usual ones."""
    if path == GGML:
        return [HALVES]
    if not asked:
        return activations_of(path)[:1]
    require_activations(path, asked)
    return [kind for kind in asked if kind in activations_of(path)]


def _is_word(given: object, word: str) -> bool:
    return isinstance(given, str) and given.strip().lower() == word


def _shape_of_a(weights: Weights | None, given: dict[str, Any]) -> tuple[Any, ...]:
    named = [name for name, value in given.items() if value is not None]
    if weights is None:
        if missing := ", ".join(name for name in given if name not in named):
            raise InputError(f"the sweep lacks {missing}; give type, m and k, or else the weights themselves")
        return tuple(given.values())
    if not isinstance(weights, Weights):
        raise InputError(f"the weights must be a lab.Weights, not {type(weights).__name__}; try Weights.from_gguf")
    if named:
        raise InputError(f"the weights have their own type, m and k; leave out {', '.join(named)}")
    return weights.type, weights.m, weights.k


def _require_same_stack(weights: Weights, stacks: Iterable[Experts | Heads | None]) -> None:
    count = weights.matrices
    for stack in stacks:
        if count and not stack:
            uses = f"experts=({count}, 1) or heads=({count}, 1)"
            raise InputError(f"the weights are {count} matrices; say how they are used, as in {uses}")
        if stack and stack.count != (count or 1):
            raise InputError(f"{stack} needs {stack.count} matrices of A, and the weights have {count or 1}")


def _spelled_out(name: Any, problems: Sequence[Problem], paths: Sequence[str]) -> list[Any]:
    """An ablation starts with no switch, and adds one at a time of those in `after` that can act in this sweep."""
    if not _is_word(name, _ABLATION):
        return [name]
    reached = [PATHS[path] for path in paths if path in PATHS]
    for n in {problem.n for problem in problems} if AUTO in paths else ():
        reached.append(next(path for path in fixed_order() if path.takes(n)))
    kinds, read = {problem.weight_type for problem in problems}, {name for path in reached for name in path.switches}
    can_act = [name for name, switch in SWITCHES.items() if name in read and any(map(switch.suits, kinds))]
    added = (f"+{name}" for name in can_act if name in PRESETS["after"] - PRESETS["before"])
    steps = list(itertools.accumulate(added, initial="before"))
    return [BARE, *steps] if PRESETS["before"].intersection(can_act) else steps


def parse_tiles(value: Any) -> list[Tile | None]:
    values = several("tile", value)
    is_one_tile = all(item is not None and not isinstance(item, Iterable) for item in values)
    return [None if one is None or _is_word(one, AUTO) else _tile(one) for one in ([value] if is_one_tile else values)]


def parse_splits(value: Any) -> list[int | None]:
    """None, or "auto", leaves the choice to the planner."""
    splits: list[int | None] = []
    for one in several("splits", value):
        splits += [None] if one is None or _is_word(one, AUTO) else sizes_of("splits", one)
    if (most := max(filter(None, splits), default=0)) > _MAX_SPLITS:
        raise InputError(f"K can be split at most {_MAX_SPLITS:,} ways, not {most:,}")
    return splits


def _tile(value: Any) -> Tile:
    if isinstance(value, str) and re.fullmatch(r"\d{1,9}([x×]\d{1,9}){2}", value.strip()):
        value = [int(side) for side in re.split("[x×]", value)]
    if isinstance(value, str) or not isinstance(value, Iterable) or len(sides := list(value)) != 3:
        raise InputError(f"a tile is three numbers, as in (128, 128, 64) or 128x128x64, not {value!r}")
    return Tile(*(whole_number("a tile's side", side) for side in sides))


def numbered(sides: Sequence[Variant | Peer]) -> tuple[Side, ...]:
    """A side that is given twice is measured twice, which shows the noise. The second is labelled "after (2)"."""
    seen, numbered = Counter[Side](), []
    for side in sides:
        alike = Peer(side.label) if isinstance(side, Peer) else side  # two builds must not share a label
        seen[alike] += 1
        numbered.append(replace(side, label=f"{side.label} ({seen[alike]})") if seen[alike] > 1 else side)
    return tuple(numbered)
