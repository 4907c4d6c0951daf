"""A tree against its merge base, on cases that the change can reach and cases that it cannot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lab.analysis.cases import Case
from lab.analysis.compare import Matching
from lab.analysis.gate import Gate
from lab.errors import UnsupportedError
from lab.run.checkouts import git
from lab.run.checkouts.building import build
from lab.run.checkouts.checkout import Checkout
from lab.run.checkouts.snapshot import Snapshot, snapshot_of
from lab.run.progress import Progress
from lab.run.session import Session
from lab.spec import Peer, Problem, Request
from lab.tools.checkouts.cases import problems_of, standard_cases
from lab.tools.checkouts.settling import has_a_verdict, matchings_of, race_until_settled
from lab.tools.checkouts.types_in_source import changed_types
from lab.tools.replay import refusals_of

BASE, CHANGED = "base", "changed"
_MOST_ROUNDS, _MOST_ROUNDS_OF_A_GATE = 5, 10


@dataclass(frozen=True)
class PullRequest:
    base: str  # its commit
    changed: str
    files: list[str]  # of ggml, that differ
    matching: Matching  # it is empty if none does
    left_out: list[Problem]  # that neither side runs
    given: Mapping[str, Any]  # the user's own arguments

    @property
    def broken(self) -> list[Case]:
        """Lists the cases that the change makes wrong."""
        wrong = (case for case in self.matching.cases if any(record.error for record in case.after))
        return [case for case in wrong if not any(record.error for record in case.before)]


@dataclass(frozen=True)
class Change:
    """It holds all that a review needs, and so can be raced where the checkout is not."""

    base: Snapshot
    changed: Snapshot
    given: Mapping[str, Any]  # those of a sweep's arguments that take the place of the standard ones
    way: Peer
    gate: Gate


def change_in(tree: Checkout, trunk: str | None, given: Mapping[str, Any], way: Peer, gate: Gate) -> Change:
    base_commit = git.merge_base(tree.folder, tree.commit or "HEAD", trunk)
    return Change(snapshot_of(tree.at(base_commit)._own_tree), snapshot_of(tree._tree), given, way, gate)


def joined(parts: Sequence[PullRequest]) -> PullRequest:
    before, after = ([record for part in parts for record in part.matching.sides[side]] for side in (0, 1))
    return replace(parts[0], matching=Matching(before, after))


def review_change(session: Session, change: Change, part: slice, progress: Progress) -> PullRequest:
    """`part` is of the cases."""
    base, changed, given, way, gate = change.base, change.changed, change.given, change.way, change.gate
    found = PullRequest(
        str(base.version), str(changed.version), changed.changes_from(base), Matching([], []), [], given
    )
    cases = standard_cases(session, changed, changed_types(base, changed))
    cases = [cases[0] | dict(given)] if given.keys() - {"type", "n"} else [case | dict(given) for case in cases]
    problems = dict.fromkeys(one for case in cases for one in problems_of(session, changed, way, case, progress))
    if not found.files:
        return found
    # The changed tree comes last, so that the workspace is ready for its next edit.
    sides = [build(one, way.backend, progress).as_peer(way) for one in (base, changed)]
    request = Request(tuple(problems), (replace(sides[0], label=BASE), replace(sides[1], label=CHANGED)))
    refusals = dict(refusals_of(request, session))
    left_out = [problem for problem in problems if (0, problem) in refusals and (1, problem) in refusals]
    if len(left_out) == len(problems):
        raise UnsupportedError(f"there is no case to race: {next(iter(refusals.values()))}")
    runnable = tuple(problem for problem in problems if problem not in left_out)[part]
    if not runnable:
        return replace(found, left_out=left_out)
    request = replace(request, problems=runnable, left_out=frozenset(refusals))
    rule = (_MOST_ROUNDS, has_a_verdict) if gate.least is None else (_MOST_ROUNDS_OF_A_GATE, gate.settles)
    (matching,) = matchings_of(request, race_until_settled(session, request, progress, *rule))
    return replace(found, matching=matching, left_out=left_out)
