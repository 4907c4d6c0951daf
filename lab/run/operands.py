"""A and B on the host, and on a device."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from lab.kernels.launcher import Allocate, Inputs, Launcher, launcher_for, upload_inputs
from lab.quants.weights import Weights
from lab.spec.plan import Plan
from lab.spec.problem import Problem

if TYPE_CHECKING:
    from lab.gpu.device import Device

_Item = TypeVar("_Item")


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

    def uploaded(self, device: "Device", allocate: Allocate | None = None) -> AbstractContextManager[Inputs]:
        return upload_inputs(device, self.problem, self.weights.blocks, self.b, self.copies, allocate)

    @contextlib.contextmanager
    def launcher(self, device: "Device", plans: Sequence[Plan], allocate: Allocate | None = None) -> Iterator[Launcher]:
        with self.uploaded(device, allocate) as inputs, launcher_for(inputs, plans) as launcher:
            yield launcher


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
