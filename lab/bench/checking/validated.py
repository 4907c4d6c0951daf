"""The conformance run under Khronos's validation layer, in child processes.

To catch reads out of bounds, the layer wraps each load of a shader in a check. Such pipelines build slowly,
and NVIDIA's driver builds one at a time in a process, so the cases are shared out among several children.
"""

import contextlib
import dataclasses
import pickle
import struct
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

from lab import gpu
from lab.bench import survey
from lab.bench.checking.judging import Case, Outcome, run_cases
from lab.bench.progress import Progress, sole_use_of_device
from lab.bench.reference import Judgement
from lab.errors import LabError, SetupError
from lab.gpu import validation
from lab.gpu.building import children_at_once, start_child
from lab.gpu.compiler import Shader
from lab.gpu.work import Dispatch, Kernel
from lab.kernels import fragment
from lab.kernels.planner import make_plan
from lab.kernels.variant import Tile, Variant
from lab.quants.vectors import Vector

# With checked loads, the large tiles of coopmat2 and fragment take minutes each to build. So they run under the
# layer's other checks, and each such case runs again on a small tile with all.
_SMALL_COOPMAT2_TILE = Tile(32, 128, 64)
_SMALL_FRAGMENT_MATRICES = 3  # along n
_EXCHANGE = "exchange"  # a file, since a driver may print into a pipe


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
    shares.sort(key=lambda share: share.cases[0].plan.path != "fragment")  # the slowest to build must not start last
    settings = {checked: validation.child_settings(checked) for checked in (False, True)}
    threads = ThreadPoolExecutor(children_at_once())
    with sole_use_of_device(progress), contextlib.ExitStack() as leaving:
        leaving.callback(threads.shutdown, cancel_futures=True)
        progress.stage("Checking under validation", 0, len(shares))
        futures = [threads.submit(_in_a_child, share, settings[share.checked_loads]) for share in shares]
        for done, future in enumerate(as_completed(futures), 1):
            future.result()
            progress.stage("Checking under validation", done, len(shares))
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
        return dataclasses.replace(case.variant, path="coopmat2", tile=_SMALL_COOPMAT2_TILE)
    if not isinstance(setup, fragment.Setup):
        return None
    along_n = setup.width // setup.matrix_n
    if setup.matrices_m == 1 and along_n <= _SMALL_FRAGMENT_MATRICES + 1:
        return None
    along_n = min(along_n, _SMALL_FRAGMENT_MATRICES)
    small = dataclasses.replace(
        setup, matrices_m=1, width=along_n * setup.matrix_n, b_ahead=min(setup.b_ahead, along_n - 1)
    )
    return dataclasses.replace(case.variant, path="fragment", setup=small)


def _in_a_child(share: _Share, settings: dict[str, str]) -> Validated:
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, _EXCHANGE)
        exchange.write_bytes(pickle.dumps(share))
        child = start_child(__name__, Path(folder), settings, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        last_words = child.communicate()[1].decode(errors="replace").strip().splitlines()[-1:]
        if child.returncode:
            how = ", ".join([f"status {child.returncode}", *last_words])
            crash = Judgement(None, f"this type and path crashed under the validation layer ({how})")
            return Validated([Outcome(plan, variant, crash) for variant, plan in share.cases], [], [])
        answer: Validated | LabError = pickle.loads(exchange.read_bytes())
    if isinstance(answer, LabError):
        raise answer
    return answer


def serve() -> None:
    """A child's whole life."""
    exchange = Path(sys.argv[1], _EXCHANGE)
    share: _Share = pickle.loads(exchange.read_bytes())
    answer: Validated | LabError
    try:
        messages = gpu.current_instance().validation_messages
        caught = _plant_faults(messages, share.checked_loads)
        # The layer takes guard bytes for part of their buffer, and would let a load from them pass.
        outcomes = run_cases(share.cases, Progress(), share.vectors, guarded=not share.checked_loads)
        answer = Validated(outcomes, messages, caught)
        gpu.release()  # so that the layer also reports what was never destroyed
    except LabError as error:
        answer = error
    exchange.write_bytes(pickle.dumps(answer))


def _plant_faults(messages: list[str], checked_loads: bool) -> list[str]:
    """Breaks a rule of each kind, and takes the layer's messages off the list. Silence means nothing without this."""
    kernel = Kernel(Shader("planted_fault.comp"), (("THREADS", 1),))
    with sole_use_of_device(Progress()) as device, device.allocate(16) as buffer:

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
