"""What came of an edit, as data and in words."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import pandas as pd

from lab.analysis.compare import speedups_frame
from lab.analysis.notices import wrong_notice
from lab.gpu.compiler import Diagnostic
from lab.gpu.sources import shader_files
from lab.plurals import counted, numbered
from lab.spec import Plan, Record
from lab.tools.workbench.editable import original_source
from lab.tools.workbench.faults import Faults

RIGHT, NOT_FULLY_TRIED = "right", "not fully tried"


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
    file: str
    source: str
    diagnostics: list[Diagnostic] = field(default_factory=list)
    faults: Faults | None = None
    failed_case: str | None = None  # what the check said of it, where the outputs alone may show nothing
    failure: str | None = None  # a crash, or the end of its time
    records: list[Record] = field(default_factory=list)
    same_code: bool = False  # the kernels that are timed compile to what the original's do
    unreached: list[int] = field(default_factory=list)  # changed lines
    scope: Scope | None = None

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
    def summary(self) -> str:
        if self.diagnostics:
            return f"It does not compile: {self.diagnostics[0]}"
        if self.failure:
            return f"It was stopped: {self.failure}. It ran in a process of its own, so nothing else is affected."
        if self.status == "wrong":
            return f"It is wrong, and gets no time. {self.faults or self.failed_case or wrong_notice(self.records)}"
        opening = "It is right."
        if self.unreached:
            opening = f"No trial reached {numbered('line', self.unreached)} of the edit, so it may be wrong there."
        return " ".join(map(str, filter(None, (opening, self._speed(), self.scope))))

    def speedups(self) -> pd.DataFrame:
        return speedups_frame(self.records) if self.records else pd.DataFrame()

    def source_of(self, file: str | None) -> str | None:
        return self.source if file == self.file else original_source(file) if file in shader_files() else None

    def _speed(self) -> str:
        if self.same_code:
            return "What was timed compiles to the same code as the original, so any difference is noise."
        verdicts = (
            f"{'the same' if verdict == 'same' else str(verdict)} at n={', '.join(map(str, ns))}"
            for verdict, ns in self.speedups().groupby("verdict", sort=False)["n"]
        )
        return f"Against the original, it is {'; '.join(verdicts)}."
