"""Runs a Request: plans everything, builds the pipelines, then checks and times one point after another."""

import dataclasses
import datetime
import functools
import itertools
import json
import random
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lab import gpu
from lab.bench.drift import DriftWatch
from lab.bench.progress import Progress, sole_use_of_device
from lab.bench.reference import Judgement, Reference, random_activations
from lab.bench.request import Request
from lab.bench.timing import Timer, Timing
from lab.errors import FileError, UnsupportedError
from lab.gpu.compiler import compile_shader
from lab.gpu.facts import DeviceFacts
from lab.kernels.launcher import launcher_for, upload_inputs
from lab.kernels.plan import Plan, divide_up
from lab.kernels.planner import acting_optimizations, make_plan
from lab.kernels.problem import Problem
from lab.kernels.variant import OPTIMIZATIONS, Variant
from lab.quants.weights import Weights
from lab.results.measurement import Measurement
from lab.results.store import ResultsLog
from lab.version import __version__

if TYPE_CHECKING:
    from lab.gpu.device import Device

# Vulkan does not tell the size of the last-level cache. This is four times the largest on a current GPU.
_COLD_BYTES = 512 * 2**20


@dataclass(frozen=True)
class _Point:
    problem: Problem
    cache: str
    plans: dict[Variant, Plan]


def run_sweep(request: Request, progress: Progress, log: ResultsLog | None = None) -> list[Measurement]:
    """The request's measurements, in its order. Those that `log` already has from this device are not repeated."""
    facts = gpu.default_facts()
    if not facts.timestamp_bits:
        raise UnsupportedError(f"{facts.name} has no timestamps, so nothing can be timed on it; choose another device")
    wanted = {
        (problem, cache, variant): _key(variant.label, _describe(problem, variant, cache, facts))
        for cache, problem, variant in itertools.product(request.caches, request.problems, request.variants)
    }
    found = {_key(earlier.label, earlier.as_data()): earlier for earlier in (log.earlier if log else [])}
    _require_same_kernels({case: found[key] for case, key in wanted.items() if key in found}, facts)
    points = []
    for cache, problem in itertools.product(request.caches, request.problems):
        missing = [variant for variant in request.variants if wanted[problem, cache, variant] not in found]
        if missing:
            points.append(_Point(problem, cache, {variant: make_plan(problem, variant, facts) for variant in missing}))

    with sole_use_of_device(progress) as device:
        kernels = (kernel for point in points for plan in point.plans.values() for kernel in plan.kernels)
        device.pipelines.build(kernels, lambda done, total: progress.stage("Building pipelines", done, total))
        progress.stage("Measuring", 0, len(points))
        for done, measurements in enumerate(_measure(device, points, progress), 1):
            if log:
                log.append(measurements)
            found |= {_key(measurement.label, measurement.as_data()): measurement for measurement in measurements}
            progress.measured(measurements)
            progress.stage("Measuring", done, len(points))
    return [found[key] for key in wanted.values()]


def _require_same_kernels(earlier: dict[tuple[Problem, str, Variant], Measurement], facts: DeviceFacts) -> None:
    digest = functools.cache(lambda kernel: kernel.digest(compile_shader(kernel.shader)))
    for (problem, _, variant), measurement in earlier.items():
        now = [digest(kernel) for kernel in make_plan(problem, variant, facts).kernels]
        if now != [pipeline["hash"] for pipeline in measurement.pipelines]:
            raise FileError(
                f"cannot resume: the kernel for {problem} has changed since it was measured, in its shader, tile "
                "or compiler; name another file, or replace this one (--overwrite)"
            )


def _measure(device: "Device", points: Sequence[_Point], progress: Progress) -> Iterator[list[Measurement]]:
    run = uuid.uuid4().hex[:12]
    for _, group in itertools.groupby(points, lambda point: (dataclasses.replace(point.problem, n=1), point.cache)):
        sharing_a = list(group)
        # Out of order, so that drift scatters along n instead of forming a slope or a step.
        random.Random(0).shuffle(sharing_a)
        yield from _measure_sharing_a(device, sharing_a, progress, run)


def _measure_sharing_a(
    device: "Device", points: Sequence[_Point], progress: Progress, run: str
) -> Iterator[list[Measurement]]:
    widest = max((point.problem for point in points), key=lambda problem: problem.n)
    weights, b = Weights.random(widest.type, widest.m, widest.k), random_activations(widest.n, widest.k)
    copies = _cold_copies(widest, device.facts) if points[0].cache == "cold" else 1
    watch: DriftWatch | None = None
    with upload_inputs(device, widest, weights.blocks, b, copies) as inputs:
        for point in points:
            plans = list(point.plans.values())
            reference = Reference(plans, weights, b)
            with launcher_for(inputs, plans) as launcher:
                judgements = {}
                for variant, plan in point.plans.items():
                    progress.checkpoint()
                    judgements[variant] = reference.judge(plan, launcher.product(plan))
                right = [variant for variant, judgement in judgements.items() if judgement.error is None]
                timed = Timer(launcher, progress.checkpoint).time([point.plans[v] for v in right]) if right else []
            if watch and (watch.due or point is points[-1]):
                with launcher_for(inputs, [watch.plan]) as launcher:
                    launcher.product(watch.plan)  # the same state of memory as at the first look
                    watch.look(Timer(launcher, progress.checkpoint))
            if right and not watch:
                watch = DriftWatch(point.plans[right[0]], timed[0].samples_us)
            timings = dict(zip(right, timed, strict=True))
            yield [_record(device, point, v, judgements[v], timings.get(v), watch, run) for v in point.plans]


def _cold_copies(problem: Problem, facts: DeviceFacts) -> int:
    return divide_up(min(_COLD_BYTES, facts.memory_bytes // 8, facts.max_buffer_bytes // 2), max(problem.a_bytes, 256))


def _describe(problem: Problem, variant: Variant, cache: str, facts: DeviceFacts) -> dict[str, Any]:
    """The parts of a record that are known before measuring."""
    return {
        "problem": {**vars(problem), "a_stride": problem.row_stride},
        "variant": {
            "path": variant.path,
            "optimizations": [name for name in OPTIMIZATIONS if variant.has(name)],
            "accumulate": variant.accumulate,
            "tile": variant.tile and list(variant.tile),
            "split_k": variant.split_k,
        },
        "method": {"clock": "gpu", "cache": cache, "counts_b_conversion": True, "robust_buffer_access": False},
        "device": {"name": facts.name, "driver": facts.driver},
    }


def _key(label: str, record: dict[str, Any]) -> str:
    """Equal for two records when a resumed sweep need not measure the second."""
    asked = {name: value for name, value in record["variant"].items() if name != "acting"}
    device = record["device"]
    return json.dumps(
        [label, record["problem"], asked, record["method"], device["name"], device["driver"]], sort_keys=True
    )


def _record(
    device: "Device",
    point: _Point,
    variant: Variant,
    judgement: Judgement,
    timing: Timing | None,
    watch: DriftWatch | None,
    run: str,
) -> Measurement:
    problem, plan, facts = point.problem, point.plans[variant], device.facts
    described = _describe(problem, variant, point.cache, facts)
    pipelines = {step.name: device.pipelines[step.kernel] for step in plan.passes}
    return Measurement(
        label=variant.label,
        source="measured",
        problem=described["problem"],
        variant=described["variant"] | {"acting": acting_optimizations(problem, variant, facts)},
        device=json.loads(json.dumps(dataclasses.asdict(facts))),  # tuples become lists, as when read back
        method=described["method"],
        plan=plan.as_data(),
        pipelines=[{"pass": name, "hash": one.hash, "statistics": one.statistics} for name, one in pipelines.items()],
        flops=problem.flops,
        bytes_moved=problem.bytes_moved,
        date=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        lab_version=__version__,
        run=run,
        nmse=judgement.nmse and float(f"{judgement.nmse:.3g}"),
        error=judgement.error,
        **(dataclasses.asdict(timing) if timing else {}),
        drift=watch.drift if watch else 0.0,
        drifted=bool(watch and watch.drifted),
    )
