"""The ggml processes of one or more sweeps.

ggml builds a pipeline when it first needs it, which on NVIDIA takes most of a minute for each type. So where there
is room, each type gets a process of its own, and all of them build at once, before anything is timed.
"""

import contextlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Self

from lab.bench.ggml.builds import Build, find_build
from lab.bench.ggml.peer import Peer, start_peer
from lab.bench.progress import Progress
from lab.gpu.facts import DeviceFacts
from lab.kernels.problem import Problem
from lab.kernels.variant import Variant

_PROCESS_BYTES = 2**29  # of device memory, before any matrix
_COPIES_OF_B_AND_D = 4  # two of each, and ggml's scratch


class PeerPool:
    def __init__(self, facts: DeviceFacts) -> None:
        self._facts, self._running = facts, contextlib.ExitStack()
        self._builds: dict[Variant, Build] = {}
        self._peers: dict[tuple[Variant, str | None], Peer] = {}  # by type, or under None for all types
        self._rehearsed: set[tuple[Variant, Problem]] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._running.close()

    def build(self, variant: Variant) -> Build:
        if variant not in self._builds:
            self._builds[variant] = find_build(variant.ggml)
        return self._builds[variant]

    def peer(self, variant: Variant, type: str) -> Peer:
        return self._peers.get((variant, type)) or self._start(variant, None)

    def prepare(self, variants: Sequence[Variant], problems: Sequence[Problem], progress: Progress) -> None:
        by_type: dict[str, list[Problem]] = {}
        for problem in problems:
            by_type.setdefault(problem.type, []).append(problem)
        if not self._worth_a_process_each(len(variants), by_type):
            return
        threads = ThreadPoolExecutor(len(variants) * len(by_type))
        try:
            work = [
                threads.submit(self._rehearse, variant, of_type) for variant in variants for of_type in by_type.values()
            ]
            while waiting := wait(work, timeout=0.2).not_done:
                progress.stage("Building ggml's pipelines", len(work) - len(waiting), len(work))
            for future in work:
                future.result()
        except BaseException:
            self._running.close()  # which ends the threads' waiting
            raise
        finally:
            threads.shutdown()

    def _worth_a_process_each(self, builds: int, by_type: dict[str, list[Problem]]) -> bool:
        largest = (max(p.a_bytes + _COPIES_OF_B_AND_D * (p.b_bytes + p.d_bytes) for p in ps) for ps in by_type.values())
        needed = builds * sum(_PROCESS_BYTES + size for size in largest)
        return (
            self._facts.builds_pipelines_in_turn and builds * len(by_type) > 1 and 2 * needed < self._facts.memory_bytes
        )

    def _start(self, variant: Variant, type: str | None) -> Peer:
        if (variant, type) not in self._peers:
            self._peers[variant, type] = self._running.enter_context(start_peer(self.build(variant), self._facts))
        return self._peers[variant, type]

    def _rehearse(self, variant: Variant, problems: Sequence[Problem]) -> None:
        peer = self._start(variant, problems[0].type)
        for problem in problems:
            if (variant, problem) not in self._rehearsed:
                peer.rehearse(problem)
                self._rehearsed.add((variant, problem))
