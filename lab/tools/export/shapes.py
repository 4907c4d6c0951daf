"""The shapes of a bundle, from a model or from a user's list."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lab.analysis.prompts import Prompts
from lab.errors import InputError, UnsupportedError, one_of, shown
from lab.plurals import counted, listed
from lab.quants.models import load_model
from lab.spec import Problem
from lab.spec.stacks import SEPARATE, SHARED
from lab.store.bundles import as_exported
from lab.tools.export.settings import Setting, settings_in
from lab.tools.stacks import parse_stacks
from lab.tools.values import several, sizes_of

MOST_SHAPES = 256
_PARTS = ("type", "m", "k", "experts", "b_rows")
_EXAMPLES = '("q4_K", 4096, 14336), ("q4_K", 768, 2048, (128, 8)) or {"type": "q6_K", "m": [1024, 4096], "k": 4096}'


@dataclass(frozen=True)
class Shapes:
    name: str
    problems: Sequence[Problem]  # each for one token
    notes: Sequence[str] = ()
    settings: Mapping[Problem, Setting] = field(default_factory=dict)


def shapes_of(source: Any) -> Shapes:
    if isinstance(source, str | os.PathLike):
        return _of_a_model(source)
    alone = isinstance(source, Mapping) or (isinstance(source, tuple | list) and source and isinstance(source[0], str))
    every = (
        problem for one in ([source] if alone else several("the list of shapes", source)) for problem in _each(one)
    )
    problems = _distinct(every)
    return Shapes(counted(len(problems), "shape"), problems)


def _of_a_model(source: object) -> Shapes:
    model = load_model(source)
    if not (own := [one for one in model.matmuls if not one.heads]):
        raise UnsupportedError(f"every matmul of {model.name} has heads, which a bundle does not take")
    heads = list(dict.fromkeys(one.tensor for one in model.matmuls if one.heads))
    notes = [f"Left to the host, since they have heads: {listed(heads)}."] if heads else []
    notes += [note.replace("Not counted", "Left to the host") for note in model.not_counted]
    return Shapes(model.name, _distinct(Prompts(model, ()).problem(one, 1) for one in own), notes, settings_in(model))


def _each(shape: Any) -> Iterator[Problem]:
    if isinstance(shape, tuple | list) and len(shape) <= len(_PARTS):
        shape = dict(zip(_PARTS, shape, strict=False))
    if not isinstance(shape, Mapping):
        raise InputError(f"{shown(shape)} is no shape; name a model, or list shapes such as {_EXAMPLES}")
    parts = {one_of("part of a shape", name, _PARTS): value for name, value in shape.items() if value is not None}
    if missing := [name for name in _PARTS[:3] if name not in parts]:
        raise InputError(f"a shape needs its {missing[0]}, as in {_EXAMPLES}")
    stacks = parse_stacks(
        parts.get("experts"), None, parts.get("b_rows", [SHARED, SEPARATE] if "experts" in parts else None)
    )
    axes = several("type", parts["type"]), sizes_of("m", parts["m"]), sizes_of("k", parts["k"]), stacks.forms
    return (Problem(type, m, 1, k).with_stack(stack) for type, m, k, stack in itertools.product(*axes))


def _distinct(problems: Iterable[Problem]) -> list[Problem]:
    found: dict[Problem, None] = {}
    for problem in problems:
        found[as_exported(problem.checked())] = None
        if len(found) > MOST_SHAPES:
            raise InputError(f"a bundle takes up to {MOST_SHAPES} shapes; leave some out")
    return list(found)
