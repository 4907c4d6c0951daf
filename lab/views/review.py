"""A comparison in words and a table, for a terminal or a pull request."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import pandas as pd

from lab.analysis.cases import NO_NOISE_ESTIMATE
from lab.analysis.compare import Matching
from lab.analysis.compiling import compile_changes
from lab.analysis.noise import Source
from lab.analysis.review import Review, geometric_mean, side_names, total_of, unmatched_names
from lab.plurals import counted
from lab.spec.estimates import FASTER, INCONCLUSIVE, SAME, SLOWER
from lab.spec.record import cautions_of
from lab.text import printable
from lab.views.provenance import provenance
from lab.views.tables import as_markdown, caution_lines, format_frame

_UNITS = {"us": "µs", "tokens_per_s": "t/s"}
_HARDLY_NOISE = 0.1
_SAID_ONCE = ("caution", "note")
_VERDICTS = {name: name for name in (FASTER, SLOWER, SAME, INCONCLUSIVE)}
_VERDICTS |= {NO_NOISE_ESTIMATE: "with no noise estimate", "": "with no verdict"}
_HOW_TO_JUDGE = "One log of means cannot tell a change from noise; give more logs, name controls or state the noise."


def review_text(review: Review, format: str, command: Sequence[str] = ()) -> str:
    """`format` is table or markdown, and `command` is the one that compared the logs."""
    groups = [[matching] for matching in review.matchings] if review.of_logs else [list(review.matchings)]
    parts = [caution_lines(cautions_of(review.records), format)]
    for group in groups:
        frames = [short_frame(matching) for matching in group if matching.cases]
        parts += [format_frame(pd.concat(frames, ignore_index=True), format)] if frames else []
        parts.append(closing_words(group, format))
    parts += (
        [provenance(review.records, [command] if command and review.of_logs else None)] if format == "markdown" else []
    )
    return "\n\n".join(filter(None, parts))


def closing_words(matchings: Sequence[Matching], format: str) -> str:
    sentences = [printable(sentence) for matching in matchings for sentence in sentences_on(matching)]
    lone = [printable(name) for matching in matchings for name in unmatched_names(matching)]
    if format != "markdown":
        return "\n".join(sentences + lone)
    listed = "\n".join(f"- {as_markdown(name)}" for name in lone)
    return "\n\n".join([as_markdown(" ".join(sentences)), *(["Unmatched cases:", listed] if lone else [])])


def sentences_on(matching: Matching) -> list[str]:
    sentences = [*_summary(matching), *_about_the_noise(matching)]
    sentences += compile_changes((case.before[0], case.after[0]) for case in matching.cases)
    if matching.of_logs:
        devices = {r.device.name for case in matching.cases for r in (case.before[0], case.after[0])}
        if len(devices) == 1 and "section" not in matching.varying:  # whose headings may name other devices
            sentences += [f"On {device}." for device in devices if device]
        sentences += [f"In every case: {text}." for column in _SAID_ONCE if (text := _shared(matching, column))]
    return sentences


def short_frame(matching: Matching) -> pd.DataFrame:
    """Each side's figure is in the unit of its log. What every row would repeat is left to the words around it."""
    frame = matching.to_frame()
    frame["caution"] = [case.caution for case in matching.cases]  # without the records' own
    if not matching.of_logs:
        return frame
    names = dict(zip(("before", "after"), side_names(matching), strict=True))
    figures = {f"{side}_{unit}": f"{name} {text}" for unit, text in _UNITS.items() for side, name in names.items()}
    frame.loc[frame["test"].notna(), ["before_us", "after_us"]] = math.nan
    ends = zip(frame["low"], frame["high"], strict=True)
    frame["low"] = ["" if math.isnan(low) else f"{low:.3f} to {high:.3f}" for low, high in ends]
    shared = [column for column in _SAID_ONCE if _shared(matching, column)]
    frame = frame.drop(columns=["before", "after", "high", *shared])
    wanted = figures | {"low": "95% interval", "more_runs": "more runs"}
    return frame.rename(columns={old: new for old, new in wanted.items() if new not in frame})


def _summary(matching: Matching) -> Iterator[str]:
    before, after = side_names(matching)
    verdicts = Counter(case.verdict or "" for case in matching.cases if case.speedup)
    if not verdicts:
        yield f"No case has a time for both {before} and {after}."
        return
    counts = ", ".join(f"{verdicts[name]:,} {words}" for name, words in _VERDICTS.items() if verdicts[name])
    mean, low, high = geometric_mean(matching)
    interval = "" if math.isnan(low) else f", between {low:.3f} and {high:.3f}"
    cases = counted(verdicts.total(), "case")
    yield f"Geometric mean of {after} over {before}: {mean:.3f}× in {cases} ({counts}){interval}."
    if total := total_of(matching):
        calls = f"{before}'s calls, which are not those of {after}" if total.calls_differ else "their calls"
        times = " to ".join(f"{us / 1000:,.{0 if us >= 1e5 else 2}f}" for us in (total.before_us, total.after_us))
        yield f"Weighed by {calls}, the total of these matmuls goes from {times} ms: {total.speedup:.3f}×."


def _about_the_noise(matching: Matching) -> Iterator[str]:
    sources = {case.spread.source: case.spread for case in matching.cases if case.spread and case.verdict}
    if stated := sources.get(Source.STATED):
        yield f"One run a side cannot show the noise between runs, so that is taken to be {100 * stated.share:.3g}%."
    if seen := sources.get(Source.CONTROLS):
        yield f"With {counted(len(matching.controls), 'control')}, the noise between runs is put at {seen.share:.1%}."
        if seen.share > _HARDLY_NOISE:
            yield "That is a great deal, so make sure that the change leaves those alone."
    if more := sorted(case.more_runs for case in matching.cases if case.more_runs):
        runs = counted(more[-1], "more run") if more[0] == more[-1] else f"{more[0]:,} to {more[-1]:,} more runs"
        yield f"About {runs} of each side would settle what is inconclusive."
    if any(case.verdict == NO_NOISE_ESTIMATE for case in matching.cases):
        yield _HOW_TO_JUDGE


def _shared(matching: Matching, column: str) -> str | None:
    texts = {getattr(case, column) for case in matching.cases}
    return texts.pop() if len(texts) == 1 else None
