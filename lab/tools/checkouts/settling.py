"""Races builds again, in fresh processes, until each case has a verdict that no one pair of them gave alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from lab.analysis.cases import Case
from lab.analysis.compare import Matching
from lab.run.progress import Progress
from lab.run.session import Session
from lab.run.sweep import run_sweep
from lab.spec import Record, Request
from lab.spec.estimates import INCONCLUSIVE

# Where a process's memory happens to lie can be worth a few percent, and no interval within one round shows that.
_LEAST_ROUNDS = 2


def has_a_verdict(case: Case) -> bool:
    return case.verdict != INCONCLUSIVE


def race_until_settled(
    session: Session,
    request: Request,
    progress: Progress,
    most_rounds: int,
    is_settled: Callable[[Case], bool] = has_a_verdict,
) -> list[Record]:
    """Each later side is set against the first. What is wrong, or runs the same code, needs no second round."""
    records: list[Record] = []
    for rounds in range(1, most_rounds + 1):
        records += run_sweep(session, request, progress)
        cases = (case for matching in matchings_of(request, records) for case in matching.cases)
        in_doubt = {
            case.before[0].problem
            for case in cases
            if case.speedup and not case.same_code and (rounds < _LEAST_ROUNDS or not is_settled(case))
        }
        if not in_doubt:
            break
        request = replace(request, problems=tuple(problem for problem in request.problems if problem in in_doubt))
    return records


def matchings_of(request: Request, records: Sequence[Record]) -> list[Matching]:
    first, *others = ([record for record in records if record.label == side.label] for side in request.sides)
    return [Matching(first, other) for other in others]
