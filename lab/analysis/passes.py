"""What lies behind a record's one time: its samples, and each pass with its kernel's costs."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from lab.spec import MATMUL, Record
from lab.spec.problem import columns_of
from lab.spec.record import Pipeline

# Drivers name their statistics as they like. These are NVIDIA's, then RADV's, AMD's own, and Mesa's for Intel.
_REGISTERS = ("Register Count", "VGPRs", "numUsedVgprs", "Max live registers")
_SHARED_BYTES = ("Shared Memory Size", "LDS size", "ldsUsageSizeInBytes", "Workgroup Memory Size")
_SPILLED_BYTES = ("Local Memory Size", "Scratch size", "scratchMemUsageInBytes")  # Intel's is always 0
_SPILLS = ("Spilled VGPRs", "Spilled SGPRs", "Spills", "Spill Count")  # which add up
_COUNTS = ("workgroups", "registers", "shared_bytes", "spilled_bytes", "spirv_bytes")


class Resources(NamedTuple):
    """A figure is None where the driver does not give it."""

    registers: int | None
    spills: int | None
    spilled_bytes: int | None  # of private memory, where an array that is indexed goes too
    shared_bytes: int | None


def resources_of(statistics: Mapping[str, float]) -> Resources:
    spills = [int(statistics[one]) for one in _SPILLS if one in statistics]
    registers, spilled, shared = (
        _statistic(statistics, names) for names in (_REGISTERS, _SPILLED_BYTES, _SHARED_BYTES)
    )
    return Resources(registers, sum(spills) if spills else None, spilled, shared)


class PassFacts(NamedTuple):
    name: str
    shader: str
    time_us: float
    workgroups: int | None
    registers: int | None
    shared_bytes: int | None
    spilled_bytes: int | None
    spirv_bytes: int | None
    compile_ms: float
    build_ms: float


def passes_of(record: Record) -> list[PassFacts]:
    """Shared memory is the driver's figure where it gives one, and otherwise the planner's."""
    pipelines = {pipeline.step: pipeline for pipeline in record.pipelines}
    rows, times_us = [], pass_times_us(record)
    for step in record.plan.passes:
        pipeline = pipelines.get(step.name) or Pipeline(step.name, "", {})
        planned = record.plan.shared_bytes if step.name == MATMUL else None
        rows.append(
            PassFacts(
                *(step.name, step.shader, times_us.get(step.name, math.nan), math.prod(step.groups)),
                registers=_statistic(pipeline.statistics, _REGISTERS),
                shared_bytes=_statistic(pipeline.statistics, _SHARED_BYTES, planned),
                spilled_bytes=_statistic(pipeline.statistics, _SPILLED_BYTES),
                spirv_bytes=pipeline.spirv_bytes,
                compile_ms=statistics.median(pipeline.compile_ms or [math.nan]),
                build_ms=statistics.median(pipeline.build_ms or [math.nan]),
            )
        )
    return rows


def kernels_of(record: Record) -> list[PassFacts]:
    """Gives its passes, or else ggml's pipelines, of which neither the times nor the workgroups are known."""
    return passes_of(record) or [
        PassFacts(
            *(one.step, "", math.nan, None),
            registers=_statistic(one.statistics, _REGISTERS),
            shared_bytes=_statistic(one.statistics, _SHARED_BYTES),
            spilled_bytes=_statistic(one.statistics, _SPILLED_BYTES),
            spirv_bytes=one.spirv_bytes,
            compile_ms=math.nan,
            build_ms=math.nan,
        )
        for one in record.pipelines
    ]


def registers_of(record: Record) -> int | None:
    """They are the matmul's. Of ggml's pipelines, that is taken to be the one with most code."""
    if record.peer and record.pipelines:
        return _statistic(max(record.pipelines, key=lambda one: one.spirv_bytes or 0).statistics, _REGISTERS)
    return next((_statistic(one.statistics, _REGISTERS) for one in record.pipelines if one.step == MATMUL), None)


def pipeline_names(record: Record) -> str | None:
    """Says what ggml ran, where that was seen."""
    return " + ".join(one.step for one in record.pipelines) if record.peer and record.pipelines else None


def pass_times_us(record: Record) -> dict[str, float]:
    """Shares the whole time out among the passes, whose own times each hold the cost of a timestamp too."""
    if not (record.time_us and sum(record.pass_us.values())):
        return {}
    scale = record.time_us.value / sum(record.pass_us.values())
    return {name: us * scale for name, us in record.pass_us.items()}


def passes_frame(record: Record) -> pd.DataFrame:
    return _typed(pd.DataFrame(kernels_of(record), columns=PassFacts._fields))


def all_passes_frame(records: Sequence[Record]) -> pd.DataFrame:
    rows = [
        (*whose, *step, record.pass_us.get(step.name, math.nan))
        for whose, record in _numbered(records)
        for step in kernels_of(record)
    ]
    return _typed(pd.DataFrame(rows, columns=[*_whose(records), *PassFacts._fields, "measured_us"]))


def samples_frame(records: Sequence[Record]) -> pd.DataFrame:
    rows = [
        (*whose, index, time_us, record.repeats or None)
        for whose, record in _numbered(records)
        for index, time_us in enumerate(record.samples_us)
    ]
    return pd.DataFrame(rows, columns=[*_whose(records), "sample", "time_us", "repeats"]).astype({"repeats": "Int64"})


def _numbered(records: Sequence[Record]) -> Iterable[tuple[tuple[object, ...], Record]]:
    names = columns_of(r.problem for r in records)
    return (((row, r.label, *map(r.problem.columns.get, names)), r) for row, r in enumerate(records))


def _whose(records: Sequence[Record]) -> list[str]:
    return ["row", "label", *columns_of(r.problem for r in records)]


def _statistic(given: Mapping[str, float], names: Sequence[str], otherwise: int | None = None) -> int | None:
    return next((int(given[name]) for name in names if name in given), otherwise)


def _typed(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.rename(columns={"name": "pass"}).astype(dict.fromkeys(_COUNTS, "Int64"))
