"""What came of some candidates: their errors, where they are wrong, or how they fared against the original."""

import difflib
from collections.abc import Sequence

from markupsafe import Markup

from lab.gpu.compiler import Diagnostic
from lab.tools.workbench.outcome import NOT_FULLY_TRIED, RIGHT, Trial, records_of
from lab.views.exhibits.exhibit import Block, Exhibit, code, folded, heading, notices, prose, table
from lab.views.plots.choice import draw_view
from lab.views.plots.work import draw_fault_map
from lab.views.trials import compiled_table, compiled_words, costs_table, speedups_table, subject_of

_CONTEXT = 2  # lines
_MOST_ERRORS = 5
_MOST_UNFOLDED = 12  # rows


def trials_exhibit(trials: Sequence[Trial], live: bool = True) -> Exhibit:
    blocks = [block for trial in trials for block in _verdict(trial)]
    if records := records_of(trials):
        speedups, costs = speedups_table(trials), costs_table(trials)
        silent = "" if "registers" in costs else "This driver does not say how many registers a kernel takes."
        blocks += [
            *notices(records),
            draw_view(records, live),
            folded(f"Speed-ups ({len(speedups)})", table(speedups), len(speedups) <= _MOST_UNFOLDED),
            folded("What the kernels cost", table(costs) + prose(silent, "quiet"), True) if len(costs) else Markup(),
        ]
    if any(trial.compiled for trial in trials):
        blocks.append(
            folded("On other cards", table(compiled_table(trials)) + prose(compiled_words(trials), "quiet"), True)
        )
    return Exhibit([*blocks, *(_difference(trial, alone=not trials[1:]) for trial in trials)], records)


def _verdict(trial: Trial) -> list[Block]:
    kind = {RIGHT: "good", NOT_FULLY_TRIED: "caution"}.get(trial.status, "error")
    blocks: list[Block] = [
        heading(trial.label, aside=subject_of(trial)) + prose(trial.verdict, kind) + prose(trial.remarks, "quiet")
    ]
    blocks += [_error(trial, one) for one in trial.diagnostics[:_MOST_ERRORS]]
    for file, numbers in trial.unreached.items():
        lines = trial.source_of(file).split("\n")
        blocks.append(code(f"Lines of {file} that no trial reached", [(n, lines[n - 1], "") for n in numbers]))
    return [*blocks, draw_fault_map(trial.faults)] if trial.faults else blocks


def _error(trial: Trial, diagnostic: Diagnostic) -> Markup:
    """An edit can break a line of a file that includes it, and then that line is shown too."""
    if not (diagnostic.file and diagnostic.line and (source := trial.source_of(diagnostic.file))):
        in_the_summary = diagnostic == trial.diagnostics[0]
        return Markup() if in_the_summary else prose(str(diagnostic), "quiet")
    lines = ((n, text) for n, text in enumerate(source.split("\n"), 1) if abs(n - diagnostic.line) <= _CONTEXT)
    near = [(n, text, "error" if n == diagnostic.line else "") for n, text in lines]
    return code(str(diagnostic), near)


def _difference(trial: Trial, alone: bool) -> Markup:
    files = Markup().join(code(file, _changed_lines(trial.original_of(file), text)) for file, text in trial.edit)
    return folded("Your edit" if alone else f"The edit of {trial.label}", files) if files else Markup()


def _changed_lines(original: str, edited: str) -> list[tuple[int | None, str, str]]:
    old, new = original.splitlines(), edited.splitlines()
    lines: list[tuple[int | None, str, str]] = []
    for group in difflib.SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(_CONTEXT):
        lines += [(None, "…", "")] if lines else []
        for kind, old_start, old_stop, start, stop in group:
            lines += [(None, text, "removed") for text in old[old_start:old_stop] if kind != "equal"]
            lines += [(index + 1, new[index], "" if kind == "equal" else "added") for index in range(start, stop)]
    return lines
