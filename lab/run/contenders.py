"""What can be checked and timed: one of the lab's plans, or a build of ggml."""

import contextlib
import functools
import itertools
import math
import statistics
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from lab.gpu.diffs import diff_of
from lab.gpu.work import Dispatch, Step, Timestamp
from lab.kernels.launcher import Launcher
from lab.kernels.planner import acting_switches, why_b_is_kept
from lab.quants.weights import Weights
from lab.run.operands import Operands
from lab.run.session import Session
from lab.run.timer import Timed
from lab.spec import PRESETS, SWITCHES, Pass, Plan, Precision, Problem, Record, Variant
from lab.spec.record import Asked, Pipeline, PlanSummary
from lab.store.winners import Winners

_PROFILED_US, _PROFILED_RUNS = 2000, 8


class Operation(Timed, Protocol):
    """This is one contender at one problem, with its operands in place."""

    def product(self) -> NDArray[np.float32]: ...


@dataclass(frozen=True)
class Arena:
    """The contenders at one point share this."""

    problem: Problem
    operands: Operands
    launcher: Launcher
    clock: str
    # Which copy of A is next, and which routing. Plans that take turns share it, so that a cold A stays cold.
    copies: Iterator[int] = field(default_factory=itertools.count)


class Contender(Protocol):
    """This is one side of a sweep. The sweep knows no more of it, and so treats the lab and a peer alike."""

    clock: str  # the best that can time it: gpu or host

    def entry(self, blank: Record) -> Record:
        """Adds what is known before measuring, by which a resumed sweep knows a record again."""

    def hashes(self, problem: Problem) -> tuple[str, ...]:
        """These change whenever the code that would run does."""

    def plans(self, problem: Problem, copies: int) -> list[Plan]:
        """Gives what the lab must launch for it, or raises if it cannot run with so many copies of A."""

    def precision(self, problem: Problem) -> Precision: ...

    def weights(self, problem: Problem) -> Weights | None:
        """Makes an A of a type that the lab lacks."""
        return None

    def holding(self, operands: Operands) -> AbstractContextManager[object]:
        """The lab's own copy of A is uploaded by the sweep."""
        return contextlib.nullcontext()

    def operation(self, arena: Arena) -> Operation: ...

    def completed(self, record: Record) -> Record:
        """Adds what ran."""


class OwnContender(Contender):
    clock = "gpu"

    def __init__(self, session: Session, variant: Variant, winners: Winners) -> None:
        self._session, self._variant, self._winners = session, variant, winners
        self._choice = functools.cache(lambda problem: winners.choose(problem, variant))
        self._diff = diff_of(variant.edit)

    def entry(self, blank: Record) -> Record:
        variant, wishes = self._variant, self._variant.wishes
        switches = tuple(filter(variant.has, SWITCHES))
        asked = Asked(variant.path, switches, variant.precision.sums, wishes.tile, wishes.split_k)
        asked = replace(asked, activations=variant.precision.activations)
        return replace(blank, label=variant.label, variant=asked, diff=self._diff)

    def hashes(self, problem: Problem) -> tuple[str, ...]:
        return self._winners.hashes(self._plan(problem))

    def plans(self, problem: Problem, copies: int) -> list[Plan]:
        return [self._plan(problem)]

    def precision(self, problem: Problem) -> Precision:
        return self._plan(problem).precision

    def operation(self, arena: Arena) -> Operation:
        return OwnKernel(arena.launcher, self._plan(arena.problem), arena.clock, arena.copies)

    def completed(self, record: Record) -> Record:
        plan, stale = self._choice(record.problem)
        acting = acting_switches(plan, self._variant, self._session.facts)
        # A preset is a name for what may act. A switch beyond them is named because it is meant to.
        idle = (SWITCHES[name] for name in sorted(self._variant.switches - PRESETS["after"]) if name not in acting)
        cautions = [stale, why_b_is_kept(self._variant.precision, record.problem)]
        cautions += [f"{switch.name} did nothing here: it acts when {switch.acts_when}" for switch in idle]
        return replace(
            record,
            cautions=(*record.cautions, *filter(None, cautions)),
            variant=replace(record.variant, acting=tuple(acting)),
            plan=replace(PlanSummary.of(plan), submissions=record.plan.submissions),
            pipelines=tuple(map(self._pipeline, plan.passes)),
        )

    def _plan(self, problem: Problem) -> Plan:
        return self._choice(problem).plan

    def _pipeline(self, step: Pass) -> Pipeline:
        built = self._session.device.pipelines[step.kernel]
        return Pipeline(step.name, built.hash, built.statistics, built.spirv_bytes, (built.compile_ms,))


@dataclass(frozen=True)
class OwnKernel:
    launcher: Launcher
    plan: Plan
    clock: str = "gpu"  # or "host", in a race with a peer
    copies: Iterator[int] = field(default_factory=itertools.count)

    def product(self) -> NDArray[np.float32]:
        return self.launcher.product(self.plan)

    @functools.cached_property
    def submissions(self) -> int:
        return sum(map(len, self.launcher.pieces(self.plan) or ())) or 1

    def sample_us(self, repeats: int) -> float:
        if self.submissions > 1:
            return statistics.fmean(sum(self._time_passes()) for _ in range(repeats))
        device = self.launcher.inputs.device
        # An untimed lead-in brings back what the plan before this one pushed out of the caches.
        lead_in = self._operation() if repeats > 1 else []
        if self.launcher.inputs.rotates:
            timed = [step for _ in range(repeats) for step in self._operation()]
        else:
            timed = self._operation() * repeats
        if self.clock == "gpu":
            return device.run([*lead_in, Timestamp(), *timed, Timestamp()])[0] / repeats
        device.run(lead_in)
        return device.run_by_host_clock(timed) / repeats

    def pass_us(self) -> dict[str, float]:
        """The timestamps between passes cost a little, so samples are taken without them."""
        if self.launcher.inputs.device.clock.fault:  # the host would time mostly each pass's submission
            return {}
        runs = [self._time_passes()]
        count = min(math.ceil(_PROFILED_US / max(sum(runs[0]), 1)), _PROFILED_RUNS)
        runs += [self._time_passes() for _ in range(count - 1)]
        return {step.name: statistics.median(us) for step, *us in zip(self.plan.passes, *runs, strict=True)}

    def _time_passes(self) -> list[float]:
        if self.submissions > 1:
            return [sum(map(self._time_piece, one)) for one in self.launcher.pieces(self.plan, next(self.copies)) or ()]
        steps = [Timestamp(), *(step for one in self._operation() for step in (one, Timestamp()))]
        return self.launcher.inputs.device.run(steps)

    def _time_piece(self, piece: Dispatch) -> float:
        device = self.launcher.inputs.device
        if self.clock == "gpu":
            return device.run([Timestamp(), piece, Timestamp()])[0]
        return device.run_by_host_clock([piece])

    def _operation(self) -> list[Step]:
        return list(self.launcher.dispatches(self.plan, next(self.copies)))
