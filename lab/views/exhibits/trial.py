"""What came of an edit: its errors, where it is wrong, or how it fared against the original."""

import difflib

import pandas as pd
from markupsafe import Markup

from lab.analysis.explanation import passes_frame
from lab.analysis.grouping import grouped
from lab.gpu.compiler import Diagnostic
from lab.spec import MATMUL, Record
from lab.tools.workbench.editable import EDITED, ORIGINAL, original_source
from lab.tools.workbench.outcome import NOT_FULLY_TRIED, RIGHT, Trial
from lab.views.exhibits.exhibit import Block, Exhibit, code, folded, heading, notices, prose, table
from lab.views.plots.choice import draw_view
from lab.views.plots.work import draw_fault_map

_CONTEXT = 2  # lines
_MOST_ERRORS = 5
_COSTS = ["registers", "shared_bytes", "spilled_bytes"]


def trial_exhibit(trial: Trial) -> Exhibit:
    blocks: list[Block] = [
        heading(f"The last trial of {trial.file}"),
        prose(trial.summary, {RIGHT: "good", NOT_FULLY_TRIED: "caution"}.get(trial.status, "error")),
    ]
    blocks += [_error(trial, one) for one in trial.diagnostics[:_MOST_ERRORS]]
    if trial.unreached:
        lines = trial.source.split("\n")
        blocks.append(code("Lines that no trial reached", [(n, lines[n - 1], "") for n in trial.unreached]))
    if trial.faults:
        blocks.append(draw_fault_map(trial.faults))
    if trial.records:
        speedups = trial.speedups()[["n", "before_us", "after_us", "speedup", "low", "high", "verdict", "more_runs"]]
        blocks += [
            *notices(trial.records),
            table(speedups.rename(columns={"before_us": "original_us", "after_us": "edited_us"})),
            _costs(trial),
            draw_view(trial.records, live=True),
        ]
    return Exhibit([*blocks, _difference(trial)], trial.records)


def _error(trial: Trial, diagnostic: Diagnostic) -> Markup:
    """An edit can break a line of a file that includes it, and then that line is shown."""
    if not (diagnostic.line and (source := trial.source_of(diagnostic.file))):
        in_the_summary = diagnostic == trial.diagnostics[0]
        return Markup() if in_the_summary else prose(str(diagnostic), "quiet")
    lines = ((n, text) for n, text in enumerate(source.split("\n"), 1) if abs(n - diagnostic.line) <= _CONTEXT)
    near = [(n, text, "error" if n == diagnostic.line else "") for n, text in lines]
    return code(str(diagnostic), near)


def _costs(trial: Trial) -> Markup:
    rows = []
    for n, both in grouped(trial.records, lambda r: r.problem.n).items():
        sides = {r.label: r for r in both}
        rows += [{"n": n} | row for row in _changed_passes(sides[ORIGINAL], sides[EDITED])]
    if not rows:
        return Markup()
    frame = pd.DataFrame(rows)
    frame = frame.drop_duplicates([name for name in frame if name != "n"])
    silence = "" if "registers" in frame else "This driver does not say how many registers a kernel takes."
    return (table(frame) if set(_COSTS) & set(frame) else Markup()) + prose(silence, "quiet")


def _changed_passes(original: Record, edited: Record) -> list[dict[str, str]]:
    """Lists those that are built from the file, or the matmul if the edit changes nothing."""
    before, after = (passes_frame(m).set_index("pass") for m in (original, edited))
    pairs = zip(original.pipelines, edited.pipelines, strict=True)
    return [
        {"pass": name}
        | {cost: f"{before[cost][name]} → {after[cost][name]}" for cost in _COSTS if pd.notna(before[cost][name])}
        for name in [old.step for old, new in pairs if old.hash != new.hash] or [MATMUL]
    ]


def _difference(trial: Trial) -> Markup:
    old, new = original_source(trial.file).splitlines(), trial.source.splitlines()
    lines: list[tuple[int | None, str, str]] = []
    for group in difflib.SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(_CONTEXT):
        lines += [(None, "…", "")] if lines else []
        for kind, old_start, old_stop, start, stop in group:
            lines += [(None, text, "removed") for text in old[old_start:old_stop] if kind != "equal"]
            lines += [(index + 1, new[index], "" if kind == "equal" else "added") for index in range(start, stop)]
    return folded("Your edit", code(trial.file, lines)) if lines else Markup()
