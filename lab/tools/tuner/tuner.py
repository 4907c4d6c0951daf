"""Shares a time budget out among the searches for several problems, and stores each result as it comes."""

import collections
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from lab import gpu
from lab.errors import InputError, seconds, yes_or_no
from lab.kernels.launcher import launcher_for
from lab.kernels.planner import as_it_applies, require_memory
from lab.run.building import build_pipelines
from lab.run.operands import Operands, sharing_a
from lab.run.progress import Progress
from lab.run.reference import Reference
from lab.run.session import Session
from lab.run.timer import Timer
from lab.run.worker import workers_at_once
from lab.spec import Kernel, Plan, Precision, Request
from lab.store.tuning import own_file, prepare_file, save_entry
from lab.tools.tuner.search import Search

_FIRST_BUILD_S = 4.0  # for a pipeline on one core, until some have been timed
_CHALLENGERS = 4  # in one contest, so that every problem gets its likeliest before any gets its last
_SHARE_FOR_BUILDING = 0.5  # of the time that is left
_MAX_BUILDING_S = 20  # at a stretch, since nothing is stored meanwhile

_Batch = list[tuple[Search, list[Plan]]]


def tunable(request: Request) -> Request:
    if request.ids:
        raise InputError("a kernel must serve every routing of its kind; tune with uniform or skewed, not with ids")
    return request


def run_tuning(
    session: Session, request: Request, budget_s: Any, progress: Progress, afresh: bool = False
) -> pd.DataFrame:
    """Gives a row for each search. They take turns, so a short budget gives each its likeliest candidates."""
    budget_s, afresh = seconds("the budget", budget_s), yes_or_no("afresh", afresh)
    facts = session.facts
    for problem in tunable(request).problems:
        require_memory(problem, facts)
    prepare_file(file := own_file(facts))
    with session.turn(progress) as device:
        started = time.monotonic()

        def left_s() -> float:
            return float(budget_s) - (time.monotonic() - started)

        def report(doing: str) -> None:
            total = math.ceil(budget_s)
            progress.stage("Tuning, in seconds", min(int(time.monotonic() - started), total), total)
            progress.detail(doing)

        winners = session.winners()
        wanted = dict.fromkeys(
            (problem, as_it_applies(side.precision, problem))
            for problem in request.problems
            for side in request.variants
        )
        searches = [Search(problem, precision, session.facts, winners, afresh) for problem, precision in wanted]
        # Those that have never had a turn go first, so that short runs in a row get round to all.
        waiting = collections.deque(sorted(searches, key=lambda search: search.entry is not None))
        first, build_s = True, _FIRST_BUILD_S / workers_at_once()
        while (first or left_s() > 0) and (batch := _next_batch(device, waiting, left_s(), build_s)):
            plans = [plan for search, challengers in batch for plan in search.holders + challengers]
            kernels = device.pipelines.missing(kernel for plan in plans for kernel in plan.kernels)
            before_s = left_s()
            build_pipelines(session, kernels, lambda done, total: report(f"building pipeline {done} of {total}"))
            build_s = (build_s + (before_s - left_s()) / len(kernels)) / 2 if kernels else build_s
            for search in _hold_contests(device, batch, progress, lambda: left_s() <= 0):
                if search.entry:
                    save_entry(file, search.entry)
                report(str(search.problem))
                waiting.append(search)
            first = False
    frame = pd.DataFrame([search.row() for search in searches])
    usual = {"accumulate": Precision.sums, "activations": Precision.activations}
    return frame.drop(columns=[name for name, value in usual.items() if (frame[name] == value).all()])


def _next_batch(device: "gpu.Device", waiting: collections.deque[Search], left_s: float, build_s: float) -> _Batch:
    """Takes as many candidates as there is time to build. Finished searches leave the queue for good."""
    building_s = min(_SHARE_FOR_BUILDING * left_s, _MAX_BUILDING_S)
    allowance = max(1, building_s / build_s)
    batch: _Batch = []
    to_build = set[Kernel]()
    while waiting and len(to_build) < allowance:
        search, challengers = waiting.popleft(), []
        to_build.update(device.pipelines.missing(kernel for plan in search.holders for kernel in plan.kernels))
        for plan in search.untried()[:_CHALLENGERS]:
            challengers.append(plan)
            to_build.update(device.pipelines.missing(plan.kernels))
            if len(to_build) >= allowance:
                break
        if challengers or not search.finished:
            batch.append((search, challengers))
    return batch


def _hold_contests(
    device: "gpu.Device", batch: _Batch, progress: Progress, out_of_time: Callable[[], bool]
) -> Iterator[Search]:
    for widest, alike in sharing_a(batch, lambda item: item[0].problem):
        with (operands := Operands.random(widest)).uploaded(device) as inputs:
            for search, challengers in alike:
                plans, timer = search.holders + challengers, Timer(device, progress.checkpoint)
                with launcher_for(inputs, plans) as launcher:
                    reference = Reference(search.problem, operands, plans)
                    search.contest(challengers, launcher, reference, timer, out_of_time)
                yield search
                if out_of_time():
                    return
