"""Finds the changed lines that no case runs. An edit can be wrong there, however many cases it passes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lab import gpu
from lab.errors import CompileError
from lab.gpu.compiler import compile_shader
from lab.gpu.tracing import lines_with_code
from lab.kernels.planner import with_edit
from lab.run.operands import Operands
from lab.run.progress import Progress
from lab.spec import Kernel, Plan, Shader
from lab.spec.kernel import Trace
from lab.tools.workbench.cases import Pair
from lab.tools.workbench.changes import Change


def unreached_lines(
    device: "gpu.Device", file: str, changes: Sequence[Change], pairs: Sequence[Pair], progress: Progress
) -> list[int]:
    changes = [change for change in changes if change.file == file]
    watched = tuple(line for change in changes if not change.removal for line in change.lines)
    with_code: dict[Shader, set[int]] = {}
    reached: set[int] = set()
    with device.allocate(4 * len(watched) or 4) as flags:
        device.fill([flags], 0)
        for done, pair in enumerate(pairs):
            if reached == set(watched):
                break
            progress.stage("Following the changed lines", done, len(pairs))
            shaders = [edited.shader for _, edited in pair.kernels if file in dict(edited.shader.overlay)]
            with_code |= {one: lines_with_code(_with_lines(one, file), file) for one in shaders if one not in with_code}
            if any(with_code[shader].intersection(watched) - reached for shader in shaders):
                _run(device, pair.edited, shaders, Trace(file, watched, flags.address))
                words = device.download(flags, flags.size).view(np.uint32)
                reached = {line for line, word in zip(watched, words, strict=True) if word}
    coded = set[int]().union(*with_code.values())
    unreached = coded.intersection(watched) - reached
    for change in changes:
        if (change.removal or coded.isdisjoint(change.lines)) and not _takes_part(change, pairs, progress):
            unreached.update(change.lines)
    return sorted(unreached)


def _with_lines(shader: Shader, file: str) -> bytes:
    return compile_shader(replace(shader, trace=Trace(file)))


def _run(device: "gpu.Device", plan: Plan, shaders: Sequence[Shader], trace: Trace) -> None:
    def traced(kernel: Kernel) -> Kernel:
        return replace(kernel, shader=replace(kernel.shader, trace=trace)) if kernel.shader in shaders else kernel

    plan = plan.with_kernels(traced)
    with Operands.random(plan.problem).launcher(device, [plan]) as launcher:
        launcher.product(plan)


def _takes_part(change: Change, pairs: Sequence[Pair], progress: Progress) -> bool:
    """A declaration, a macro or a removal has no code to watch. It counts if some kernel differs without it."""
    for pair in {tuple(edited.shader for _, edited in pair.kernels): pair for pair in pairs}.values():
        progress.checkpoint()
        for kernels in zip(pair.edited.kernels, with_edit(pair.original, change.undone).kernels, strict=True):
            try:
                if len({compile_shader(replace(kernel.shader, optimize=False)) for kernel in kernels}) > 1:
                    return True
            except CompileError:
                return True
    return False
