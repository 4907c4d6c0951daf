"""One build of ggml, running in a child process on the same device as the lab."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from lab import gpu
from lab.bench.ggml.builds import Build
from lab.errors import DeviceError, SetupError, UnsupportedError
from lab.files import file_errors
from lab.gpu.facts import DeviceFacts
from lab.kernels.problem import Problem
from lab.quants.types import weight_type
from lab.quants.weights import Weights

_CHILD = Path(__file__).with_name("child.py")
MAX_COPIES = 2048  # of A; each is a tensor and a node of its own
_ERRORS = {
    "setup": (SetupError, "use a build of llama.cpp from 2025 or later, made for this machine"),
    "unsupported": (UnsupportedError, "leave that case out"),
    "device": (DeviceError, "try a smaller shape"),
}


class Peer:
    """Holds one A and one B at a time."""

    submissions = 1  # ggml cuts its own work

    def __init__(self, build: Build, child: "subprocess.Popen[str]", folder: Path) -> None:
        self._name = f"the ggml in {build.vulkan.parent}"
        self._child, self._exchange, self._log = child, folder / "exchange", folder / "log"
        self.hash = build.digest()
        libraries = {"base": str(build.base), "vulkan": str(build.vulkan), "loader": gpu.loader_file()}
        opened = self._ask("open", **libraries, exchange=str(self._exchange))
        self.device: str | None = opened["device"]
        self.commit: str | None = opened.get("commit")

    def load_weights(self, weights: Weights, copies: int = 1) -> None:
        self._send(weights.blocks)
        self._load_weights(weights.type, weights.m, weights.k, copies)

    def load_activations(self, b: NDArray[np.float32]) -> None:
        self._send(b)
        self._ask("load_activations", n=len(b))

    def rehearse(self, problem: Problem) -> None:
        """Runs on whatever the memory holds, only so that ggml builds its pipelines."""
        self.load_nothing(problem)
        self.sample_us(1)
        self.unload()

    def load_nothing(self, problem: Problem) -> None:
        """Refuses a case that ggml lacks, without the wait for its pipelines."""
        self._send(np.zeros(0))
        self._load_weights(problem.type, problem.m, problem.k, copies=1)
        self._ask("load_activations", n=problem.n)

    def unload(self) -> None:
        self._ask("unload")

    def product(self) -> NDArray[np.float32]:
        self._ask("product")
        return np.fromfile(self._exchange, np.float32).reshape(-1, self._m)

    def sample_us(self, repeats: int) -> float:
        """By the host's clock, which is all that ggml offers."""
        # An untimed lead-in takes the device over from the other process, and refills the caches. It must be as
        # long as the sample, because ggml sizes its submissions by the graph before. After a short one it submits
        # every operation alone, which costs 6 µs each on an H100.
        return float(self._ask("sample", lead_in=repeats * (repeats > 1), repeats=repeats))

    def pass_us(self) -> dict[str, float]:
        return {}

    def _load_weights(self, type: str, m: int, k: int, copies: int) -> None:
        self._ask("load_weights", type_id=int(weight_type(type).ggml_type), type_name=type, m=m, k=k, copies=copies)
        self._m = m

    def _send(self, matrix: NDArray[Any]) -> None:
        with file_errors("write", self._exchange):
            self._exchange.write_bytes(np.ascontiguousarray(matrix).data)

    def _ask(self, request: str, **arguments: Any) -> Any:
        requests, answers = self._child.stdin, self._child.stdout
        assert requests and answers
        with contextlib.suppress(OSError):  # a child that has died is reported below
            print(json.dumps([request, arguments]), file=requests, flush=True)
        line = answers.readline()
        if not line:
            said = [line for line in self._log.read_text(errors="replace").splitlines() if line.strip()]
            cause = next((line for line in said if "GGML_ASSERT" in line or "what():" in line), "".join(said[-1:]))
            raise DeviceError(
                f"{self._name} crashed with status {self._child.wait()} ({cause.strip()[:200] or 'it said nothing'}); "
                "try another build or shape"
            )
        answer = json.loads(line)
        if "refusal" in answer:
            kind, cause = answer["refusal"]
            error, remedy = _ERRORS[kind]
            raise error(f"{self._name} cannot run: {cause}; {remedy}")
        return answer["result"]


@contextlib.contextmanager
def start_peer(build: Build, facts: DeviceFacts) -> Iterator[Peer]:
    # By Vulkan's own numbering. It also lets ggml use a software device, which it would skip.
    environment = os.environ | {"GGML_VK_VISIBLE_DEVICES": str(facts.index)}
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("wb") as log:
        child = _start_child(environment, log)
        try:
            peer = Peer(build, child, Path(folder))
            if peer.device != facts.name:
                raise UnsupportedError(
                    f"ggml would run on {peer.device or 'no device'} and the lab on {facts.name}, "
                    "so their times cannot be compared; choose a device that both can use with LAB_DEVICE"
                )
            yield peer
        finally:
            child.kill()
            with contextlib.suppress(OSError):
                child.communicate()


def _start_child(environment: dict[str, str], log: IO[bytes]) -> "subprocess.Popen[str]":
    command = [sys.executable, "-I", str(_CHILD)]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=environment, text=True
    )
