"""A and B on the host, and on a device."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from lab import gpu
from lab.kernels.launcher import Allocate, Inputs, Launcher, launcher_for
from lab.quants.weights import Weights
from lab.spec import Plan, Problem, round_up
from lab.spec.routing import Ids, routings

_Item = TypeVar("_Item")
_COPY_ALIGNMENT = 256
_WIDEST_LOAD = 16  # windows.glsl reads the whole aligned word around A's last byte


@dataclass(frozen=True)
class Operands:
    """They serve their problem at any n up to its own."""

    problem: Problem
    weights: Weights
    b: NDArray[np.float32]
    copies: int = 1  # of A, which operations take turns between for a cold cache
    ids: Ids | None = None  # routings × n × used. Operations take turns between them, and a product takes the last

    @classmethod
    def random(
        cls, problem: Problem, weights: Weights | None = None, copies: int = 1, given: Ids | None = None
    ) -> Self:
        matrices = problem.matrices if problem.stack else None
        weights = weights or Weights.random(problem.type, problem.m, problem.k, matrices=matrices)
        ids = routings(problem.experts, problem.n, given) if problem.experts else None
        return cls(problem, weights, random_activations(problem.b_rows, problem.k), copies, ids)

    def sources(self, problem: Problem) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Gives, for each row of a product, its matrix of A and its row of B."""
        rows = np.arange(problem.d_rows)
        if self.ids is None:
            return rows // (problem.d_rows // problem.matrices), rows
        return self.ids[-1, : problem.n].ravel().astype(np.intp), rows // (problem.d_rows // problem.b_rows)

    @contextlib.contextmanager
    def uploaded(self, device: "gpu.Device", allocate: Allocate | None = None) -> Iterator[Inputs]:
        allocate = allocate or (lambda name, size: device.allocate(size))
        problem, kind = self.problem, self.problem.weight_type
        pitch = round_up(problem.a_bytes, _COPY_ALIGNMENT)
        a_bytes = round_up((self.copies - 1) * pitch + problem.a_bytes, _WIDEST_LOAD)
        table = np.frombuffer(kind.codebook() or bytes(4), np.uint8)
        with (
            allocate("a", a_bytes) as a,
            allocate("b", self.b.nbytes) as b,
            allocate("codebook", len(table)) as book,
            self._routings_on(device, allocate) as ids,
        ):
            for buffer, content in ((a, laid_out(problem, self.weights)), (b, self.b), (book, table)):
                device.upload(buffer, content)
            filled = pitch
            while filled < a_bytes:
                device.copy(a, 0, a, filled, min(filled, a_bytes - filled))
                filled *= 2
            first = a.address + kind.bytes_of(problem.a_offset)
            copies = range(first, first + self.copies * pitch, pitch)
            yield Inputs(device, copies, b.address, book.address, allocate, ids)

    @contextlib.contextmanager
    def launcher(self, device: "gpu.Device", plans: list[Plan], allocate: Allocate | None = None) -> Iterator[Launcher]:
        with self.uploaded(device, allocate) as inputs, launcher_for(inputs, plans) as launcher:
            yield launcher

    @contextlib.contextmanager
    def _routings_on(self, device: "gpu.Device", allocate: Allocate) -> Iterator[Sequence[int]]:
        if self.ids is None or not (experts := self.problem.experts):
            yield (0,)
            return
        strided = np.full((*self.ids.shape[:2], experts.ids_apart), -1, np.int32)
        strided[..., : experts.used] = self.ids
        content = strided.ravel()[: strided.size - experts.ids_apart + experts.used]
        with allocate("ids", content.nbytes) as ids:
            device.upload(ids, content)
            yield range(ids.address, ids.address + strided.nbytes, strided[0].nbytes)


def by_matrix(matrices: NDArray[np.intp]) -> tuple[NDArray[np.intp], list[NDArray[np.intp]]]:
    """Gives the matrices that are named, in order, and for each the places that name it."""
    order = np.argsort(matrices, kind="stable")
    used, starts = np.unique(matrices[order], return_index=True)
    return used, np.split(order, starts[1:])


def laid_out(problem: Problem, weights: Weights) -> NDArray[np.uint8]:
    """Gives A's buffer, with the problem's offset and strides."""
    blocks = weights.stacked
    offset, *strides = map(problem.weight_type.bytes_of, (problem.a_offset, problem.matrix_stride, problem.row_stride))
    if blocks.nbytes == problem.a_bytes and strides[1] == blocks.shape[2]:
        return blocks
    buffer = np.full(problem.a_bytes, 0xFF, np.uint8)  # NaN in the gaps exposes a stray read
    np.lib.stride_tricks.as_strided(buffer[offset:], blocks.shape, (*strides, 1))[:] = blocks
    return buffer


def random_activations(n: int, k: int) -> NDArray[np.float32]:
    """They are uniform in [−1, 1), as in ggml's tests. A smaller n gives the first rows of a larger one."""
    b = np.random.default_rng(1).random((n, k), np.float32)
    b *= 2
    b -= 1
    return b


def sharing_a(items: Iterable[_Item], problem_of: Callable[[_Item], Problem]) -> Iterator[tuple[Problem, list[_Item]]]:
    """Groups the neighbours that differ only in n, each group with the problem whose operands serve it all."""
    for _, group in itertools.groupby(items, lambda item: problem_of(item).without("n")):
        alike = list(group)
        yield max(map(problem_of, alike), key=lambda problem: problem.n), alike
