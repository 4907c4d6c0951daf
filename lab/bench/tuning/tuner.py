"""Shares a time budget out among the searches for several problems, and stores each result as it comes."""

import collections
import dataclasses
import itertools
import math
import numbers
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from lab.bench import survey
from lab.bench.progress import Progress, sole_use_of_device
from lab.bench.reference import Reference, random_activations
from lab.bench.timing import Timer, require_timestamps
from lab.bench.tuning.search import Search
from lab.bench.tuning.store import find_entry, own_file, prepare_file, save_entry
from lab.errors import InputError
from lab.gpu.building import build_pipelines, children_at_once
from lab.gpu.work import Kernel
from lab.kernels.launcher import launcher_for, upload_inputs
from lab.kernels.plan import Plan
from lab.kernels.planner import require_memory
from lab.kernels.problem import Problem
from lab.kernels.variant import Variant
from lab.quants.weights import Weights

if TYPE_CHECKING:
    from lab.gpu.device import Device

_FIRST_BUILD_S = 4.0  # for a pipeline on one core, until some have been timed
_CHALLENGERS = 4  # in one contest, so that every problem gets its likeliest before any gets its last
_SHARE_FOR_BUILDING = 0.5  # of the time that is left
_MAX_BUILDING_S = 20  # at a stretch, since nothing is stored meanwhile

_Batch = list[tuple[Search, dict[Variant, Plan]]]


def run_tuning(problems: Sequence[Problem], budget_s: Any, progress: Progress, afresh: bool = False) -> pd.DataFrame:
    """One row a problem. The searches take turns, so a short budget gives each its likeliest candidates."""
    if isinstance(budget_s, bool) or not isinstance(budget_s, numbers.Real) or not 0 < float(budget_s) < math.inf:
        raise InputError(f"the budget must be a number of seconds above 0, not {budget_s!r}")
    facts = survey.default_facts()
    require_timestamps(facts)
    for problem in problems:
        require_memory(problem, facts)
    prepare_file(file := own_file(facts))
    with sole_use_of_device(progress) as device:
        started = time.monotonic()

        def left_s() -> float:
            return float(budget_s) - (time.monotonic() - started)

        def report(doing: str) -> None:
            total = math.ceil(float(budget_s))
            progress.stage("Tuning, in seconds", min(int(time.monotonic() - started), total), total)
            progress.detail(doing)

        searches = [Search(problem, facts, find_entry(problem, facts), afresh) for problem in problems]
        # Those that have never had a turn go first, so that short runs in a row get round to all.
        waiting = collections.deque(sorted(searches, key=lambda search: search.entry is not None))
        first, build_s = True, _FIRST_BUILD_S / children_at_once()
        while (first or left_s() > 0) and (batch := _next_batch(device, waiting, left_s(), build_s)):
            plans = [plan for search, challengers in batch for plan in (search.holders | challengers).values()]
            kernels = device.pipelines.missing(kernel for plan in plans for kernel in plan.kernels)
            before_s = left_s()
            build_pipelines(device, kernels, lambda done, total: report(f"building pipeline {done} of {total}"))
            build_s = (build_s + (before_s - left_s()) / len(kernels)) / 2 if kernels else build_s
            for search in _hold_contests(device, batch, progress, lambda: left_s() <= 0):
                if search.entry:
                    save_entry(file, search.entry)
                report(str(search.problem))
                waiting.append(search)
            first = False
    return pd.DataFrame([search.row() for search in searches])


def _next_batch(device: "Device", waiting: collections.deque[Search], left_s: float, build_s: float) -> _Batch:
    """As many candidates as there is time to build. Finished searches leave the queue for good."""
    building_s = min(_SHARE_FOR_BUILDING * left_s, _MAX_BUILDING_S)
    allowance = max(1, building_s / build_s)
    batch: _Batch = []
    to_build = set[Kernel]()
    while waiting and len(to_build) < allowance:
        search, challengers = waiting.popleft(), {}
        to_build.update(device.pipelines.missing(k for plan in search.holders.values() for k in plan.kernels))
        for variant, plan in itertools.islice(search.untried().items(), _CHALLENGERS):
            challengers[variant] = plan
            to_build.update(device.pipelines.missing(plan.kernels))
            if len(to_build) >= allowance:
                break
        if challengers or not search.finished:
            batch.append((search, challengers))
    return batch


def _hold_contests(
    device: "Device", batch: _Batch, progress: Progress, out_of_time: Callable[[], bool]
) -> Iterator[Search]:
    for _, group in itertools.groupby(batch, lambda item: dataclasses.replace(item[0].problem, n=1)):
        sharing_a = list(group)
        widest = max((search.problem for search, _ in sharing_a), key=lambda problem: problem.n)
        weights, b = Weights.random(widest.type, widest.m, widest.k), random_activations(widest.n, widest.k)
        with upload_inputs(device, widest, weights.blocks, b) as inputs:
            for search, challengers in sharing_a:
                plans = list((search.holders | challengers).values())
                with launcher_for(inputs, plans) as launcher:
                    timer = Timer(device, progress.checkpoint)
                    search.contest(challengers, launcher, Reference(plans, weights, b), timer, out_of_time)
                yield search
                if out_of_time():
                    return
