"""A row from a record with named fields, as in llama-bench's JSON, CSV and SQL, and test-backend-ops' SQL."""

import functools
import operator
import re
import statistics
from collections.abc import Callable, Mapping
from typing import Any

from lab.errors import FileError
from lab.logs import timing
from lab.logs.bench import DEVICE, MODEL, bench_work, settings_of
from lab.logs.operations import MATMULS, tested_operation
from lab.logs.timing import BACKEND_OPS, LLAMA_BENCH, Findings, Timing, is_a_time, per, relative

Fields = Mapping[str, Any]
FIGURES = ("avg_ts", "stddev_ts", "avg_ns", "stddev_ns", "time_us", "flops")
_NOT_SETTINGS = {*FIGURES, "samples_ns", "samples_ts", "test_time", "n_prompt", "n_gen", "n_depth", "build_number"}
_NOT_SETTINGS |= {"op_name", "op_params", "test_mode", "supported", "passed", "error_message", "bandwidth_gb_s"}
_NOT_SETTINGS |= {"memory_kb", "n_runs", "backend_reg_name", ""}
_ENDING, _OF_THE_BUILD = ("test_time", "avg_ns", "stddev_ns", "avg_ts", "stddev_ts"), 2
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
# A mean of rates is above the rate of the mean time, by as much as the repetitions differ.
_RATE_OVER_TIMES = (0.95, 9)


def is_record(fields: Fields | list[str]) -> bool:
    return "avg_ts" in fields or "avg_ns" in fields or "op_params" in fields


def named_values(found: Findings, columns: list[str], values: list[str]) -> dict[str, Any] | None:
    """Gives None unless they fit.

    llama-bench's own manual has rows with a value more than their header. The figures come last and check one
    another, so they can still be trusted.
    """
    if len(values) == len(columns) > 0:
        return dict(zip(columns, values, strict=True))
    if len(values) != len(columns) + 1 or tuple(columns[-len(_ENDING) :]) != _ENDING:
        return None
    if not _DAY.match(values[-len(_ENDING)]):
        return None
    found.caution("rows have one value more than the header has names, so their settings may be misnamed")
    return dict(zip([*columns[:_OF_THE_BUILD], "unnamed", *columns[_OF_THE_BUILD:]], values, strict=True))


def add_record(found: Findings, line: int, record: Fields) -> None:
    try:
        made = _operation(found, line, record) if "op_params" in record else _test(line, record)
    except (KeyError, TypeError, ValueError, OverflowError):
        found.damaged.append(line)
    else:
        if made:
            found.add(made)


def _test(line: int, record: Fields) -> Timing:
    model, device, settings = _settings(record)
    work = bench_work(model, int(record["n_prompt"]), int(record["n_gen"]), int(record.get("n_depth") or 0))
    if not work:
        raise ValueError("no tokens")
    by_time = per(work.tokens * 1e9, float(record.get("avg_ns") or 0))
    rate = float(record.get("avg_ts", by_time))
    if rate < by_time * _RATE_OVER_TIMES[0] or rate > by_time * _RATE_OVER_TIMES[1]:
        raise FileError(
            f"line {line} is ambiguous: avg_ts is {rate:g} tokens/s, but avg_ns makes it {by_time:g}; "
            "a spreadsheet may have taken the decimal point for a thousands separator, so give the original file"
        )
    samples_us = [float(ns) / 1e3 for ns in record.get("samples_ns") or ()]
    samples_us = samples_us or [per(work.tokens * 1e6, float(one)) for one in record.get("samples_ts") or ()]
    if not all(map(is_a_time, samples_us)):
        raise ValueError("a sample is not a time")
    if "stddev_ts" in record:
        deviation = relative(float(record["stddev_ts"]), rate)
    elif samples_us[1:]:
        deviation = relative(statistics.stdev(samples_us), statistics.fmean(samples_us))
    else:
        deviation = relative(float(record.get("stddev_ns") or 0), float(record.get("avg_ns") or 0))
    mean_us, date = per(work.tokens * 1e6, rate), str(record.get("test_time") or "")
    return Timing(line, LLAMA_BENCH, work, mean_us, settings, deviation, samples_us, device, date)


def _operation(found: Findings, line: int, record: Fields) -> Timing | None:
    if reason := _why_untimed(record):
        found.untimed[reason] += 1
        found.others.append((line, ""))
        return None
    time_us = float(record["time_us"])
    stated_flops = float(record.get("flops") or 0) * time_us / 1e6
    operation = tested_operation(record["op_name"], str(record["op_params"]), stated_flops)
    if not operation:
        raise ValueError("no shape")
    (work, own), (_, device, shared) = operation, _settings(record)
    settings, date = shared | own if own else shared, str(record.get("test_time") or "")
    return Timing(line, BACKEND_OPS, work, time_us, settings, device=device, date=date)


def _why_untimed(record: Fields) -> str | None:
    if "time_us" not in record:
        return timing.NO_TIME_COLUMN
    if record.get("test_mode", "perf") != "perf":
        return timing.NOT_PERF
    if str(record.get("supported")).lower() in ("0", "false"):
        return timing.UNSUPPORTED
    return None if record["op_name"] in MATMULS else timing.OTHER_OPERATION


def _settings(record: Fields) -> tuple[str, str, dict[str, str]]:
    """Gives the model, the device and the rest. A long log repeats a few, so each is worked out once."""
    names, pick = _setting_fields(tuple(record))
    try:
        return _settings_once(names, pick(record))
    except TypeError:  # a list among the values
        return _settings_once(names, tuple(map(str, pick(record))))


@functools.lru_cache(maxsize=64)
def _setting_fields(fields: tuple[str, ...]) -> tuple[tuple[str, ...], Callable[[Fields], tuple[Any, ...]]]:
    names = tuple(name for name in fields if name not in _NOT_SETTINGS)
    return names, operator.itemgetter(*names) if names[1:] else lambda record: tuple(record[name] for name in names)


@functools.lru_cache(maxsize=1 << 12)
def _settings_once(names: tuple[str, ...], values: tuple[Any, ...]) -> tuple[str, str, dict[str, str]]:
    settings = settings_of(zip(names, values, strict=True))
    return settings.pop(MODEL, ""), settings.pop(DEVICE, "") or settings.get("cpu", ""), settings
