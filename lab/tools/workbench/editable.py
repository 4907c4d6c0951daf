"""Which shader files can be edited on a device, and a problem and variant that run each."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Sequence
from typing import Any

from lab.errors import InputError, UnsupportedError
from lab.gpu.sources import shader_files, sources_of
from lab.kernels.paths import PATHS, PATHS_FOR
from lab.kernels.planner import activations_of, make_plan, obstacles, path_name, paths_to_offer
from lab.quants.types import TYPES
from lab.spec import AUTO, GGML, DeviceFacts, Precision, Problem, Request, TileConfig, Variant
from lab.spec.variant import ORIGINAL
from lab.tools.requests import COMPILE_ROUNDS, make_request
from lab.tools.workbench.candidates import Candidate, make_choices, require_fair_race

_TYPES_TO_TRY = ("q4_K", "f16", "iq4_nl", "iq1_s")  # the usual one, then one for each file that only some types include
_FEW_TOKENS, _AROUND_A_CLIFF = "1,2", "128,129"
_MOST_PROBLEMS = 512
_M, _K = 256, 512  # of the problem that shows which files a kernel is built from


def editable_files(facts: DeviceFacts) -> list[str]:
    """Lists those that some matmul on this device is built from."""
    used = {f"types/{type}.glsl" for type in TYPES}
    for type, path in itertools.product(_TYPES_TO_TRY, paths_to_offer(facts)):
        for variant in _ways(path, facts):
            used |= _files_of(Problem(type, _M, 1, _K), variant, facts)
    return [file for file in shader_files() if file in used]


def usual_settings(file: str, facts: DeviceFacts) -> dict[str, Any]:
    """Gives the first type and path that are built from the file, and values of n that suit the path."""
    own_type = file.removeprefix("types/").removesuffix(".glsl")
    types = [own_type] if own_type in TYPES else _TYPES_TO_TRY
    for type, path in itertools.product(types, paths_to_offer(facts)):
        if any(file in _files_of(Problem(type, _M, 1, _K), way, facts) for way in _ways(path, facts)):
            return {"type": type, "path": path, "n": usual_n(path)}
    for path, reason in obstacles(facts).items():
        if re.match(rf"{path.split()[0]}[._]", file):
            raise UnsupportedError(f"{facts.name} cannot run {file}: {reason}; edit another path's shader")
    raise InputError(f"no matmul on {facts.name} is built from {file}; choose from {', '.join(editable_files(facts))}")


def usual_n(path: str) -> str:
    return _FEW_TOKENS if path in PATHS and PATHS[path].max_n else _AROUND_A_CLIFF


def trial_request(
    file: str,
    candidates: Sequence[Candidate],
    facts: DeviceFacts,
    *,
    type: str,
    m: Any,
    k: Any,
    n: Any,
    path: str,
    build_times: bool = False,
    **choices: Any,
) -> Request:
    """Its variants are the original, whose kernels are built from `file`, and then the candidates."""
    if (path := path_name(path)) in (AUTO, GGML):
        raise InputError(
            f"an edit needs one of the lab's own paths, not {path}; choose from {', '.join(paths_to_offer(facts))}"
        )
    require_fair_race(candidates)
    request, chosen = (
        make_request(type=type, m=m, k=k, n=n, path=path, build_times=build_times),
        make_choices(**choices),
    )
    if len(request.problems) > _MOST_PROBLEMS:
        raise InputError(f"a trial takes up to {_MOST_PROBLEMS} shapes, not {len(request.problems):,}; use a step")
    ways = [chosen.applied_to(way) for way in _ways(path, facts)]
    for problem in request.problems:
        make_plan(problem, ways[0], facts)  # says why, if no variant can run it
    for original in ways:
        if all(file in _files_of(problem, original, facts) for problem in request.problems):
            variants = [candidate.variant_of(original) for candidate in candidates]
            for problem, variant in itertools.product(request.problems, variants):
                make_plan(problem, dataclasses.replace(variant, edit=()), facts)
                if variant.precision.activations != original.precision.activations:
                    _require_built_from([name for name, _ in variant.edit], problem, variant, facts)
            return dataclasses.replace(request, sides=(original, *variants), compile_rounds=COMPILE_ROUNDS)
    if ways[0].precision.quantises_b and not file.startswith("types/"):
        _require_built_from([file], request.problems[0], ways[0], facts)
    usual = usual_settings(file, facts)
    if file.startswith("types/") and usual["type"] != (asked := request.problems[0].type):
        raise InputError(f"{asked} is not built from {file}; choose type {usual['type']}, or edit types/{asked}.glsl")
    remedy = f"try {usual['type']} on {usual['path']}, with m={_M} and k={_K} or more"
    raise InputError(f"{type} on {path} is not built from {file} at this size; {remedy}")


def _require_built_from(files: Sequence[str], problem: Problem, variant: Variant, facts: DeviceFacts) -> None:
    """Other activations bring other shaders, and an edit that is in none of them would be timed for nothing."""
    unedited = dataclasses.replace(variant, edit=())
    if files and _files_of(problem, unedited, facts).isdisjoint(files):
        own = make_plan(problem, unedited, facts).matmul.kernel.shader.file
        with_b = f"{problem.type} on {variant.path} with B in {variant.precision.activations}"
        raise InputError(f"{with_b} is not built from {files[0]}; its shader is {own}")


def _ways(path: str, facts: DeviceFacts) -> list[Variant]:
    """Gives the planner's own choice, then those that bring in a file which it may leave out."""
    usual, *others = (PATHS_FOR[kind][path] for kind in activations_of(path))
    return [
        Variant(ORIGINAL, config, precision=Precision(activations=form.activations))
        for form in (usual, *(other for other in others if not other.obstacle(facts)))
        for config in (TileConfig(path), *(() if form.obstacle(facts) else form.alternatives(facts)))
    ]


def _files_of(problem: Problem, variant: Variant, facts: DeviceFacts) -> set[str]:
    with contextlib.suppress(UnsupportedError):
        return {file for kernel in make_plan(problem, variant, facts).kernels for file in sources_of(kernel.shader)}
    return set()
