"""A comparison in words and a table, for a terminal or a pull request."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from lab.analysis.cases import NO_NOISE_ESTIMATE
from lab.analysis.compare import Matching, joined_frame
from lab.analysis.review import Review, fails_gate, side_names, summary, unmatched_names
from lab.views.tables import as_markdown, format_frame, printable

_UNITS = {"us": "µs", "tokens_per_s": "t/s"}
_SAID_ONCE = ("caution", "note")
_HOW_TO_JUDGE = "One log of means cannot tell a change from noise; give two or more logs of each side."


def review_text(review: Review, format: str) -> str:
    """`format` is table or markdown."""
    if review.of_logs:
        parts = [
            part
            for matching in review.matchings
            for part in (_table(matching, format), closing_words([matching], format))
        ]
    else:
        parts = [format_frame(joined_frame(review.matchings), format), closing_words(review.matchings, format)]
    return "\n\n".join(filter(None, parts))


def closing_words(matchings: Sequence[Matching], format: str) -> str:
    sentences = [printable(sentence) for matching in matchings for sentence in sentences_on(matching)]
    lone = [printable(name) for matching in matchings for name in unmatched_names(matching)]
    if format != "markdown":
        return "\n".join(sentences + lone)
    listed = "\n".join(f"- {as_markdown(name)}" for name in lone)
    return "\n\n".join([as_markdown(" ".join(sentences)), *(["Unmatched cases:", listed] if lone else [])])


def gate_lines(review: Review, least: float) -> Iterator[tuple[str, bool]]:
    """Gives a line for each case that is below the gate, and whether it fails."""
    for matching in review.matchings:
        for case in matching.cases:
            if case.speedup and case.speedup.value < least:
                name, fails = printable(matching.name_of(case.before[0])), fails_gate(case, least)
                outcome = "fails" if fails else "passes, since that is within its noise"
                yield f"Below {least:g}: {name} is at {case.speedup.value:.3f}, and {outcome}", fails


def sentences_on(matching: Matching) -> list[str]:
    sentences = [summary(matching)]
    if matching.of_logs:
        devices = {r.device.name for case in matching.cases for r in (case.before[0], case.after[0])}
        if len(devices) == 1 and "section" not in matching.varying:  # whose headings may name other devices
            sentences += [f"On {device}." for device in devices if device]
        sentences += [f"In every case: {text}." for column in _SAID_ONCE if (text := _shared(matching, column))]
        sentences += [_HOW_TO_JUDGE] if any(case.verdict == NO_NOISE_ESTIMATE for case in matching.cases) else []
    return sentences


def short_frame(matching: Matching) -> pd.DataFrame:
    """Each side's figure is in the unit of its log, and what every row would repeat is left to `sentences_on`."""
    frame = matching.to_frame()
    if not matching.of_logs:
        return frame
    names = dict(zip(("before", "after"), side_names(matching), strict=True))
    figures = {f"{side}_{unit}": f"{name} {text}" for unit, text in _UNITS.items() for side, name in names.items()}
    frame.loc[frame["test"].notna(), ["before_us", "after_us"]] = math.nan
    ends = zip(frame["low"], frame["high"], strict=True)
    frame["low"] = ["" if math.isnan(low) else f"{low:.3f} to {high:.3f}" for low, high in ends]
    shared = [column for column in _SAID_ONCE if _shared(matching, column)]
    frame = frame.drop(columns=["before", "after", "high", *shared])
    renamed = {old: new for old, new in (figures | {"low": "95% interval"}).items() if new not in frame}
    return frame.rename(columns=renamed)


def _table(matching: Matching, format: str) -> str:
    return format_frame(short_frame(matching), format) if matching.cases else ""


def _shared(matching: Matching, column: str) -> str | None:
    texts = {getattr(case, column) for case in matching.cases}
    return texts.pop() if len(texts) == 1 else None
