"""Which devices a cluster's workers have, and which of them stand in for each other."""

import platform
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from lab.errors import LabError, LabWarning, SetupError
from lab.plurals import listed
from lab.run.cluster.jobs import Counting, Job, Runner
from lab.run.progress import Progress
from lab.run.session import Session
from lab.spec import DeviceFacts
from lab.version import identity

if TYPE_CHECKING:
    from distributed import Client


class Member(NamedTuple):
    address: str
    host: str
    facts: DeviceFacts


@dataclass(frozen=True)
class Team:
    """These workers have one card, or equal ones that are to share. Each case runs on one of them."""

    facts: DeviceFacts
    workers: tuple[str, ...]

    def __str__(self) -> str:
        return self.facts.name


@dataclass(frozen=True)
class Cluster:
    runner: Runner
    teams: Sequence[Team]
    shares: bool


def survey(client: "Client", session_here: Callable[[], Session], share: bool, progress: Progress) -> Cluster:
    names = {address: _name(address, one["name"]) for address, one in client.scheduler_info(-1)["workers"].items()}
    if not names:
        raise SetupError("the cluster has no worker; start one with matmul-lab worker ADDRESS")
    _require_this_version(client, names)
    runner, members, failures = Runner(client, session_here, progress), list[Member](), list[str]()
    jobs = [Job(address, [address]) for address in names]
    answers = runner.run(_as_a_member, None, jobs, Counting(progress, "Asking the workers", len(jobs)))
    for name, answer in zip(names.values(), answers, strict=True):
        if isinstance(answer, LabError):
            failures.append(f"worker {name} takes no part: {answer}")
        else:
            members.append(answer)
    if not members:
        raise SetupError(failures[0])
    for failure in failures:
        warnings.warn(failure, LabWarning, stacklevel=2)
    return Cluster(runner, teams_of(members, share), share)


def teams_of(members: Sequence[Member], share: bool) -> list[Team]:
    """A card gets one worker, since two that do not see each other's lock would time at once."""
    one_each: dict[Hashable, Member] = {}
    for member in sorted(members, key=lambda one: (one.facts.name, one.facts.driver, one.facts.id, one.address)):
        facts = member.facts
        # Only NVIDIA's ids are unique. The others tell a slot of a machine, or nothing.
        place = member.address if facts.software else "" if facts.nvidia else member.host
        one_each.setdefault((place, facts.id, facts.driver), member)
    teams: dict[Hashable, list[Member]] = {}
    for member in one_each.values():
        teams.setdefault((member.facts.name, member.facts.driver, share or member.facts.id), []).append(member)
    return [Team(alike[0].facts, tuple(one.address for one in alike)) for alike in teams.values()]


def _name(address: str, name: object) -> str:
    return address if name == address else f"{name} at {address}"


def _require_this_version(client: "Client", names: dict[str, str]) -> None:
    try:
        client.run_on_scheduler(identity)
    except (ImportError, AttributeError):
        raise SetupError("the scheduler's Python lacks the lab, or has an older one; install this one there") from None
    versions = client.run(identity, workers=list(names), on_error="return")
    others = [
        f"{names[address]} has {version if isinstance(version, str) else 'an older one, or none'}"
        for address, version in versions.items()
        if version != identity() and not isinstance(version, OSError)  # one that was lost just now is left out later
    ]
    if others:
        raise SetupError(f"this lab is {identity()}, and worker {listed(others)}; install the same there, or stop it")


def _as_a_member(session: Session, common: None, address: str, progress: Progress) -> Member:
    return Member(address, platform.node(), session.facts)
