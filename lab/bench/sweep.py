"""Runs a Request: plans everything, builds the pipelines, then checks and times one point after another."""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import random
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lab.bench import survey
from lab.bench.ceilings import bytes_beyond_cache, known_ceilings
from lab.bench.contender import Contender, OwnKernel
from lab.bench.drift import DriftWatch
from lab.bench.ggml.builds import Build
from lab.bench.ggml.peer import MAX_COPIES, Peer
from lab.bench.ggml.pool import PeerPool
from lab.bench.progress import Progress, sole_use_of_device
from lab.bench.records import Conditions, resume_key
from lab.bench.reference import Reference, random_activations
from lab.bench.request import Request
from lab.bench.timing import Timer, require_timestamps
from lab.bench.tuning.store import choose_plan, pipeline_hashes
from lab.errors import FileError, UnsupportedError
from lab.gpu.building import build_pipelines
from lab.gpu.facts import DeviceFacts
from lab.kernels.launcher import Inputs, launcher_for, upload_inputs
from lab.kernels.plan import Plan, divide_up
from lab.kernels.planner import GGML, require_memory
from lab.kernels.problem import Problem
from lab.kernels.variant import Variant
from lab.quants.weights import Weights
from lab.results.measurement import IMPORTED, Measurement
from lab.results.store import ResultsLog

if TYPE_CHECKING:
    from lab.gpu.device import Device


@dataclass(frozen=True)
class _Point:
    problem: Problem
    cache: str
    plans: dict[Variant, Plan]


def run_sweep(request: Request, progress: Progress, log: ResultsLog | None = None) -> list[Measurement]:
    """The request's measurements, in its order. Those that `log` already has from this device are not repeated."""
    with PeerPool(survey.default_facts()) as pool:
        return run_sweep_with(pool, request, progress, log)


def run_sweep_with(pool: PeerPool, request: Request, progress: Progress, log: ResultsLog | None) -> list[Measurement]:
    facts = survey.default_facts()
    require_timestamps(facts)
    for problem in request.problems:  # planning a long sweep takes a while
        require_memory(problem, facts)
    builds = {variant: pool.build(variant) for variant in request.variants if variant.path == GGML}
    # ggml can only be timed from the host, and so in a race everything is.
    conditions = Conditions(facts, "host" if builds else "gpu", uuid.uuid4().hex[:12], _fingerprint(request.weights))
    wanted = {
        (problem, cache, variant): resume_key(variant.label, conditions.describe(problem, variant, cache))
        for cache, problem, variant in itertools.product(request.caches, request.problems, request.variants)
    }
    with sole_use_of_device(progress) as device:
        if log:
            log.catch_up()
        own = [earlier for earlier in (log.earlier if log else []) if earlier.source != IMPORTED]
        found = {resume_key(earlier.label, earlier.as_data()): earlier for earlier in own}
        _require_same_kernels({case: found[key] for case, key in wanted.items() if key in found}, builds, facts)
        points = _plan_points(request, {case for case, key in wanted.items() if key not in found}, facts)
        pool.prepare(list(builds), [point.problem for point in points], progress)
        kernels = (kernel for point in points for plan in point.plans.values() for kernel in plan.kernels)
        build_pipelines(device, kernels, lambda done, total: progress.stage("Building pipelines", done, total))
        progress.stage("Measuring", 0, len(points))
        bench = _Bench(device, pool, conditions, progress, request.weights)
        for done, measurements in enumerate(bench.measure(points), 1):
            if log:
                log.append(measurements)
            found |= {resume_key(one.label, one.as_data()): one for one in measurements}
            progress.measured(measurements)
            progress.stage("Measuring", done, len(points))
    return [found[key] for key in wanted.values()]


def _plan_points(request: Request, cases: set[tuple[Problem, str, Variant]], facts: DeviceFacts) -> list[_Point]:
    points = []
    for cache, problem in itertools.product(request.caches, request.problems):
        missing = [variant for variant in request.variants if (problem, cache, variant) in cases]
        if missing:
            points.append(_Point(problem, cache, {v: choose_plan(problem, v, facts) for v in missing}))

    racing = any(variant.path == GGML for variant in request.variants)
    for point in points:
        if racing and point.cache == "cold" and (copies := _cold_copies(point.problem, facts)) > MAX_COPIES:
            raise UnsupportedError(
                f"{point.problem} is too small for a cold cache with ggml, which is given {MAX_COPIES:,} copies of A "
                f"at most; make m or k {divide_up(copies, MAX_COPIES)} times as large, or use a warm cache"
            )
    return points


def _require_same_kernels(
    earlier: dict[tuple[Problem, str, Variant], Measurement], builds: dict[Variant, Build], facts: DeviceFacts
) -> None:
    libraries = {variant: (build.digest(),) for variant, build in builds.items() if earlier}
    hashes = functools.cache(pipeline_hashes)  # a long sweep has few kernels, and each hash reads their sources
    for (problem, _, variant), measurement in earlier.items():
        now = libraries.get(variant) or hashes(*choose_plan(problem, variant, facts).kernels)
        if list(now) != [pipeline["hash"] for pipeline in measurement.pipelines]:
            what = "library" if variant in builds else "shader, tile, tuning or compiler"
            raise FileError(
                f"cannot resume: the kernel for {problem} has changed since it was measured, in its {what}; "
                "name another file, or replace this one (--overwrite)"
            )


class _Bench:
    def __init__(
        self, device: "Device", pool: PeerPool, conditions: Conditions, progress: Progress, weights: Weights | None
    ):
        self._device, self._pool, self._conditions, self._progress = device, pool, conditions, progress
        self._weights = weights
        self._timer = Timer(device, progress.checkpoint, conditions.clock)
        self._peers: dict[Variant, Peer] = {}  # those that hold the current A
        self._ceilings = known_ceilings(device, progress.checkpoint)

    def measure(self, points: Sequence[_Point]) -> Iterator[list[Measurement]]:
        for _, group in itertools.groupby(points, lambda point: (dataclasses.replace(point.problem, n=1), point.cache)):
            sharing_a = list(group)
            # Out of order, so that drift scatters along n instead of forming a slope or a step.
            random.Random(0).shuffle(sharing_a)
            yield from self._measure_sharing_a(sharing_a)
            for peer in self._peers.values():
                peer.unload()

    def _measure_sharing_a(self, points: Sequence[_Point]) -> Iterator[list[Measurement]]:
        widest = max((point.problem for point in points), key=lambda problem: problem.n)
        weights = self._weights or Weights.random(widest.type, widest.m, widest.k)
        b = random_activations(widest.n, widest.k)
        copies = _cold_copies(widest, self._device.facts) if points[0].cache == "cold" else 1
        racing = {variant for point in points for variant in point.plans if variant.path == GGML}
        self._peers = {variant: self._pool.peer(variant, widest.type) for variant in racing}
        for peer in self._peers.values():
            peer.load_weights(weights, copies)
        watch: DriftWatch | None = None
        with upload_inputs(self._device, widest, weights.blocks, b, copies) as inputs:
            for point in points:
                reference = Reference(list(point.plans.values()), weights, b)
                with self._contenders(inputs, b, point.plans) as contenders:
                    judgements = {}
                    for variant, plan in point.plans.items():
                        self._progress.checkpoint()
                        judgements[variant] = reference.judge(plan, contenders[variant].product())
                    right = [variant for variant, judgement in judgements.items() if judgement.error is None]
                    timed = self._timer.time([contenders[variant] for variant in right]) if right else []
                if watch and (watch.due or point is points[-1]):
                    with self._contenders(inputs, b, {watch.variant: watch.plan}) as contenders:
                        contenders[watch.variant].product()  # the same state of memory as at the first look
                        watch.look(self._timer, contenders[watch.variant])
                if right and not watch:
                    watch = DriftWatch(right[-1], point.plans[right[-1]], timed[-1].samples_us)
                timings = dict(zip(right, timed, strict=True))
                yield [
                    self._conditions.record(
                        v,
                        plan,
                        point.cache,
                        self._pipelines(v, plan),
                        judgements[v],
                        timings.get(v),
                        watch,
                        self._ceilings,
                    )
                    for v, plan in point.plans.items()
                ]

    @contextlib.contextmanager
    def _contenders(
        self, inputs: Inputs, b: NDArray[np.float32], plans: dict[Variant, Plan]
    ) -> Iterator[dict[Variant, Contender]]:
        peers = {variant: self._peers[variant] for variant in plans if variant in self._peers}
        for variant, peer in peers.items():
            peer.load_activations(b[: plans[variant].problem.n])
        with launcher_for(inputs, list(plans.values())) as launcher:
            copies = itertools.count()
            yield {
                variant: peers.get(variant) or OwnKernel(launcher, plan, self._conditions.clock, copies)
                for variant, plan in plans.items()
            }

    def _pipelines(self, variant: Variant, plan: Plan) -> list[dict[str, Any]]:
        if peer := self._peers.get(variant):
            return [{"pass": GGML, "hash": peer.hash, "commit": peer.commit, "statistics": {}}]
        built = {step.name: self._device.pipelines[step.kernel] for step in plan.passes}
        return [{"pass": name, "hash": one.hash, "statistics": one.statistics} for name, one in built.items()]


def _fingerprint(weights: Weights | None) -> str | None:
    if weights is None:
        return None
    digest = hashlib.sha256(np.ascontiguousarray(weights.blocks).data).hexdigest()
    return f"{weights.name or 'given weights'} {digest[:12]}"


def _cold_copies(problem: Problem, facts: DeviceFacts) -> int:
    return divide_up(bytes_beyond_cache(facts), max(problem.a_bytes, 256))
