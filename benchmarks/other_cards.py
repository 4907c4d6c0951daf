"""Compiles what `auto` picks for the race's types on cards that we lack, and replaces their files in data/compiled."""

import argparse
import contextlib
import itertools
import sys
from collections.abc import Iterator, Sequence

import pandas as pd

from benchmarks import experts, race
from lab.files import DATA
from lab.kernels.planner import make_plan
from lab.quants.types import weight_type
from lab.run.absent import CARDS, compiler_for
from lab.run.progress import ProgressBar
from lab.spec import AUTO, DeviceFacts, Experts, Plan, Problem
from lab.tools.compiling import CompiledPlan, compile_plans, parse_cards
from lab.tools.requests import make_variant

FOLDER, AMD = DATA / "compiled", "RDNA2,RDNA3,RDNA4"
_FEW = range(1, 9)
_FASTEST = make_variant(AUTO, None, "f32", None)
_OTHER_WAYS = [make_variant(AUTO, name, "f32", None) for name in ("before", "after")]
_OTHER_WAYS += [make_variant(AUTO, None, "f16", None), make_variant(AUTO, None, "f32", None, activations="q8_1")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--for", dest="cards", default=AMD, help="with commas (%(default)s)")
    spilling = []
    for card in parse_cards(parser.parse_args().cards):
        with contextlib.closing(ProgressBar()) as progress, compiler_for(card, progress) as compiler:
            plans = {tuple(plan.kernels): plan for plan in plans_of_auto(race.TYPES, compiler.facts)}
            compiled = compile_plans(compiler, [(AUTO, plan) for plan in plans.values()])
        FOLDER.mkdir(exist_ok=True)
        summary(compiled).to_csv(FOLDER / f"{card.name.lower()}.csv", index=False)
        spilling += [one for one in compiled if spills(one)]
    for one in spilling:
        print(
            f"{one.card.name} spills for {one.plan.problem}: {one.plan.config}, {one.plan.precision}, {one.resources}"
        )
    sys.exit(bool(spilling))


def spills(compiled: CompiledPlan) -> bool:
    return any(one.spills or one.spilled_bytes for one in compiled.resources)


def plans_of_auto(types: Sequence[str], facts: DeviceFacts) -> Iterator[Plan]:
    """Each type runs every shape of the races. The other precisions and variants run the grid."""
    shapes = dict.fromkeys((m, k) for _, m, k in race.SMALL_SHAPES + race.MODEL_SHAPES + race.OTHER_SHAPES)
    for type in types:
        grid = [Problem(type, race.M, n, race.K) for n in (*_FEW, *race.GRID)]
        problems = [*grid, *(Problem(type, race.M, n, race.K) for n in race.EVERY_EIGHTH)]
        problems += [Problem(type, m, n, k) for m, k in shapes for n in {*race.SHAPE_N, *race.SMALL_N, 8}]
        for (_, m, k, count, used), n in itertools.product(experts.SHAPES + experts.OTHER_SHAPES, experts.GRID):
            problems.append(Problem(type, m, n, k, experts=Experts(count, used)))
        for (m, k), n in itertools.product(experts.HEAD_SHAPES, experts.HEADS_N):
            problems.append(Problem(type, m, n, k, heads=experts.HEADS))
        for problem, variant in [*itertools.product(problems, [_FASTEST]), *itertools.product(grid, _OTHER_WAYS)]:
            if problem.k % weight_type(type).block_size == 0 and 2 * problem.a_bytes < facts.memory_bytes:
                yield make_plan(problem, variant, facts)


def summary(compiled: Sequence[CompiledPlan]) -> pd.DataFrame:
    """Has a row for each type and path. Each figure is the most of any pass."""
    rows = (
        {"card": one.card.name, "driver": one.card.driver, "type": one.plan.problem.type, "path": one.plan.path}
        | {"kernel": one.plan.matmul.kernel, **resources._asdict()}
        for one in compiled
        for resources in one.resources
    )
    most = {name: (name, "max") for name in ("registers", "spills", "spilled_bytes", "shared_bytes")}
    by_path = pd.DataFrame(rows).groupby(["card", "driver", "type", "path"], sort=False, as_index=False)
    return by_path.agg(kernels=("kernel", "nunique"), **most)


def compiled_table() -> pd.DataFrame:
    frame = pd.concat(map(pd.read_csv, sorted(FOLDER.glob("*.csv"))))
    frame["Mesa"] = frame["driver"].str.extract(r"Mesa ([\d.]+)")
    most = {"most registers": "registers", "most spills": "spills", "most spilled bytes": "spilled_bytes"}
    columns = {title: (name, "max") for title, name in (most | {"most shared bytes": "shared_bytes"}).items()}
    table = frame.groupby(["card", "Mesa", "path"], as_index=False).agg(kernels=("kernels", "sum"), **columns)
    amd_first = table.sort_values("card", key=lambda cards: cards.map(list(CARDS).index), kind="stable")
    return amd_first.astype(dict.fromkeys(columns, "Int64"))


if __name__ == "__main__":
    main()
