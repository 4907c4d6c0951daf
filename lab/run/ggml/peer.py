"""One backend of one build of ggml, running in a worker on the lab's own card."""

import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from lab.errors import DeviceError, LabError, UnsupportedError
from lab.quants.weights import Weights
from lab.run.contenders import Operation
from lab.run.ggml.builds import Backend, Build
from lab.run.ggml.library import Library
from lab.run.ggml.tensors import tensor_of_a, tensor_of_b, tensor_of_ids
from lab.run.progress import Progress
from lab.run.session import Session
from lab.run.worker import Worker, WorkerFailure
from lab.spec import Precision, Problem, round_up
from lab.spec.routing import ROTATED, Ids, routings
from lab.spec.stacks import UNIFORM

_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")

PRECISION = Precision(sums="ggml's")  # it rounds or quantises as it sees fit


class Process(Operation):
    def __init__(self, build: Build, backend: Backend, session: Session) -> None:
        from lab.gpu.binding import LOADER_PATH

        card, facts = {"index": session.index, "uuid": uuid.UUID(session.uuid)}, session.facts
        visible = {name: value.format(**card) for name, value in backend.visible.items()}
        self._name, self._backend = f"the ggml in {build.backends[0].parent}", backend
        self.worker = Worker(Library, visible, Progress())
        try:
            self.opened = self._call(Library.open, build.base, build.backends, backend.registry, LOADER_PATH)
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
        self._call(Library.load_activations, str(problem), tensor_of_b(problem, b), routed, problem.d_bytes, ds)

    def load_nothing(self, problem: Problem) -> None:
        """Refuses a case that ggml lacks. One that it has can then be run on whatever the memory holds."""
        self.load_weights(problem, None)
        ids = routings(replace(problem.experts, routing=UNIFORM), problem.n) if problem.experts else None
        self.load_activations(problem, None, ids)

    def unload(self) -> None:
        self._call(Library.unload)

    def product(self) -> NDArray[np.float32]:
        return np.frombuffer(self._call(Library.product), np.float32).reshape(-1, self._m).copy()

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
        method: Callable[Concatenate[Library, _Arguments], _Result],
        *arguments: _Arguments.args,
        **options: _Arguments.kwargs,
    ) -> _Result:
        try:
            return self.worker.call(method, *arguments, **options)
        except WorkerFailure as failure:
            raise DeviceError(f"{self._name} cannot go on: {failure}; try another build or shape") from None
        except LabError as error:
            raise type(error)(f"{self._name} cannot run: {error}") from None
