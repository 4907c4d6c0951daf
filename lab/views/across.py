"""Cases against devices, in words and a table."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from lab.analysis.across import Across, Changes
from lab.analysis.cases import NO_NOISE_ESTIMATE, NO_VERDICT, WRONG, Case, time_of
from lab.analysis.review import geometric_mean, unmatched_names
from lab.plurals import counted, listed
from lab.spec.estimates import FASTER, SAME, SLOWER
from lab.spec.record import cautions_of

MIXED = "wins and loses"
_MOST_TOLD = 5
_COLUMNS = "case device before after before_us after_us speedup low high verdict mixed caution"


def verdict_of(case: Case) -> str:
    return case.verdict or (NO_VERDICT if case.speedup else WRONG)


def changes_parts(changes: Changes) -> list[str | pd.DataFrame]:
    cautions = cautions_of(record for table in changes.tables for record in table.records)
    notes = [*(f"Caution: {caution}." for caution in cautions), *(f"{sentence}." for sentence in changes.left_out)]
    return [*notes, *(part for table in changes.tables for part in across_parts(table))]


def across_parts(across: Across) -> list[str | pd.DataFrame]:
    return [" ".join(_summary(across)), _table(across), " ".join(_remarks(across))]


def long_frame(tables: Sequence[Across]) -> pd.DataFrame:
    """Has a row for each case on each device."""
    rows = [
        (row.name, device, *across.sides[device], *_figures(case), verdict_of(case), row.is_mixed, case.caution)
        for across in tables
        for row in across.rows
        for device, case in row.cases.items()
    ]
    return pd.DataFrame(rows, columns=_COLUMNS.split())


def _figures(case: Case) -> tuple[float, ...]:
    return time_of(case.before), time_of(case.after), *(case.speedup or (math.nan,) * 3)


def _table(across: Across) -> pd.DataFrame:
    devices, means = list(across.matchings), (geometric_mean(one).value for one in across.matchings.values())
    rows = [
        [row.name, MIXED if row.is_mixed else None, *(_cell(row.cases.get(device)) for device in devices)]
        for row in across.rows
    ]
    rows.append(["geometric mean", None, *(None if math.isnan(mean) else f"{mean:.3f}×" for mean in means)])
    return pd.DataFrame(rows, columns=["case", "note", *(f"on {device}" for device in devices)])


def _cell(case: Case | None) -> str:
    if case is None:
        return "not run"
    return f"{case.speedup.value:.3f}× {verdict_of(case)}" if case.speedup else WRONG


def _summary(across: Across) -> Iterator[str]:
    mixed, cases = [row for row in across.rows if row.is_mixed], counted(len(across.rows), "case")
    yield f"The speed-up of {across.title}, on {counted(len(across.matchings), 'device')}."
    verdicts = [verdict_of(case) for row in across.rows for case in row.cases.values()]
    unsure = sum(verdict not in (FASTER, SLOWER, SAME, WRONG) for verdict in verdicts)
    if len(across.matchings) > 1 and (mixed or not unsure):
        yield f"It wins on one and loses on another in {f'{len(mixed):,}' if mixed else 'none'} of {cases}."
    if unsure:
        remedy = "; for single logs, state the noise between runs" if NO_NOISE_ESTIMATE in verdicts else ""
        yield f"There is no sure verdict for {unsure:,} of the figures, which could be wins or losses{remedy}."


def _remarks(across: Across) -> Iterator[str]:
    for device, (before, after) in across.sides.items() if len(set(across.sides.values())) > 1 else ():
        yield f"On {device}, before is “{before}” and after is “{after}”."
    if any(len(row.cases) < len(across.matchings) for row in across.rows):
        yield "Each mean is over the cases that its device ran, so the means do not compare."
    for device, matching in across.matchings.items():
        if cautions := list(dict.fromkeys(case.caution for case in matching.cases if case.caution)):
            yield f"On {device}: {listed(cautions, _MOST_TOLD)}."
        if lone := unmatched_names(matching):
            yield f"On {device}, {counted(len(lone), 'case')} ran on one side only."
