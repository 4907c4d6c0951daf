"""Which of a log's cases the lab can run, and on which sides."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from lab.errors import InputError, LabError, UnsupportedError
from lab.kernels.planner import make_plan, require_memory
from lab.logs.stacks import Stacked, stack_in
from lab.plurals import counted
from lab.quants.types import TYPES
from lab.run.checkouts.building import built_peer
from lab.run.ggml.pool import PeerPool
from lab.run.progress import Progress
from lab.run.session import Session
from lab.spec import Peer, Problem, Record, Request, Side, Variant
from lab.spec.stacks import GIVEN
from lab.tools.requests import request_for


def replay_request(
    records: Sequence[Record], session: Session, progress: Progress, **ways: Any
) -> tuple[Request, list[str]]:
    """Also gives sentences on what is left out or guessed. A case that one side lacks must not cost the others."""
    cases, left_out = _cases(records)
    if not cases:
        raise InputError(f"there is no matmul to replay: {_reasons(left_out) or 'the results are empty'}")
    request = request_for(list(cases), **ways)
    request = with_peers_built(request, progress)
    refusals = dict(refusals_of(request, session))
    sides = range(len(request.sides))
    runnable = tuple(problem for problem in cases if any((side, problem) not in refusals for side in sides))
    if not runnable:
        raise next(iter(refusals.values()))
    if lost := [error for (side, problem), error in refusals.items() if side == 0 and problem not in runnable]:
        left_out[f"that cannot run here (the first: {lost[0]})"] = len(lost)
    notes = [f"cases left out of the replay: {_reasons(left_out)}"] if left_out else []
    lacking = [(side, problem) for side, problem in refusals if problem in runnable]
    for side in sides:
        if own := [problem for index, problem in lacking if index == side]:
            label, first = request.sides[side].label, f"{own[0]}: {refusals[side, own[0]]}"
            notes.append(f"{label} lacks {counted(len(own), 'case')}, which the others ran (the first, {first})")
    cautions = Counter(filter(None, map(cases.get, runnable)))
    notes += [f"in {counted(count, 'case')}, {caution}" for caution, count in cautions.items()]
    return replace(request, problems=runnable, left_out=frozenset(lacking)), notes


def with_peers_built(request: Request, progress: Progress) -> Request:
    return replace(request, sides=tuple(built_peer(s, progress) if isinstance(s, Peer) else s for s in request.sides))


def refusals_of(request: Request, session: Session) -> Iterator[tuple[tuple[int, Problem], LabError]]:
    with PeerPool(session) as pool:
        for index, side in enumerate(request.sides):
            for problem in request.problems:
                if error := _refusal(side, problem, session, pool):
                    yield (index, problem), error


def _refusal(side: Side, problem: Problem, session: Session, pool: PeerPool) -> LabError | None:
    try:
        require_memory(problem, session.facts)
        if isinstance(side, Variant):
            make_plan(problem, side, session.facts)
    except (InputError, UnsupportedError) as error:
        return error
    if not isinstance(side, Peer):
        return None
    with session.turn():
        return pool.contender(side).refusal(problem)


def _cases(records: Sequence[Record]) -> tuple[dict[Problem, str | None], Counter[str]]:
    """Gives each with its caution, if any. Also counts those that are left out, by the reason."""
    cases, left_out = dict[Problem, str | None](), Counter[str]()
    for problem in dict.fromkeys(record.problem for record in records):
        case = stack_in(problem) if problem.op else Stacked(problem)
        if problem.test:
            left_out["of a whole model"] += 1
        elif not case:
            left_out["fused with more than adds, with another type of B, or in a layout that the lab lacks"] += 1
        elif problem.type not in TYPES and not problem.layout:
            left_out[f"of type {problem.type}" if problem.type else "of no stated type"] += 1
        elif problem.experts and problem.experts.routing.startswith(GIVEN):
            left_out["routed by ids that the results do not hold"] += 1
        elif problem.k % problem.weight_type.block_size:
            left_out["with a k that is not whole blocks"] += 1
        else:
            try:
                cases[case.problem.checked()] = case.caution
            except InputError:
                left_out["whose sizes disagree"] += 1
    return cases, left_out


def _reasons(left_out: Counter[str]) -> str:
    return "; ".join(f"{count:,} {reason}" for reason, count in left_out.items())
