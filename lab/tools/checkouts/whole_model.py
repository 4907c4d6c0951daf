"""Two builds on a whole model: its matmuls are checked and raced, and then llama-bench is run."""

import hashlib
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lab.analysis.cases import Case, time_of
from lab.analysis.compare import Matching
from lab.analysis.prompts import Prompts, whole_speedup
from lab.errors import FileError, InputError, UnsupportedError, WrongResultError
from lab.files import FileName, as_path
from lab.quants.models import Model, load_model, presets
from lab.quants.random_model import RandomModel
from lab.run.checkouts import cache
from lab.run.checkouts.building import LLAMA_BENCH, built_peer
from lab.run.ggml.bundled import Tally, require_its_device
from lab.run.progress import Progress
from lab.run.session import Session
from lab.spec import Peer, Request
from lab.tools.checkouts.llama_bench import Tests, run_in_turns
from lab.tools.checkouts.settling import matchings_of, race_until_settled
from lab.tools.prompts import cache_for

_KERNEL_ROUNDS = 3
_SPARE_BYTES = 2**28


@dataclass(frozen=True)
class ModelRace:
    model: Model
    tests: Tests
    program: Matching
    kernels: Matching | None
    tallies: Mapping[str, Tally]

    def matmul_us(self, test: Case) -> tuple[float, float] | None:
        """Gives the time of a test's matmuls on each side. What runs the same code counts as equal."""
        if not self.kernels:
            return None
        problem, cases = test.before[0].problem, {case.before[0].problem: case for case in self.kernels.cases}
        length, passes = (1, problem.n) if problem.test.startswith("tg") else (problem.n, 1)
        parts = [(cases[one], passes * times) for _, one, times in Prompts(self.model, (length,)).runs(length)]
        before = [times * time_of(case.before) for case, times in parts]
        speedups = [case.speedup.value if case.speedup and not case.same_code else 1 for case, _ in parts]
        return sum(before), sum(us / speedup for us, speedup in zip(before, speedups, strict=True))

    def predicted(self, test: Case) -> float | None:
        return whole_speedup(time_of(test.before), *times) if (times := self.matmul_us(test)) else None


@dataclass(frozen=True)
class ModelBench:
    source: FileName
    layers: int | None
    peers: Sequence[Peer]
    tests: Tests
    budget_s: float
    with_matmuls: bool


def race_on_model(session: Session, bench: ModelBench, progress: Progress) -> ModelRace:
    if len(bench.peers) != 2:
        raise InputError(f"bench takes two builds, not {len(bench.peers)}; name each, as in --ggml master=TREE@master")
    for peer in bench.peers:
        require_its_device(peer, session.facts)
    file, tests = _file_of(bench.source, bench.layers, progress), bench.tests
    model = load_model(file)
    peers = [built_peer(peer, progress, [LLAMA_BENCH]) for peer in bench.peers]
    kernels = _kernels(session, model, peers, tests, progress) if bench.with_matmuls else None
    turns = run_in_turns(session, file, peers, tests, bench.budget_s, progress)
    return ModelRace(model, tests, turns.matching, kernels, turns.tallies)


def _kernels(session: Session, model: Model, peers: Sequence[Peer], tests: Tests, progress: Progress) -> Matching:
    problems = Prompts(model, (*tests.prompts, *([1] if tests.generated else []))).problems()
    request = Request(tuple(problems), tuple(peers), (cache_for(problems),))
    try:
        records = race_until_settled(session, request, progress, _KERNEL_ROUNDS)
    except UnsupportedError as error:
        raise UnsupportedError(f"{str(error).partition(';')[0]}; leave them out with --no-matmuls") from None
    if wrong := next((record for record in records if record.error), None):
        raise WrongResultError(f"{wrong.label} is wrong for {wrong.problem} ({wrong.error}), so it gets no time")
    return matchings_of(request, records)[0]


def _file_of(source: FileName, layers: int | None, progress: Progress) -> Path:
    load_model(source)  # refuses what is neither
    if (preset := source.strip().lower() if isinstance(source, str) else "") not in presets():
        if layers is not None:
            raise InputError("layers shortens a preset, and a GGUF file is run whole; leave it out")
        return as_path(source).absolute()
    model = RandomModel(preset, layers)
    entry = cache.place_of(cache.MODEL, hashlib.sha256(model.recipe.encode()).hexdigest()[:16])
    if not cache.is_there(entry):
        with cache.locked(progress):
            if shutil.disk_usage(cache.builds_folder()).free < model.size + _SPARE_BYTES:
                raise FileError(f"the disk has no room for {preset}, of {model.size / 2**30:.1f} GiB; {cache.NO_ROOM}")
            with cache.making(entry, model.name) as folder:
                model.write(folder / f"{preset}.gguf", lambda *counts: progress.stage(f"Writing {preset}", *counts))
    return entry / f"{preset}.gguf"
