"""Builds many pipelines at once.

NVIDIA's driver builds one at a time in a process, about one a second, however many threads ask. So a long list
goes to workers, and what they build comes back as pipeline caches.
"""

import contextlib
import time
from collections.abc import Callable, Iterable, Sequence

from lab import gpu
from lab.errors import LabError
from lab.gpu.compiler import compile_side_by_side
from lab.run.progress import Progress
from lab.run.session import Session
from lab.run.worker import WorkerFailure, run_together, workers_at_once
from lab.spec import Kernel

_KERNELS_FOR_A_WORKER = 2  # at least, since a worker takes as long to start as one takes to build
_SLOW_BUILD_S = 0.15  # longer than any that a cache answers

_Report = Callable[[int, int], None]


def build_pipelines(session: Session, kernels: Iterable[Kernel], report: _Report) -> None:
    """`report` hears how many are done, of how many, and may raise to stop the rest."""
    device = session.device
    missing = device.pipelines.missing(kernels)
    if missing and device.facts.builds_pipelines_in_turn and not gpu.current_instance().validating:
        report(0, len(missing))
        compile_side_by_side(missing)
        cached = _build_until_one_is_slow(device, missing)
        _build_in_workers(session, missing[cached:], lambda done, _: report(cached + done, len(missing)))
    device.pipelines.build(missing, report)


def _build_until_one_is_slow(device: "gpu.Device", kernels: Sequence[Kernel]) -> int:
    for done, kernel in enumerate(kernels, 1):
        started = time.monotonic()
        device.pipelines.create(kernel)
        if time.monotonic() - started > _SLOW_BUILD_S:
            return done
    return len(kernels)


def _build_in_workers(session: Session, kernels: Sequence[Kernel], report: _Report) -> None:
    """It only fills the pipeline cache. A worker that fails costs time, and this process then meets its error."""
    from lab.gpu.pipelines import Pipelines  # loads Vulkan

    untaken, built = iter(kernels), list[Kernel]()

    def build(progress: Progress) -> bytes:
        with contextlib.closing(session.worker(progress)) as worker, contextlib.suppress(WorkerFailure, LabError):
            worker.call(_on_pipelines, Pipelines.forget_cache)
            for kernel in untaken:
                worker.call(_create, kernel)
                built.append(kernel)
            return worker.call(_on_pipelines, Pipelines.cache_data) or b""
        return b""

    if (count := min(workers_at_once(), len(kernels) // _KERNELS_FOR_A_WORKER)) > 1:
        for data in run_together([build] * count, count, lambda _: report(len(built), len(kernels))):
            session.device.pipelines.merge_cache(data)


def _create(session: Session, kernel: Kernel) -> None:
    session.device.pipelines.create(kernel)


def _on_pipelines(session: Session, method: Callable[..., bytes | None]) -> bytes | None:
    return method(session.device.pipelines)
