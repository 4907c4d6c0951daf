"""What came of a candidate, as data and in words."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from lab.analysis.compare import Matching
from lab.analysis.compiling import compile_changes
from lab.analysis.grouping import grouped
from lab.analysis.notices import wrong_notice
from lab.analysis.review import geometric_mean
from lab.gpu.compiler import Diagnostic
from lab.gpu.diffs import diff_of
from lab.plurals import counted, listed, numbered
from lab.spec import COLUMNS, HALVES, Q8_1, Plan, Record
from lab.spec.variant import ORIGINAL, Edit
from lab.tools.compiling import CompiledEdit
from lab.tools.workbench.candidates import original_source
from lab.tools.workbench.faults import Faults

RIGHT, NOT_FULLY_TRIED = "right", "not fully tried"
_MOST_TOLD_APART = 3  # shapes, each with its own figure in the verdict
_MORE_ERROR = 4


@dataclass(frozen=True)
class Scope:
    """This is what an edit was tried on."""

    cases: int
    paths: list[str]
    types: list[str]
    types_left_out: list[str]

    @classmethod
    def of(cls, plans: Sequence[Plan], types_left_out: list[str]) -> Self:
        paths, types = dict.fromkeys(p.path for p in plans), dict.fromkeys(p.problem.type for p in plans)
        return cls(len(plans), list(paths), list(types), types_left_out)

    def __str__(self) -> str:
        tried = f"It passed {counted(self.cases, 'case')} of {', '.join(self.types)} on {', '.join(self.paths)}."
        left_out = f" Not tried: {counted(len(self.types_left_out), 'other type')} built from this file."
        return tried + left_out if self.types_left_out else tried


@dataclass(frozen=True)
class Trial:
    label: str
    edit: Edit
    diagnostics: list[Diagnostic] = field(default_factory=list)
    faults: Faults | None = None
    failed_case: str | None = None  # what the check said of it, where the outputs alone may show nothing
    failure: str | None = None  # a crash, or the end of its time
    records: list[Record] = field(default_factory=list)  # its own and the original's
    same_code: bool = False  # the kernels that are timed compile to what the original's do
    unreached: dict[str, list[int]] = field(default_factory=dict)  # changed lines, by file
    scope: Scope | None = None
    originals: Edit = ()  # of its files, if they are a tree's and not the lab's
    patch: str = ""  # likewise
    compiled: Sequence[CompiledEdit] = ()  # for cards that are absent

    @property
    def status(self) -> str:
        if self.diagnostics:
            return "does not compile"
        if self.failure:
            return "stopped"
        if self.faults or self.failed_case or any(r.error for r in self.records):
            return "wrong"
        return NOT_FULLY_TRIED if self.unreached else RIGHT

    @property
    def nmse(self) -> float:
        """It is the largest that was seen: infinite if an output was not finite, and NaN if nothing ran."""
        if self.faults:
            return math.inf if self.faults.not_finite or self.faults.nmse is None else self.faults.nmse
        return max((r.nmse for r in self.records if r.label == self.label and r.nmse is not None), default=math.nan)

    @property
    def matching(self) -> Matching:
        sides = grouped(self.records, lambda r: r.label)
        return Matching(sides.get(ORIGINAL, []), sides.get(self.label, []))

    @property
    def summary(self) -> str:
        return " ".join(filter(None, (self.verdict, self.remarks)))

    @property
    def remarks(self) -> str:
        """Says of one that was timed what its shaders cost, and what it was tried on."""
        if self.status not in (RIGHT, NOT_FULLY_TRIED):
            return ""
        pairs = [] if self.same_code else [(case.before[0], case.after[0]) for case in self.matching.cases]
        return " ".join(map(str, filter(None, (*compile_changes(pairs), self._error_grew(), self.scope))))

    @property
    def verdict(self) -> str:
        if self.diagnostics:
            return f"It does not compile: {self.diagnostics[0]}"
        if self.failure:
            return f"It was stopped: {self.failure}. It ran in a process of its own, so nothing else is affected."
        if self.status == "wrong":
            return f"It is wrong, and gets no time. {self.faults or self.failed_case or wrong_notice(self.records)}"
        opening = "It is right."
        if self.unreached:
            names = {file: file if self.edit[1:] else "the edit" for file in self.unreached}
            lines = " or ".join(f"{numbered('line', found)} of {names[file]}" for file, found in self.unreached.items())
            opening = f"No trial reached {lines}, so it may be wrong there."
        return f"{opening} {self._speed()}"

    def source_of(self, file: str) -> str:
        return dict(self.edit).get(file, self.original_of(file))

    def errors_in(self, file: str, text: str) -> list[Diagnostic]:
        """They hold only for the very text that was tried, since lines move."""
        tried = self.source_of(file).replace("\r\n", "\n") == text
        return [one for one in self.diagnostics if tried and one.file == file]

    def original_of(self, file: str) -> str:
        return dict(self.originals).get(file, "") if self.originals else original_source(file)

    @property
    def diff(self) -> str:
        return self.patch if self.originals else diff_of(self.edit)

    def _error_grew(self) -> str | None:
        """ggml's limit is loose enough to let a small mistake through."""
        cases = self.matching.cases if self.originals else []
        errors = [(case.before[0].nmse or 0, case.after[0].nmse or 0) for case in cases]
        if not (grown := [(old, new) for old, new in errors if new > _MORE_ERROR * old > 0]):
            return None
        return "Its NMSE rises from {:.1e} to {:.1e}, which ggml's limit allows.".format(*max(grown, key=max))

    def _speed(self) -> str:
        if self.same_code and self.records[0].peer:
            return "It is the same: what was timed compiles to the same code as the original."
        if self.same_code:
            return "What was timed compiles to the same code as the original, so any difference is noise."
        matching = self.matching
        cases = [(case, case.speedup) for case in matching.cases if case.speedup]
        names = [name for name in COLUMNS if len({case.before[0].problem.columns[name] for case, _ in cases}) > 1]
        places = [" ".join(f"{name}={c.before[0].problem.columns[name]}" for name in names or "n") for c, _ in cases]
        sums = {r.label: r.plan.accumulate for r in self.records}
        with_sums = f" with {sums[self.label]} sums to its {sums[ORIGINAL]}" if len(set(sums.values())) > 1 else ""
        of_b = {r.label: Q8_1 if r.plan.quantises_b else HALVES for r in self.records}
        with_sums += f", with B in {of_b[self.label]} to its {of_b[ORIGINAL]}" if len(set(of_b.values())) > 1 else ""
        if len(cases) <= _MOST_TOLD_APART:
            figures = (
                f"the same at {place}, which runs the same code"
                if case.same_code
                else f"{value:.3f}× at {place} ({case.verdict}, between {low:.3f} and {high:.3f})"
                for place, (case, (value, low, high)) in zip(places, cases, strict=True)
            )
            return f"Against the original{with_sums}, its speed is {'; '.join(figures)}."
        mean, low, high = geometric_mean(matching)
        verdicts = grouped(zip(places, cases, strict=True), lambda one: one[1][0].verdict)
        where = "; ".join(f"{name} at {listed([place for place, _ in found], 4)}" for name, found in verdicts.items())
        figure = f"{mean:.3f}× by geometric mean, between {low:.3f} and {high:.3f}"
        return f"Against the original{with_sums}, its speed is {figure}: {where}."


def records_of(trials: Sequence[Trial]) -> list[Record]:
    """Gives those of the whole race, with the original's once."""
    distinct = {(r.problem, r.label, r.run): r for trial in trials for r in trial.records}
    return [r for alike in grouped(distinct.values(), lambda r: r.problem).values() for r in alike]


def with_records(trial: Trial, records: Sequence[Record]) -> Trial:
    """One that was not timed gets none."""
    timed = any(r.label == trial.label for r in records)
    return dataclasses.replace(trial, records=[r for r in records if timed and r.label in (ORIGINAL, trial.label)])
