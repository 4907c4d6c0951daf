"""Which shader files can be edited on a device, and a problem and variant that run each."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

from lab.bench.request import Request, make_request
from lab.errors import InputError, UnsupportedError, one_of
from lab.files import SHADERS
from lab.gpu.facts import DeviceFacts
from lab.kernels import matvec
from lab.kernels.planner import AUTO, GGML, PATHS, available_paths, make_plan, path_name, why_unavailable
from lab.kernels.problem import Problem
from lab.kernels.variant import Variant
from lab.quants.types import TYPES

ORIGINAL, EDITED = "original", "edited"
_TYPES_TO_TRY = ("q4_K", "f16", "iq4_nl", "iq1_s")  # the usual one, then one for each file that only some types include
_FEW_TOKENS, _AROUND_A_CLIFF = "1,2", "128,129"
_SMALL = {"m": 256, "k": 512}


def shader_files() -> list[str]:
    return sorted(file.relative_to(SHADERS).as_posix() for file in SHADERS.rglob("*") if file.is_file())


def shader_file(name: object) -> str:
    """With or without its folder and ending, so that "q4_K" is types/q4_K.glsl."""
    files = shader_files()
    short = {file.rpartition("/")[2].partition(".")[0].lower(): file for file in files}
    return short.get(str(name).strip().lower()) or one_of("shader", name, files)


def original_source(file: str) -> str:
    return (SHADERS / file).read_text(encoding="utf-8")


def editable_files(facts: DeviceFacts) -> list[str]:
    """Those that some matmul on this device is built from."""
    used = {f"types/{type}.glsl" for type in TYPES}
    for type, path in itertools.product(_TYPES_TO_TRY, available_paths(facts)):
        for variant in _ways(path, facts):
            used |= _files_of(Problem(type, n=1, **_SMALL), variant, facts)
    return [file for file in shader_files() if file in used]


def usual_settings(file: str, facts: DeviceFacts) -> dict[str, Any]:
    """The first type and path that are built from the file, and values of n that suit the path."""
    own_type = file.removeprefix("types/").removesuffix(".glsl")
    types = [own_type] if own_type in TYPES else _TYPES_TO_TRY
    for type, path in itertools.product(types, available_paths(facts)):
        if any(file in _files_of(Problem(type, n=1, **_SMALL), way, facts) for way in _ways(path, facts)):
            return {"type": type, "path": path, "n": usual_n(path)}
    for path in PATHS:
        if file.startswith(path) and (reason := why_unavailable(path, facts)):
            raise UnsupportedError(f"{facts.name} cannot run {file}: {reason}; edit another path's shader")
    raise InputError(f"no matmul on {facts.name} is built from {file}; choose from {', '.join(editable_files(facts))}")


def usual_n(path: str) -> str:
    return _FEW_TOKENS if path == "matvec" else _AROUND_A_CLIFF


def request_for(file: str, source: str, facts: DeviceFacts, *, type: str, m: int, k: int, n: Any, path: str) -> Request:
    """Its variants are the original and the edit, with the same plan."""
    if (path := path_name(path)) in (AUTO, GGML):
        raise InputError(
            f"an edit needs one of the lab's own paths, not {path}; choose from {', '.join(available_paths(facts))}"
        )
    request = make_request(type=type, m=m, k=k, n=n, path=path)
    for problem in request.problems:
        make_plan(problem, request.variants[0], facts)  # says why, if no variant can run it
    for variant in _ways(path, facts):
        if all(file in _files_of(problem, variant, facts) for problem in request.problems):
            edited = dataclasses.replace(variant, label=EDITED, edit=(file, source))
            return dataclasses.replace(request, variants=(variant, edited))
    usual = usual_settings(file, facts)
    if file.startswith("types/") and usual["type"] != (asked := request.problems[0].type):
        raise InputError(f"{asked} is not built from {file}; choose type {usual['type']}, or edit types/{asked}.glsl")
    raise InputError(f"{type} on {path} is not built from {file} at this size; try {usual['type']} on {usual['path']}")


def _ways(path: str, facts: DeviceFacts) -> Iterator[Variant]:
    """The planner's own choice, then those that bring in a file which it may leave out."""
    planned = Variant(ORIGINAL, path)
    yield planned
    if path == "matvec":
        for spans in (False, True):
            yield dataclasses.replace(planned, setup=matvec.Setup(spans, 2 * matvec.slice_threads(facts), 2, 0))
    else:
        yield dataclasses.replace(planned, split_k=2)


def _files_of(problem: Problem, variant: Variant, facts: DeviceFacts) -> set[str]:
    with contextlib.suppress(UnsupportedError):
        return {file for kernel in make_plan(problem, variant, facts).kernels for file in kernel.shader.sources()}
    return set()
