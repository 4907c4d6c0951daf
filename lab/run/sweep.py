"""Runs a Request: plans everything, builds the pipelines, then checks and times one point after another."""

import contextlib
import functools
import itertools
import random
import uuid
from collections.abc import Generator, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from lab.errors import FileError
from lab.kernels.launcher import Inputs, launcher_for
from lab.kernels.planner import require_memory
from lab.quants.weights import Weights
from lab.run.building import build_pipelines
from lab.run.ceilings import bytes_beyond_cache, known_ceilings
from lab.run.contenders import Arena, Contender, OwnContender
from lab.run.drift import DriftWatch
from lab.run.ggml.pool import PeerPool
from lab.run.operands import Operands, sharing_a
from lab.run.progress import Progress
from lab.run.reference import Judgement, Reference
from lab.run.session import Session
from lab.run.timer import Timer, Timing, require_timestamps
from lab.spec import DeviceFacts, Peer, Plan, Problem, Record, Request, Side, Variant, divide_up
from lab.spec.record import Method, now
from lab.store.results import ResultsLog
from lab.store.tuning import Winners
from lab.version import __version__


@dataclass(frozen=True)
class _Point:
    problem: Problem
    copies: int  # of A
    entries: dict[Contender, Record]  # that are still to be measured

    def plans(self) -> list[Plan]:
        return [plan for contender in self.entries for plan in contender.plans(self.problem, self.copies)]


def run_sweep(
    session: Session, request: Request, progress: Progress, log: ResultsLog | None = None, pool: PeerPool | None = None
) -> list[Record]:
    """Gives the request's records in its order. Those that `log` already has from this device are not repeated.

    Sweeps that are given one `pool` share its processes, and so the pipelines that those have built.
    """
    require_timestamps(session.facts)
    for problem in request.problems:  # planning a long sweep takes a while
        require_memory(problem, session.facts)
    with contextlib.ExitStack() as leaving:
        pool, winners = pool or leaving.enter_context(PeerPool(session)), session.winners()
        contenders = [_contender(side, session, winners, pool) for side in request.sides]
        leaving.enter_context(session.turn(progress))
        if log:
            log.catch_up()
        earlier = [record for record in (log.earlier if log else []) if not record.log]
        _require_same_backends(request, earlier)
        found = {_resume_key(record): record for record in earlier}
        wanted = list(_entries(request, contenders, _as_known(session.facts, earlier)))
        keys = [_resume_key(entry) for point in wanted for entry in point.entries.values()]
        points = [left for point in wanted if (left := _still_to_measure(point, found)).entries]
        kernels = [kernel for point in points for plan in point.plans() for kernel in plan.kernels]
        pool.prepare(request.peers, [point.problem for point in points], progress)
        build_pipelines(session, kernels, functools.partial(progress.stage, "Building pipelines"))
        progress.stage("Measuring", 0, len(points))
        measuring = _Bench(session, _clock(contenders), progress).measure(points, request.weights)
        for done, records in enumerate(leaving.enter_context(contextlib.closing(measuring)), 1):
            if log:
                log.append(records)
            found |= {_resume_key(record): record for record in records}
            progress.measured(records)
            progress.stage("Measuring", done, len(points))
    return [found[key] for key in keys]


def _contender(side: Side, session: Session, winners: Winners, pool: PeerPool) -> Contender:
    if isinstance(side, Variant):
        return OwnContender(session, side, winners)
    assert isinstance(side, Peer)
    return pool.contender(side)


def _clock(contenders: Iterable[Contender]) -> str:
    """If one can be timed only from the host, then all are."""
    return "host" if any(contender.clock == "host" for contender in contenders) else "gpu"


def _entries(request: Request, contenders: Sequence[Contender], facts: DeviceFacts) -> Iterator[_Point]:
    clock, run = _clock(contenders), uuid.uuid4().hex[:12]
    robust = False if clock == "gpu" else None  # in a race this is each side's own affair
    for cache, problem in itertools.product(request.caches, request.problems):
        method = Method(clock, cache, robust_buffer_access=robust, weights=request.fingerprint)
        flops, moved = problem.flops, problem.bytes_moved
        blank = Record(label="", problem=problem, device=facts, method=method, flops=flops, bytes_moved=moved, run=run)
        copies = divide_up(bytes_beyond_cache(facts), max(problem.a_bytes, 256)) if cache == "cold" else 1
        yield _Point(problem, copies, {contender: contender.entry(blank) for contender in contenders})


def _as_known(facts: DeviceFacts, earlier: Iterable[Record]) -> DeviceFacts:
    """A file from before cards had ids goes on without one, or its curves would fall into two."""
    devices = {(record.device.name, record.device.driver, record.device.id) for record in earlier}
    return replace(facts, id="") if (facts.name, facts.driver, "") in devices else facts


def _resume_key(record: Record) -> Hashable:
    """It is equal for two records when a resumed sweep need not measure the second."""
    device = record.device.name, record.device.driver, record.device.id
    return record.label, record.problem, replace(record.variant, acting=()), record.method, device


def _require_same_backends(request: Request, earlier: Iterable[Record]) -> None:
    for peer, (label, build) in itertools.product(request.peers, {(r.label, r.peer) for r in earlier}):
        if build and label == peer.label and build.backend != peer.backend:
            raise FileError(f"cannot resume: {label!r} is ggml's {build.backend} backend in that file; name another")


def _still_to_measure(point: _Point, found: Mapping[Hashable, Record]) -> _Point:
    left = {}
    for contender, entry in point.entries.items():
        if not (earlier := found.get(_resume_key(entry))):
            left[contender] = entry
        elif earlier.hashes != contender.hashes(point.problem):
            what = "library" if earlier.peer else "shader, tile, tuning or compiler"
            raise FileError(
                f"cannot resume: the kernel for {point.problem} has changed since it was measured, in its {what}; "
                "name another file, or replace this one (--overwrite)"
            )
    return replace(point, entries=left)


class _Bench:
    def __init__(self, session: Session, clock: str, progress: Progress) -> None:
        self._device, self._clock, self._progress = session.device, clock, progress
        self._timer = Timer(self._device, progress.checkpoint, clock)
        self._ceilings = known_ceilings(self._device, progress.checkpoint)

    def measure(self, points: Sequence[_Point], weights: Weights | None) -> Generator[list[Record], None, None]:
        for _, in_one_mode in itertools.groupby(points, lambda point: point.copies):
            for widest, alike in sharing_a(in_one_mode, lambda point: point.problem):
                # Out of order, so that drift scatters along n instead of forming a slope or a step.
                random.Random(0).shuffle(alike)
                operands = Operands.random(widest, weights, alike[0].copies)
                with contextlib.ExitStack() as held:
                    for contender in dict.fromkeys(contender for point in alike for contender in point.entries):
                        held.enter_context(contender.holding(operands))
                    yield from self._measure_on(operands, held.enter_context(operands.uploaded(self._device)), alike)

    def _measure_on(self, operands: Operands, inputs: Inputs, points: Sequence[_Point]) -> Iterator[list[Record]]:
        watch: DriftWatch | None = None
        for point in points:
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
            if watch and (watch.due or point is points[-1]):
                with launcher_for(inputs, watch.contender.plans(watch.problem, operands.copies)) as launcher:
                    operation = watch.contender.operation(Arena(watch.problem, operands, launcher, self._clock))
                    operation.product()  # the same state of memory as at the first look
                    watch.look(self._timer, operation)
            if right and not watch:
                watch = DriftWatch(right[-1], problem, timed[-1].samples_us)
            timings = dict(zip(right, timed, strict=True))
            yield [
                contender.completed(self._record(entry, judgements[contender], timings.get(contender), watch))
                for contender, entry in point.entries.items()
            ]

    def _record(self, entry: Record, judgement: Judgement, timing: Timing | None, watch: DriftWatch | None) -> Record:
        timing = timing or Timing([], 0, {})
        return replace(
            entry,
            plan=replace(entry.plan, submissions=timing.submissions),
            date=now(),
            lab_version=__version__,
            nmse=judgement.nmse and float(f"{judgement.nmse:.3g}"),
            error=judgement.error,
            samples_us=tuple(timing.samples_us),
            repeats=timing.repeats,
            pass_us=timing.pass_us,
            drift=watch.drift if watch else 0.0,
            drifted=bool(watch and watch.drifted),
            ceilings=self._ceilings,
        )
