"""A race of edits of a tree against its unedited build. An edit of shaders alone needs no build of its own."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lab.errors import DeviceError, LabError, UnsupportedError, WrongResultError, seconds
from lab.run.checkouts.building import BuildFailed, build
from lab.run.checkouts.snapshot import Snapshot
from lab.run.checkouts.stand_ins import compile_variants, marked_stubs, stand_in_library
from lab.run.checkouts.variants import ShaderVariant, spirv_digest, variants_of
from lab.run.ggml.observer import Seen
from lab.run.ggml.pool import PeerContender
from lab.run.progress import Progress
from lab.run.session import Session
from lab.spec import GGML, Peer, Problem, Request
from lab.spec.variant import ORIGINAL
from lab.tools.checkouts.cases import problems_of, usual_case
from lab.tools.checkouts.edits import patch_of
from lab.tools.checkouts.settling import race_until_settled
from lab.tools.checkouts.types_in_source import changed_lines, changed_types
from lab.tools.peers import one_way
from lab.tools.workbench.candidates import Candidate, require_fair_race
from lab.tools.workbench.outcome import Scope, Trial, with_records

_LONGER_STEPS = 4  # than the lab's own, since one of ggml's may build several large pipelines
_MOST_ROUNDS = 4


@dataclass(frozen=True)
class TreeRace:
    original: Snapshot
    edits: Mapping[str, Snapshot]  # by their labels
    case: Mapping[str, Any]  # a sweep's arguments. What is left out is chosen to suit the edits
    way: Peer  # how every side is run


def way_of_a_trial(env: Any, prec: Any, time_limit: Any) -> Peer:
    (way,) = one_way(None, env, prec)
    return replace(way, time_limit_s=_LONGER_STEPS * seconds("time_limit", time_limit))


def run_tree_trials(session: Session, race: TreeRace, progress: Progress) -> list[Trial]:
    require_fair_race([Candidate(label) for label in race.edits])
    changed = dict.fromkeys(type for edit in race.edits.values() for type in changed_types(race.original, edit))
    case = usual_case(session, race.original, list(changed)) | dict(race.case)
    bench = _Bench(session, race, case, progress)
    trials, peers = zip(*(bench.entered(label, edit) for label, edit in race.edits.items()), strict=True)
    if not (racing := [peer for peer in peers if peer]):
        return list(trials)
    try:
        records = race_until_settled(
            session, Request(tuple(bench.problems), (bench.original, *racing)), progress, _MOST_ROUNDS
        )
    except DeviceError as failure:
        return [replace(one, failure=str(failure)) if peer else one for one, peer in zip(trials, peers, strict=True)]
    if wrong := next((r for r in records if r.label == ORIGINAL and r.error), None):
        raise WrongResultError(f"the original is itself wrong for {wrong.problem} ({wrong.error}); try another case")
    return [_judged(with_records(trial, records), race) for trial in trials]


class _Bench:
    def __init__(self, session: Session, race: TreeRace, case: dict[str, Any], progress: Progress) -> None:
        self._session, self._race, self._progress = session, race, progress
        self.problems = problems_of(session, race.original, race.way, case, progress)
        self._built = build(race.original, Peer.backend, progress)
        self.original = self._built.as_peer(replace(race.way, label=ORIGINAL))

    def entered(self, label: str, edit: Snapshot) -> tuple[Trial, Peer | None]:
        """Gives no peer for an edit that does not compile, or that crashes when it is run alone."""
        original = self._race.original
        paths = edit.changes_from(original)
        texts, originals = (tuple((path, one.text(path)) for path in paths) for one in (edit, original))
        trial = Trial(label, texts, originals=originals, patch=patch_of(original, edit))
        try:
            peer = replace(self._peer_for(edit, paths), label=label, diff=trial.patch)
            self._observed(peer, f"Checking {label}")
        except BuildFailed as error:
            return replace(trial, diagnostics=error.diagnostics), None
        except DeviceError as failure:
            return replace(trial, failure=str(failure)), None
        return trial, peer

    def _peer_for(self, edit: Snapshot, paths: Sequence[str]) -> Peer:
        if not all(path in edit.files and edit.is_a_shader(path) for path in paths) or not self._used:
            return build(edit, Peer.backend, self._progress).as_peer(self.original)
        self._progress.stage(f"Compiling {len(self._used)} variants", 0, 1)
        compiled = compile_variants(edit, self._used)
        changed = {name: code for name, code in compiled.items() if spirv_digest(code) != self._used[name].digest}
        return replace(self.original, shaders=str(stand_in_library(changed)) if changed else None)

    @functools.cached_property
    def _used(self) -> dict[str, ShaderVariant]:
        """Gives the variants that the cases run, or none if this build does not let all of them be replaced."""
        variants = variants_of(self._built.entry)
        try:
            stubs, names = marked_stubs(variants)
            seen = self._observed(replace(self.original, shaders=str(stubs)), "Finding the case's shaders")
        except UnsupportedError:
            raise
        except LabError:
            return {}
        marks = [one.generator for pipelines in seen.values() for one in pipelines]
        return {names[mark]: variants[names[mark]] for mark in marks} if names.keys() >= set(marks) else {}

    def _observed(self, peer: Peer, stage: str) -> dict[Problem, list[Seen]]:
        with self._session.turn(self._progress):
            self._progress.stage(stage, 0, 1)
            return PeerContender(peer, self._session).observe(self.problems, self._progress)


def _judged(trial: Trial, race: TreeRace) -> Trial:
    if not trial.records:
        return trial
    if wrong := next((record for record in trial.records if record.error), None):  # then none of its cases has a time
        return replace(trial, records=[], failed_case=f"For {wrong.problem}, {wrong.error}.")
    cases = trial.matching.cases
    same_code = all(case.same_code for case in cases)
    tried = dict.fromkeys(case.before[0].problem.type for case in cases if not case.same_code)
    unreached = {
        path: [line for line, owners in lines.items() if same_code or (owners and owners.isdisjoint(tried))]
        for path, lines in changed_lines(race.original, race.edits[trial.label]).items()
    }
    scope = Scope(len(cases), [GGML], list(dict.fromkeys(record.problem.type for record in trial.records)), [])
    return replace(trial, same_code=same_code, scope=scope, unreached={p: n for p, n in unreached.items() if n})
