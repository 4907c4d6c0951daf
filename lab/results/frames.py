"""Measurements as a table."""

import re
from collections.abc import Container, Iterable, Sequence
from typing import Any

import pandas as pd

from lab.results.measurement import IMPORTED, Measurement, varying

# The columns of a frame, with their pandas types.
_COLUMNS = {
    **dict.fromkeys(("label", "device", "source", "type"), "str"),
    **dict.fromkeys(("m", "n", "k"), "int64"),
    "path": "str",
    **dict.fromkeys(("time_us", "low_us", "high_us", "tflops", "gbps", "tokens_per_s", "nmse"), "float64"),
    **dict.fromkeys(("accumulate", "cache", "tile"), "str"),
    "drifted": "bool",
    "error": "str",
    "limit": "str",
    "of_limit": "float64",
    "library": "str",
    "tuned": "bool",
}
_LOG_COLUMNS = ("tool", "op", "model", "test", "stddev_tokens_per_s")
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")


def to_frame(measurements: Iterable[Measurement]) -> pd.DataFrame:
    measurements = list(measurements)
    logs = [m for m in measurements if m.source == IMPORTED]
    frame = pd.DataFrame([m.row() for m in measurements], columns=[*_COLUMNS, *_LOG_COLUMNS * bool(logs)])
    # Text is left alone: before pandas 3, converting it would turn a missing value into "None".
    frame = frame.astype({name: kind for name, kind in _COLUMNS.items() if kind != "str" and kind != "int64"})
    names = [name for name in varying(m.settings for m in logs) if name not in ("device", "tool")]
    settings = [m.settings if m.source == IMPORTED else {} for m in measurements] if names else []
    return with_whole_sizes(frame).assign(**setting_columns(names, settings, frame.columns))


def with_whole_sizes(frame: pd.DataFrame) -> pd.DataFrame:
    """A llama-bench test has no m or k."""
    return frame.astype({name: "Int64" if frame[name].isna().any() else "int64" for name in "mnk" if name in frame})


def setting_columns(names: Iterable[str], settings: Sequence[dict[str, Any]], taken: Container[str]) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for name in names:
        values = [one.get(name) for one in settings]
        whole = all(value is None or _WHOLE.fullmatch(str(value)) for value in set(values))
        column = pd.array([value and int(value) for value in values], dtype="Int64") if whole else values
        columns[f"{name} (setting)" if name in taken or name == "self" else name] = column
    return columns
