"""The conformance run under Khronos's validation layer, in workers.

To catch reads out of bounds, the layer wraps each load of a shader in a check. Such pipelines build slowly,
and NVIDIA's driver builds one at a time in a process, so the cases are shared out among several workers.
"""

import contextlib
import functools
import struct
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from lab import gpu
from lab.errors import SetupError
from lab.gpu import validation
from lab.gpu.work import Dispatch
from lab.kernels.paths import path_of
from lab.kernels.planner import make_plan
from lab.quants.vectors import Vector
from lab.run.progress import Progress
from lab.run.reference import Judgement
from lab.run.session import Session, release_vulkan
from lab.run.worker import WorkerFailure, run_together, workers_at_once
from lab.spec import DeviceFacts, Kernel, Shader
from lab.tools.check.running import Case, Outcome, run_cases


@dataclass(frozen=True)
class Validated:
    outcomes: list[Outcome]
    messages: list[str]
    caught: list[str]  # the layer's names for the planted faults


class Share(NamedTuple):
    type: str
    path: str
    checked_loads: bool


def run_validated(
    session: Session, cases: Sequence[Case], progress: Progress, vectors: Mapping[str, Vector] | None = None
) -> Validated:
    shares = share_out(cases, session.facts)
    settings = {checked: validation.child_settings(checked) for checked in (False, True)}

    def run(share: Share, progress: Progress) -> Validated:
        with contextlib.closing(session.worker(progress, settings[share.checked_loads])) as worker:
            try:
                return worker.call(_run_under_the_layer, shares[share], share.checked_loads, vectors)
            except WorkerFailure as failure:
                crash = Judgement(None, f"this type and path failed under the validation layer: {failure}")
                return Validated([Outcome(plan, variant, crash) for variant, plan in shares[share]], [], [])

    slow_to_build = {share.path for share in shares if not share.checked_loads}  # and so must not start last
    jobs = [functools.partial(run, share) for share in sorted(shares, key=lambda s: s.path not in slow_to_build)]
    with session.turn(progress):
        parts = run_together(
            jobs, workers_at_once(), lambda n: progress.stage("Checking under validation", n, len(jobs))
        )
    return Validated(
        [outcome for part in parts for outcome in part.outcomes],
        [message for part in parts for message in part.messages],
        sorted({name for part in parts for name in part.caught}),
    )


def share_out(cases: Sequence[Case], facts: DeviceFacts) -> dict[Share, list[Case]]:
    """A large kernel runs under the layer's other checks, and its case runs again on a lighter one with all."""
    shares = defaultdict(list)
    for variant, plan in cases:
        if lighter := path_of(plan).lighter(plan):
            shares[Share(plan.problem.type, plan.path, False)].append(Case(variant, plan))
            variant = replace(variant, config=lighter)
            plan = make_plan(plan.problem, variant, facts)
        shares[Share(plan.problem.type, plan.path, True)].append(Case(variant, plan))
    return shares


def _run_under_the_layer(
    session: Session, cases: Sequence[Case], checked_loads: bool, vectors: Mapping[str, Vector] | None
) -> Validated:
    messages = gpu.current_instance().validation_messages
    caught = _plant_faults(session, messages, checked_loads)
    # The layer takes guard bytes for part of their buffer, and would let a load from them pass.
    outcomes = run_cases(session, cases, Progress(), vectors, guarded=not checked_loads)
    release_vulkan()  # so that the layer also reports what was never destroyed
    return Validated(outcomes, messages, caught)


def _plant_faults(session: Session, messages: list[str], checked_loads: bool) -> list[str]:
    """Breaks a rule of each kind, and takes the layer's messages off the list. Silence means nothing without this."""
    kernel = Kernel(Shader("planted_fault.comp"), (("THREADS", 1),))
    with session.turn() as device, device.allocate(16) as buffer:

        def read(word: int) -> None:
            device.run([Dispatch(kernel, struct.pack("<QI", buffer.address, word), (1, 1))])

        faults: dict[str, Callable[[], None]] = {
            "a read out of bounds": lambda: read(4),
            "a copy onto itself": lambda: device.copy(buffer, 0, buffer, 4, 8),
            "two writes with no barrier": lambda: device.fill([buffer, buffer], 0),
        }
        del faults["a copy onto itself" if checked_loads else "a read out of bounds"]
        device.fill([buffer], 0)
        read(3)
        caught = []
        for name, commit in faults.items():
            earlier = len(messages)
            commit()
            if len(messages) == earlier:
                raise SetupError(f"the validation layer missed a planted fault, {name}; install a newer Vulkan SDK")
            caught.append(messages[earlier].partition(":")[0])
            del messages[earlier:]
    return caught
