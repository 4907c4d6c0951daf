"""Runs any Plan. It decides nothing: it gives the plan's buffers their memory and its passes their addresses."""

import contextlib
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from lab import gpu
from lab.gpu.work import Dispatch
from lab.kernels import long_dispatch
from lab.spec import Plan
from lab.spec.plan import COUNTERS, GROUP, NOTHING

_NAN = 0xFFFFFFFF  # as one f32, and as two f16

Allocate = Callable[[str, int], contextlib.AbstractContextManager["gpu.Region"]]  # a buffer's name and size


@dataclass(frozen=True)
class Inputs:
    """These are A and B on a device. They serve any problem with the same A and up to as many rows of B."""

    device: "gpu.Device"
    a_copies: Sequence[int]  # the address of the first row of each
    b: int
    codebook: int
    allocate: Allocate
    routings: Sequence[int] = (0,)  # the address of each one's ids
    extras: Mapping[str, int] = field(default_factory=dict)  # the address of what only a bundle's plans read

    @property
    def rotates(self) -> bool:
        return len(self.a_copies) * len(self.routings) > 1


@dataclass(frozen=True)
class Launcher:
    """Plans for one problem. They share D and their scratch, so that none gains from where its memory lies."""

    inputs: Inputs
    buffers: dict[str, "gpu.Region"]
    may_cut: bool = True  # a long dispatch, which then runs other pipelines
    _piece_sizes: dict[Plan, list[int | None]] = field(default_factory=dict)

    def dispatches(self, plan: Plan, copy: int = 0) -> list[Dispatch]:
        """Gives one whole operation, on one of the copies of A and one of the routings."""
        inputs = self.inputs
        addresses = {name: buffer.address for name, buffer in self.buffers.items()}
        addresses |= {"a": inputs.a_copies[copy % len(inputs.a_copies)], "b": inputs.b, "codebook": inputs.codebook}
        addresses["ids"] = inputs.routings[copy % len(inputs.routings)]
        addresses |= {NOTHING: 0, **inputs.extras}
        return [
            Dispatch(
                step.kernel,
                struct.pack(
                    f"<{len(step.buffers)}Q{len(step.arguments)}I",
                    *(addresses[name] for name in step.buffers),
                    *(value for _, value in step.arguments),
                ),
                step.groups,
                step.waits,
            )
            for step in plan.passes
        ]

    def pieces(self, plan: Plan, copy: int = 0) -> list[list[Dispatch]] | None:
        """Lists for each pass what to submit one at a time, or gives None if the operation can stay whole."""
        if not (self.may_cut and long_dispatch.may_be_long(plan.problem)):
            return None
        device, dispatches = self.inputs.device, self.dispatches(plan, copy)
        if plan not in self._piece_sizes:
            if plan.passes[0].name == GROUP:  # the passes that are tried alone would follow stale routes
                device.run(dispatches[:1])
            self._piece_sizes[plan] = [long_dispatch.piece_size(device, dispatch) for dispatch in dispatches]
            self.clear_counters()  # which part of a dispatch leaves halfway
        if not any(sizes := self._piece_sizes[plan]):
            return None
        return [
            long_dispatch.pieces(dispatch, size, device.facts) for dispatch, size in zip(dispatches, sizes, strict=True)
        ]

    def clear_counters(self) -> None:
        if COUNTERS in self.buffers:
            self.inputs.device.fill([self.buffers[COUNTERS]], 0)

    def product(self, plan: Plan) -> NDArray[np.float32]:
        """Runs on outputs full of NaN, so that nothing unwritten or left over can pass for a result."""
        device, problem = self.inputs.device, plan.problem
        pieces = self.pieces(plan, copy=-1)
        submissions = [[one] for of_pass in pieces for one in of_pass] if pieces else [self.dispatches(plan, -1)]
        # Only a second run shows that the first has left its counters as it found them.
        for _ in range(2 if COUNTERS in plan.matmul.buffers else 1):
            device.fill([buffer for name, buffer in self.buffers.items() if name != COUNTERS], _NAN)
            for submission in submissions:
                device.run(submission)
        self.clear_counters()  # so that a wrong kernel cannot spoil the next
        return device.download(self.buffers["d"], problem.d_bytes).view(np.float32).reshape(-1, problem.m)


@contextlib.contextmanager
def launcher_for(inputs: Inputs, plans: Sequence[Plan]) -> Iterator[Launcher]:
    sizes = {"d": plans[0].problem.d_bytes} if plans else {}
    for plan in plans:
        for name, size in plan.scratch:
            sizes[name] = max(size, sizes.get(name, 0))
    with contextlib.ExitStack() as stack:
        buffers = {name: stack.enter_context(inputs.allocate(name, size)) for name, size in sizes.items()}
        (launcher := Launcher(inputs, buffers)).clear_counters()
        yield launcher
