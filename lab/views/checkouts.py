"""What came of work on a tree, as paragraphs and tables, for a terminal, a pull request or a page."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from lab.analysis.across import Across, device_names
from lab.analysis.cases import WRONG, Case, time_of
from lab.analysis.compare import Matching
from lab.analysis.frames import tokens_per_s
from lab.analysis.grouping import grouped
from lab.analysis.passes import pipeline_names, registers_of
from lab.analysis.review import side_names
from lab.plurals import counted, listed
from lab.run.checkouts.git import SHORT
from lab.spec import Estimate, Record
from lab.spec.estimates import FASTER, INCONCLUSIVE, SAME, SLOWER
from lab.text import printable
from lab.tools.checkouts.bisection import Finding
from lab.tools.checkouts.pull_request import PullRequest
from lab.tools.checkouts.whole_model import ModelRace
from lab.views.across import across_parts
from lab.views.provenance import provenance
from lab.views.repeating import way_flags
from lab.views.tables import as_markdown, format_frame

_WRONG_BEFORE = "wrong before"
_PAIRED = "A speed-up is the median ratio of samples that took turns, and can differ from the ratio of the two times."
_MOST_FILES = 4
_WORTH_SAYING = 0.0005


@dataclass(frozen=True)
class Account:
    parts: Sequence[str | pd.DataFrame]
    records: Sequence[Record]
    command: Sequence[str] | None = None  # by default, those that the records tell

    def text(self, format: str) -> str:
        """`format` is table or markdown."""
        escaped = as_markdown if format == "markdown" else str
        parts = [escaped(printable(one)) if isinstance(one, str) else format_frame(one, format) for one in self.parts]
        telling = [record for record in self.records if not record.log] or self.records  # a log knows less of a build
        if format == "markdown" and telling:
            parts.append(provenance(self.records) if self.command is None else provenance(telling, [self.command]))
        return "\n\n".join(filter(None, parts))


def pull_requests_account(devices: Sequence[PullRequest], undone: Sequence[str] = ()) -> Account:
    """With several devices, the table of all comes before each one's own."""
    accounts, left = list(map(_pull_request_account, devices)), [f"{sentence}." for sentence in undone]
    (opening, *rest), records = accounts[0].parts, [record for account in accounts for record in account.records]
    if not (devices[1:] and records):
        return Account([opening, *left, *rest], records, accounts[0].command)
    raced = [(one.matching, account) for one, account in zip(devices, accounts, strict=True) if account.records]
    names = device_names([account.records for _, account in raced])
    across = Across({name: matching for name, (matching, _) in zip(names, raced, strict=True)})
    each = (
        part for name, (_, account) in zip(names, raced, strict=True) for part in (f"On {name}:", *account.parts[1:])
    )
    return Account([opening, *left, *across_parts(across), *each], records, raced[0][1].command)


def _pull_request_account(found: PullRequest) -> Account:
    if not found.files:
        words = f"The same: no file of ggml differs from the merge base, {found.base}."
        hint = " That is the tree's own commit; name an earlier one with --base." if found.base == found.changed else ""
        return Account([words + hint], [], [])
    matching, files = found.matching, listed([path.rpartition("/")[2] for path in found.files], _MOST_FILES)
    records = [record for side in matching.sides for record in side]
    notes = [_PAIRED, *_on_controls(matching), *(_on_a_wrong_case(case) for case in matching.cases if not case.speedup)]
    for name, lone in zip(("base", "changed tree"), (matching.only_before, matching.only_after), strict=True):
        notes += [f"Only the {name} runs {listed([str(runs[0].problem) for runs in lone])}."] if lone else []
    notes += [f"Neither runs {listed(list(map(str, found.left_out)))}."] if found.left_out else []
    opening = f"{found.changed} against its merge base, {found.base}. It changes {files}."
    command = ["matmul-lab", "review", "FOLDER", "--base", found.base, *_flags(found.given), *way_flags(records)]
    return Account([opening, _verdicts(matching), kernels_table(matching), " ".join(notes)], records, command)


def bisection_account(found: Finding, given: Mapping[str, Any]) -> Account:
    fault, (*skipped, first_bad) = "wrong" if found.of_a_wrong_result else "slower", found.suspects
    if skipped:
        untried = "the others could not be tried"
        words = (
            f"One of these made {found.problem} {fault}, and {untried}: {listed(list(map(str, found.suspects[::-1])))}."
        )
    else:
        words = f"{first_bad} made {found.problem} {fault}."
    if not found.confirmed:
        words = f"The search ended at {first_bad}, but run afresh, it did not surely make {found.problem} {fault}."
    if (case := found.last_race) and case.speedup:
        whole = (found.steps[-1].speedup or case.speedup).value
        words += f" Against the last good commit, its speed is {_estimate(case.speedup)}."
        words += f" That of all {counted(found.commits, 'commit')} is {whole:.3f}×."
    ends = [found.steps[end].commit.id[:SHORT] for end in (0, -1)]
    command = ["matmul-lab", "bisect", *ends, *_flags(given), *way_flags(found.records)]
    return Account([words, steps_frame(found)], found.records, command)


def steps_frame(found: Finding) -> pd.DataFrame:
    rows = [
        {"commit": step.commit.id[:SHORT], "subject": step.commit.subject, "mark": step.mark.value}
        | {"time_us": step.time_us or math.nan}
        | dict(zip(("speedup", "low", "high"), step.speedup or (math.nan,) * 3, strict=True))
        | {"rounds": step.rounds or None, "note": step.note or None}
        for step in found.steps
    ]
    return pd.DataFrame(rows).astype({"rounds": "Int64"})


def model_account(race: ModelRace, command: Sequence[str]) -> Account:
    program, (before, after) = race.program, side_names(race.program)
    runs = counted(len(program.cases[0].before), "run")
    opening = f"{race.model.name}: llama-bench of {after} against {before}, in {runs} of each, taking turns."
    parts: list[str | pd.DataFrame] = [opening, _tests_table(race)]
    parts += [
        f"The bundle in {label} took {tally.taken:,} of the {counted(tally.offered, 'matmul')} of one run."
        for label, tally in race.tallies.items()
    ]
    if any(case.verdict == INCONCLUSIVE for case in program.cases):
        parts.append("The time ran out before all had a verdict; give a larger budget.")
    if race.kernels:
        explained = (
            "Matmuls is the speed-up of the model's matmuls alone, from the races below. "
            "Predicted is what that gives if all else takes the time that it did."
        )
        parts += [" ".join([explained, *race.model.not_counted]), kernels_table(race.kernels)]
    else:
        parts.append("No kernel was checked, and llama-bench does not look at its results.")
    sides = [side for matching in (race.kernels, program) if matching for side in matching.sides]
    return Account(parts, [record for side in sides for record in side], command)


def tests_frame(race: ModelRace) -> pd.DataFrame:
    rows = []
    for case in race.program.cases:
        first, matmuls = case.before[0], race.matmul_us(case)
        row: dict[str, object] = {"test": first.problem.test_name}
        for name, side in (("before", case.before), ("after", case.after)):
            row[f"{name}_tokens_per_s"] = tokens_per_s(first, time_of(side))
        row |= dict(zip(("speedup", "low", "high"), case.speedup or (math.nan,) * 3, strict=True))
        row |= {"verdict": case.verdict, "matmuls": matmuls[0] / matmuls[1] if matmuls else math.nan}
        rows.append(row | {"predicted": race.predicted(case) or math.nan, "runs": len(case.before)})
    return pd.DataFrame(rows)


def kernels_table(matching: Matching) -> pd.DataFrame:
    (before, after), rows = side_names(matching), []
    for case in matching.cases:
        old, new = case.before[0], case.after[0]
        row: dict[str, object] = {name: old.problem.columns.get(name) for name in matching.columns}
        row |= {f"{before} µs": time_of(case.before), f"{after} µs": time_of(case.after)}
        row |= dict(zip(("speedup", "low", "high"), case.speedup or (math.nan,) * 3, strict=True))
        row |= {"verdict": _verdict(case) + (" (control)" if case.same_code and case.speedup else "")}
        row |= {"registers": _change(registers_of(old), registers_of(new))}
        rows.append(row | {"pipelines": _change(pipeline_names(old), pipeline_names(new))})
    return pd.DataFrame(rows).drop(columns=["routing", "b_rows"], errors="ignore")


def _tests_table(race: ModelRace) -> pd.DataFrame:
    names = {
        f"{side}_tokens_per_s": f"{name} t/s"
        for side, name in zip(("before", "after"), side_names(race.program), strict=True)
    }
    return tests_frame(race).drop(columns="runs").rename(columns=names)


def _verdict(case: Case) -> str:
    return case.verdict or (_WRONG_BEFORE if any(record.error for record in case.before) else WRONG)


def _verdicts(matching: Matching) -> str:
    """Says which types have each verdict, so that a reviewer can stop here."""
    by_verdict = grouped(matching.cases, _verdict)
    if set(by_verdict) == {SAME}:
        return f"The same in all {counted(len(matching.cases), 'case')}."
    sentences = []
    for verdict in (one for one in (WRONG, SLOWER, FASTER, INCONCLUSIVE, _WRONG_BEFORE) if one in by_verdict):
        types = grouped(by_verdict[verdict], lambda case: case.before[0].problem.type)
        totals = {type: sum(case.before[0].problem.type == type for case in matching.cases) for type in types}
        where = (f"{type} in {len(cases)} of {counted(totals[type], 'case')}" for type, cases in types.items())
        sentences.append(f"{verdict.capitalize()}: {', '.join(where)}.")
    same = [f"The same in {counted(len(by_verdict[SAME]), 'case')}."] if SAME in by_verdict else []
    return " ".join(sentences + same)


def _on_controls(matching: Matching) -> Iterator[str]:
    if speedups := sorted(case.speedup.value for case in matching.cases if case.same_code and case.speedup):
        yield (
            "A control runs the same code on both sides, so its speed-up shows the noise: "
            f"here {speedups[0]:.3f} to {speedups[-1]:.3f}."
        )
    if matching.bias >= _WORTH_SAYING and len(speedups) < len(matching.cases):
        yield f"A control's interval misses 1 by {math.expm1(matching.bias):.1%}, so the others are widened by that."


def _on_a_wrong_case(case: Case) -> str:
    return f"For {case.before[0].problem}, {case.caution}."


def _estimate(speedup: Estimate) -> str:
    return "{:.3f}×, between {:.3f} and {:.3f}".format(*speedup)


def _change(old: object, new: object) -> str | None:
    return None if old is None and new is None else str(new) if old == new else f"{old} → {new}"


def _flags(given: Mapping[str, Any]) -> Iterator[str]:
    for name, value in given.items():
        several = isinstance(value, Iterable) and not isinstance(value, str)
        joint = "/" if name == "experts" and isinstance(value, tuple) else ","
        yield from (f"--{name.replace('_', '-')}", joint.join(map(str, value)) if several else str(value))
