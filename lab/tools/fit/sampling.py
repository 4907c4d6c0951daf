"""Times kernels for a fit. Building one takes seconds and timing it milliseconds, so each is timed on many shapes."""

import contextlib
import functools
import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from lab.errors import UnsupportedError
from lab.kernels.launcher import launcher_for
from lab.kernels.path import Path
from lab.kernels.paths import PATHS_FOR
from lab.kernels.planner import make_plan
from lab.run.building import build_pipelines
from lab.run.contenders import OwnKernel
from lab.run.operands import Operands
from lab.run.progress import Progress
from lab.run.reference import Reference
from lab.run.session import Session
from lab.run.timer import Timer
from lab.spec import AUTO, HALVES, Chooser, DeviceFacts, Experts, Plan, Precision, Problem, Variant, round_up

# m, k, and any experts. They are of the size of models' matrices. Those that are held out judge the fit.
_Shape = tuple[int, int, Experts | None]
_DENSE = (512, 2048), (1024, 5120), (2048, 2048), (3072, 8192), (4096, 4096), (6144, 1536), (8192, 3072), (12288, 4096)
_FITTED: list[_Shape] = [(m, k, None) for m, k in _DENSE]
_HELD_OUT: list[_Shape] = [(m, k, None) for m, k in ((768, 3072), (2560, 6912), (3584, 3584), (9216, 2304))]
_FITTED_EXPERTS: list[_Shape] = [(512, 2048, Experts(64, 8)), (2048, 1024, Experts(32, 4)), (4096, 2048, Experts(8, 2))]
_HELD_OUT_EXPERTS: list[_Shape] = [(1536, 2048, Experts(64, 6))]
_ROUNDS_FOR_ONE_OF_EXPERTS, _FITTED_IN_A_ROUND, _HELD_OUT_IN_A_ROUND = 5, 4, 2
_TOKENS = ((1, 2, 3, 4), (6, 8, 9, 12, 16), (24, 32, 48, 64, 100), (128, 200, 256, 384, 512))  # a round has one of each
_MOST_QUANTISED_TOKENS = 100
_KERNELS, _CONFIGS_OF_A_KERNEL, _NEAR_THE_BEST = 4, 3, 12  # for one path at one n


@dataclass(frozen=True)
class Sample:
    plan: Plan
    time_us: float | None  # None if its result was wrong


@dataclass(frozen=True)
class Contest:
    """These are rivals for one problem, with one kind of activations."""

    samples: tuple[Sample, ...]
    activations: str
    held_out: bool


def sample(
    session: Session, types: Sequence[str], shrink: int, progress: Progress, goes_on: Callable[[], bool]
) -> Iterator[Contest]:
    """Even with no time at all, it measures one shape that is held out and one that is not."""
    rng, facts = random.Random(0), session.facts
    for turn, type in enumerate(itertools.cycle(types)):
        of_experts = turn % _ROUNDS_FOR_ONE_OF_EXPERTS == _ROUNDS_FOR_ONE_OF_EXPERTS - 1
        fitted, held_out = (_FITTED_EXPERTS, _HELD_OUT_EXPERTS) if of_experts else (_FITTED, _HELD_OUT)
        first, *later = rng.sample(held_out, min(_HELD_OUT_IN_A_ROUND, len(held_out)))
        shapes = [first, *rng.sample(fitted, min(_FITTED_IN_A_ROUND, len(fitted))), *later]
        sizes = [rng.choice(among) for among in _TOKENS]
        problems = [[_problem(type, shape, n, shrink) for n in sizes] for shape in shapes]
        rivals: dict[Problem, dict[str, list[Plan]]] = {}
        for of_one_n in zip(*problems, strict=True):
            rivals |= _rivals(of_one_n, facts, rng)
        kernels = (k for kinds in rivals.values() for plans in kinds.values() for plan in plans for k in plan.kernels)
        build_pipelines(session, kernels, functools.partial(_say_built, progress))
        for done, (shape, of_one_a) in enumerate(zip(shapes, problems, strict=True), 1):
            yield from _measured(session, {p: rivals[p] for p in of_one_a if rivals[p]}, shape in held_out, progress)
            if not goes_on() and (turn or done > 1):
                return


def _say_built(progress: Progress, done: int, total: int) -> None:
    progress.detail(f"building pipeline {done} of {total}")


def _problem(type: str, shape: _Shape, n: int, shrink: int) -> Problem:
    m, k, experts = shape
    return Problem(type, max(m // shrink, 32), n, round_up(k // shrink, 256), experts=experts)


def _rivals(
    problems: Sequence[Problem], facts: DeviceFacts, rng: random.Random
) -> dict[Problem, dict[str, list[Plan]]]:
    """The problems share a type and an n, and so can share their kernels."""
    rivals = {problem: dict[str, list[Plan]]() for problem in problems}
    may_quantise = problems[0].weight_type.quantised and problems[0].n <= _MOST_QUANTISED_TOKENS
    for kind in PATHS_FOR if may_quantise else [HALVES]:
        paths = [p for p in PATHS_FOR[kind].values() if p.modelled and p.takes(problems[0].n) and not p.obstacle(facts)]
        variants = [pair for path in paths for pair in _variants(path, problems, facts, rng)]
        if any(path.misfit(facts) for path in paths):  # it must then beat what `auto` takes without it
            usual = Variant(AUTO, precision=Precision(activations=kind), chooser=Chooser.FIXED_ORDER)
            variants += [(problem, usual) for problem in problems]
        for problem, variant in variants:
            with contextlib.suppress(UnsupportedError):
                if (plan := make_plan(problem, variant, facts)) not in rivals[problem].get(kind, ()):
                    rivals[problem].setdefault(kind, []).append(plan)
    return rivals


def _variants(
    path: Path, problems: Sequence[Problem], facts: DeviceFacts, rng: random.Random
) -> Iterator[tuple[Problem, Variant]]:
    """Takes a few kernels that are best, or nearly so, for one of the problems, and runs them on all."""
    configs = {problem: path.configs(problem, facts) for problem in problems}
    kernels = set()
    for turn, problem in enumerate(rng.sample(problems, min(_KERNELS, len(problems)))):
        ranked = list(dict.fromkeys(config.as_compiled() for config in configs[problem]))
        untaken = [kernel for kernel in ranked[:_NEAR_THE_BEST] if kernel not in kernels]
        kernels.update(rng.sample(untaken, 1) if turn % 2 and untaken else untaken[:1])
    for problem in problems:
        taken = dict.fromkeys(kernels, 0)
        for config in configs[problem]:
            if taken.get(kernel := config.as_compiled(), _CONFIGS_OF_A_KERNEL) < _CONFIGS_OF_A_KERNEL:
                taken[kernel] += 1
                yield problem, Variant(AUTO, config, precision=Precision(activations=path.activations))


def _measured(
    session: Session, rivals: dict[Problem, dict[str, list[Plan]]], held_out: bool, progress: Progress
) -> Iterator[Contest]:
    """The problems share one A."""
    if not rivals:
        return
    timer = Timer(session.device, progress.checkpoint)
    with (operands := Operands.random(max(rivals, key=lambda problem: problem.n))).uploaded(session.device) as inputs:
        for problem, by_kind in rivals.items():
            progress.detail(str(problem))
            every = [plan for plans in by_kind.values() for plan in plans]
            reference = Reference(problem, operands, every)
            with launcher_for(inputs, every) as launcher:
                right = [plan for plan in every if not reference.judge(plan.precision, launcher.product(plan)).error]
                times_us = (
                    dict(zip(right, timer.screen([OwnKernel(launcher, plan) for plan in right]), strict=True))
                    if right
                    else {}
                )
            for kind, plans in by_kind.items():
                yield Contest(tuple(Sample(plan, times_us.get(plan)) for plan in plans), kind, held_out)
