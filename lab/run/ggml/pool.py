"""The peers of one or more sweeps, as contenders, and the processes that they run in.

ggml's Vulkan builds a pipeline when it first needs it, which on NVIDIA takes most of a minute for each type. So where
there is room, each type gets a process of its own, and all of them build at once, before anything is timed.
"""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lab.errors import InputError, LabError, UnsupportedError
from lab.quants.weights import Weights
from lab.run.checkouts.building import built_peer
from lab.run.contenders import Arena, Contender
from lab.run.ggml.builds import BACKENDS, find_build
from lab.run.ggml.bundled import require_its_device, warn_of_what_it_lacks
from lab.run.ggml.observer import Seen
from lab.run.ggml.own_types import drawn_from, layout_of, weights_to_quantise
from lab.run.ggml.peer import PRECISION, Process
from lab.run.operands import Operands
from lab.run.progress import Progress
from lab.run.session import Session
from lab.run.worker import run_together
from lab.spec import GGML, DeviceFacts, Peer, Plan, Precision, Problem, Record, divide_up
from lab.spec.forms import Layout
from lab.spec.record import Asked, PeerBuild, Pipeline, PlanSummary

_PROCESS_BYTES = 2**29  # of device memory, before any matrix
_COPIES_OF_B_AND_D = 4  # two of each, and ggml's scratch
_MAX_COPIES = 8192  # of A; each is a tensor and a node of its own. Mixtral's router needs 4,096
_INHERITED = re.compile(r"GGML_(VK|CUDA)_(?!VISIBLE_DEVICES)\w+")


class PeerContender(Contender):
    clock = "host"

    def __init__(self, peer: Peer, session: Session) -> None:
        self._peer, self._session, self.backend = peer, session, BACKENDS[peer.backend]
        self._build = replace(
            find_build(peer.source, peer.backend), shaders=Path(peer.shaders) if peer.shaders else None
        )
        self._hash = self._build.digest()
        if unread := [name for name, _ in peer.switches if not self._build.reads(name)]:
            raise InputError(f"the build of {peer.label} has no switch {unread[0]}; check its spelling")
        self._switches = tuple(sorted((_inherited_switches() | dict(peer.switches)).items()))
        self._seen = session.ggml_pipelines.setdefault((self._hash, self._switches, peer.f32_sums), {})
        self._specimen = functools.cache(lambda type: self.process(None).specimen(type, weights_to_quantise()))
        self.processes: dict[str | None, Process] = {}  # by type, or under None for all types
        self._rehearsed: set[Problem] = set()

    def process(self, type: str | None, own: bool = False) -> Process:
        key = type if own or type in self.processes else None
        if key not in self.processes:
            self.processes[key] = Process(self._build, self.backend, self._session, self._peer)
        return self.processes[key]

    def observe(self, problems: Sequence[Problem], progress: Progress) -> dict[Problem, list[Seen]]:
        """Gives the pipelines that each runs. The driver's cache then spares the timed process from building them."""
        if unseen := [problem for problem in dict.fromkeys(problems) if problem not in self._seen]:
            with contextlib.closing(Process(self._build, self.backend, self._session, self._peer, True)) as process:
                process.worker.progress = progress
                for problem in unseen:
                    self._seen[problem] = process.pipelines(problem)
        return {problem: self._seen[problem] for problem in problems}

    def layout(self, type: str) -> Layout | None:
        """It is for a type that the lab lacks."""
        return layout_of(type, specimen) if (specimen := self._specimen(type)) else None

    def weights(self, problem: Problem) -> Weights | None:
        if not problem.layout:
            return None
        if self.layout(problem.type) != problem.layout or not (specimen := self._specimen(problem.type)):
            raise UnsupportedError(f"{self._peer.label} has no {problem.type} with such blocks; race it on its own")
        return drawn_from(specimen, problem)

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
        peer, sums = self._peer, Precision.sums if self._peer.f32_sums else PRECISION.sums
        commit, host = (peer.origin.commit, peer.origin.host) if peer.origin else (None, None)
        build = PeerBuild(self._hash, commit, None, peer.backend, host, self._switches)
        asked, ran = Asked(GGML, (), sums), PlanSummary(GGML, sums)
        return replace(blank, label=peer.label, variant=asked, plan=ran, peer=build, diff=peer.diff)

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
        assert record.peer
        build = replace(record.peer, commit=record.peer.commit or opened.commit, version=opened.version)
        ran = (
            Pipeline(one.name, one.hash, one.statistics, one.spirv_bytes) for one in self._seen.get(record.problem, ())
        )
        return replace(record, peer=build, ceilings=ceilings, pipelines=tuple(ran))


class PeerPool(contextlib.AbstractContextManager["PeerPool"]):
    def __init__(self, session: Session) -> None:
        self._session = session
        self._contenders: dict[Peer, PeerContender] = {}

    def __exit__(self, *exception: object) -> None:
        for contender in self._contenders.values():
            while contender.processes:
                contender.processes.popitem()[1].close()

    def contender(self, peer: Peer, progress: Progress | None = None) -> PeerContender:
        """A tree is built now. Ask before taking a turn on the device, which others could use meanwhile."""
        if peer not in self._contenders:
            require_its_device(peer, self._session.facts)
            self._contenders[peer] = PeerContender(built_peer(peer, progress or Progress()), self._session)
        return self._contenders[peer]

    def prepare(self, peers: Sequence[Peer], problems: Sequence[Problem], progress: Progress) -> None:
        for peer in peers:
            warn_of_what_it_lacks(peer, problems)
        building = [contender for contender in map(self.contender, peers) if contender.backend.builds_pipelines]
        by_type = [[p for p in problems if p.type == type] for type in dict.fromkeys(p.type for p in problems)]
        apart = worth_a_process_each(len(building), by_type, self._session.facts)

        def run(work: Callable[..., object], stage: str) -> None:
            shares = by_type if apart else [problems] if problems else []
            jobs = [functools.partial(work, contender, share) for contender in building for share in shares]
            at_once = max(len(jobs), 1) if apart else 1
            run_together(jobs, at_once, lambda done: progress.stage(stage, done, len(jobs)))

        run(_observe_if_possible, "Building ggml's pipelines")
        if apart:
            run(PeerContender.rehearse, "Loading ggml's pipelines")


def _observe_if_possible(contender: PeerContender, problems: Sequence[Problem], progress: Progress) -> None:
    """With no C compiler there are no names. Any fault of the build's own shows again when it is checked."""
    with contextlib.suppress(LabError):
        contender.observe(problems, progress)


def _inherited_switches() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}


def worth_a_process_each(builds: int, by_type: Sequence[Sequence[Problem]], facts: DeviceFacts) -> bool:
    largest = (max(p.a_bytes + _COPIES_OF_B_AND_D * (p.b_bytes + p.d_bytes) for p in problems) for problems in by_type)
    helps = facts.builds_pipelines_in_turn and builds * len(by_type) > 1
    return helps and 2 * builds * sum(_PROCESS_BYTES + size for size in largest) < facts.memory_bytes
