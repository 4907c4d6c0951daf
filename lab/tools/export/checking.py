"""Runs a bundle's plans, just as the runner will record them, against the float64 product."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lab import gpu
from lab.analysis.grouping import grouped
from lab.errors import WrongResultError
from lab.kernels.launcher import Inputs, Launcher, launcher_for
from lab.run.building import build_pipelines
from lab.run.judging import Guards
from lab.run.operands import Operands, sharing_a
from lab.run.progress import Progress
from lab.run.session import Session
from lab.spec import Plan, round_up
from lab.tools.export.forms import trial_of

# A plan runs uncut, since its pieces would be other pipelines. These keep a second n from taking long.
_MOST_FLOPS, _MOST_FLOPS_IN_SOFTWARE = 2**37, 2**31


def check_plans(session: Session, plans: Sequence[Plan], progress: Progress) -> None:
    chosen, done = to_check(plans, _MOST_FLOPS_IN_SOFTWARE if session.facts.software else _MOST_FLOPS), 0
    with session.turn(progress) as device:
        kernels = [kernel for plan in chosen for kernel in plan.kernels]
        build_pipelines(session, kernels, functools.partial(progress.stage, "Building pipelines"))
        for largest, alike in sharing_a(chosen, lambda plan: plan.problem):
            operands = Operands.random(largest)
            with operands.uploaded(device) as inputs:
                for plan in alike:
                    progress.stage("Checking", done, len(chosen))
                    done += 1
                    if error := _error_of(plan, operands, inputs):
                        raise WrongResultError(
                            f"{plan.path} gives wrong results for {plan.problem} on {device.facts.name} ({error}), so "
                            "nothing was written; use another path, and report what `matmul-lab check` prints"
                        )


def to_check(plans: Sequence[Plan], most_flops: int) -> list[Plan]:
    """Gives each shape's every config at its least n, and at its greatest that is quick."""
    chosen = []
    for alike in grouped(plans, lambda plan: (plan.problem.without("n"), plan.config, *plan.kernels)).values():
        chosen += [alike[0], *[plan for plan in alike[1:] if plan.problem.flops <= most_flops][-1:]]
    return chosen


def _error_of(plan: Plan, operands: Operands, inputs: Inputs) -> str | None:
    problem, guards, trial = plan.problem, Guards(inputs.device), trial_of(plan, operands)
    with contextlib.ExitStack() as stack:
        extras = {name: stack.enter_context(_uploaded(inputs.device, one)).address for name, one in trial.given.items()}
        inputs = replace(inputs, b=extras.pop("b", inputs.b), extras=extras, allocate=guards.allocate)
        launcher = replace(stack.enter_context(launcher_for(inputs, [trial.plan])), may_cut=False)
        d = launcher.product(trial.plan)
        fault = (problem.experts and _fault_in_skipping(trial.plan, operands, launcher, d)) or guards.breach()
    return trial.error_in(d) or fault


def _fault_in_skipping(plan: Plan, operands: Operands, launcher: Launcher, d: NDArray[np.float32]) -> str | None:
    ids, expected = operands.sources(plan.problem)[0].astype(np.int32), d.copy()
    ids[::3], expected[::3] = -1, 0
    with _uploaded(launcher.inputs.device, ids) as buffer:
        found = replace(launcher, inputs=replace(launcher.inputs, routings=(buffer.address,))).product(plan)
    return None if np.array_equal(found, expected) else "an id of -1 does not zero its row, and that alone"


def _uploaded(device: "gpu.Device", content: NDArray[Any]) -> contextlib.AbstractContextManager["gpu.Region"]:
    device.upload(buffer := device.allocate(round_up(content.nbytes, 16)), content)  # as A is loaded
    return buffer
