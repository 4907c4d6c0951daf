"""One backend of one build of ggml, running in a worker on the lab's own card."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from lab.errors import DeviceError, LabError, UnsupportedError
from lab.gpu.statistics import without_junk
from lab.quants.weights import Weights
from lab.run.checkouts.small_libraries import library_of
from lab.run.contenders import Operation
from lab.run.ggml.builds import Backend, Build
from lab.run.ggml.bundled import ONE_AT_A_TIME, REQUIRED
from lab.run.ggml.library import Library, Specimen
from lab.run.ggml.observer import GATE, NAMING, ObservedLibrary, Seen
from lab.run.ggml.tensors import addends_for, tensor_of_a, tensor_of_addends, tensor_of_b, tensor_of_ids
from lab.run.progress import Progress
from lab.run.session import Session
from lab.run.worker import Worker, WorkerFailure
from lab.spec import GGML, Peer, Precision, Problem, round_up
from lab.spec.routing import ROTATED, Ids, routings
from lab.spec.stacks import UNIFORM

_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")

PRECISION = Precision(sums="ggml's")  # it rounds or quantises as it sees fit
_PLAIN = Peer(GGML)


class Process(Operation):
    def __init__(
        self, build: Build, backend: Backend, session: Session, peer: Peer = _PLAIN, is_observed: bool = False
    ) -> None:
        from lab.gpu.binding import LOADER_PATH

        facts, visible = session.facts, backend.showing(session.index, session.uuid)
        self._name = f"the build {peer.label!r}" if peer.origin else f"the ggml in {build.backends[0].parent}"
        self._backend, self._f32_sums, gate = backend, peer.f32_sums, library_of(GATE) if is_observed else None
        environment = dict(peer.switches) | ONE_AT_A_TIME | REQUIRED | visible | (NAMING if gate else {})
        self.worker: Worker[Any] = Worker(ObservedLibrary if gate else Library, environment, Progress())
        try:
            if gate:
                self._call(ObservedLibrary.watch, gate, LOADER_PATH)
            libraries = build.base, build.backends, backend.registry, LOADER_PATH, build.shaders
            self.opened = self._call(Library.open, *libraries)
            self.worker.time_limit_s, self.worker.start_s = peer.time_limit_s or math.inf, 0
            if visible and self.opened.device != facts.name:
                raise UnsupportedError(
                    f"ggml would run on {self.opened.device or 'no device'} and the lab on {facts.name}, "
                    "so their times cannot be compared; choose a device that both can use with LAB_DEVICE"
                )
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.worker.close()

    def load_weights(self, problem: Problem, weights: Weights | None, copies: int = 1) -> None:
        self._m = problem.m
        self._call(Library.load_weights, problem.type, tensor_of_a(problem, weights, copies))

    def load_activations(self, problem: Problem, b: NDArray[np.float32] | None, ids: Ids | None) -> None:
        # ggml overlaps operations that write to different places, and for a stack there may be no scratch to stop it.
        ds = 1 if problem.stack else 2
        self._cycle = 2 if ids is None else ROTATED
        routed = None if ids is None else tensor_of_ids(problem, ids)
        self._addends = addends_for(problem)
        operands = tensor_of_b(problem, b), routed, tensor_of_addends(self._addends)
        self._call(Library.load_activations, str(problem), *operands, problem.d_bytes, ds, self._f32_sums)

    def load_nothing(self, problem: Problem) -> None:
        """Refuses a case that ggml lacks. One that it has can then be run on whatever the memory holds."""
        self.load_weights(problem, None)
        ids = routings(replace(problem.experts, routing=UNIFORM), problem.n) if problem.experts else None
        self.load_activations(problem, None, ids)

    def unload(self) -> None:
        self._call(Library.unload)

    def product(self) -> NDArray[np.float32]:
        """What should have been added to it is taken off again."""
        d = np.frombuffer(self._call(Library.product), np.float32).reshape(-1, self._m).copy()
        for addend in self._addends:
            d -= addend
        return d

    def pipelines(self, problem: Problem) -> list[Seen]:
        """The process must be an observed one."""
        self.load_nothing(problem)
        return [one._replace(statistics=without_junk(one.statistics)) for one in self._call(ObservedLibrary.pipelines)]

    def specimen(self, type: str, weights: NDArray[np.float32]) -> Specimen | None:
        return self._call(Library.specimen, type, weights.tobytes())

    def sample_us(self, repeats: int) -> float:
        """It goes by the host's clock, which is all that ggml offers."""
        # An untimed lead-in takes the device over from the other process, and refills the caches. It must be as
        # long as the sample, because ggml sizes its submissions by the graph before. After a short one it submits
        # every operation alone, which costs 6 µs each on an H100.
        if repeats > 1 and self._backend.replays_graphs:  # every graph must start on the same B and routing
            return self._call(Library.sample, 2, round_up(repeats, self._cycle))
        return self._call(Library.sample, int(repeats > 1), repeats)

    def _call(
        self,
        method: Callable[Concatenate[Any, _Arguments], _Result],
        *arguments: _Arguments.args,
        **options: _Arguments.kwargs,
    ) -> _Result:
        try:
            return self.worker.call(method, *arguments, **options)
        except WorkerFailure as failure:
            raise DeviceError(f"{self._name} cannot go on: {failure}; try another build or shape") from None
        except LabError as error:
            raise type(error)(f"{self._name} cannot run: {error}") from None
