"""A sweep that can go on to halve the gap around each cliff, until it lies between one size and the next."""

from collections.abc import Callable
from dataclasses import replace

from lab.analysis.axes import axis_of
from lab.analysis.cliffs import Cliff, find_cliffs
from lab.run.ggml.pool import PeerPool
from lab.run.progress import Progress
from lab.run.session import Session
from lab.run.sweep import run_sweep
from lab.spec import Problem, Record, Request
from lab.store.results import ResultsLog, in_order

_MAX_ROUNDS = 12  # closes a gap of 4,096


def sweep_and_refine(session: Session, request: Request, progress: Progress, log: ResultsLog | None) -> list[Record]:
    with PeerPool(session) as pool:
        return refined(request, lambda wanted: run_sweep(session, wanted, progress, log, pool))


def refined(request: Request, measure: Callable[[Request], list[Record]]) -> list[Record]:
    """Refines only if the request says so. Every side is measured at each new size, so that all can be compared."""
    records, tried = measure(request), set(request.problems)
    if not request.refine:
        return records
    along = axis_of(records, request.along)
    for _ in range(_MAX_ROUNDS):
        if not (middles := set(map(_middle, find_cliffs(records, along))) - tried):
            break
        records += measure(replace(request, problems=tuple(sorted(middles, key=lambda problem: problem.order))))
        tried |= middles
    return in_order(records)


def _middle(cliff: Cliff) -> Problem:
    problem = cliff.left.problem
    unit = problem.weight_type.block_size if cliff.along == "k" else 1
    return problem.resized(cliff.along, sum(cliff.sizes) // (2 * unit) * unit)
