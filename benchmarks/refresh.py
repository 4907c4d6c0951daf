"""Measures again only those points of this device's recordings whose kernels have changed.

All the sides of such a point take turns again, ggml's Vulkan among them. CUDA's records stay as they are.
"""

import argparse
import contextlib
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks import freshness
from lab.analysis.grouping import grouped
from lab.api.session import default_session
from lab.files import DATA, write_atomically
from lab.run.ggml.pool import PeerPool
from lab.run.progress import Progress, ProgressBar
from lab.run.sweep import as_known, run_sweep
from lab.spec import Peer, Problem, Record, Request, Side
from lab.store.results import as_lines, read_records
from lab.store.tuning import device_slug


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--into", type=Path, default=DATA / "recorded", help="holds a folder for each device")
    folder = parser.parse_args().into / device_slug(default_session().facts.name)
    if not (files := sorted(folder.glob("*.jsonl"))):
        sys.exit(f"error: {folder} has no recordings; make them with `make record` and `make race`")
    with contextlib.closing(ProgressBar()) as progress:
        refresh(files, progress)


def refresh(files: Sequence[Path], progress: Progress) -> None:
    session, wanted = default_session(), {file: stale_requests(read_records(file)) for file in files}
    raced = [request for requests in wanted.values() for request in requests if request.peers]
    with PeerPool(session) as pool, session.turn(progress):
        peers = list(dict.fromkeys(peer for request in raced for peer in request.peers))
        pool.prepare(peers, [problem for request in raced for problem in request.problems], progress)
        for file, requests in wanted.items():
            if fresh := [record for request in requests for record in run_sweep(session, request, progress, pool=pool)]:
                _replace_in(file, fresh)
                print(f"{file.name}: measured {len(fresh)} records again", file=sys.stderr)


def stale_requests(records: Sequence[Record]) -> list[Request]:
    """Points with the same sides and cache share a request."""
    repeatable = [one for one in records if not one.log and (not one.peer or one.peer.backend == Peer.backend)]
    tuned = {record.label for record in repeatable if record.plan.tuned}

    def side_of(record: Record) -> Side:
        return Peer(record.label) if record.peer else freshness.variant_of(record, record.label in tuned)

    own = (record for record in repeatable if not record.peer)
    stale = {
        one.problem for one in own if not freshness.is_planned_by(one, freshness.variant_of(one, one.label in tuned))
    }
    stale = _with_adjacent(stale, {record.problem for record in repeatable})
    points = grouped((one for one in repeatable if one.problem in stale), lambda one: (one.problem, one.method.cache))
    alike = grouped(points, lambda point: (frozenset(map(side_of, points[point])), point[1]))
    return [
        Request(
            tuple(sorted((problem for problem, _ in among), key=lambda problem: problem.order)),
            tuple(map(side_of, points[among[0]])),
            (cache,),
        )
        for (_, cache), among in alike.items()
    ]


def _with_adjacent(stale: set[Problem], recorded: set[Problem]) -> set[Problem]:
    """What one more token costs must come from one run."""
    found = {(problem.without("n"), problem.n + by) for problem in stale for by in (-1, 0, 1)}
    wider = {problem for problem in recorded if (problem.without("n"), problem.n) in found}
    return stale if wider == stale else _with_adjacent(wider, recorded)


def _replace_in(file: Path, fresh: Sequence[Record]) -> None:
    earlier = read_records(file)
    fresh = [replace(record, device=as_known(record.device, earlier)) for record in fresh]
    by_point = {(record.label, record.problem, record.method.cache): record for record in fresh}
    records = [by_point.get((old.label, old.problem, old.method.cache), old) for old in earlier]
    write_atomically(file, as_lines(records))


if __name__ == "__main__":
    main()
