"""Says whether the recordings are of today's kernels. Needs no GPU: a record holds the facts to plan it again.

A pipeline's hash covers the compiler's output, so another version of glslc makes every recording look stale.
"""

import dataclasses
import functools
import sys
from typing import Any

from lab.bench.tuning.store import choose_plan, pipeline_hashes
from lab.gpu.facts import DeviceFacts, LaneLayout, MatrixShape
from lab.kernels.planner import GGML
from lab.kernels.problem import Problem
from lab.kernels.variant import Tile, Variant
from lab.results.measurement import Measurement
from lab.results.store import read_measurements, recorded_files

_hashes = functools.cache(pipeline_hashes)


def main() -> None:
    stale_files = 0
    for file in recorded_files():
        own = [one for one in read_measurements(file) if one.plan["path"] != GGML]
        stale = sum(not is_of_todays_kernels(one) for one in own)
        print(f"{file.parent.name}/{file.name}: {stale} of {len(own)} stale")
        stale_files += bool(stale)
    sys.exit(bool(stale_files))


def is_of_todays_kernels(measurement: Measurement) -> bool:
    asked, problem = measurement.variant, measurement.problem
    variant = Variant(
        measurement.label,
        asked["path"],
        frozenset(asked["optimizations"]),
        asked["accumulate"],
        asked["tile"] and Tile(*asked["tile"]),
        fastest=measurement.label == asked["path"],
        tuning=measurement.plan.get("tuned", False),
    )
    plan = choose_plan(Problem(*(problem[name] for name in ("type", "m", "n", "k"))), variant, facts_of(measurement))
    recorded = [pipeline["hash"] for pipeline in measurement.pipelines]
    return list(_hashes(*plan.kernels)) == recorded and plan.as_data()["tiling"] == measurement.plan["tiling"]


def facts_of(measurement: Measurement) -> DeviceFacts:
    known = {field.name for field in dataclasses.fields(DeviceFacts)}
    facts: dict[str, Any] = {name: value for name, value in measurement.device.items() if name in known}
    facts["features"] = tuple(facts["features"])
    for name in ("subgroup_matrices", "workgroup_matrices"):
        facts[name] = tuple(MatrixShape(**shape) for shape in facts[name])
    if lanes := facts.get("lanes"):
        facts["lanes"] = LaneLayout(**lanes | {"shape": MatrixShape(**lanes["shape"]), "sources": (*lanes["sources"],)})
    return DeviceFacts(**facts)


if __name__ == "__main__":
    main()
