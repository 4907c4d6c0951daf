"""Which plan `auto` takes, given the tuning files: a problem's own winner, a neighbour's, or the planner's choice."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from lab.errors import UnsupportedError
from lab.gpu.compiler import compile_side_by_side, pipeline_hash
from lab.kernels.paths import path_of
from lab.kernels.planner import as_it_applies, make_plan
from lab.spec import AUTO, Chooser, DeviceFacts, Kernel, Plan, Precision, Problem, Variant
from lab.store.tuning import Entry, TuningFile

_FARTHEST = 2  # times a winner's own n, or that share of it
_WORTH_BORROWING = 1.01
_USUAL = Precision()


class Choice(NamedTuple):
    plan: Plan
    caution: str | None = None  # why the user's own winner did not run


class Winners:
    """It holds a device's stored winners for one piece of work, and does not see a shader change meanwhile."""

    def __init__(
        self,
        facts: DeviceFacts,
        own: TuningFile,
        shipped: TuningFile,
        *,
        hash_of: Callable[[Kernel], str] = pipeline_hash,
    ) -> None:
        self._facts, self._own, self._files, self._hash_of = facts, own, (own, shipped), hash_of
        self._hashes: dict[Kernel, str] = {}  # a long sweep has few kernels, and a hash reads their sources

    def hashing_by(self, hash_of: Callable[[Kernel], str]) -> "Winners":
        return Winners(self._facts, *self._files, hash_of=hash_of)

    def hashes(self, plan: Plan) -> tuple[str, ...]:
        self._hashes |= {kernel: self._hash_of(kernel) for kernel in plan.kernels if kernel not in self._hashes}
        return tuple(self._hashes[kernel] for kernel in plan.kernels)

    def compile_for_hashing(self, plans: Sequence[Plan]) -> None:
        """`hashes` would compile their shaders one at a time."""
        compile_side_by_side(kernel for plan in plans for kernel in plan.kernels if kernel not in self._hashes)

    def find(self, problem: Problem, precision: Precision = _USUAL) -> tuple[Entry, Plan] | None:
        """Gives the problem's own winner."""
        own = (entry for entry in self._entries(problem, precision) if entry.problem == problem)
        return next(((entry, plan) for entry in own if (plan := self._plan_of(entry, problem))), None)

    def plan(self, problem: Problem, variant: Variant) -> Plan:
        return self.choose(problem, variant).plan

    def choose(self, problem: Problem, variant: Variant) -> Choice:
        """Gives the planner's plan, unless the variant leaves the choice open and a winner serves."""
        if not (variant.open_to_choice and variant.chooser is Chooser.TUNING):
            return Choice(make_plan(problem, variant, self._facts))
        precision = as_it_applies(variant.precision, problem)
        found = self.find(problem, precision)
        plan = found[1] if found else self._borrowed_or_planned(problem, variant, precision)
        return Choice(plan, self._why_own_is_stale(problem, precision, not plan.tuned))

    def _entries(self, problem: Problem, precision: Precision) -> Iterator[Entry]:
        """Lists this driver's at any n, with the user's own first."""
        for file in self._files:
            yield from (e for e in file.along_n(self._facts.name, problem, precision) if e.driver == self._facts.driver)

    def _plan_of(self, entry: Entry, problem: Problem) -> Plan | None:
        """A winner holds only for the pipelines that were checked and timed, or the same with a quick start."""
        variant = Variant(AUTO, entry.winner, precision=entry.precision)
        with contextlib.suppress(UnsupportedError):
            plan = make_plan(problem, variant, self._facts)
            if entry.pipelines == self.hashes(plan) or entry.pipelines == self.hashes(
                make_plan(problem, variant, self._facts, quick_starts=False)
            ):
                return replace(plan, tuned=True)
        return None

    def _borrowed_or_planned(self, problem: Problem, variant: Variant, precision: Precision) -> Plan:
        """The nearest winner on each side is a candidate. Both it and the planner's choice were timed at its own n,
        so the cost model has only to say how each time changes from there.
        """
        planned, gains = make_plan(problem, variant, self._facts), dict[Plan, float]()
        for entry in _nearest(list(self._entries(problem, precision)), problem.n):
            if (
                entry.planned_us
                and (here := self._plan_of(entry, problem))
                and (there := self._plan_of(entry, entry.problem))
            ):
                its_growth = self._growth(there, here)
                planners_growth = self._growth(make_plan(entry.problem, variant, self._facts), planned)
                if its_growth and planners_growth:
                    gains[here] = entry.planned_us * planners_growth / (entry.time_us * its_growth)
        return max(gains, key=gains.__getitem__) if max(gains.values(), default=0) > _WORTH_BORROWING else planned

    def _growth(self, first: Plan, second: Plan) -> float | None:
        """Predicts the second's time over the first's. With no cost model, one tile's time goes by its columns."""
        before, after = (path_of(plan).cycles(plan.problem, plan.config, self._facts) for plan in (first, second))
        if before and after:
            return after / before
        if first.config == second.config and first.tiling and second.tiling and not first.problem.stack:
            return (second.problem.n + second.tiling.wasted_columns) / (first.problem.n + first.tiling.wasted_columns)
        return None

    def _why_own_is_stale(self, problem: Problem, precision: Precision, untuned: bool) -> str | None:
        """It looks at the problem's own winner, or where none has served, at those that might have."""
        own = self._own.along_n(self._facts.name, problem, precision)
        exact = [entry for entry in own if entry.problem == problem]
        for n in {entry.problem.n for entry in exact or (_nearest(own, problem.n) if untuned else ())}:
            current = [entry for entry in own if (entry.problem.n, entry.driver) == (n, self._facts.driver)]
            if not (current and self._plan_of(current[0], current[0].problem)):
                changed = "its shaders, their compiler or the device's limits have changed"
                why = changed if current else "it is for another driver"
                return f"A winner that you tuned for {problem.without('n')} can no longer run, since {why}; tune again"
        return None


def _nearest(entries: Sequence[Entry], n: int) -> list[Entry]:
    below = [entry for entry in entries if entry.problem.n < n <= _FARTHEST * entry.problem.n]
    above = [entry for entry in entries if n < entry.problem.n <= _FARTHEST * n]
    return [min(side, key=lambda entry: abs(entry.problem.n - n)) for side in (below, above) if side]
