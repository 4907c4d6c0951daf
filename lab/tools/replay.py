"""Which of a log's cases the lab can run."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lab.errors import InputError, LabError
from lab.kernels.planner import make_plan
from lab.quants.types import TYPES
from lab.spec import DeviceFacts, Problem, Record, Request
from lab.tools.requests import request_for


def replay_request(records: Sequence[Record], facts: DeviceFacts, **ways: Any) -> tuple[Request, str | None]:
    """Also gives a sentence on the cases left out. One that a path cannot run must not cost the others."""
    problems, left_out = _plain_problems(records)
    if not problems:
        raise InputError(f"there is no plain matmul to replay: {_reasons(left_out) or 'the results are empty'}")
    request = request_for(problems, **ways)
    refusals: dict[Problem, LabError] = {}
    for problem, variant in itertools.product(problems, request.variants):
        try:
            make_plan(problem, variant, facts)
        except LabError as error:
            refusals[problem] = error
    runnable = tuple(problem for problem in problems if problem not in refusals)
    if refusals:
        first = next(iter(refusals.values()))
        if not runnable:
            raise first
        left_out[f"that cannot run here (the first: {first})"] = len(refusals)
    sentence = f"cases left out of the replay: {_reasons(left_out)}" if left_out else None
    return replace(request, problems=runnable), sentence


def _plain_problems(records: Sequence[Record]) -> tuple[list[Problem], Counter[str]]:
    """Also counts the cases that are left out, by the reason."""
    problems, left_out = [], Counter[str]()
    for problem in dict.fromkeys(record.problem for record in records):
        if problem.test:
            left_out["of a whole model"] += 1
        elif problem.op:
            left_out["batched, permuted, fused, of experts, or with a B that is not f32"] += 1
        elif problem.type not in TYPES:
            left_out[f"of type {problem.type}" if problem.type else "of no stated type"] += 1
        else:
            try:
                problems.append(problem.checked())
            except InputError:
                left_out["with a k that is not whole blocks"] += 1
    return problems, left_out


def _reasons(left_out: Counter[str]) -> str:
    return "; ".join(f"{count:,} {reason}" for reason, count in left_out.items())
