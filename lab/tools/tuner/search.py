"""The search for one problem: candidates are checked, screened, and must beat the best so far in a fair race."""

import contextlib
import hashlib
import itertools
import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from lab.errors import UnsupportedError
from lab.kernels.launcher import Launcher
from lab.kernels.paths import PATHS_FOR, path_of
from lab.kernels.planner import as_it_applies, make_plan
from lab.run.contenders import OwnKernel
from lab.run.reference import Reference
from lab.run.timer import Timer
from lab.spec import AUTO, Chooser, Config, DeviceFacts, Plan, Precision, Problem, Variant
from lab.spec.estimates import paired_speedup
from lab.spec.record import now
from lab.store.tuning import Entry, format_for
from lab.store.winners import Winners

_FINALISTS = 2
_WORTH_A_CHANGE = 1.005


def candidates(best: Plan, precision: Precision, facts: DeviceFacts) -> Iterator[Plan]:
    """The likeliest come first: the favourites of the paths with a cost model, in turns with the best's neighbours."""
    problem = best.problem
    paths = [
        path for path in PATHS_FOR[precision.activations].values() if path.takes(problem.n) and not path.obstacle(facts)
    ]
    modelled = [path for path in paths if path.modelled]
    favourites = _in_turns(*(path.candidates(problem, facts) for path in modelled))
    others = (config for path in paths if path not in modelled for config in path.candidates(problem, facts))
    for config in itertools.chain(_in_turns(favourites, path_of(best).neighbours(best, facts)), others):
        with contextlib.suppress(UnsupportedError):
            yield make_plan(problem, Variant(AUTO, config, precision=precision), facts)


def _in_turns(*lists: Iterable[Config]) -> Iterator[Config]:
    return filter(None, itertools.chain(*itertools.zip_longest(*lists)))


class Search:
    def __init__(
        self, problem: Problem, precision: Precision, facts: DeviceFacts, winners: Winners, afresh: bool = False
    ) -> None:
        self.problem, self._facts, self._winners = problem, facts, winners
        self._precision = precision = as_it_applies(precision, problem)
        self._planned = make_plan(problem, Variant(AUTO, precision=precision, chooser=Chooser.COST_MODEL), facts)
        earlier = winners.find(problem, precision)
        self.entry = earlier[0] if earlier else None
        self._best = replace(earlier[1], tuned=False) if earlier else self._planned
        self._tried = dict(self.entry.tried) if self.entry and not afresh else {}

    @property
    def holders(self) -> list[Plan]:
        """The best so far and the planner's choice are in every contest."""
        return list(dict.fromkeys((self._best, self._planned)))

    def untried(self) -> list[Plan]:
        seen, found = {*self._tried, *map(self._fingerprint, self.holders)}, dict[str, Plan]()
        plans = list(candidates(self._best, self._precision, self._facts))
        self._winners.compile_for_hashing(plans)
        for plan in plans:
            found.setdefault(self._fingerprint(plan), plan)
        return [plan for fingerprint, plan in found.items() if fingerprint not in seen]

    @property
    def finished(self) -> bool:
        return bool(self._tried) and not self.untried()

    def contest(
        self,
        challengers: Sequence[Plan],
        launcher: Launcher,
        reference: Reference,
        timer: Timer,
        out_of_time: Callable[[], bool],
    ) -> None:
        """Out of time, it goes on with those checked so far. That is always one challenger at least."""
        holders, right = self.holders, dict[Plan, OwnKernel]()
        for plan in [*holders, *challengers]:
            timer.checkpoint()
            if reference.judge(plan.precision, launcher.product(plan)).error:
                self._tried[self._fingerprint(plan)] = None
            else:
                right[plan] = OwnKernel(launcher, plan)
            if plan not in holders and out_of_time():
                break
        if not right:
            return
        rough_us = dict(zip(right, timer.screen(list(right.values())), strict=True))
        self._tried |= {self._fingerprint(plan): float(f"{us:.4g}") for plan, us in rough_us.items()}
        finalists = [plan for plan in holders if plan in right]
        bar_us = rough_us[finalists[0]] if finalists else max(rough_us.values())
        finalists += [plan for plan in sorted(right, key=rough_us.__getitem__)[:_FINALISTS] if rough_us[plan] <= bar_us]
        self._decide({plan: right[plan] for plan in finalists}, timer)

    def _decide(self, finalists: dict[Plan, OwnKernel], timer: Timer) -> None:
        """The first keeps its place unless another is faster beyond the noise."""
        timings = timer.time(list(finalists.values()))
        samples = {plan: timing.samples_us for plan, timing in zip(finalists, timings, strict=True)}
        medians_us = {plan: float(f"{statistics.median(us):.5g}") for plan, us in samples.items()}
        holder, fastest = next(iter(samples)), min(medians_us, key=medians_us.__getitem__)
        gain = paired_speedup(samples[holder], samples[fastest])
        self._best = fastest if gain.low > 1 and gain.value > _WORTH_A_CHANGE else holder
        if medians_us.get(self._planned, math.inf) < medians_us[self._best]:
            self._best = self._planned  # an earlier win was noise
        self.entry = Entry(
            format=format_for(self.problem, self._precision),
            device=self._facts.name,
            driver=self._facts.driver,
            problem=self.problem,
            precision=self._precision,
            winner=self._best.config,
            pipelines=self._winners.hashes(self._best),
            time_us=medians_us[self._best],
            planned_us=medians_us.get(self._planned),
            tried=dict(self._tried),
            date=now(),
        )

    def row(self) -> dict[str, object]:
        entry, plan = self.entry, self._best if self.entry else None
        tiling = plan.tiling if plan else None
        return {
            **self.problem.columns,
            "accumulate": self._precision.sums,
            "activations": self._precision.activations,
            "path": plan and plan.path,
            "tile": tiling and str(tiling.tile),
            "splits": plan and (tiling.splits if tiling else 1),
            "setup": (plan and plan.config.brief()) or None,
            "planned_us": entry and entry.planned_us,
            "tuned_us": entry and entry.time_us,
            "speedup": entry and entry.planned_us and entry.planned_us / entry.time_us,
            "tried": len(self._tried),
            "wrong": sum(us is None for us in self._tried.values()),
            "finished": self.finished,
        }

    def _fingerprint(self, plan: Plan) -> str:
        """It changes with any pipeline, so that an edited shader is tried afresh."""
        launches = [step.groups for step in plan.passes]
        return hashlib.sha256(repr((self._winners.hashes(plan), launches)).encode()).hexdigest()[:10]
