"""The conformance run under Khronos's validation layer, in child processes.

The layer's checks make a coopmat2 pipeline take minutes to build, and NVIDIA's driver builds one at a time
in a process. So the cases are shared out among as many children as there are cores.
"""

import os
import pickle
import struct
import subprocess
import sys
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lab import gpu
from lab.bench.conformance import Case, Outcome, run_conformance
from lab.bench.progress import Progress, sole_use_of_device
from lab.errors import DeviceError, LabError, LabWarning, SetupError
from lab.gpu import validation
from lab.gpu.compiler import Shader
from lab.gpu.work import Dispatch, Kernel
from lab.quants.vectors import Vector


@dataclass(frozen=True)
class Validated:
    outcomes: list[Outcome]
    messages: list[str]
    caught: str  # the layer's name for the planted fault


def run_validated(cases: Sequence[Case], progress: Progress, vectors: dict[str, Vector] | None = None) -> Validated:
    shares: dict[Hashable, list[Case]] = defaultdict(list)
    for case in cases:
        plan = case.plan
        shares[plan.problem.type, plan.path, plan.path == "coopmat2" and tuple(plan.kernels[:2])].append(case)
    environment, threads = validation.child_environment(), ThreadPoolExecutor(os.cpu_count())
    try:
        progress.stage("Checking under validation", 0, len(shares))
        futures = [threads.submit(_in_a_child, share, vectors, environment) for share in shares.values()]
        for done, future in enumerate(as_completed(futures), 1):
            future.result()
            progress.stage("Checking under validation", done, len(shares))
    finally:
        threads.shutdown(cancel_futures=True)
    parts = [future.result() for future in futures]
    outcomes = [outcome for part in parts for outcome in part.outcomes]
    return Validated(outcomes, [message for part in parts for message in part.messages], parts[0].caught)


def _in_a_child(cases: list[Case], vectors: dict[str, Vector] | None, environment: dict[str, str]) -> Validated:
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "exchange")  # not a pipe, which a driver may print into
        exchange.write_bytes(pickle.dumps((cases, vectors)))
        child = subprocess.run([sys.executable, "-m", __name__, exchange], env=environment, capture_output=True)
        if child.returncode:
            plan, last_words = cases[0].plan, child.stderr.decode(errors="replace").strip().splitlines()[-1:]
            raise DeviceError(
                f"checking {plan.problem.type} on {plan.path} crashed under the validation layer "
                f"({', '.join([f'status {child.returncode}', *last_words])}); try it without validation"
            )
        answer = pickle.loads(exchange.read_bytes())
    if isinstance(answer, LabError):
        raise answer
    return Validated(*answer)


def _serve(exchange: Path) -> None:
    cases, vectors = pickle.loads(exchange.read_bytes())
    warnings.simplefilter("ignore", LabWarning)  # the parent has given the same ones
    answer: object
    try:
        messages = gpu.current_instance().validation_messages
        caught = _plant_fault(messages)
        outcomes = run_conformance(cases, Progress(), vectors)
        gpu.release()  # so that the layer also reports what was never destroyed
        answer = (outcomes, messages, caught)
    except LabError as error:
        answer = error
    exchange.write_bytes(pickle.dumps(answer))


def _plant_fault(messages: list[str]) -> str:
    """Reads out of bounds, and takes the layer's message off the list. Silence means nothing without this."""
    kernel = Kernel(Shader("planted_fault.comp"), (("THREADS", 1),))
    with sole_use_of_device(Progress()) as device, device.allocate(16) as buffer:
        device.upload(buffer, np.zeros(4, np.uint32))
        device.run([Dispatch(kernel, struct.pack("<QI", buffer.address, 3), (1, 1))])
        earlier = len(messages)
        device.run([Dispatch(kernel, struct.pack("<QI", buffer.address, 4), (1, 1))])
    planted = messages[earlier:]
    if not planted:
        raise SetupError("the validation layer missed a planted read out of bounds; install a newer Vulkan SDK")
    del messages[earlier:]
    return planted[0].partition(":")[0]


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
