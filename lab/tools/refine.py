"""A sweep that can go on to halve the gap around each cliff, until it lies between one n and the next."""

from dataclasses import replace

from lab.analysis.cliffs import find_cliffs
from lab.run.ggml.pool import PeerPool
from lab.run.progress import Progress
from lab.run.session import Session
from lab.run.sweep import run_sweep
from lab.spec import Problem, Record, Request
from lab.store.results import ResultsLog, in_order_of_n

_MAX_ROUNDS = 12  # closes a gap of 4,096


def sweep_and_refine(session: Session, request: Request, progress: Progress, log: ResultsLog | None) -> list[Record]:
    """Refines only if the request says so. Every side is measured at each new n, so that all can be compared."""
    with PeerPool(session) as pool:
        records = run_sweep(session, request, progress, log, pool)
        if not request.refine:
            return records
        for _ in range(_MAX_ROUNDS):
            if not (problems := _middles(records)):
                break
            records += run_sweep(session, replace(request, problems=problems), progress, log, pool)
    return in_order_of_n(records)


def _middles(records: list[Record]) -> tuple[Problem, ...]:
    middles = {replace(c.left.problem, n=(c.left.problem.n + c.right.problem.n) // 2) for c in find_cliffs(records)}
    return tuple(sorted(middles - {record.problem for record in records}, key=lambda problem: problem.order))
