"""What several test files need: described devices, made-up measurements and the command line."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lab
from lab.api.session import default_session
from lab.gpu import cache
from lab.kernels.features import BASIC
from lab.kernels.lanes import byte_lanes, lane_layout
from lab.kernels.paths import PATHS
from lab.kernels.planner import make_plan
from lab.run.session import Session
from lab.spec.device import DeviceFacts, MatrixShape
from lab.spec.precision import Precision
from lab.spec.problem import Problem
from lab.spec.record import Asked, PlanSummary
from lab.spec.switches import SWITCHES, parse_switches
from lab.spec.variant import Chooser, TileConfig, Variant

ROOT = Path(__file__).parent.parent
VECTORS = ROOT.parent / "shared" / "vectors" / "quants.gguf"
NEWER_VECTORS = ROOT / "tests" / "vectors" / "llama-cpp-1.0.0.gguf"  # random blocks, decoded by that tree's gguf-py
NEWER_TYPES = ("tq1_0", "q1_0", "q2_0", "f8_e4m3")
SAMPLES, LOGS = ROOT.parent / "shared" / "samples", ROOT / "tests" / "logs"

FASTEST = Variant("auto", chooser=Chooser.COST_MODEL)
QUANTISING = Precision(activations="q8_1")
TILED_PATHS = ("coopmat2", "coopmat", "scalar")

_SUMS = ("f16", "f32")
SQUARE = MatrixShape(16, 16, 16, "f32")
# For each lane, row × 16 + column of its elements, as an H100 reports them.
NVIDIA_LANES = [
    [(g + 8 * (e // 4)) * 16 + 2 * q + e % 2 + e // 2 % 2 * 8 for e in range(8)] for g in range(8) for q in range(4)
]
# As PTX documents mma.m16n8k32. No card has reported these to the lab.
BYTES = MatrixShape(16, 8, 32, "i32")
_GRID = [(g, q) for g in range(8) for q in range(4)]
NVIDIA_BYTE_LANES = [[(g + e // 4 % 2 * 8) * 32 + 4 * q + e % 4 + e // 8 * 16 for e in range(16)] for g, q in _GRID]
NVIDIA_SUM_LANES = [[(g + e // 2 * 8) * 8 + 2 * q + e % 2 for e in range(4)] for g, q in _GRID]
PLAIN_FEATURES = (*BASIC, "subgroupArithmetic")
HOPPER = DeviceFacts(
    index=0,
    name="a Hopper card",
    kind="discrete",
    driver="described",
    api_version="1.4.0",
    features=(
        *PATHS["coopmat2"].features,
        "subgroupArithmetic",
        "shaderInt64",
        "shaderIntegerDotProduct",
        "cooperativeMatrixPerElementOperations",
    ),
    subgroup_size=32,
    min_subgroup_size=32,
    max_threads=1024,
    max_groups=65535,
    shared_bytes=49152,
    memory_bytes=80 * 2**30,
    max_buffer_bytes=2**32,
    timestamp_bits=64,
    timestamp_period_ns=1.0,
    cores=132,
    subgroup_matrices=tuple(MatrixShape(16, n, 16, sums) for n in (16, 8) for sums in _SUMS),
    workgroup_matrices=tuple(
        MatrixShape(m, n, 16, sums, threads)
        for m, n, threads in ((16, 16, 64), (32, 16, 128), (32, 32, 256))
        for sums in _SUMS
    ),
    max_matrix_dimension=1024,
    reserved_shared_bytes=8192,
    lanes=lane_layout(SQUARE, NVIDIA_LANES),
    byte_matrices=(MatrixShape(16, 16, 32, "i32"), BYTES),
    byte_lanes=byte_lanes(BYTES, NVIDIA_BYTE_LANES, NVIDIA_SUM_LANES),
)
NVIDIAS_HOPPER = dataclasses.replace(HOPPER, driver="NVIDIA 580")  # some choices suit that compiler alone
MINIMAL = dataclasses.replace(
    HOPPER,
    name="a minimal card",
    features=PLAIN_FEATURES,
    max_threads=128,
    shared_bytes=16384,
    cores=None,
    subgroup_matrices=(),
    workgroup_matrices=(),
    lanes=None,
    byte_matrices=(),
    byte_lanes=None,
)


def variant(name, path, tile=None, split_k=None, **options):
    return Variant(name, TileConfig(path, tile, split_k), parse_switches(name), **options)


def probed_afresh(monkeypatch):
    """A new Session on the default device, which does not remember its lane layout."""
    load = cache.load
    monkeypatch.setattr(cache, "load", lambda name: None if name.startswith("lanes/") else load(name))
    return Session(default_session().index)


def require_path(path, activations="f16"):
    if path not in lab.paths(activations):
        pytest.skip(f"this device cannot run {path}")


def edited(results, **fields):
    """The first measurement of real results, with some fields replaced."""
    return dataclasses.replace(results._records[0], **fields)


def f32_weights(values):
    return lab.Weights("f32", np.ascontiguousarray(values, np.float32).view(np.uint8))


def read_text(text):
    return lab.read(text=text)


def run_command(*arguments, cwd=None, **environment):
    command = [sys.executable, "-m", "lab", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=3600)


def planned(results, n, name="before", time_us=100.0, *, type="q4_K", m=16384, k=3072, path="auto", **options):
    """A made-up time on the real plan for a Hopper card."""
    problem, chosen = Problem(type, m, n, k), variant(name, path, **options)
    switches = tuple(filter(chosen.has, SWITCHES))
    return edited(
        results,
        label=name,
        problem=problem,
        variant=Asked(path, switches, "f32", chosen.wishes.tile, chosen.wishes.split_k),
        plan=PlanSummary.of(make_plan(problem, chosen, HOPPER)),
        device=dataclasses.replace(results._records[0].device, cores=HOPPER.cores),
        pipelines=(),
        samples_us=(time_us,) * 8 if isinstance(time_us, int | float) else tuple(time_us),
        flops=problem.flops,
        bytes_moved=problem.bytes_moved,
        drift=0.0,
        drifted=False,
    )
