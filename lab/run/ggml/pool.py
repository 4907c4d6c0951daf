"""The peers of one or more sweeps, as contenders, and the processes that they run in.

ggml's Vulkan builds a pipeline when it first needs it, which on NVIDIA takes most of a minute for each type. So where
there is room, each type gets a process of its own, and all of them build at once, before anything is timed.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from lab.errors import UnsupportedError
from lab.run.contenders import Arena, Contender
from lab.run.ggml.builds import BACKENDS, find_build
from lab.run.ggml.peer import PRECISION, Process
from lab.run.operands import Operands
from lab.run.progress import Progress
from lab.run.session import Session
from lab.run.worker import run_together
from lab.spec import GGML, DeviceFacts, Peer, Plan, Precision, Problem, Record, divide_up
from lab.spec.record import Asked, PeerBuild, PlanSummary

_PROCESS_BYTES = 2**29  # of device memory, before any matrix
_COPIES_OF_B_AND_D = 4  # two of each, and ggml's scratch
_MAX_COPIES = 8192  # of A; each is a tensor and a node of its own. Mixtral's router needs 4,096


class PeerContender(Contender):
    clock = "host"

    def __init__(self, peer: Peer, session: Session) -> None:
        self._peer, self._session, self.backend = peer, session, BACKENDS[peer.backend]
        self._build = find_build(peer.source, peer.backend)
        self._hash = self._build.digest()
        self.processes: dict[str | None, Process] = {}  # by type, or under None for all types
        self._rehearsed: set[Problem] = set()

    def process(self, type: str | None, own: bool = False) -> Process:
        key = type if own or type in self.processes else None
        if key not in self.processes:
            self.processes[key] = Process(self._build, self.backend, self._session)
        return self.processes[key]

    def rehearse(self, problems: Sequence[Problem], progress: Progress) -> None:
        """Runs problems of one type, only so that ggml builds its pipelines."""
        process = self.process(problems[0].type, own=True)
        process.worker.progress = progress
        for problem in (problem for problem in problems if problem not in self._rehearsed):
            process.load_nothing(problem)
            process.sample_us(1)
            self._rehearsed.add(problem)
        process.unload()
        process.worker.progress = Progress()

    def refusal(self, problem: Problem) -> UnsupportedError | None:
        try:
            self.process(None).load_nothing(problem)
        except UnsupportedError as error:
            return error
        return None

    def entry(self, blank: Record) -> Record:
        if not self.backend.visible:
            name = self.process(None).opened.device or "a CPU"
            blank = replace(blank, device=DeviceFacts(name=name, kind="cpu", driver=GGML))
        asked, ran = Asked(GGML, (), PRECISION.sums), PlanSummary(GGML, PRECISION.sums)
        build = PeerBuild(self._hash, backend=self._peer.backend)
        return replace(blank, label=self._peer.label, variant=asked, plan=ran, peer=build)

    def hashes(self, problem: Problem) -> tuple[str, ...]:
        return (self._hash,)

    def plans(self, problem: Problem, copies: int) -> list[Plan]:
        if copies > _MAX_COPIES:
            raise UnsupportedError(
                f"{problem} is too small for a cold cache with ggml, which is given {_MAX_COPIES:,} copies of A "
                f"at most; make m or k {divide_up(copies, _MAX_COPIES)} times as large, or use a warm cache"
            )
        return []

    def precision(self, problem: Problem) -> Precision:
        return PRECISION

    @contextlib.contextmanager
    def holding(self, operands: Operands) -> Iterator[Process]:
        process = self.process(operands.problem.type)
        process.load_weights(operands.problem, operands.weights, operands.copies)
        yield process
        process.unload()

    def operation(self, arena: Arena) -> Process:
        process = self.process(arena.problem.type)
        process.load_activations(arena.problem, arena.operands.b, arena.operands.ids)
        return process

    def completed(self, record: Record) -> Record:
        """The card's ceilings say nothing of a backend that runs elsewhere."""
        opened, ceilings = self.process(record.problem.type).opened, record.ceilings if self.backend.visible else None
        build = PeerBuild(self._hash, opened.commit, opened.version, self._peer.backend)
        return replace(record, peer=build, ceilings=ceilings)


class PeerPool(contextlib.AbstractContextManager["PeerPool"]):
    def __init__(self, session: Session) -> None:
        self._session = session
        self._contenders: dict[Peer, PeerContender] = {}

    def __exit__(self, *exception: object) -> None:
        for contender in self._contenders.values():
            while contender.processes:
                contender.processes.popitem()[1].close()

    def contender(self, peer: Peer) -> PeerContender:
        if peer not in self._contenders:
            self._contenders[peer] = PeerContender(peer, self._session)
        return self._contenders[peer]

    def prepare(self, peers: Sequence[Peer], problems: Sequence[Problem], progress: Progress) -> None:
        building = [contender for contender in map(self.contender, peers) if contender.backend.builds_pipelines]
        by_type = [[p for p in problems if p.type == type] for type in dict.fromkeys(p.type for p in problems)]
        if worth_a_process_each(len(building), by_type, self._session.facts):
            jobs = [functools.partial(contender.rehearse, of_type) for contender in building for of_type in by_type]
            run_together(jobs, len(jobs), lambda done: progress.stage("Building ggml's pipelines", done, len(jobs)))


def worth_a_process_each(builds: int, by_type: Sequence[Sequence[Problem]], facts: DeviceFacts) -> bool:
    largest = (max(p.a_bytes + _COPIES_OF_B_AND_D * (p.b_bytes + p.d_bytes) for p in problems) for problems in by_type)
    helps = facts.builds_pipelines_in_turn and builds * len(by_type) > 1
    return helps and 2 * builds * sum(_PROCESS_BYTES + size for size in largest) < facts.memory_bytes
