"""A sweep on a cluster. A job is some whole points, so the sides of a comparison take turns on one card."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from lab.analysis.grouping import grouped
from lab.errors import InputError, LabError, UnsupportedError
from lab.run.checkouts.building import build
from lab.run.checkouts.snapshot import Snapshot, snapshot_of
from lab.run.cluster.devices import Cluster, Team
from lab.run.cluster.jobs import Job, Listener, Lost, Point
from lab.run.progress import Progress
from lab.run.session import Session
from lab.run.sweep import Log, case_key, run_sweep
from lab.spec import Peer, Problem, Record, Request, divide_up
from lab.spec.variant import Tree
from lab.store.results import ResultsLog
from lab.tools.cluster.unfinished import Unfinished, require_some
from lab.tools.refine import refined
from lab.tools.replay import refusals_of

# Many jobs let the workers end together. But each uploads its A and starts its peers, and a cut parts a curve.
_JOBS_FOR_A_WORKER, _WORTH_A_JOB = 16, 32

Sweep = Callable[[Session, Request, Progress, Log], list[Record]]


class Swept(NamedTuple):
    records: list[Record]
    unfinished: list[Unfinished]


class _Answer(NamedTuple):
    records: list[Record]
    refused: Mapping[Problem, LabError]


@dataclass(frozen=True)
class _Common:
    sweep: Sweep
    request: Request  # with no problems
    trees: Mapping[Tree, Snapshot]  # a worker has no checkout of its own


@dataclass(frozen=True)
class _Share:
    """It is also the job's log, whose points reach the client as progress."""

    problems: tuple[Problem, ...]
    caches: tuple[str, ...]
    earlier: Sequence[Record] = ()
    of_equal_cards: bool = False

    @property
    def points(self) -> list[tuple[str, Problem]]:
        return list(itertools.product(self.caches, self.problems))

    def catch_up(self) -> None:
        return None

    def append(self, records: Sequence[Record]) -> None:
        return None


def sweep_on(
    cluster: Cluster, request: Request, progress: Progress, log: ResultsLog | None, sweep: Sweep = run_sweep
) -> Swept:
    if request.refine and cluster.shares:
        raise InputError("refining needs each curve from one card; leave out refine or share")
    if any(peer.kernels for peer in request.peers):
        raise InputError("a bundle is for one device, and so not for a cluster; leave out the kernels")
    trees = {peer.tree: snapshot_of(peer.tree) for peer in request.peers if peer.tree}
    common, unfinished = _Common(sweep, replace(request, problems=()), trees), list[Unfinished]()

    def measure(wanted: Request) -> list[Record]:
        swept = _Gathering(cluster, wanted, progress, log).run(common)
        unfinished.extend(swept.unfinished)
        require_some(unfinished, bool(swept.records) or wanted is not request)
        return swept.records

    return Swept(refined(request, measure), unfinished + list(_absent(cluster, request, log.earlier if log else [])))


def _absent(cluster: Cluster, request: Request, earlier: Sequence[Record]) -> Iterator[Unfinished]:
    """Lists what devices began in the file, and are not there to finish."""
    present = {(team.facts.name, team.facts.driver) for team in cluster.teams}
    points = list(itertools.product(request.caches, request.problems))
    on_cards = (record for record in earlier if not record.log and record.device.kind != "cpu")
    for model, records in grouped(on_cards, lambda record: (record.device.name, record.device.driver)).items():
        done = set(map(_point_of, records))
        left = [problem for cache, problem in points if (cache, problem) not in done]
        if model not in present and 0 < len(left) < len(points):
            yield Unfinished(Team(records[0].device, ()), Lost("it is not in the cluster"), left)


def cut_for(workers: int, problems: Sequence[Problem], caches: Sequence[str]) -> Iterator[_Share]:
    """A lone worker gets all, and measures just as it would alone. Otherwise a short curve stays whole."""
    if workers == 1:
        yield _Share(tuple(problems), tuple(caches))
        return
    each = divide_up(len(problems) * len(caches), workers)
    most = max(divide_up(each, _JOBS_FOR_A_WORKER), min(_WORTH_A_JOB, each))
    for cache, of_a_type in itertools.product(caches, grouped(problems, lambda problem: problem.type).values()):
        gathered: list[Problem] = []
        for curve in grouped(of_a_type, lambda problem: problem.without("n")).values():
            size = divide_up(len(curve), divide_up(len(curve), most))
            for piece in (curve[first : first + size] for first in range(0, len(curve), size)):
                if len(gathered) + len(piece) > most:
                    yield _Share(tuple(gathered), (cache,))
                    gathered = []
                gathered += piece
        yield _Share(tuple(gathered), (cache,))


class _Gathering(Listener):
    def __init__(self, cluster: Cluster, request: Request, progress: Progress, log: ResultsLog | None) -> None:
        self._cluster, self._request, self._progress, self._log = cluster, request, progress, log
        self._unfinished: list[Unfinished] = []
        self._shares = [(team, share) for team in cluster.teams for share in self._shares_of(team)]
        self._new: list[dict[tuple[str, Problem], list[Record]]] = [{} for _ in self._shares]
        self._total = sum(len(share.points) for _, share in self._shares)
        self._resumed = sum(len(set(map(_point_of, share.earlier))) for _, share in self._shares)

    def run(self, common: _Common) -> Swept:
        jobs = [Job(share, team.workers, sum(p.flops for _, p in share.points)) for team, share in self._shares]
        answers, found = self._cluster.runner.run(_measure, common, jobs, self), dict[Team, list[Record]]()
        for (team, share), new, answer in zip(self._shares, self._new, answers, strict=True):
            written = {case_key(record): record for records in new.values() for record in records}
            if isinstance(answer, LabError):
                labels = {side.label for side in self._request.sides}
                earlier = {case_key(record): record for record in share.earlier if record.label in labels}
                records = list((earlier | written).values())
                done = {point for point, alike in grouped(records, _point_of).items() if labels <= _labels(alike)}
                left = [problem for cache, problem in share.points if (cache, problem) not in done]
                self._unfinished.append(Unfinished(team, answer, left))
            else:
                records = [written.get(case_key(record), record) for record in answer.records]
                self._unfinished += [Unfinished(team, why, [problem]) for problem, why in answer.refused.items()]
            found.setdefault(team, []).extend(records)
        places = {point: n for n, point in enumerate(itertools.product(self._request.caches, self._request.problems))}
        ordered = [r for records in found.values() for r in sorted(records, key=lambda r: places[_point_of(r)])]
        return Swept(ordered, self._unfinished)

    def heard(self, points: Sequence[Point]) -> None:
        fresh = [
            records for job, records in points if self._new[job].setdefault(_point_of(records[0]), records) is records
        ]
        if self._log and fresh:
            self._log.append([record for records in fresh for record in records])
        for records in fresh:
            self._progress.measured(records)

    def report(self, jobs_done: int) -> None:
        self._progress.stage("Measuring", min(self._resumed + sum(map(len, self._new)), self._total), self._total)

    def _shares_of(self, team: Team) -> Iterator[_Share]:
        def is_the_teams(record: Record) -> bool:
            device, own = record.device, team.facts
            same_card = self._cluster.shares or device.id in (own.id, "")
            return device.kind == "cpu" or ((device.name, device.driver) == (own.name, own.driver) and same_card)

        earlier = grouped(filter(is_the_teams, self._log.earlier if self._log else []), _point_of)
        for share in cut_for(len(team.workers), self._request.problems, self._request.caches):
            known = [record for point in share.points for record in earlier.get(point, ())]
            yield replace(share, earlier=known, of_equal_cards=self._cluster.shares)


def _point_of(record: Record) -> tuple[str, Problem]:
    return record.method.cache, record.problem


def _labels(records: Sequence[Record]) -> set[Hashable]:
    return {record.label for record in records}


def _measure(session: Session, common: _Common, share: _Share, progress: Progress) -> _Answer:
    """A case that this card cannot run, for want of memory say, must not cost it the others."""
    sides = tuple(
        build(common.trees[side.tree], side.backend, progress).as_peer(side)
        if isinstance(side, Peer) and side.tree
        else side
        for side in common.request.sides
    )
    request = replace(common.request, problems=share.problems, caches=share.caches, sides=sides)
    try:
        return _Answer(common.sweep(session, request, progress, share), {})
    except UnsupportedError:
        refused = {problem: why for (_, problem), why in refusals_of(request, session)}
        if len(refused) in (0, len(request.problems)):
            raise
    request = replace(request, problems=tuple(problem for problem in request.problems if problem not in refused))
    return _Answer(common.sweep(session, request, progress, share), refused)
