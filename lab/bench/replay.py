"""Which of a log's cases the lab can run."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

from lab.bench import survey
from lab.bench.request import Request, make_request, require_short
from lab.errors import InputError, LabError
from lab.kernels.planner import GGML, make_plan
from lab.kernels.problem import Problem
from lab.quants.types import TYPES
from lab.results.measurement import Measurement

_ANY_PROBLEM: dict[str, Any] = {"type": "f32", "m": 1, "k": 1, "n": 1}  # to have the other arguments checked


def replay_request(measurements: Sequence[Measurement], **ways: Any) -> tuple[Request, str | None]:
    """And a sentence on the cases left out. One that a path cannot run must not cost the others."""
    problems, left_out = _plain_problems(measurements)
    if not problems:
        raise InputError(f"there is no plain matmul to replay: {_reasons(left_out) or 'the results are empty'}")
    request, facts = make_request(**_ANY_PROBLEM, **ways), survey.default_facts()
    refusals: dict[Problem, LabError] = {}
    for problem, variant in itertools.product(problems, request.variants):
        try:
            if variant.path != GGML:
                make_plan(problem, variant, facts)
        except LabError as error:
            refusals[problem] = error
    runnable = tuple(problem for problem in problems if problem not in refusals)
    if refusals:
        first = next(iter(refusals.values()))
        if not runnable:
            raise first
        left_out[f"that cannot run here (the first: {first})"] = len(refusals)
    require_short("the replay", len(runnable) * len(request.variants) * len(request.caches))
    sentence = f"cases left out of the replay: {_reasons(left_out)}" if left_out else None
    return dataclasses.replace(request, problems=runnable), sentence


def _plain_problems(measurements: Sequence[Measurement]) -> tuple[list[Problem], Counter[str]]:
    """And how many cases are left out, by the reason."""
    problems, left_out = [], Counter[str]()
    for problem in {tuple(m.problem.items()): m.problem for m in measurements}.values():
        if "test" in problem:
            left_out["of a whole model"] += 1
        elif "op" in problem:
            left_out["batched, permuted, fused, of experts, or with a B that is not f32"] += 1
        elif problem["type"] not in TYPES:
            left_out[f"of type {problem['type']}" if problem["type"] else "of no stated type"] += 1
        else:
            try:
                problems.append(Problem(**problem))
            except InputError:
                left_out["with a k that is not whole blocks"] += 1
    return problems, left_out


def _reasons(left_out: Counter[str]) -> str:
    return "; ".join(f"{count:,} {reason}" for reason, count in left_out.items())
