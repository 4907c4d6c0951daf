"""Times glslc and the driver's compiler on purpose: one kernel at a time, in turns, and with no cache to answer."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from lab.gpu.compiler import compile_afresh, compile_shader
from lab.gpu.work import scalar_multiplies
from lab.run.operands import Operands
from lab.run.progress import Progress
from lab.run.session import Session
from lab.run.worker import Relay
from lab.spec import Kernel, Plan, Record, Request, Shader

_NO_CACHES = {"MESA_SHADER_CACHE_DISABLE": "true", "__GL_SHADER_DISK_CACHE": "0", "AMD_VK_USE_PIPELINE_CACHE": "false"}


@dataclass(frozen=True)
class CompileTimes:
    compile_ms: dict[Shader, list[float]] = field(default_factory=lambda: defaultdict(list))
    build_ms: dict[Kernel, list[float]] = field(default_factory=lambda: defaultdict(list))

    def added_to(self, record: Record, plans: Sequence[Plan]) -> Record:
        """`plans` has the one that it ran, or none for a peer."""
        if not (plans and (self.compile_ms or self.build_ms)):
            return record
        pipelines = (
            replace(
                pipeline,
                compile_ms=tuple(self.compile_ms[kernel.shader]) or pipeline.compile_ms,
                build_ms=tuple(self.build_ms[kernel]),
            )
            for pipeline, kernel in zip(record.pipelines, plans[0].kernels, strict=True)
        )
        return replace(record, pipelines=tuple(pipelines))


def time_compiling(session: Session, request: Request, plans: Iterable[Plan], progress: Progress) -> CompileTimes:
    times = CompileTimes()
    if not (request.compile_rounds or request.build_rounds):
        return times
    largest_first = sorted(plans, key=lambda plan: -plan.problem.flops)
    smallest = {kernel: plan for plan in largest_first for kernel in plan.kernels}
    turns = list(dict.fromkeys(kernel.shader for kernel in smallest)) * request.compile_rounds
    for done, shader in enumerate(turns):
        progress.stage("Timing glslc", done, len(turns))
        times.compile_ms[shader].append(compile_afresh(shader).time_ms)
    order = list(smallest.items())
    for done in range(request.build_rounds if order else 0):
        progress.stage("Timing the driver's compiler", done, request.build_rounds)
        # A driver remembers what it has built for as long as its process lives.
        with contextlib.closing(session.worker(progress, _NO_CACHES)) as worker:
            for (kernel, _), time_ms in zip(order, worker.call(_build_each, order, Relay()), strict=True):
                times.build_ms[kernel].append(time_ms)
        order.reverse()
    return times


def _build_each(session: Session, kernels: Sequence[tuple[Kernel, Plan]], progress: Progress) -> list[float]:
    times_ms = []
    with session.turn(progress) as device:
        device.pipelines.forget_cache()
        device.pipelines.keeps_its_cache = False
        device.run([scalar_multiplies(1, 1)])  # the compiler's own start is no kernel's cost
        for kernel, plan in kernels:
            progress.checkpoint()
            compile_shader(kernel.shader)
            seconds = device.pipelines.create(kernel).creation_s
            if device.facts.software:  # lavapipe makes machine code only at a pipeline's first dispatch
                with Operands.random(plan.problem).launcher(device, [plan]) as launcher:
                    dispatch = next(one for one in launcher.dispatches(plan) if one.kernel == kernel)
                    marks = [time.perf_counter()]
                    for _ in range(2):
                        device.run([dispatch])
                        marks.append(time.perf_counter())
                seconds += max((marks[1] - marks[0]) - (marks[2] - marks[1]), 0)
            times_ms.append(round(1000 * seconds, 2) or 0.01)
    return times_ms
