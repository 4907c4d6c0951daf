"""Checks llama.cpp with a bundle in it: by its own test-backend-ops, and by a real model's logits."""

import argparse
import functools
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import lab
from lab.api.session import default_session
from lab.quants.types import TYPES
from lab.run.checkouts.toolchain import find_toolchain
from lab.run.ggml.builds import BACKENDS
from lab.run.ggml.bundled import REPORTING, REQUIRED, tally_in
from lab.spec import AUTO
from lab.views.tables import format_frame

_TESTER, _DEVICE = "test-backend-ops", "Vulkan0"
_TYPES = "f32,f16,q4_0,q8_0,q4_K,q6_K,iq2_xxs,mxfp4"
# These are shapes of test-backend-ops. The later ones are those of its fused cases.
_ITS_SHAPES = (
    {"type": _TYPES, "m": "16,64", "k": 256},
    {"type": _TYPES, "m": 512, "k": 256, "experts": "4/1,4/2,8/4"},
    {"type": "f16,q4_0,q4_K,mxfp4", "m": 32, "k": 256},
    {"type": "f16,q4_0,q4_K,mxfp4", "m": 32, "k": 256, "experts": "16/8"},
    {"type": "f16", "m": 32, "k": 32, "experts": "16/16"},
    {"type": "q4_K", "m": 768, "k": 2048, "experts": "128/8"},
    {"type": "q4_0,q8_0", "m": 1000, "k": 1024},
)
_OPERATIONS = ("MUL_MAT", "MUL_MAT_ID", "MUL_MAT_ADD", "MUL_MAT_FUSION", "MUL_MAT_ID_FUSION")
_OF_MANY_CASES, _SHARES = _OPERATIONS[:2], 8
# Tokens, and how many at a time. Over a few, a stock kernel that rounds B as the CPU does can keep in step with it.
_RUNS = ((216, 1), (216, 4), (216, 9), (129, 129))
_MOST_N = max(batch for _, batch in _RUNS)
_FURTHEST = 1.1  # times the stock build's distance from the CPU


class _Tested(NamedTuple):
    passed: int
    total: int
    taken: int
    is_faulty: bool


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", help="a checkout of llama.cpp")
    parser.add_argument("--model", help="a small GGUF file with a vocabulary; without it, no logits are compared")
    parser.add_argument("--path", default=AUTO)
    parser.add_argument("--no-operations", action="store_true", help=f"leave out {_TESTER}")
    arguments = parser.parse_args()
    tree, tables = lab.Checkout(arguments.tree), []
    with tempfile.TemporaryDirectory() as folder:
        if not arguments.no_operations:
            tables.append(pd.DataFrame(_operations(tree, arguments.path, Path(folder))))
        if arguments.model:
            tables.append(pd.DataFrame(_distances(tree, arguments.model, arguments.path, Path(folder))))
    for table in tables:
        print(format_frame(table, "markdown"), end="\n\n")
    return int(not all(table["holds"].all() for table in tables))


def _operations(tree: lab.Checkout, path: str, folder: Path) -> Iterator[dict[str, object]]:
    bundle = lab.export(_ITS_SHAPES, folder / "of-the-tests", max_n=_MOST_N, path=path)
    tester = tree.with_kernels(bundle).build(programs=_TESTER) / _TESTER
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        runs = {name: threads.map(functools.partial(_tested, tester, name), shares_of(name)) for name in _OPERATIONS}
        for operation, shares in runs.items():
            passed, total, taken, faults = map(sum, zip(*shares, strict=True))
            row: dict[str, object] = {"operation": operation, "passed": passed, "of": total, "matmuls taken": taken}
            yield row | {"holds": not faults and passed == total and taken > 0}


def shares_of(operation: str) -> list[str]:
    """Each case matches one of these, by its first type. A driver builds one pipeline at a time in a process."""
    if operation not in _OF_MANY_CASES:
        return ["^"]
    names = list(TYPES)
    starts = [rf"\w+=({'|'.join(names[first::_SHARES])})," for first in range(1, _SHARES)]
    return [*(f"^{start}" for start in starts), f"^(?!{'|'.join(starts)})"]


def _tested(tester: Path, operation: str, share: str) -> _Tested:
    done = _run([tester, "test", "-b", _DEVICE, "-o", operation, "-p", share], check=False)
    counts = re.search(r"(\d+)/(\d+) tests passed", done.stdout)
    passed, total = map(int, counts.groups()) if counts else (0, 0)
    taken, _ = tally_in(done.stderr.splitlines()) or (0, 0)
    print(f"{operation} {share}: {passed} of {total} passed, and {taken} matmuls were taken", file=sys.stderr)
    if is_faulty := bool(done.returncode) or not counts:
        print(*(line for line in done.stdout.splitlines() if "FAIL" in line), done.stderr, sep="\n", file=sys.stderr)
    return _Tested(passed, total, taken, is_faulty)


def _distances(tree: lab.Checkout, model: str, path: str, folder: Path) -> Iterator[dict[str, object]]:
    ours = tree.with_kernels(lab.export(model, folder / "of-the-model", max_n=_MOST_N, path=path))
    stock_program, our_program = (_logits_program(side, folder / name) for name, side in (("a", tree), ("b", ours)))
    text = (tree.folder / "LICENSE").read_text()

    def logits(program: Path, device: str, tokens: int, batch: int) -> tuple[NDArray[np.float64], str]:
        done = _run([program, model, device, text, str(tokens), str(batch), folder / "logits"])
        return np.fromfile(folder / "logits", np.float32).astype(np.float64), done.stderr

    for run in _RUNS:
        (on_the_cpu, _), (stock, _) = (logits(stock_program, device, *run) for device in ("CPU", _DEVICE))
        found, said = logits(our_program, _DEVICE, *run)
        stock_off, off = (
            float(np.linalg.norm(one - on_the_cpu) / np.linalg.norm(on_the_cpu)) for one in (stock, found)
        )
        taken, offered = tally_in(said.splitlines()) or (0, 0)
        row = {"n": run[1], "stock from the CPU": f"{stock_off:.5f}", "ours": f"{off:.5f}", "ratio": off / stock_off}
        print(said, file=sys.stderr)
        yield row | {"taken": f"{taken} of {offered}", "holds": taken > 0 and off <= _FURTHEST * stock_off}


def _logits_program(tree: lab.Checkout, program: Path) -> Path:
    built, source = tree.build(programs="llama-bench"), Path(__file__).with_name("logits.cpp")
    includes = [f"-I{tree.folder / place}" for place in ("include", "ggml/include")]
    libraries = [f"-L{built}", f"-Wl,-rpath,{built}", "-lllama", "-lggml", "-lggml-base"]
    _run([find_toolchain("cpu").cxx, "-std=c++17", source, *includes, *libraries, "-o", program])
    return program


def _run(command: Sequence[str | Path], check: bool = True) -> subprocess.CompletedProcess[str]:
    session = default_session()
    environment = os.environ | REQUIRED | REPORTING | BACKENDS["vulkan"].showing(session.index, session.uuid)
    environment["OMP_WAIT_POLICY"] = "passive"  # or the CPU backends of several would spin on each other's cores
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if check and done.returncode:
        sys.exit(f"error: {Path(command[0]).name} failed: {done.stderr}")
    return done


if __name__ == "__main__":
    sys.exit(main())
