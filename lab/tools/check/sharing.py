"""Shares the check's cases among workers on a software device, which compiles one pipeline at a time in a process."""

import contextlib
from collections.abc import Mapping, Sequence

from lab.analysis.grouping import grouped
from lab.quants.vectors import Vector
from lab.run.progress import Progress
from lab.run.reference import Judgement
from lab.run.session import Session
from lab.run.worker import WorkerFailure, run_together, workers_at_once
from lab.tools.check.running import Case, Outcome, run_cases

_LEAST_TYPES = 3  # for workers to be worth their start


def run_shared(
    session: Session, cases: Sequence[Case], progress: Progress, vectors: Mapping[str, Vector] | None = None
) -> list[Outcome]:
    if not session.facts.software or len({case.plan.problem.type for case in cases}) < _LEAST_TYPES:
        return run_cases(session, cases, progress, vectors)
    shares = list(grouped(cases, lambda case: case.plan.matmul.kernel).values())
    untaken, done = iter(enumerate(shares)), dict[int, list[Outcome]]()

    def work(progress: Progress) -> None:
        with contextlib.ExitStack() as held:
            worker = None
            for index, share in untaken:
                worker = worker or held.enter_context(contextlib.closing(session.worker(progress)))
                try:
                    done[index] = worker.call(run_cases, share, Progress(), vectors)
                except WorkerFailure as failure:
                    crash, worker = Judgement(None, f"its kernel ended its process: {failure}"), None
                    done[index] = [Outcome(plan, variant, crash) for variant, plan in share]

    def report(_: int) -> None:
        progress.stage("Checking", sum(map(len, list(done.values()))), len(cases))

    with session.turn(progress):
        run_together([work] * (count := min(workers_at_once(), len(shares))), count, report)
    return [outcome for index in sorted(done) for outcome in done[index]]
