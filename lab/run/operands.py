"""A and B on the host, and on a device."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from lab import gpu
from lab.kernels.launcher import Allocate, Inputs, Launcher, launcher_for
from lab.quants.weights import Weights
from lab.spec import Plan, Problem, round_up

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

    @classmethod
    def random(cls, problem: Problem, weights: Weights | None = None, copies: int = 1) -> Self:
        weights = weights or Weights.random(problem.type, problem.m, problem.k)
        return cls(problem, weights, random_activations(problem.n, problem.k), copies)

    @contextlib.contextmanager
    def uploaded(self, device: "gpu.Device", allocate: Allocate | None = None) -> Iterator[Inputs]:
        allocate = allocate or (lambda name, size: device.allocate(size))
        problem, kind = self.problem, self.problem.weight_type
        pitch = round_up(problem.a_bytes, _COPY_ALIGNMENT)
        a_bytes = round_up((self.copies - 1) * pitch + problem.a_bytes, _WIDEST_LOAD)
        table = np.frombuffer(kind.codebook() or bytes(4), np.uint8)
        with allocate("a", a_bytes) as a, allocate("b", self.b.nbytes) as b, allocate("codebook", len(table)) as book:
            for buffer, content in ((a, self._strided_a()), (b, self.b), (book, table)):
                device.upload(buffer, content)
            filled = pitch
            while filled < a_bytes:
                device.copy(a, 0, a, filled, min(filled, a_bytes - filled))
                filled *= 2
            first = a.address + kind.bytes_of(problem.a_offset)
            yield Inputs(device, range(first, first + self.copies * pitch, pitch), b.address, book.address, allocate)

    @contextlib.contextmanager
    def launcher(self, device: "gpu.Device", plans: list[Plan], allocate: Allocate | None = None) -> Iterator[Launcher]:
        with self.uploaded(device, allocate) as inputs, launcher_for(inputs, plans) as launcher:
            yield launcher

    def _strided_a(self) -> NDArray[np.uint8]:
        problem, blocks = self.problem, self.weights.blocks
        if blocks.nbytes == problem.a_bytes:
            return blocks
        offset, stride = map(problem.weight_type.bytes_of, (problem.a_offset, problem.row_stride))
        laid_out = np.full(offset + problem.m * stride, 0xFF, np.uint8)  # NaN in the gaps exposes a stray read
        laid_out[offset:].reshape(problem.m, stride)[:, : blocks.shape[1]] = blocks
        return laid_out[: problem.a_bytes]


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
