"""Measurements as a table."""

import math
import re
from collections.abc import Container, Iterable, Sequence
from typing import Any

import pandas as pd

from lab.analysis.compiling import compile_cost
from lab.analysis.grouping import Settings, splits_of, varying
from lab.analysis.means import mean_of
from lab.analysis.passes import pipeline_names, registers_of
from lab.spec import COLUMNS, HALVES, Q8_1, Estimate, Problem, Record
from lab.spec.problem import DIMENSIONS, stack_columns
from lab.spec.record import Logged

_COLUMNS = ("label", "device", "source", *COLUMNS, "path", "time_us", "low_us", "high_us", "tflops", "gbps")
_LATER = ("tokens_per_s", "nmse", "accumulate", "cache", "tile", "drifted", "error", "limit", "of_limit", "library")
_OF_PEERS, _OF_LOGS = ("peer",), ("tool", "op", "model", "test", "stddev_tokens_per_s")
# Text is left alone: before pandas 3, converting it would turn a missing value into "None".
_TYPES = dict.fromkeys(
    ("time_us", "low_us", "high_us", "tflops", "gbps", "tokens_per_s", "nmse", "of_limit"), "float64"
)
DETAILS: dict[str, Any] = dict.fromkeys(("file", "run", "date", "driver"))
DETAILS |= dict.fromkeys(("splits", "registers", "spirv_bytes"), "Int64") | dict.fromkeys(
    ("compile_ms", "build_ms"), float
)
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")


def to_frame(records: Sequence[Record]) -> pd.DataFrame:
    logs, has_peers = [r for r in records if r.log], any(r.peer for r in records)
    columns = [*_COLUMNS, *_LATER, "tuned", *(_OF_LOGS if logs else ()), *(_OF_PEERS if has_peers else ())]
    columns[(after := columns.index(COLUMNS[-1]) + 1) : after] = stack_columns(r.problem for r in records)
    columns += ["pipelines"] if any(map(pipeline_names, records)) else []
    if any(r.variant.activations != HALVES for r in records):
        columns.insert(columns.index("accumulate") + 1, "activations")
    frame = pd.DataFrame(map(row_of, records), columns=columns).astype(_TYPES | {"drifted": "bool", "tuned": "bool"})
    names = [name for name in varying(r.settings for r in logs) if name not in ("device", "tool")]
    settings = [r.settings if r.log else {} for r in records] if names else []
    frame = with_whole_sizes(frame).assign(**setting_columns(names, settings, [*frame.columns, "calls", "caution"]))
    if any(r.log and r.log.calls for r in logs):
        frame["calls"] = pd.array([(r.log and r.log.calls) or None for r in records], dtype="Int64")
    frame = with_cautions(frame, records)
    details = pd.DataFrame(map(_details_of, records), columns=list(DETAILS))
    details = details.astype({name: kind for name, kind in DETAILS.items() if kind})
    # A log's own setting of such a name keeps its column.
    return frame.assign(**{name: details[name] for name in DETAILS if name not in frame})


def _details_of(record: Record) -> dict[str, object]:
    origin = {"file": record.file, "run": record.run, "date": record.date, "driver": record.device.driver}
    details: dict[str, object] = {name: text or None for name, text in origin.items()}
    if record.plan.passes:
        details |= {"splits": splits_of(record), "registers": registers_of(record), **compile_cost(record).columns}
    elif record.peer:
        details |= {"registers": registers_of(record), "spirv_bytes": compile_cost(record).spirv_bytes}
    return details


def with_cautions(frame: pd.DataFrame, records: Sequence[Record]) -> pd.DataFrame:
    """There is a record for each row. The column is there only if one has a caution."""
    cautions: list[Any] = ["; ".join(r.cautions) or None for r in records]
    return frame.assign(caution=cautions) if any(cautions) else frame


def row_of(record: Record) -> dict[str, object]:
    plan, log, (limit, floor_us) = record.plan, record.log, record.floor or (None, math.nan)
    time_us, low_us, high_us = _logged_time(record, log) if log else record.time_us or (math.nan,) * 3
    rate = tokens_per_s(record, time_us)
    row: dict[str, object] = {
        "label": record.label,
        "device": record.settings["device"],
        "source": record.source,
        **record.problem.columns,
        "path": plan.path or None,
        "time_us": time_us,
        "low_us": low_us,
        "high_us": high_us,
        "tflops": record.flops / time_us / 1e6 or math.nan,
        "gbps": record.bytes_moved / time_us / 1e3 or math.nan,
        "tokens_per_s": rate,
        "nmse": record.nmse,
        "accumulate": plan.accumulate or None,
        "activations": (Q8_1 if plan.quantises_b else HALVES) if plan.passes else None,
        "cache": record.method.cache or None,
        "tile": plan.tiling and str(plan.tiling.tile),
        "drifted": record.drifted,
        "error": record.error,
        "limit": limit,
        "of_limit": floor_us / time_us,
        "library": record.peer and record.peer.hash,
        "tuned": plan.tuned,
        "peer": record.peer and str(record.peer),
        "pipelines": pipeline_names(record),
    }
    if log:
        deviation = float(f"{rate * log.deviation:.10g}") if log.deviation else math.nan
        row |= {"tool": log.tool, **log_columns(record.problem), "stddev_tokens_per_s": deviation}
    return row


def _logged_time(record: Record, log: Logged) -> Estimate:
    return mean_of([record]).estimate() if log.deviation else Estimate(log.mean_us, math.nan, math.nan)


def log_columns(problem: Problem) -> dict[str, str | None]:
    op = None if problem.test else problem.op or "MUL_MAT"
    return {"op": op, "model": problem.model or None, "test": problem.test_name or None}


def tokens_per_s(record: Record, time_us: float) -> float:
    """It is rounded, so that the log's own figure comes back from the time that was made of it."""
    return float(f"{record.log.tokens * 1e6 / time_us:.12g}") if record.log and record.log.tokens else math.nan


def to_short_frame(records: Sequence[Record]) -> pd.DataFrame:
    """For reading, it keeps only those details that tell rows apart, or that were asked for."""
    frame = to_frame(records)
    wanted = {name for record in records if record.log for name in record.settings}
    wanted |= {name for name in ("file", "driver", "splits") if frame[name].nunique() > 1}
    wanted |= {"registers"} if "pipelines" in frame else set()
    wanted |= {"splits"} if any(record.variant.split_k for record in records) else set()
    wanted |= (
        {"spirv_bytes", "compile_ms", "build_ms"} if any(compile_cost(r).compile_ms[1:] for r in records) else set()
    )
    return frame.drop(columns=[name for name in DETAILS if name not in wanted])


def with_whole_sizes(frame: pd.DataFrame) -> pd.DataFrame:
    """A llama-bench test has no m or k."""
    return frame.astype(
        {name: "Int64" if frame[name].isna().any() else "int64" for name in DIMENSIONS if name in frame}
    )


def setting_columns(names: Iterable[str], settings: Sequence[Settings], taken: Container[str]) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for name in names:
        values = [one.get(name) for one in settings]
        whole = all(value is None or _WHOLE.fullmatch(str(value)) for value in set(values))
        column = pd.array([None if v is None else int(v) for v in values], dtype="Int64") if whole else values
        columns[f"{name} (setting)" if name in taken or name == "self" else name] = column
    return columns
