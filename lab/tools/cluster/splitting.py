"""Work that is cut once for each worker. Each makes the cases for its own device, and takes its part of them."""

from collections.abc import Callable
from typing import TypeVar

from lab.run.cluster.devices import Cluster, Team
from lab.run.cluster.jobs import Counting, Job
from lab.run.progress import Progress
from lab.run.session import Session
from lab.tools.cluster.unfinished import Unfinished, by_team

_Order = TypeVar("_Order")
_Result = TypeVar("_Result")


def split_on(
    cluster: Cluster, work: Callable[[Session, _Order, slice, Progress], _Result], order: _Order, stage: str
) -> tuple[dict[Team, list[_Result]], list[Unfinished]]:
    teams = [team for team in cluster.teams for _ in team.workers]
    jobs = [
        Job(slice(first, None, len(team.workers)), team.workers)
        for team in cluster.teams
        for first in range(len(team.workers))
    ]
    return by_team(teams, cluster.runner.run(work, order, jobs, Counting(cluster.runner.progress, stage, len(jobs))))
