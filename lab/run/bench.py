"""Checks and times a sweep's points, out of order and with an eye on drift, so that no step comes from the clock."""

import contextlib
import itertools
import random
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from lab.kernels.launcher import Inputs, launcher_for
from lab.quants.weights import Weights
from lab.run.ceilings import known_ceilings
from lab.run.compile_times import CompileTimes
from lab.run.contenders import Arena, Contender
from lab.run.drift import DriftWatch
from lab.run.operands import Operands, sharing_a
from lab.run.progress import Progress
from lab.run.reference import Judgement, Reference
from lab.run.session import Session
from lab.run.timer import Timer, Timing
from lab.spec import Plan, Problem, Record
from lab.spec.problem import shuffled_axis
from lab.spec.record import now
from lab.spec.routing import Ids
from lab.version import __version__


@dataclass(frozen=True)
class Point:
    problem: Problem
    copies: int  # of A
    entries: dict[Contender, Record]  # that are still to be measured

    @property
    def cache(self) -> str:
        return next(iter(self.entries.values())).method.cache

    def own_weights(self) -> Weights | None:
        """Every contender is asked, so that one with other blocks can refuse."""
        return next(iter([contender.weights(self.problem) for contender in self.entries]))

    def plans(self) -> list[Plan]:
        return [plan for contender in self.entries for plan in contender.plans(self.problem, self.copies)]


class Bench:
    def __init__(self, session: Session, clock: str, compile_times: CompileTimes, progress: Progress) -> None:
        self._device, self._clock, self._compile_times, self._progress = session.device, clock, compile_times, progress
        self._timer = Timer(self._device, progress.checkpoint, clock)
        self._ceilings = known_ceilings(self._device, progress.checkpoint)

    def measure(
        self, points: Sequence[Point], weights: Weights | None, ids: Ids | None
    ) -> Generator[list[Record], None, None]:
        for _, family in itertools.groupby(points, lambda point: (point.cache, point.problem.type)):
            groups = list(sharing_a(family, lambda point: point.problem))
            if is_a_line := bool(shuffled_axis([widest for widest, _ in groups])):
                random.Random(0).shuffle(groups)
            if is_a_line and all(len(alike) == 1 for _, alike in groups):
                yield from self._measure_each_a([point for _, (point,) in groups], ids)
                continue
            for widest, alike in groups:
                random.Random(0).shuffle(alike)
                operands = Operands.random(widest, weights or alike[0].own_weights(), alike[0].copies, ids)
                yield from self._measure_on(operands, alike)

    def _measure_on(self, operands: Operands, points: Sequence[Point]) -> Iterator[list[Record]]:
        watch: DriftWatch | None = None
        with self._holding(operands, (contender for point in points for contender in point.entries)) as inputs:
            for point in points:
                records = self._measured(point, operands, inputs)
                if watch and (watch.due or point is points[-1]):
                    self._look(watch, operands, inputs)
                watch = watch or _watch_on(point, records)
                yield _with_drift(records, watch)

    def _measure_each_a(self, points: Sequence[Point], ids: Ids | None) -> Iterator[list[Record]]:
        """Each point has an A of its own, so the reference's is put back for every look."""
        watch: DriftWatch | None = None
        for point in points:
            operands = Operands.random(point.problem, point.own_weights(), point.copies, ids)
            with self._holding(operands, point.entries) as inputs:
                records = self._measured(point, operands, inputs)
            if not watch:
                watch, reference = _watch_on(point, records), operands
            elif watch.due or point is points[-1]:
                with self._holding(reference, [watch.contender]) as inputs:
                    self._look(watch, reference, inputs)
            yield _with_drift(records, watch)

    @contextlib.contextmanager
    def _holding(self, operands: Operands, contenders: Iterable[Contender]) -> Iterator[Inputs]:
        with contextlib.ExitStack() as held:
            for contender in dict.fromkeys(contenders):
                held.enter_context(contender.holding(operands))
            yield held.enter_context(operands.uploaded(self._device))

    def _measured(self, point: Point, operands: Operands, inputs: Inputs) -> list[Record]:
        problem, judgements = point.problem, {}
        reference = Reference(problem, operands, point.plans())
        with launcher_for(inputs, point.plans()) as launcher:
            arena = Arena(problem, operands, launcher, self._clock)
            operations = {contender: contender.operation(arena) for contender in point.entries}
            for contender, operation in operations.items():
                self._progress.checkpoint()
                judgements[contender] = reference.judge(contender.precision(problem), operation.product())
            right = [contender for contender, judgement in judgements.items() if judgement.error is None]
            timed = self._timer.time([operations[contender] for contender in right]) if right else []
        timings = dict(zip(right, timed, strict=True))
        return [
            self._compile_times.added_to(
                contender.completed(self._record(entry, judgements[contender], timings.get(contender))),
                contender.plans(problem, point.copies),
            )
            for contender, entry in point.entries.items()
        ]

    def _look(self, watch: DriftWatch, operands: Operands, inputs: Inputs) -> None:
        with launcher_for(inputs, watch.contender.plans(watch.problem, operands.copies)) as launcher:
            operation = watch.contender.operation(Arena(watch.problem, operands, launcher, self._clock))
            operation.product()  # the same state of memory as at the first look
            watch.look(self._timer, operation)

    def _record(self, entry: Record, judgement: Judgement, timing: Timing | None) -> Record:
        timing = timing or Timing([], 0, {})
        fault = self._device.clock.fault if self._clock == "gpu" else None
        return replace(
            entry,
            method=replace(entry.method, clock=self._timer.clock),
            cautions=(f"{entry.device.name} was timed by the host's clock, since {fault}",) if fault else (),
            plan=replace(entry.plan, submissions=timing.submissions),
            date=now(),
            lab_version=__version__,
            nmse=judgement.nmse and float(f"{judgement.nmse:.3g}"),
            error=judgement.error,
            samples_us=tuple(timing.samples_us),
            repeats=timing.repeats,
            pass_us=timing.pass_us,
            ceilings=self._ceilings,
        )


def _watch_on(point: Point, records: Sequence[Record]) -> DriftWatch | None:
    timed = [(contender, r) for contender, r in zip(point.entries, records, strict=True) if r.samples_us]
    return DriftWatch(timed[-1][0], point.problem, list(timed[-1][1].samples_us)) if timed else None


def _with_drift(records: list[Record], watch: DriftWatch | None) -> list[Record]:
    return [replace(r, drift=watch.drift, drifted=watch.drifted) for r in records] if watch else records
