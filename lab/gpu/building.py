"""Builds many pipelines at once.

NVIDIA's driver builds one at a time in a process, about one a second, however many threads ask. So a long list
goes to child processes, and what they build comes back as pipeline caches.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lab import gpu
from lab.gpu.compiler import compile_shader
from lab.gpu.turns import SHARING
from lab.gpu.work import Kernel

if TYPE_CHECKING:
    from lab.gpu.device import Device

_MAX_CHILDREN = 16
_KERNELS_FOR_A_CHILD = 2  # at least, since a child takes as long to start as one takes to build
_SLOW_BUILD_S = 0.15  # longer than any that a cache answers

Progress = Callable[[int, int], None]


def children_at_once() -> int:
    """One for each core, up to a limit, since each opens the device."""
    return min(os.cpu_count() or 1, _MAX_CHILDREN)


def start_child(
    module: str, folder: Path, settings: dict[str, str] | None = None, **streams: Any
) -> "subprocess.Popen[bytes]":
    """Runs that module's `serve`, from the same copy of the lab as this one, with no thread pool for numpy.

    The child works during its parent's turn on the device. `settings` are added to its environment.
    """
    command = [sys.executable, "-c", f"from {module} import serve; serve()", str(folder)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.Popen(command, env=environment | SHARING | (settings or {}), **streams)


def build_pipelines(device: "Device", kernels: Iterable[Kernel], progress: Progress) -> None:
    """`progress` hears how many are done, of how many, and may raise to stop the rest."""
    missing = device.pipelines.missing(kernels)
    if missing and device.facts.builds_pipelines_in_turn and not gpu.current_instance().validating:
        progress(0, len(missing))
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            list(threads.map(compile_shader, {kernel.shader for kernel in missing}))
        cached = _build_until_one_is_slow(device, missing)
        _build_in_children(device, missing[cached:], lambda done, _: progress(cached + done, len(missing)))
    device.pipelines.build(missing, progress)


def _build_in_children(device: "Device", kernels: Sequence[Kernel], progress: Progress) -> None:
    """Only fills the device's pipeline cache. A child that fails costs time, and the parent then meets its error."""
    count = min(children_at_once(), len(kernels) // _KERNELS_FOR_A_CHILD)
    if count < 2:
        return
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernels").write_bytes(pickle.dumps((device.facts.index, kernels)))
        silent = subprocess.DEVNULL
        children = [start_child(__name__, Path(folder), stdout=silent, stderr=silent) for _ in range(count)]
        try:
            while any(child.poll() is None for child in children):
                progress(max(len(list(Path(folder).glob("*.taken"))) - count, 0), len(kernels))
                time.sleep(0.1)
        finally:
            for child in children:
                child.kill()
                child.wait()
        for file in Path(folder).glob("*.cache"):
            device.pipelines.merge_cache(file.read_bytes())


def serve() -> None:
    """A child's whole life: it takes the next kernel that nobody has taken, until none is left."""
    folder = Path(sys.argv[1])
    index, kernels = pickle.loads((folder / "kernels").read_bytes())
    pipelines = gpu.open_device(index).pipelines
    pipelines.forget_cache()
    for number, kernel in enumerate(kernels):
        try:
            (folder / f"{number}.taken").touch(exist_ok=False)
        except FileExistsError:
            continue
        pipelines.create(kernel)
    partial = folder / f"{os.getpid()}.partial"
    partial.write_bytes(pipelines.cache_data())
    partial.rename(partial.with_suffix(".cache"))
    os._exit(0)  # closing a device takes a while, and the parent is waiting


def _build_until_one_is_slow(device: "Device", kernels: Sequence[Kernel]) -> int:
    for done, kernel in enumerate(kernels, 1):
        started = time.monotonic()
        device.pipelines.create(kernel)
        if time.monotonic() - started > _SLOW_BUILD_S:
            return done
    return len(kernels)
