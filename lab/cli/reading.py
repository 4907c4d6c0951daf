"""The commands that read results, and need no device for that. A docstring here is that command's help."""

import argparse

import lab
from lab.cli.output import WRONG_RESULT, say
from lab.errors import InputError
from lab.files import as_path
from lab.results.compare import labels_in_order, speedups_frame
from lab.results.measurement import drift_notice, told_apart
from lab.results.store import read_measurements
from lab.views.tables import format_frame


def show(options: argparse.Namespace) -> None:
    """Print a results file."""
    measurements = read_measurements(as_path(options.file))
    print(format_frame(lab.Results(measurements).to_frame(), options.format))
    if notice := drift_notice(measurements):
        say(f"warning: {notice}")


def compare(options: argparse.Namespace) -> int:
    """Compare two results files, or each label of one with its baseline: ggml, before, or else the first."""
    sides = [read_measurements(as_path(file)) for file in (options.before, options.after) if file is not None]
    if len(sides) == 1 and len(labels_in_order(told_apart(sides[0]))) > 2:
        frame, unmatched = speedups_frame(sides[0]), 0
        if frame.empty:
            raise InputError(f"no label in {options.before} has a case in common with the first; compare two files")
    else:
        comparison = lab.compare(*map(lab.Results, sides))
        frame, unmatched = comparison.to_frame(), len(comparison.unmatched)
    print(format_frame(frame, options.format))
    if unmatched:
        say(f"{unmatched} measurements have no counterpart on the other side, and are left out")
    return WRONG_RESULT if frame["speedup"].isna().any() else 0


def cliffs(options: argparse.Namespace) -> None:
    """List the cliffs in a results file, each with its cause."""
    frame = lab.read(options.file).cliffs()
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
    """Write one HTML page from results files and notebooks, which are run. With none, measure a short cliff sweep."""
    say(f"Wrote {lab.report(*options.files, out=options.out)}")
