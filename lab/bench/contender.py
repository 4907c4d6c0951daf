"""What can be checked and timed: one of the lab's plans, or a build of ggml."""

import functools
import itertools
import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from lab.gpu.work import Dispatch, Step, Timestamp
from lab.kernels.launcher import Launcher
from lab.kernels.plan import Plan

_PROFILED_US, _PROFILED_RUNS = 2000, 8


class Timed(Protocol):
    @property
    def submissions(self) -> int:
        """That the lab cuts one operation into."""

    def sample_us(self, repeats: int) -> float:
        """The time of one whole operation, among `repeats` in a row."""

    def pass_us(self) -> dict[str, float]:
        """The time of each pass, where that can be seen."""


class Contender(Timed, Protocol):
    def product(self) -> NDArray[np.float32]: ...


@dataclass(frozen=True)
class OwnKernel:
    launcher: Launcher
    plan: Plan
    clock: str = "gpu"  # or "host", in a race with ggml
    # Which copy of A is next. Plans that take turns share it, so that a cold A stays cold.
    copies: Iterator[int] = field(default_factory=itertools.count)

    def product(self) -> NDArray[np.float32]:
        return self.launcher.product(self.plan)

    @functools.cached_property
    def submissions(self) -> int:
        return sum(map(len, self.launcher.pieces(self.plan) or ())) or 1

    def sample_us(self, repeats: int) -> float:
        if self.submissions > 1:
            return statistics.fmean(sum(self._time_passes()) for _ in range(repeats))
        device = self.launcher.inputs.device
        # An untimed lead-in brings back what the plan before this one pushed out of the caches.
        lead_in = self._operation() if repeats > 1 else []
        if len(self.launcher.inputs.a_copies) == 1:
            timed = self._operation() * repeats
        else:
            timed = [step for _ in range(repeats) for step in self._operation()]
        if self.clock == "gpu":
            return device.run([*lead_in, Timestamp(), *timed, Timestamp()])[0] / repeats
        device.run(lead_in)
        return device.run_by_host_clock(timed) / repeats

    def pass_us(self) -> dict[str, float]:
        """The timestamps between passes cost a little, so samples are taken without them."""
        runs = [self._time_passes()]
        count = min(math.ceil(_PROFILED_US / max(sum(runs[0]), 1)), _PROFILED_RUNS)
        runs += [self._time_passes() for _ in range(count - 1)]
        return {step.name: statistics.median(us) for step, *us in zip(self.plan.passes, *runs, strict=True)}

    def _time_passes(self) -> list[float]:
        if self.submissions > 1:
            return [sum(map(self._time_piece, one)) for one in self.launcher.pieces(self.plan, next(self.copies)) or ()]
        steps = [Timestamp(), *(step for one in self._operation() for step in (one, Timestamp()))]
        return self.launcher.inputs.device.run(steps)

    def _time_piece(self, piece: Dispatch) -> float:
        device = self.launcher.inputs.device
        if self.clock == "gpu":
            return device.run([Timestamp(), piece, Timestamp()])[0]
        return device.run_by_host_clock([piece])

    def _operation(self) -> list[Step]:
        return list(self.launcher.dispatches(self.plan, next(self.copies)))
