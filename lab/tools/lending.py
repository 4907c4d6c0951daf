"""A Request as a file that someone else runs on their card. docs/devices.md describes the format.

It comes from a stranger, so it has no place for a shader, a folder, or any variable but ggml's own switches.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np

from lab.analysis.axes import AXES
from lab.errors import FileError, InputError, one_of
from lab.files import SizeLimit, decode_text, file_errors, require_ending, require_new_or_own, write_atomically
from lab.kernels.planner import path_name
from lab.run.checkouts.checkout import Checkout
from lab.run.ggml.builds import BACKENDS, CONDA_FORGE
from lab.spec import ACCUMULATORS, CACHE_MODES, GGML, Chooser, Peer, Precision, Problem, Request, Variant
from lab.spec.routing import name_of
from lab.spec.stacks import SKEWED, UNIFORM
from lab.spec.variant import Positive, Side, Tile, TileConfig, switches_text
from lab.tools.peers import parse_switches
from lab.tools.requests import parse_activations
from lab.tools.values import require_short

_FORMAT, _START = 1, b'{\n "request_format":'
_LIMIT = SizeLimit(64 * 2**20, "a request", "ask for fewer cases")

_Rounds = Annotated[int, msgspec.Meta(ge=0, le=10)]
_Id = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_Label = Annotated[str, msgspec.Meta(min_length=1)]


class _Strict(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class _Own(_Strict, tag="lab", tag_field="kernels"):
    label: _Label
    path: str
    switches: list[str]
    accumulate: str
    activations: str
    chooser: Chooser
    tile: Tile | None = None
    splits: Positive | None = None


class _Ggml(_Strict, tag=GGML, tag_field="kernels"):
    """With no commit and no source, it is the build that the lender has at hand."""

    label: _Label
    backend: str
    commit: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{40,64}\Z")] | None = None
    source: Literal["conda-forge"] | None = None
    env: str | None = None
    f32_sums: bool = False


class _Versioned(msgspec.Struct):
    request_format: int


class _Saved(_Strict):
    request_format: int
    sides: Annotated[list[_Own | _Ggml], msgspec.Meta(min_length=1)]
    caches: Annotated[list[str], msgspec.Meta(min_length=1)]
    problems: Annotated[list[Problem], msgspec.Meta(min_length=1)]
    refine: bool = False
    along: str | None = None
    compile_rounds: _Rounds = 0
    build_rounds: _Rounds = 0
    ids: tuple[tuple[_Id, ...], ...] | None = None


def write_request(path: Path, request: Request) -> None:
    if request.weights is not None:
        raise InputError("a request cannot hold your weights; give their type, m and k")
    how = request.refine, request.along, request.compile_rounds, request.build_rounds, request.ids
    saved = _Saved(_FORMAT, list(map(_saved_side, request.sides)), list(request.caches), list(request.problems), *how)
    fields = msgspec.to_builtins(saved)
    fields["problems"] = [{name: value for name, value in one.items() if value} for one in fields["problems"]]
    _LIMIT.require(len(text := msgspec.json.format(msgspec.json.encode(fields), indent=1) + b"\n"), path)
    require_ending(path, "JSON", ".json", ".txt")
    require_new_or_own(path, _START, "an earlier request")
    with file_errors("write", path):
        write_atomically(path, text)


def read_request(path: Path, checkout_at: Callable[[str], Checkout]) -> Request:
    """`checkout_at` gives the lender's own tree at a commit."""
    text = decode_text(_LIMIT.read(path))
    try:
        if (version := msgspec.json.decode(text, type=_Versioned).request_format) > _FORMAT:
            raise FileError(f"{path} has format {version}, and this lab reads up to {_FORMAT}; upgrade the lab")
        saved = msgspec.json.decode(text, type=_Saved, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise FileError(
            f"{path} is not a whole request: {error}; make one with matmul-lab run --save-request"
        ) from None
    require_short(str(path), len(saved.problems) * len(saved.sides) * len(saved.caches))
    problems = tuple(dict.fromkeys(_runnable(problem, saved.ids) for problem in saved.problems))
    caches = tuple(dict.fromkeys(one_of("cache mode", mode, CACHE_MODES) for mode in saved.caches))
    sides = tuple(dict.fromkeys(_side(side, checkout_at) for side in saved.sides))
    along = saved.along and one_of("axis", saved.along, AXES)
    return Request(
        problems, sides, caches, None, None, saved.refine, along, saved.compile_rounds, saved.build_rounds, saved.ids
    )


def _saved_side(side: Side) -> _Own | _Ggml:
    if isinstance(side, Variant):
        asked = side.precision.sums, side.precision.activations, side.chooser, side.wishes.tile, side.wishes.split_k
        return _Own(side.label, side.path, sorted(side.switches), *asked)
    assert isinstance(side, Peer)
    if side.kernels or side.source not in (None, CONDA_FORGE) or (side.tree and not side.tree.commit):
        remedy = f"name a commit that others can fetch, as in TREE@REF, or else {CONDA_FORGE}"
        raise InputError(f"only this machine has the build {side.label!r}; {remedy}")
    commit, env = side.tree.commit if side.tree else None, switches_text(side.switches) or None
    return _Ggml(side.label, side.backend, commit, "conda-forge" if side.source else None, env, side.f32_sums)


def _side(saved: _Own | _Ggml, checkout_at: Callable[[str], Checkout]) -> Side:
    if isinstance(saved, _Ggml):
        tree = checkout_at(saved.commit)._tree if saved.commit else None
        backend, switches = one_of("backend", saved.backend, BACKENDS), parse_switches(saved.env)
        return Peer(saved.label, saved.source, backend, tree, switches=switches, f32_sums=saved.f32_sums)
    sums = one_of("accumulator type", saved.accumulate, ACCUMULATORS)
    precision = Precision(sums, activations=parse_activations(saved.activations))
    config = TileConfig(path_name(saved.path), saved.tile, saved.splits)
    label = saved.label if precision.labelled("") in saved.label else precision.labelled(saved.label)
    return Variant(label, config, frozenset(saved.switches), precision, saved.chooser)


def _runnable(problem: Problem, ids: tuple[tuple[int, ...], ...] | None) -> Problem:
    if problem.op or problem.model or problem.test:
        raise InputError(f"{problem} is a log's case, and not one that can be run")
    if (experts := problem.experts) and experts.routing not in (UNIFORM, SKEWED):
        fits = ids and len(ids) >= problem.n and all(len(set(one)) == len(one) == experts.used for one in ids)
        if not (
            ids and fits and max(map(max, ids)) < experts.count and name_of(np.array(ids, np.int32)) == experts.routing
        ):
            raise InputError(f"the request's ids are not those of {problem}; ask for it again")
    return problem.checked()
