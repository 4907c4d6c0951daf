"""Some results as Markdown, for a pull request."""

from collections.abc import Sequence

import pandas as pd

from lab.analysis.axes import axis_of
from lab.analysis.frames import to_short_frame
from lab.analysis.grouping import any_logged, told_apart
from lab.analysis.notices import drift_notice
from lab.analysis.prompts import PromptTimes
from lab.spec import Record
from lab.text import printable
from lab.views.exhibits.cliffs import short_cliffs_frame
from lab.views.provenance import provenance
from lab.views.tables import as_markdown, caution_lines, format_frame

_SAID_BELOW = ["source", "cache", "accumulate", "library", "peer", "device"]
_LEFT_OUT = ["nmse", "limit", "of_limit", "drifted"]


def measurements_markdown(records: Sequence[Record], along: str | None = None) -> str:
    frame = to_short_frame(records if any_logged(records) else told_apart(records))
    if not any_logged(records):
        alike = [name for name in _SAID_BELOW if name in frame and frame[name].nunique() < 2]
        frame = frame.drop(columns=[*alike, *_LEFT_OUT])
    cliffs = short_cliffs_frame(records, axis_of(records, along))
    parts = [_drift_lines(records), format_frame(frame, "markdown")]
    parts += ["Cliffs:", format_frame(cliffs, "markdown")] if len(cliffs) else []
    return "\n\n".join(filter(None, [*parts, provenance(records)]))


def prompts_markdown(times: PromptTimes, frame: pd.DataFrame, command: Sequence[str]) -> str:
    """`frame` is one of the tables of `times`."""
    model = times.prompts.model
    words = " ".join([f"{times.title}.", *model.not_counted, *model.notes, times.scope])
    parts = [as_markdown(printable(words)), format_frame(frame, "markdown"), provenance(times.records, [command])]
    return "\n\n".join(filter(None, [_drift_lines(times.records), *parts]))


def _drift_lines(records: Sequence[Record]) -> str:
    return caution_lines(filter(None, [drift_notice(records)]), "markdown")
