"""The commands that read results, and need no device for that."""

from collections.abc import Sequence
from typing import Annotated

import typer

import lab
from lab.analysis.notices import drift_notice
from lab.cli.flags import Along, Files, Format, ReportOrOut, flag, given
from lab.cli.output import (
    WRONG_RESULT,
    emit,
    gate_status,
    print_frame,
    print_results,
    require_report,
    say,
    write_report,
)
from lab.errors import InputError
from lab.files import as_path

_Pooled = Annotated[list[str] | None, flag("several logs of one side pool their noise", "FILE...")]
_WHICH = "of the point, where the file has several"


def read_files(files: Sequence[str] | None) -> "lab.Results":
    """Reads standard input if there are none."""
    from lab.logs.sources import READ

    results = lab.read(*files or ["-"])
    for note in results.notes:
        if note.startswith(READ):  # the others came as warnings
            say(note)
    return results


def show(files: Files = None, format: Format = "table") -> None:
    """Print a results file, or the rows of a log of test-backend-ops, llama-bench or GGML_VK_PERF_LOGGER."""
    results = read_files(files)
    print_results(results, format)
    if notice := drift_notice(results._records):
        say(f"warning: {notice}")


def compare(
    first: Annotated[str | None, typer.Argument(metavar="BEFORE", help="with none, or -, standard input")] = None,
    second: Annotated[str | None, typer.Argument(metavar="AFTER")] = None,
    before: _Pooled = None,
    after: _Pooled = None,
    fail_below: Annotated[float | None, flag("exit with 1 if a case is below this, such as 0.97", "SPEEDUP")] = None,
    strict: Annotated[
        bool, flag("exit with 3 if a case is on one side only, or may lie below the gate", None, "--strict")
    ] = False,
    baseline: Annotated[str | None, flag("the side that the others of one file are set against", "LABEL")] = None,
    noise: Annotated[float | None, flag("between runs, where no repeats or controls show it (0.02)", "SHARE")] = None,
    control: Annotated[
        list[str] | None, flag("names cases that the change leaves alone, such as q4_K; may be repeated", "WORDS")
    ] = None,
    report: ReportOrOut = None,
    format: Format = "table",
) -> int:
    """Compare two results files or logs, or each label of one with its baseline."""
    from lab.analysis.compare import joined_frame
    from lab.analysis.gate import Gate
    from lab.views.review import closing_words, review_text

    gate = Gate(fail_below, strict)
    require_report(report)
    if (before or after) and (first is not None or not (before and after)):
        raise InputError("--before and --after go together, in place of BEFORE and AFTER")
    sides = [before, after] if before and after else [[file] for file in (first, second) if file is not None] or [["-"]]
    if sum(side.count("-") for side in sides) > 1:
        raise InputError("standard input can be read only once; name a file for the other side")
    comparison = lab.compare(*map(read_files, sides), baseline=baseline, noise=noise, control=control)
    review, frame = comparison._review, comparison.to_frame()
    if format == "markdown" or (format == "table" and review.of_logs):
        emit(review_text(review, format, _compare_command(sides, baseline, noise, control or [])))
    else:
        print_frame(frame if format == "csv" else joined_frame(review.matchings), format)
        for line in closing_words(review.matchings, "table").splitlines():
            say(line)
    write_report(report, comparison)
    status = gate_status(gate.findings(review))
    return WRONG_RESULT if frame["speedup"].isna().any() else status


def _compare_command(
    sides: list[list[str]], baseline: str | None, noise: float | None, controls: list[str]
) -> list[str]:
    """It is shared, and so names no folder."""
    names = [[as_path(file).name for file in side] for side in sides]
    pooled = any(side[1:] for side in names)
    files = ["--before", *names[0], "--after", *names[1]] if pooled else [side[0] for side in names]
    flags = [*given(baseline=baseline, noise=noise).items(), *(("control", words) for words in controls)]
    return ["matmul-lab", "compare", *files, *(f"--{name}={value}" for name, value in flags), "--format", "markdown"]


def cliffs(files: Files = None, along: Along = None, report: ReportOrOut = None, format: Format = "table") -> None:
    """List the cliffs in a results file or a log, each with its cause."""
    from lab.analysis.axes import AXES, axis_of, longest_curve
    from lab.analysis.cliffs import without_cliffs
    from lab.views.exhibits.cliffs import unseen_sentences
    from lab.views.provenance import provenance

    require_report(report)
    records = (results := read_files(files))._records
    axis = axis_of(records, along)
    if (frame := results.cliffs(along=axis)).empty:
        say(without_cliffs(records, axis).capitalize())
    if not frame.empty or format == "csv":
        print_frame(frame if axis == "n" or format == "csv" else frame.drop(columns="next_n"), format)
        if format == "markdown":
            emit(f"\n{provenance(records)}")
    for sentence in unseen_sentences(records, axis):
        say(sentence)
    for other in AXES if along is None else ():
        if other != axis and longest_curve((r.problem for r in records if not r.log), other) > 2:
            say(f"That is along {axis}. Since {other} varies too, also try --along {other}")
    write_report(report, report and results.plot(x=axis))


def plot(
    files: Files = None,
    view: Annotated[str, flag("curves, heatmap, types, ablation, roofline or error")] = "curves",
    x: Annotated[str | None, flag("n, m or k (the one that varies)", "AXIS", "--x", "--along")] = None,
    y: Annotated[str, flag("tflops, time or gbps")] = "tflops",
    out: Annotated[str, flag("a name that ends with .png, .svg or .html", "FILE")] = "plot.png",
) -> None:
    """Draw a results file or a log as a picture."""
    require_report(out)
    write_report(out, read_files(files).plot(view, x=x, y=y))


def explain(
    file: str,
    label: Annotated[str | None, flag(_WHICH)] = None,
    type: Annotated[str | None, flag(_WHICH)] = None,
    m: Annotated[int | None, flag(_WHICH)] = None,
    n: Annotated[int | None, flag(_WHICH)] = None,
    k: Annotated[int | None, flag(_WHICH)] = None,
    experts: Annotated[str | None, flag(_WHICH, "E/U")] = None,
    routing: Annotated[str | None, flag(_WHICH)] = None,
    b_rows: Annotated[str | None, flag(_WHICH)] = None,
    heads: Annotated[str | None, flag(_WHICH, "HxR")] = None,
    along: Along = None,
    report: ReportOrOut = None,
) -> None:
    """Say why a point of a results file takes the time that it does.

    Of over 8 points, it takes those that follow a cliff.
    """
    require_report(report)
    which = given(label=label, type=type, m=m, n=n, k=k, experts=experts, routing=routing, b_rows=b_rows, heads=heads)
    explanation = lab.explain(lab.read(file), along=along, **which)
    emit(str(explanation))
    if not (passes := explanation.to_frame()).empty:
        emit()
        print_frame(passes, "table")
    write_report(report, explanation)


def report(files: Annotated[list[str] | None, typer.Argument()] = None, out: str = "report.html") -> None:
    """Write one HTML page from results files, logs and notebooks, which are run. With none, measure a short sweep.

    If --out ends with .png or .svg, write a picture of the figures instead.
    """
    say(f"Wrote {lab.report(*files or [], out=out)}")
