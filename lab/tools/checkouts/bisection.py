"""Finds the commit that made one case slower or wrong."""

import contextlib
import enum
import hashlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from lab.analysis.cases import Case, time_of
from lab.errors import DeviceError, InputError, SetupError, UnsupportedError
from lab.files import file_errors, write_atomically
from lab.run.checkouts import cache, git
from lab.run.checkouts.building import BuildFailed, build
from lab.run.checkouts.checkout import Checkout
from lab.run.checkouts.snapshot import Snapshot, snapshot_of
from lab.run.ggml.builds import find_build
from lab.run.progress import Progress
from lab.run.session import Session
from lab.run.sweep import run_sweep
from lab.spec import Estimate, Peer, Problem, Record, Request
from lab.spec.estimates import SLOWER
from lab.spec.variant import Tree
from lab.tools.checkouts.cases import problems_of, usual_case
from lab.tools.checkouts.settling import has_a_verdict, matchings_of, race_until_settled

_MOST_ROUNDS = 8


class Mark(enum.Enum):
    GOOD, BAD, SKIPPED = "good", "bad", "skipped"


@dataclass(frozen=True)
class Step:
    commit: git.Commit
    mark: Mark
    speedup: Estimate | None = None  # over the good end
    time_us: float | None = None
    rounds: int = 0
    note: str = ""
    hashes: tuple[str, ...] = ()  # of its ggml's source, and of its libraries


@dataclass(frozen=True)
class Finding:
    problem: Problem
    of_a_wrong_result: bool
    commits: int  # after the good end
    steps: list[Step]  # in the order of the history
    suspects: list[git.Commit]  # one, unless those before it were skipped
    last_race: Case | None  # of the last good commit and the first bad one
    records: list[Record]
    confirmed: bool  # by running those two afresh

    @property
    def is_sure(self) -> bool:
        return self.confirmed and not self.suspects[1:]


def bisect_tree(
    session: Session,
    good: Checkout,
    bad: Checkout,
    given: Mapping[str, Any],
    way: Peer,
    afresh: bool,
    progress: Progress,
) -> Finding:
    commits = git.history(bad.folder, str(good.commit), str(bad.commit))
    last = snapshot_of(bad._own_tree)
    case = usual_case(session, last)
    problems = problems_of(session, last, way, case | {"n": case["n"].split(",")[-1]} | dict(given), progress)
    if problems[1:]:
        raise InputError(f"bisect takes one case, and that is {len(problems):,}; give one type, m, k and n")
    return _Search(session, bad, commits, problems[0], way, progress).run(afresh)


class _Search:
    def __init__(
        self,
        session: Session,
        tree: Checkout,
        commits: list[git.Commit],
        problem: Problem,
        way: Peer,
        progress: Progress,
    ) -> None:
        self._session, self._folder, self._commits, self._progress = session, tree.folder, commits, progress
        self._problem, self._way, self._steps = problem, way, dict[int, Step]()
        about = commits[0].id, commits[-1].id, problem.columns, way, session.uuid, session.facts.driver
        self._file = cache.place_of(cache.BISECTIONS) / f"{hashlib.sha256(ascii(about).encode()).hexdigest()[:16]}.json"

    def run(self, afresh: bool) -> Finding:
        with contextlib.suppress(OSError, msgspec.DecodeError):
            self._steps = {} if afresh else msgspec.json.decode(self._file.read_bytes(), type=dict[int, Step])
        if not self._steps:
            self._measure_the_ends()
        while (index := self._next()) is not None:
            self._keep({index: self._step_at(index)})
        low, high = self._bounds()
        last_race, records = (None, []) if (is_wrong := self._of_a_wrong_result) else self._race(low, high)
        confirmed = last_race.verdict == SLOWER if last_race else bool(self._fault_at(high) and not self._fault_at(low))
        self._file.unlink(missing_ok=True)
        steps, suspects = [self._steps[index] for index in sorted(self._steps)], self._commits[low + 1 : high + 1]
        return Finding(self._problem, is_wrong, len(self._commits) - 1, steps, suspects, last_race, records, confirmed)

    @property
    def _of_a_wrong_result(self) -> bool:
        return self._steps[len(self._commits) - 1].speedup is None

    def _measure_the_ends(self) -> None:
        (good, *_, bad), last = self._commits, len(self._commits) - 1
        if fault := self._fault_at(0):
            raise InputError(f"the good commit, {good}, is wrong too: {fault}; name an earlier one, or another case")
        first = Step(good, Mark.GOOD, hashes=self._hashes_at(0))
        if fault := self._fault_at(last):
            if not self._fault_at(last):
                raise InputError(f"{bad} is wrong only at times ({fault}), which would mislead; find a surer case")
            return self._keep({0: first, last: Step(bad, Mark.BAD, note=fault, hashes=self._hashes_at(last))})
        case, _ = self._race(0, last)
        if case.verdict != SLOWER:
            speed = "runs the code" if case.same_code else f"has {_text(case.speedup)} the speed"
            raise InputError(f"there is nothing to bisect: for {self._problem}, {bad} is right, and {speed} of {good}")
        self._keep({0: replace(first, time_us=time_of(case.before)), last: self._timed(last, Mark.BAD, case)})

    def _bounds(self) -> tuple[int, int]:
        high = min(index for index, step in self._steps.items() if step.mark is Mark.BAD)
        return max(index for index, step in self._steps.items() if step.mark is Mark.GOOD and index < high), high

    def _next(self) -> int | None:
        low, high = self._bounds()
        untried = (index for index in range(low + 1, high) if index not in self._steps)
        return min(untried, key=lambda index: abs(2 * index - low - high), default=None)

    def _step_at(self, index: int) -> Step:
        """A commit with the source or the libraries of one that is known needs no build, or no run."""
        commit = self._commits[index]
        try:
            skipped = Step(commit, Mark.SKIPPED, hashes=(self._source_at(index),))
        except InputError:
            return Step(commit, Mark.SKIPPED, note="it has no ggml")
        try:
            if twin := self._twin_of(skipped.hashes) or self._twin_of(hashes := self._hashes_at(index)):
                return replace(skipped, mark=twin.mark, note=f"its ggml is that of {twin.commit.id[: git.SHORT]}")
            fault = self._fault_at(index)
        except BuildFailed as error:
            # A fault outside ggml says nothing of other commits with the same ggml.
            in_ggml = error.diagnostics[0].file in self._snapshot_at(index).of_the_libraries
            note = f"it does not build: {error.diagnostics[0]}"
            return replace(skipped, note=note, hashes=skipped.hashes if in_ggml else ())
        except UnsupportedError as error:
            return replace(skipped, note=str(error).partition(";")[0])
        if self._of_a_wrong_result:
            return Step(commit, Mark.BAD if fault else Mark.GOOD, note=fault or "", hashes=hashes)
        if fault:
            return replace(skipped, note=f"it is wrong: {fault}")
        midway = math.sqrt((self._steps[len(self._commits) - 1].speedup or (1,))[0])

        def is_sure(case: Case) -> bool:
            return case.same_code or not (case.speedup and case.speedup.low <= midway <= case.speedup.high)

        case, _ = self._race(0, index, is_sure)
        if not case.speedup:
            return replace(skipped, note=str(case.caution))
        mark = Mark.GOOD if case.same_code or case.speedup.value > midway else Mark.BAD
        note = "it runs the good end's code" if case.same_code else "" if is_sure(case) else "it may lie either side"
        return replace(self._timed(index, mark, case), note=note)

    def _timed(self, index: int, mark: Mark, case: Case) -> Step:
        measured = case.speedup, time_of(case.after), len(case.after)
        return Step(self._commits[index], mark, *measured, hashes=self._hashes_at(index))

    def _fault_at(self, index: int) -> str | None:
        """It runs alone, so that a crash is known to be its own."""
        peer = self._peer_at(index)
        try:
            (record,) = run_sweep(self._session, Request((self._problem,), (peer,)), self._progress)
        except SetupError as error:
            raise UnsupportedError(str(error)) from None
        except DeviceError as error:
            return str(error).partition(";")[0]
        return record.error

    def _race(
        self, first: int, second: int, is_settled: Callable[[Case], bool] = has_a_verdict
    ) -> tuple[Case, list[Record]]:
        request = Request((self._problem,), (self._peer_at(first), self._peer_at(second)))
        records = race_until_settled(self._session, request, self._progress, _MOST_ROUNDS, is_settled)
        return matchings_of(request, records)[0].cases[0], records

    def _peer_at(self, index: int) -> Peer:
        labelled = replace(self._way, label=self._commits[index].id[: git.SHORT])
        return build(self._snapshot_at(index), self._way.backend, self._progress).as_peer(labelled)

    def _snapshot_at(self, index: int) -> Snapshot:
        return snapshot_of(Tree(str(self._folder), self._commits[index].id))

    def _source_at(self, index: int) -> str:
        snapshot = self._snapshot_at(index)
        return snapshot.digest(snapshot.of_the_libraries)

    def _hashes_at(self, index: int) -> tuple[str, str]:
        return self._source_at(index), find_build(self._peer_at(index).source).digest()

    def _twin_of(self, hashes: tuple[str, ...]) -> Step | None:
        return next((step for step in self._steps.values() if set(hashes) & set(step.hashes)), None)

    def _keep(self, steps: dict[int, Step]) -> None:
        self._steps |= steps
        with file_errors("write", self._file, cache.NO_ROOM):
            self._file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._file, msgspec.json.encode(self._steps))
        for step in steps.values():
            self._progress.found(f"{step.commit} is {step.mark.value}" + (f": {step.note}" if step.note else ""))


def _text(speedup: Estimate | None) -> str:
    return "{:.3f}× (between {:.3f} and {:.3f})".format(*speedup) if speedup else "none of"
