"""What a cluster could not do. One device's failure must not cost the others' work."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from lab.analysis.grouping import grouped
from lab.errors import DeviceError, LabError, SetupError, UnsupportedError
from lab.plurals import counted, listed
from lab.run.cluster.devices import Team
from lab.run.cluster.jobs import Lost
from lab.spec import Problem
from lab.tools.values import sizes_text

_Result = TypeVar("_Result")
_OF_ONE_DEVICE = (DeviceError, SetupError, UnsupportedError)


class Unfinished(NamedTuple):
    team: Team
    why: LabError
    problems: Sequence[Problem] = ()  # where they are known


def by_team(
    teams: Sequence[Team], answers: Sequence[_Result | LabError]
) -> tuple[dict[Team, list[_Result]], list[Unfinished]]:
    """`teams` has one for each answer."""
    done: dict[Team, list[_Result]] = {}
    unfinished = []
    for team, answer in zip(teams, answers, strict=True):
        if isinstance(answer, LabError):
            unfinished.append(Unfinished(team, answer))
        else:
            done.setdefault(team, []).append(answer)
    require_some(unfinished, bool(done))
    return done, unfinished


def require_some(unfinished: Sequence[Unfinished], any_is_done: bool) -> None:
    """An error that would be the same on any device is raised, as is one that leaves nothing to show."""
    for one in unfinished:
        if not isinstance(one.why, _OF_ONE_DEVICE):
            raise one.why
    if unfinished and not any_is_done:
        first = unfinished[0]
        raise DeviceError(sentences_on(unfinished)[0]) if isinstance(first.why, Lost) else first.why


def sentences_on(unfinished: Sequence[Unfinished], if_lost: str = "run it again") -> list[str]:
    sentences = []
    for (team, _), alike in grouped(unfinished, lambda one: (one.team, type(one.why).__name__)).items():
        problems, why = dict.fromkeys(problem for one in alike for problem in one.problems), alike[0].why
        what = f"{counted(len(problems), 'case')} ({_by_curve(problems)})" if problems else "its part"
        sentences.append(f"{team} left {what} undone: {why}" + (f"; {if_lost}" if isinstance(why, Lost) else ""))
    return sentences


def _by_curve(problems: Iterable[Problem]) -> str:
    curves = grouped(problems, lambda problem: problem.without("n")).items()
    return listed([f"{curve} n={sizes_text(problem.n for problem in alike)}" for curve, alike in curves])
