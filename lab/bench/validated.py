"""The conformance run under Khronos's validation layer, in child processes.

To catch reads out of bounds, the layer wraps each load of a shader in a check. Such pipelines build slowly,
and NVIDIA's driver builds one at a time in a process, so the cases are shared out among several children.
"""

import dataclasses
import pickle
import struct
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lab import gpu
from lab.bench import survey
from lab.bench.conformance import Case, Outcome, run_conformance
from lab.bench.progress import Progress, sole_use_of_device
from lab.errors import DeviceError, LabError, SetupError
from lab.gpu import validation
from lab.gpu.building import children_at_once
from lab.gpu.compiler import Shader
from lab.gpu.work import Dispatch, Kernel
from lab.kernels import fragment
from lab.kernels.planner import make_plan
from lab.kernels.variant import Tile, Variant
from lab.quants.vectors import Vector

# With checked loads, the wide tiles of coopmat2 and fragment take minutes each to build. So they run under the
# layer's other checks, and each such case runs again on a small tile with all.
_SMALL_COOPMAT2_TILE = Tile(32, 128, 64)
_SMALL_FRAGMENT_MATRICES = 3  # along n


@dataclass(frozen=True)
class Validated:
    outcomes: list[Outcome]
    messages: list[str]
    caught: list[str]  # the layer's names for the planted faults


@dataclass(frozen=True)
class _Share:
    cases: list[Case]
    checked_loads: bool
    vectors: dict[str, Vector] | None


def run_validated(cases: Sequence[Case], progress: Progress, vectors: dict[str, Vector] | None = None) -> Validated:
    shares = [_Share(shared, checked, vectors) for (*_, checked), shared in _share_out(cases).items()]
    environments = {checked: validation.child_environment(checked) for checked in (False, True)}
    threads = ThreadPoolExecutor(children_at_once())
    try:
        progress.stage("Checking under validation", 0, len(shares))
        futures = [threads.submit(_in_a_child, share, environments[share.checked_loads]) for share in shares]
        for done, future in enumerate(as_completed(futures), 1):
            future.result()
            progress.stage("Checking under validation", done, len(shares))
    finally:
        threads.shutdown(cancel_futures=True)
    parts = [future.result() for future in futures]
    return Validated(
        [outcome for part in parts for outcome in part.outcomes],
        [message for part in parts for message in part.messages],
        sorted({name for part in parts for name in part.caught}),
    )


def _share_out(cases: Sequence[Case]) -> dict[tuple[str, str, bool], list[Case]]:
    """By type, path and whether loads are checked."""
    shares = defaultdict(list)
    for case in cases:
        problem, path = case.plan.problem, case.plan.path
        if small := _on_a_small_tile(case):
            shares[problem.type, path, False].append(case)
            case = Case(small, make_plan(problem, small, survey.default_facts()))
        shares[problem.type, path, True].append(case)
    return shares


def _on_a_small_tile(case: Case) -> Variant | None:
    setup = case.plan.setup
    if case.plan.path == "coopmat2":
        return dataclasses.replace(case.variant, tile=_SMALL_COOPMAT2_TILE)
    if isinstance(setup, fragment.Setup) and setup.width > 2 * _SMALL_FRAGMENT_MATRICES * setup.matrix_n:
        narrow = dataclasses.replace(setup, width=_SMALL_FRAGMENT_MATRICES * setup.matrix_n)
        return dataclasses.replace(case.variant, path="fragment", setup=narrow)
    return None


def _in_a_child(share: _Share, environment: dict[str, str]) -> Validated:
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "exchange")  # not a pipe, which a driver may print into
        exchange.write_bytes(pickle.dumps(share))
        command = [sys.executable, "-c", f"from {__name__} import serve; serve()", str(exchange)]
        child = subprocess.run(command, env=environment, capture_output=True)
        if child.returncode:
            plan, last_words = share.cases[0].plan, child.stderr.decode(errors="replace").strip().splitlines()[-1:]
            raise DeviceError(
                f"checking {plan.problem.type} on {plan.path} crashed under the validation layer "
                f"({', '.join([f'status {child.returncode}', *last_words])}); try it without validation"
            )
        answer: Validated | LabError = pickle.loads(exchange.read_bytes())
    if isinstance(answer, LabError):
        raise answer
    return answer


def serve() -> None:
    """A child's whole life."""
    exchange = Path(sys.argv[1])
    share: _Share = pickle.loads(exchange.read_bytes())
    answer: Validated | LabError
    try:
        messages = gpu.current_instance().validation_messages
        caught = _plant_fault(messages, share.checked_loads)
        answer = Validated(run_conformance(share.cases, Progress(), share.vectors), messages, [caught])
        gpu.release()  # so that the layer also reports what was never destroyed
    except LabError as error:
        answer = error
    exchange.write_bytes(pickle.dumps(answer))


def _plant_fault(messages: list[str], checked_loads: bool) -> str:
    """Breaks a rule, and takes the layer's message off the list. Silence means nothing without this."""
    kernel = Kernel(Shader("planted_fault.comp"), (("THREADS", 1),))
    with sole_use_of_device(Progress()) as device, device.allocate(16) as buffer:
        device.upload(buffer, np.zeros(4, np.uint32))
        device.run([Dispatch(kernel, struct.pack("<QI", buffer.address, 3), (1, 1))])
        earlier = len(messages)
        if checked_loads:
            device.run([Dispatch(kernel, struct.pack("<QI", buffer.address, 4), (1, 1))])  # reads past the end
        else:
            device.copy(buffer, 0, buffer, 4, 8)  # overlaps itself
    planted = messages[earlier:]
    if not planted:
        raise SetupError("the validation layer missed a planted fault; install a newer Vulkan SDK")
    del messages[earlier:]
    return planted[0].partition(":")[0]
