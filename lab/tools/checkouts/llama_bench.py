"""Runs llama-bench of two builds in turns, until each test has a verdict."""

import functools
import math
import os
import tempfile
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lab.analysis.compare import Matching
from lab.analysis.means import by_medians
from lab.errors import DeviceError, LabError, SetupError, UnsupportedError
from lab.files import file_errors
from lab.logs.bench import BUILD, FILE
from lab.logs.sources import Text, read_sources
from lab.run.checkouts.building import LLAMA_BENCH
from lab.run.ggml.builds import BACKENDS, find_build
from lab.run.ggml.bundled import REPORTING, REQUIRED, Tally, tally_in
from lab.run.programs import run_program
from lab.run.progress import Progress
from lab.run.session import Session
from lab.spec import Peer, Record
from lab.spec.estimates import INCONCLUSIVE

_REPETITIONS = 5
_LEAST_ROUNDS = 4
_WAKE_US, _MOST_WAKING_TESTS = 700_000, 8  # a sleeping H100 stays slow for up to 0.4 s of load


@dataclass(frozen=True)
class Tests:
    prompts: tuple[int, ...]
    generated: int
    arguments: tuple[str, ...] = ()  # more of llama-bench's own


@dataclass(frozen=True)
class Turns:
    matching: Matching
    tallies: dict[str, Tally]  # by the label of each side that has a bundle, for one run


def run_in_turns(
    session: Session, model: Path, peers: Sequence[Peer], tests: Tests, budget_s: float, progress: Progress
) -> Turns:
    """Each run is a process, and one row of each test. The budget never cuts the least number of rounds short."""
    sides = [_Side(session, peer, model, tests, progress) for peer in peers]
    with session.turn(progress):
        for side in sides:  # this run builds the pipelines and reads the file, and only tells how long a test takes
            progress.stage(f"Warming up {side.peer.label}", 0, 1)
            first = side.run(0, 1)
        tallies = {side.peer.label: side.tally for side in sides if side.tally}
        waking, started = _waking_tests(first, tests) if _can_sleep(session) else 0, time.monotonic()
        rows: dict[_Side, list[Record]] = {side: [] for side in sides}
        while True:
            rounds = len({row.run for row in rows[sides[0]]})
            progress.stage("Running llama-bench in turns", rounds, max(_LEAST_ROUNDS, rounds + 1))
            for side in sides[:: -1 if rounds % 2 else 1]:  # neither always goes first
                rows[side] += side.run(waking, _REPETITIONS)
            matching = Matching(rows[sides[0]], rows[sides[1]])
            settled = all(case.verdict != INCONCLUSIVE for case in matching.cases)
            if rounds + 1 >= _LEAST_ROUNDS and (settled or time.monotonic() - started > budget_s):
                return Turns(matching, tallies)


def _can_sleep(session: Session) -> bool:
    return not session.facts.software


def _waking_tests(rows: Sequence[Record], tests: Tests) -> int:
    """Says how often the longest test of the kind that runs first must go before it, and be thrown away."""
    longest = max((row for row in rows if row.problem.test.startswith("pp") or not tests.prompts), key=_mean_us)
    return min(math.ceil(_WAKE_US / (_REPETITIONS * _mean_us(longest))), _MOST_WAKING_TESTS)


def _mean_us(row: Record) -> float:
    return row.log.mean_us if row.log else math.nan


class _Side:
    def __init__(self, session: Session, peer: Peer, model: Path, tests: Tests, progress: Progress) -> None:
        self.peer, self._session, self._model, self._tests, self._progress = peer, session, model, tests, progress
        folder = find_build(peer.source, peer.backend).backends[0].parent
        if not (
            found := [file for file in (folder / LLAMA_BENCH, folder.parent / "bin" / LLAMA_BENCH) if file.is_file()]
        ):
            raise SetupError(f"{folder} has no {LLAMA_BENCH}; build that target too, or name a tree, as in TREE@REF")
        self._program, self.tally = found[0], tally_in([])

    def run(self, waking: int, repetitions: int) -> list[Record]:
        tests = self._tests
        prompts = [max(tests.prompts)] * waking + list(tests.prompts) if tests.prompts else [0]
        generated = [tests.generated] * (1 if tests.prompts else waking + 1)
        counts = {"-p": prompts, "-n": generated, "-r": [repetitions], "-ngl": [999]}
        flags = [word for flag, values in counts.items() for word in (flag, ",".join(map(str, values)))]
        lines = self._output([*flags, *tests.arguments, "-o", "jsonl", "-m", str(self._model)])
        try:
            rows = read_sources([Text("\n".join(lines[waking:]), f"the output of {LLAMA_BENCH}")]).records
        except LabError as error:
            raise SetupError(f"{self.peer.label}'s {LLAMA_BENCH} gave no table: {error}") from None
        if (device := rows[0].device.name) != self._session.facts.name:
            raise SetupError(f"{self.peer.label}'s {LLAMA_BENCH} ran on {device or 'no GPU'}, not on the lab's device")
        return list(map(functools.partial(self._as_own, uuid.uuid4().hex[:12]), rows))

    def _output(self, flags: Sequence[str]) -> list[str]:
        session = self._session
        environment = os.environ | dict(self.peer.switches) | REQUIRED | REPORTING
        environment |= BACKENDS[self.peer.backend].showing(session.index, session.uuid)
        with file_errors("write", Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as folder:
            out, errors = Path(folder, "out"), Path(folder, "errors")
            status = run_program([self._program, *flags], environment, self._progress.checkpoint, out, errors)
            said, complaints = (file.read_text(errors="replace").splitlines() for file in (out, errors))
        if status:
            cause = next((line for line in complaints if "error" in line.lower() or "ASSERT" in line), None)
            cause = cause or "".join(complaints[-1:]) or f"status {status}"
            raise DeviceError(f"{self.peer.label}'s {LLAMA_BENCH} failed: {cause.strip()[:300]}")
        self.tally = tally_in(complaints)
        if self.tally and not self.tally.taken:
            raise UnsupportedError(f"{self.peer.label}'s bundle took no matmul of this model; export one for it")
        return [line for line in said if line.startswith("{")]

    def _as_own(self, run: str, row: Record) -> Record:
        """A record holds no folder, and the lab's copy of a tree knows no commit."""
        assert row.log
        commit = self.peer.origin and self.peer.origin.commit
        stated = row.log.stated | {FILE: self._model.name, "driver": self._session.facts.driver}
        if commit:  # of a tree without git, only that it has kernels is known
            stated[BUILD] = stated.get(BUILD, "") + commit if commit.startswith("+") else commit
        log = replace(row.log, stated=stated, label_stated=True, order_stated=True)
        typical = by_medians(row.samples_us)  # one stalled repetition would swamp llama-bench's own mean
        log = replace(log, mean_us=typical.us, deviation=typical.error)
        return replace(
            row, label=self.peer.label, problem=replace(row.problem, model=self._model.stem), run=run, log=log
        )
