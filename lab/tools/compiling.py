"""What another vendor's compiler makes of some plans. Nothing runs, so nothing here is measured."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from lab.analysis.passes import Resources, resources_of
from lab.errors import CompileError, DeviceError, InputError, UnsupportedError
from lab.kernels.planner import make_plan
from lab.run.absent import CARDS, Card, Compiler, card_named, compiler_for
from lab.run.progress import Progress
from lab.spec import DeviceFacts, Plan, Request, Variant
from lab.spec.problem import columns_of
from lab.tools.values import several

COMPILED = "compiled"


@dataclass(frozen=True)
class CompiledPlan:
    card: DeviceFacts
    label: str
    plan: Plan
    resources: tuple[Resources, ...]  # for each pass


def parse_cards(names: Any) -> list[Card]:
    if names is None or (isinstance(names, str) and not names):
        return []
    return list({card.name: card for card in map(card_named, several("card", names))}.values())


def compile_request(cards: Sequence[Card], request: Request, progress: Progress) -> list[CompiledPlan]:
    if not cards:
        raise InputError(f"name a card to compile for, from {', '.join(CARDS)}")
    if request.peers:
        raise InputError("compile is for the lab's own paths; ggml chooses its pipelines only as it runs")
    found = []
    for card in cards:
        with compiler_for(card, progress) as compiler:
            cases = itertools.product(request.problems, request.variants)
            plans = [(variant.label, make_plan(problem, variant, compiler.facts)) for problem, variant in cases]
            found += compile_plans(compiler, plans)
    return found


def compile_plans(compiler: Compiler, labelled: Sequence[tuple[str, Plan]]) -> list[CompiledPlan]:
    statistics = compiler.statistics(kernel for _, plan in labelled for kernel in plan.kernels)
    return [
        CompiledPlan(compiler.facts, label, plan, tuple(resources_of(statistics[kernel]) for kernel in plan.kernels))
        for label, plan in labelled
    ]


def compiled_frame(compiled: Sequence[CompiledPlan]) -> pd.DataFrame:
    """Has a row for each pass."""
    shape = columns_of(one.plan.problem for one in compiled)
    rows = [
        {"label": one.label, "card": one.card.name, "source": COMPILED}
        | {name: one.plan.problem.columns.get(name) for name in shape}
        | {"path": one.plan.path, "tile": one.plan.tiling and str(one.plan.tiling.tile), "pass": step.name}
        | resources._asdict()
        | {"driver": one.card.driver}
        for one in compiled
        for step, resources in zip(one.plan.passes, one.resources, strict=True)
    ]
    return pd.DataFrame(rows).astype(dict.fromkeys(Resources._fields, "Int64"))


@dataclass(frozen=True)
class CompiledEdit:
    """These are the plans of an original and of one candidate, for one card."""

    pairs: Sequence[tuple[CompiledPlan, CompiledPlan]] = ()
    refusal: str | None = None  # why there are none


def compile_edits(compiler: Compiler, request: Request, candidate: Variant) -> CompiledEdit:
    """The request's first variant is the original."""
    sides, facts = (request.variants[0], candidate), compiler.facts
    try:
        plans = [(side.label, make_plan(problem, side, facts)) for problem in request.problems for side in sides]
        compiled = compile_plans(compiler, plans)
    except (UnsupportedError, CompileError, DeviceError) as refusal:
        return CompiledEdit(refusal=str(refusal))
    return CompiledEdit(list(zip(compiled[::2], compiled[1::2], strict=True)))
