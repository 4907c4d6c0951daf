"""Runs a Request: plans everything, builds the pipelines, then checks and times one point after another."""

import contextlib
import functools
import itertools
import uuid
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from lab.errors import FileError
from lab.kernels.planner import require_memory
from lab.run.bench import Bench, Point
from lab.run.building import build_pipelines
from lab.run.ceilings import bytes_beyond_cache
from lab.run.compile_times import time_compiling
from lab.run.contenders import Contender, OwnContender
from lab.run.ggml.pool import PeerPool
from lab.run.operands import sharing_a
from lab.run.progress import Progress
from lab.run.session import Session
from lab.spec import DeviceFacts, Peer, Problem, Record, Request, Side, Variant, divide_up, round_up
from lab.spec.record import Method
from lab.spec.routing import ROTATED, Ids, Routed, routings
from lab.store.winners import Winners

_MOST_BEYOND_CACHE = 8  # times what a plain A's copies take


class Log(Protocol):
    """It holds what was measured before, and takes each new point."""

    @property
    def earlier(self) -> Sequence[Record]: ...

    @property
    def of_equal_cards(self) -> bool:
        """Says whether a whole point from another card of this name and driver counts as done."""

    def catch_up(self) -> None: ...

    def append(self, records: Sequence[Record]) -> None: ...


def run_sweep(
    session: Session, request: Request, progress: Progress, log: Log | None = None, pool: PeerPool | None = None
) -> list[Record]:
    """Gives the request's records in its order. Those that `log` already has from this device are not repeated.

    Sweeps that are given one `pool` share its processes, and so the pipelines that those have built.
    """
    for problem in request.problems:  # planning a long sweep takes a while
        require_memory(problem, session.facts)
    with contextlib.ExitStack() as leaving:
        pool, winners = pool or leaving.enter_context(PeerPool(session)), session.winners()
        contenders = [_contender(side, session, winners, pool, progress) for side in request.sides]
        leaving.enter_context(session.turn(progress))
        if log:
            log.catch_up()
        earlier = [record for record in (log.earlier if log else []) if not record.log]
        _require_same_backends(request, earlier)
        found = {_resume_key(record): record for record in earlier}
        wanted = list(_entries(request, contenders, as_known(session.facts, earlier)))
        if log and log.of_equal_cards:
            found |= _from_equal_cards(wanted, earlier)
        keys = [_resume_key(entry) for point in wanted for entry in point.entries.values()]
        points = [left for point in wanted if (left := _still_to_measure(point, found)).entries]
        kernels = [kernel for point in points for plan in point.plans() for kernel in plan.kernels]
        lacking = {problem for side, problem in request.left_out if isinstance(request.sides[side], Peer)}
        pool.prepare(request.peers, [point.problem for point in points if point.problem not in lacking], progress)
        build_pipelines(session, kernels, functools.partial(progress.stage, "Building pipelines"))
        times = time_compiling(session, request, (plan for point in points for plan in point.plans()), progress)
        progress.stage("Measuring", 0, len(points))
        measuring = Bench(session, _clock(contenders), times, progress).measure(points, request.weights, _ids(request))
        for done, records in enumerate(leaving.enter_context(contextlib.closing(measuring)), 1):
            if log:
                log.append(records)
            found |= {_resume_key(record): record for record in records}
            progress.measured(records)
            progress.stage("Measuring", done, len(points))
    return [found[key] for key in keys]


def _contender(side: Side, session: Session, winners: Winners, pool: PeerPool, progress: Progress) -> Contender:
    if isinstance(side, Variant):
        return OwnContender(session, side, winners)
    assert isinstance(side, Peer)
    return pool.contender(side, progress)


def _clock(contenders: Iterable[Contender]) -> str:
    """If one can be timed only from the host, then all are."""
    return "host" if any(contender.clock == "host" for contender in contenders) else "gpu"


def _entries(request: Request, contenders: Sequence[Contender], facts: DeviceFacts) -> Iterator[Point]:
    clock, run = _clock(contenders), uuid.uuid4().hex[:12]
    robust = False if clock == "gpu" else None  # in a race this is each side's own affair
    routed = _routed(request)
    for cache, problem in itertools.product(request.caches, request.problems):
        method = Method(clock, cache, robust_buffer_access=robust, weights=request.fingerprint)
        moved = problem.bytes_touching(routed[problem].touched) if problem.experts else problem.bytes_moved
        blank = Record(
            label="", problem=problem, device=facts, method=method, flops=problem.flops, bytes_moved=moved, run=run
        )
        blank = replace(blank, routed=routed.get(problem))
        able = [one for index, one in enumerate(contenders) if (index, problem) not in request.left_out]
        yield Point(
            problem, _cold_copies(problem, facts) if cache == "cold" else 1, {one: one.entry(blank) for one in able}
        )


def _ids(request: Request) -> Ids | None:
    return None if request.ids is None else np.array(request.ids, np.int32)


def _routed(request: Request) -> dict[Problem, Routed]:
    routed, given = dict[Problem, Routed](), _ids(request)
    for widest, alike in sharing_a(request.problems, lambda problem: problem):
        if experts := widest.experts:
            ids = routings(experts, widest.n, given)
            routed |= {problem: Routed.of(ids[:, : problem.n], experts) for problem in alike}
    return routed


def _cold_copies(problem: Problem, facts: DeviceFacts) -> int:
    beyond = bytes_beyond_cache(facts)
    copies = divide_up(beyond, max(problem.a_bytes, 256))
    if experts := problem.experts:  # one token reads only a part of each copy
        room = min(_MOST_BEYOND_CACHE * beyond, facts.memory_bytes // 4, facts.max_buffer_bytes)
        copies = max(copies, min(divide_up(copies * experts.count, experts.used), room // max(problem.a_bytes, 256)))
    # ggml needs a node for each pair of a copy and a routing that meet.
    return round_up(copies, ROTATED) if experts and copies > ROTATED else copies


def as_known(facts: DeviceFacts, earlier: Iterable[Record]) -> DeviceFacts:
    """A file from before cards had ids goes on without one, or its curves would fall into two."""
    devices = {(record.device.name, record.device.driver, record.device.id) for record in earlier}
    return replace(facts, id="") if (facts.name, facts.driver, "") in devices else facts


def _resume_key(record: Record) -> Hashable:
    """It is equal for two records when a resumed sweep need not measure the second."""
    return case_key(record), record.device.id


def _from_equal_cards(points: Iterable[Point], earlier: Sequence[Record]) -> dict[Hashable, Record]:
    """Part of a point is of no use, since its sides must come from one card."""
    known, cards = {_resume_key(record): record for record in earlier}, {record.device.id for record in earlier}
    found: dict[Hashable, Record] = {}
    for point, card in itertools.product(points, sorted(cards)):
        there = {_resume_key(entry): (case_key(entry), card) for entry in point.entries.values()}
        if all(key in known for key in there.values()):
            found |= {here: known[key] for here, key in there.items()}
    return found


def case_key(record: Record) -> Hashable:
    """It is equal for two records of one case on equal cards."""
    device = record.device.name, record.device.driver
    switches = record.peer.switches if record.peer else ()
    method = replace(record.method, clock="")  # a device's can fail in the midst of a sweep
    return record.label, record.problem, replace(record.variant, acting=()), method, device, switches


def _require_same_backends(request: Request, earlier: Iterable[Record]) -> None:
    for peer, (label, build) in itertools.product(request.peers, {(r.label, r.peer) for r in earlier}):
        if build and label == peer.label and build.backend != peer.backend:
            raise FileError(f"cannot resume: {label!r} is ggml's {build.backend} backend in that file; name another")


def _still_to_measure(point: Point, found: Mapping[Hashable, Record]) -> Point:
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
