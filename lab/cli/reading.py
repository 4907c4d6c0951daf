"""The commands that read results, and need no device for that. A docstring here is that command's help."""

import argparse
from collections.abc import Sequence

import lab
from lab.cli.output import TOO_SLOW, WRONG_RESULT, say
from lab.errors import InputError
from lab.files import as_path
from lab.results.measurement import drift_notice
from lab.results.review import Review, below, fails_gate, require_a_gate
from lab.results.sources import READ
from lab.views.review import closing_words, review_text
from lab.views.tables import format_frame, printable


def read_files(files: Sequence[str]) -> lab.Results:
    """Standard input, if there are none."""
    results = lab.read(*files or ["-"])
    for note in results.notes:
        if note.startswith(READ):  # the others came as warnings
            say(printable(note))
    return results


def show(options: argparse.Namespace) -> None:
    """Print a results file, or the rows of a log of test-backend-ops, llama-bench or GGML_VK_PERF_LOGGER."""
    results = read_files(options.files)
    print(format_frame(results.to_frame(), options.format))
    if notice := drift_notice(results._measurements):
        say(f"warning: {notice}")


def compare(options: argparse.Namespace) -> int:
    """Compare two results files or logs, or each label of one with its baseline: ggml, before, or else the first."""
    if options.fail_below is not None:
        require_a_gate(options.fail_below)
    if options.report is not None:
        from lab.views.reports.page import require_report_path

        require_report_path(as_path(options.report))
    comparison = lab.compare(*map(read_files, _sides(options)))
    review, frame = comparison._review, comparison.to_frame()
    if options.format == "markdown" or (options.format == "table" and review.of_logs):
        print(review_text(review, options.format))
    else:
        print(format_frame(frame, options.format))
        for line in closing_words(review.matchings, "table").splitlines():
            say(line)
    if options.report is not None:
        say(f"Wrote {lab.report(comparison, out=options.report)}")
    passes = options.fail_below is None or _passes_gate(review, options.fail_below)
    return WRONG_RESULT if frame["speedup"].isna().any() else 0 if passes else TOO_SLOW


def _sides(options: argparse.Namespace) -> list[list[str]]:
    if options.before or options.after:
        if options.first is not None or not (options.before and options.after):
            raise InputError("--before and --after go together, in place of BEFORE and AFTER")
        sides = [options.before, options.after]
    else:
        sides = [[file] for file in (options.first, options.second) if file is not None] or [["-"]]
    if sum(side.count("-") for side in sides) > 1:
        raise InputError("standard input can be read only once; name a file for the other side")
    return sides


def _passes_gate(review: Review, least: float) -> bool:
    failed = False
    for matching in review.matchings:
        for case in below(matching, least):
            assert case.speedup
            failed |= fails_gate(case, least)
            outcome = "fails" if fails_gate(case, least) else "passes, since that is within its noise"
            name = printable(matching.name_of(case.before[0]))
            say(f"Below {least:g}: {name} is at {case.speedup.value:.3f}, and {outcome}")
    return not failed


def cliffs(options: argparse.Namespace) -> None:
    """List the cliffs in a results file or a log, each with its cause."""
    frame = read_files(options.files).cliffs()
    if frame.empty:
        say("No step along n is beyond the noise")
    if not frame.empty or options.format == "csv":
        print(format_frame(frame, options.format))


def explain(options: argparse.Namespace) -> None:
    """Say why a point of a results file takes the time that it does."""
    given = {name: value for name in ("label", "type", "m", "n", "k") if (value := getattr(options, name)) is not None}
    explanation = lab.explain(lab.read(options.file), **given)
    print(explanation)
    if not (passes := explanation.to_frame()).empty:
        print(f"\n{format_frame(passes, 'table')}")
    if options.report is not None:
        say(f"Wrote {lab.report(explanation, out=options.report)}")


def report(options: argparse.Namespace) -> None:
    """Write one HTML page from results files, logs and notebooks, which are run. With none, measure a short sweep."""
    say(f"Wrote {lab.report(*options.files, out=options.out)}")
