"""A sweep that goes on to halve the gap around each cliff, until it lies between one n and the next."""

import dataclasses

from lab.bench import survey
from lab.bench.ggml.pool import PeerPool
from lab.bench.progress import Progress
from lab.bench.request import Request
from lab.bench.sweep import run_sweep_with
from lab.kernels.problem import Problem
from lab.results.cliffs import find_cliffs
from lab.results.measurement import Measurement
from lab.results.store import ResultsLog, in_order_of_n

_MAX_ROUNDS = 12  # closes a gap of 4,096


def run_refined_sweep(request: Request, progress: Progress, log: ResultsLog | None = None) -> list[Measurement]:
    """Every variant is measured at each new n, so that all can still be compared."""
    with PeerPool(survey.default_facts()) as pool:
        measurements = run_sweep_with(pool, request, progress, log)
        for _ in range(_MAX_ROUNDS):
            if not (problems := _middles(measurements)):
                break
            measurements += run_sweep_with(pool, dataclasses.replace(request, problems=problems), progress, log)
    return in_order_of_n(measurements)


def _middles(measurements: list[Measurement]) -> tuple[Problem, ...]:
    def at(measurement: Measurement, n: int) -> Problem:
        problem = measurement.problem
        return Problem(problem["type"], problem["m"], n, problem["k"])

    middles = {at(c.left, (c.left.problem["n"] + c.right.problem["n"]) // 2) for c in find_cliffs(measurements)}
    fresh = middles - {at(measurement, measurement.problem["n"]) for measurement in measurements}
    return tuple(sorted(fresh, key=lambda problem: (problem.type, problem.m, problem.k, problem.n)))
