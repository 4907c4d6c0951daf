"""The search for one problem: candidates are checked, screened, and must beat the best so far in a fair race."""

import datetime
import hashlib
import statistics
from collections.abc import Callable, Sequence
from typing import Any

from lab.bench.contender import OwnKernel
from lab.bench.reference import Reference
from lab.bench.timing import Timer
from lab.bench.tuning.candidates import PLANNED, candidates, spelled_out
from lab.bench.tuning.store import Entry, pipeline_hashes
from lab.gpu.facts import DeviceFacts
from lab.kernels.launcher import Launcher
from lab.kernels.plan import Plan
from lab.kernels.planner import make_plan
from lab.kernels.problem import Problem
from lab.kernels.variant import Variant
from lab.results.measurement import tile_text
from lab.results.statistics import paired_speedup

_FINALISTS = 2
_WORTH_A_CHANGE = 1.005


class Search:
    def __init__(self, problem: Problem, facts: DeviceFacts, earlier: Entry | None, afresh: bool = False) -> None:
        self.problem, self.entry, self._facts = problem, earlier, facts
        self._planned = spelled_out(problem, PLANNED, facts)
        self._tried = dict(earlier.tried) if earlier and not afresh else {}

    @property
    def holders(self) -> dict[Variant, Plan]:
        """The best so far, then the planner's choice. They are in every contest."""
        best = self.entry.winner if self.entry else self._planned
        return {variant: make_plan(self.problem, variant, self._facts) for variant in (best, self._planned)}

    def untried(self) -> dict[Variant, Plan]:
        holders = self.holders
        seen, found = {*self._tried, *map(_fingerprint, holders.values())}, {}
        for variant, plan in candidates(self.problem, next(iter(holders)), self._facts):
            if (fingerprint := _fingerprint(plan)) not in seen:
                seen.add(fingerprint)
                found[variant] = plan
        return found

    @property
    def finished(self) -> bool:
        return bool(self._tried) and not self.untried()

    def contest(
        self,
        challengers: dict[Variant, Plan],
        launcher: Launcher,
        reference: Reference,
        timer: Timer,
        out_of_time: Callable[[], bool],
    ) -> None:
        """Out of time, it goes on with those checked so far. That is always one challenger at least."""
        holders, right = self.holders, dict[Variant, OwnKernel]()
        for variant, plan in (holders | challengers).items():
            timer.checkpoint()
            if reference.judge(plan, launcher.product(plan)).error:
                self._tried[_fingerprint(plan)] = None
            else:
                right[variant] = OwnKernel(launcher, plan)
            if variant not in holders and out_of_time():
                break
        if not right:
            return
        rough_us = dict(zip(right, timer.screen(list(right.values())), strict=True))
        self._tried |= {_fingerprint(right[variant].plan): float(f"{us:.4g}") for variant, us in rough_us.items()}
        finalists = [variant for variant in holders if variant in right]
        bar_us = rough_us[finalists[0]] if finalists else max(rough_us.values())
        finalists += [v for v in sorted(right, key=rough_us.__getitem__)[:_FINALISTS] if rough_us[v] <= bar_us]
        self._decide({variant: right[variant] for variant in finalists}, timer)

    def _decide(self, finalists: dict[Variant, OwnKernel], timer: Timer) -> None:
        """The first keeps its place unless another is faster beyond the noise."""
        timings = timer.time(list(finalists.values()))
        samples = {variant: timing.samples_us for variant, timing in zip(finalists, timings, strict=True)}
        holder, fastest = next(iter(samples)), min(samples, key=lambda variant: statistics.median(samples[variant]))
        gain = paired_speedup(samples[holder], samples[fastest])
        winner = fastest if gain.low > 1 and gain.value > _WORTH_A_CHANGE else holder
        if self._planned in samples and _median(samples[self._planned]) < _median(samples[winner]):
            winner = self._planned  # an earlier win was noise
        self.entry = Entry(
            device=self._facts.name,
            driver=self._facts.driver,
            problem=self.problem,
            winner=spelled_out(self.problem, winner, self._facts),
            pipelines=pipeline_hashes(*finalists[winner].plan.kernels),
            time_us=_median(samples[winner]),
            planned_us=_median(samples[self._planned]) if self._planned in samples else None,
            tried=dict(self._tried),
            date=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        )

    def row(self) -> dict[str, Any]:
        entry = self.entry
        plan = entry and make_plan(self.problem, entry.winner, self._facts)
        tiling = plan.tiling if plan else None
        return {
            **{name: getattr(self.problem, name) for name in ("type", "m", "n", "k")},
            "path": plan and plan.path,
            "tile": tiling and tile_text(tiling.tile),
            "splits": plan and (tiling.splits if tiling else 1),
            "setup": plan and plan.setup and _brief(plan.setup),
            "planned_us": entry and entry.planned_us,
            "tuned_us": entry and entry.time_us,
            "speedup": entry and entry.planned_us and entry.planned_us / entry.time_us,
            "tried": len(self._tried),
            "wrong": sum(us is None for us in self._tried.values()),
            "finished": self.finished,
        }


def _fingerprint(plan: Plan) -> str:
    """Changes with any pipeline, so that an edited shader is tried afresh."""
    launches = [step.groups for step in plan.passes]
    return hashlib.sha256(repr((pipeline_hashes(*plan.kernels), launches)).encode()).hexdigest()[:10]


def _brief(setup: object) -> str:
    """What the tile and the split do not tell."""
    told = ("width", "depth", "splits", "matrices_m")
    return " ".join(
        name if value is True else f"{name}={value}"
        for name, value in vars(setup).items()
        if value and name not in told
    )


def _median(samples_us: Sequence[float]) -> float:
    return float(f"{statistics.median(samples_us):.5g}")
