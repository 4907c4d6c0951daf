"""A race of candidates in words and tables, for a terminal or a pull request."""

import math
from collections.abc import Sequence

import pandas as pd

from lab.analysis.compare import joined_frame
from lab.analysis.grouping import setting_text
from lab.analysis.passes import PassFacts, kernels_of
from lab.plurals import listed
from lab.spec import COLUMNS, MATMUL, Record
from lab.spec.estimates import SAME
from lab.spec.record import cautions_of
from lab.text import printable
from lab.tools.workbench.outcome import Trial, records_of
from lab.views.provenance import provenance
from lab.views.tables import as_markdown, caution_lines, format_frame

_COSTS = ("registers", "shared_bytes", "spilled_bytes", "spirv_bytes", "compile_ms", "build_ms")


def trials_text(trials: Sequence[Trial], format: str) -> str:
    """`format` is table or markdown."""
    records, parts = records_of(trials), []
    for trial in trials:
        label, words = printable(trial.label), printable(f"({subject_of(trial)}): {trial.summary}")
        parts.append(f"**{as_markdown(label)}** {as_markdown(words)}" if format == "markdown" else f"{label} {words}")
    if records:
        parts = [caution_lines(cautions_of(records), format), *parts, format_frame(speedups_table(trials), format)]
        parts += [format_frame(costs_table(trials), format)]
        if any(trial.compiled for trial in trials):
            words = printable(compiled_words(trials))
            parts += [
                as_markdown(words) if format == "markdown" else words,
                format_frame(compiled_table(trials), format),
            ]
        parts.append(provenance(records) if format == "markdown" else "")
    return "\n\n".join(filter(None, parts))


def subject_of(trial: Trial) -> str:
    """Says how it differs from the original."""
    parts = [f"an edit of {', '.join(file for file, _ in trial.edit)}"] if trial.edit else []
    before, after = trial.matching.sides
    if after:
        names = (
            name
            for name in ("tile", "split_k", "accumulate", "activations")
            if before[0].settings[name] != after[0].settings[name]
        )
        parts += [setting_text(name, after) for name in names]
    return "; ".join(parts) or "no edit"


def speedups_table(trials: Sequence[Trial]) -> pd.DataFrame:
    frame = joined_frame(trial.matching for trial in trials)
    controls = [case.same_code for trial in trials for case in trial.matching.cases]
    frame.loc[controls, "verdict"] = f"{SAME} (control)"
    shape = [name for name in COLUMNS if frame[name].nunique() > 1] or ["n"]
    names = {
        "after": "candidate",
        "before_us": "original_us",
        "after_us": "candidate_us" if trials[1:] else "edited_us",
    }
    columns = [*(["after"] if trials[1:] else []), *shape, "before_us", "after_us", "speedup", "low", "high", "verdict"]
    return frame[[*columns, "more_runs"]].rename(columns=names)


def costs_table(trials: Sequence[Trial]) -> pd.DataFrame:
    """Has a row for each kernel that a candidate changes, or for its matmul if it changes none."""
    rows: dict[object, dict[str, str | None]] = {}
    for trial in trials:
        for case in trial.matching.cases:
            before, after = case.before[0], case.after[0]
            for old, new in _changed_passes(before, after):
                row = {
                    "candidate": trial.label if trials[1:] else None,
                    "first at": _place(after, trial),
                    "pass": new.name,
                }
                costs = {cost: _change(getattr(old, cost, None), getattr(new, cost)) for cost in _COSTS}
                rows.setdefault((trial.label, new.name, _hash(before, new.name), _hash(after, new.name)), row | costs)
    frame = pd.DataFrame(rows.values()).dropna(axis="columns", how="all")
    return frame.drop(columns="first at") if len(rows) and frame["first at"].nunique() == 1 else frame


def compiled_words(trials: Sequence[Trial]) -> str:
    edits = [edit for trial in trials for edit in trial.compiled]
    drivers = listed(list(dict.fromkeys(old.card.driver for edit in edits for old, _ in edit.pairs)))
    compiled = f"Compiled by {drivers} for cards that are absent, and neither run nor measured there."
    sentences = [compiled] if drivers else []
    return " ".join(dict.fromkeys(sentences + [f"Not compiled: {edit.refusal}." for edit in edits if edit.refusal]))


def compiled_table(trials: Sequence[Trial]) -> pd.DataFrame:
    """Has the rows of `costs_table` for each card, with the plans that the card would get."""
    rows: dict[object, dict[str, str | None]] = {}
    for trial in trials:
        for old, new in (pair for edit in trial.compiled for pair in edit.pairs):
            before = {step.name: (step.kernel, one) for step, one in zip(old.plan.passes, old.resources, strict=True)}
            changed = [step for step in new.plan.passes if before.get(step.name, (None,))[0] != step.kernel]
            for step in changed or [new.plan.matmul]:
                kernel, was = before.get(step.name, (None, None))
                now = new.resources[new.plan.passes.index(step)]
                row = {"candidate": trial.label if trials[1:] else None, "compiled for": new.card.name}
                row |= {"first at": f"n={new.plan.problem.n}", "pass": step.name}
                row |= {"tile": str(new.plan.tiling.tile) if new.plan.tiling else None}
                row |= {name: _change(getattr(was, name, None), value) for name, value in now._asdict().items()}
                rows.setdefault((trial.label, new.card.name, kernel, step.kernel), row)
    return pd.DataFrame(rows.values())


def _place(record: Record, trial: Trial) -> str:
    names = [name for name in COLUMNS if len({r.problem.columns[name] for r in trial.records}) > 1]
    return " ".join(f"{name}={record.problem.columns[name]}" for name in names)


def _hash(record: Record, step: str) -> str | None:
    return next((pipeline.hash for pipeline in record.pipelines if pipeline.step == step), None)


def _changed_passes(original: Record, candidate: Record) -> list[tuple[PassFacts | None, PassFacts]]:
    before = {step.name: step for step in kernels_of(original)}
    changed = [step for step in kernels_of(candidate) if _hash(original, step.name) != _hash(candidate, step.name)]
    return [(before.get(new.name), new) for new in changed or [s for s in kernels_of(candidate) if s.name == MATMUL]]


def _change(before: float | None, after: float | None) -> str | None:
    if after is None or math.isnan(after):
        return None
    return f"{'none' if before is None or math.isnan(before) else f'{before:,.0f}'} → {after:,.0f}"
