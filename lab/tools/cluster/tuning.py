"""The tuner on a cluster. Winners are stored on the workers, where `auto` will look for them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from lab.errors import LabError, seconds, yes_or_no
from lab.run.cluster.devices import Cluster
from lab.run.cluster.jobs import Counting, Job
from lab.run.progress import Progress
from lab.run.session import Session
from lab.spec import Precision, Request
from lab.store.tuning import Entry, own_file, prepare_file, read_entries, save_entry
from lab.tools.cluster.splitting import split_on
from lab.tools.cluster.unfinished import Unfinished
from lab.tools.tuner.tuner import run_tuning, tunable


class _Order(NamedTuple):
    request: Request
    budget_s: float
    afresh: bool


class _Tuned(NamedTuple):
    frame: pd.DataFrame
    entries: list[Entry]


def tune_on(
    cluster: Cluster, request: Request, budget_s: Any, afresh: bool, progress: Progress
) -> tuple[pd.DataFrame, list[Unfinished]]:
    """Each worker has the whole budget for its part, and then gets the winners of the rest of its team."""
    order = _Order(tunable(request), seconds("the budget", budget_s), yes_or_no("afresh", afresh))
    done, unfinished = split_on(cluster, _tune, order, "Tuning")
    handing = [
        (team, Job([entry for tuned in found if tuned for entry in tuned.entries], [worker]))
        for team, found in done.items()
        for worker in (team.workers if team.workers[1:] else ())
    ]
    stored = cluster.runner.run(_store, None, [job for _, job in handing], Counting(progress, "Storing", len(handing)))
    failed = ((team, answer) for (team, _), answer in zip(handing, stored, strict=True))
    unfinished += [Unfinished(team, answer) for team, answer in failed if isinstance(answer, LabError)]
    frame = pd.concat([tuned.frame for found in done.values() for tuned in found if tuned], ignore_index=True)
    return frame.fillna({"accumulate": Precision.sums, "activations": Precision.activations}), unfinished


def _tune(session: Session, order: _Order, part: slice, progress: Progress) -> _Tuned | None:
    if not (problems := order.request.problems[part]):
        return None
    frame = run_tuning(session, replace(order.request, problems=problems), order.budget_s, progress, order.afresh)
    frame.insert(0, "device", session.facts.name)
    entries = read_entries(file).values() if (file := own_file(session.facts)).exists() else ()
    return _Tuned(frame, [one for one in entries if one.problem in problems and one.driver == session.facts.driver])


def _store(session: Session, common: None, entries: Sequence[Entry], progress: Progress) -> None:
    prepare_file(file := own_file(session.facts))
    for entry in entries:
        save_entry(file, entry)
