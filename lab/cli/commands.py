"""What each command does. A docstring here is that command's help."""

import argparse
import contextlib
import sys
from collections.abc import Sequence
from typing import Any

import pandas as pd

from lab import api, gpu
from lab.bench import survey
from lab.bench.conformance import Outcome, plan_cases, run_conformance
from lab.bench.defaults import default_race, default_sweep
from lab.bench.progress import ProgressBar
from lab.bench.tuning.store import own_file
from lab.bench.validated import run_validated
from lab.errors import InputError
from lab.files import as_path
from lab.kernels.planner import GGML, PATHS, available_paths, path_name, why_unavailable
from lab.quants.types import weight_type
from lab.quants.vectors import read_vectors
from lab.results.compare import labels_in_order, speedups_frame
from lab.results.measurement import drift_notice, told_apart
from lab.results.store import read_measurements
from lab.views.tables import format_frame, with_yes_or_no

_WRONG_RESULT = 1
_SHORT_SWEEP = "32-320:16,127,129,255,257"


def open_notebooks(options: argparse.Namespace) -> None:
    """Serve the notebooks in JupyterLab, on this machine only."""
    from lab.views.jupyter import serve

    if not 0 <= options.port < 2**16:
        raise InputError(f"--port must be from 0 to 65535, not {options.port}")
    serve(as_path(options.dir), options.port, browser=not options.no_browser)


def devices(options: argparse.Namespace) -> None:
    """List the Vulkan devices and the paths that each can run."""
    default = survey.default_facts()
    for facts in map(survey.surveyed, gpu.all_facts()):
        cores = f"{facts.cores} cores, " if facts.cores else ""
        print(f"{facts.index}: {facts.name} ({facts.kind}{', default' * (facts == default)})")
        print(f"   driver {facts.driver}, Vulkan {facts.api_version}")
        print(f"   {cores}{facts.memory_bytes / 2**30:.1f} GiB, subgroups of {facts.subgroup_size}")
        print(f"   paths: {', '.join(available_paths(facts)) or 'none'}")
        for path in PATHS:
            if reason := why_unavailable(path, facts):
                print(f"   no {path}: {reason}")


def check(options: argparse.Namespace) -> int:
    """Check every path and type against a float64 reference."""
    types = list(dict.fromkeys(weight_type(name).name for name in options.type.split(",")))
    paths = list(dict.fromkeys(map(path_name, options.path.split(",")))) if options.path is not None else api.paths()
    if GGML in paths:
        raise InputError("check is for the lab's own paths; `run --path ggml` checks ggml wherever it times it")
    vectors = read_vectors(as_path(options.vectors), types) if options.vectors else None
    facts, messages = survey.default_facts(), list[str]()
    cases = plan_cases(types, paths or ["auto"], facts)
    with contextlib.closing(ProgressBar()) as progress:
        if options.validate:
            validated = run_validated(cases, progress, vectors)
            outcomes, messages = validated.outcomes, validated.messages
            say(f"The validation layer is active: it caught each planted fault ({', '.join(validated.caught)})")
        else:
            outcomes = run_conformance(cases, progress, vectors)
    print(format_frame(_summary(outcomes), options.format))
    wrong = [
        f"{o.plan.path} {o.plan.problem} {o.variant.label}: {o.judgement.error}" for o in outcomes if o.judgement.error
    ]
    for line in wrong + messages:
        say(line)
    heard = f", {len(messages)} validation messages" * options.validate
    say(f"{len(outcomes)} cases on {facts.name} ({facts.driver}): {len(wrong)} wrong{heard}")
    return _WRONG_RESULT if wrong or messages else 0


def _summary(outcomes: Sequence[Outcome]) -> pd.DataFrame:
    frame = pd.DataFrame(
        (o.plan.path, o.plan.problem.type, o.plan.accumulate, bool(o.judgement.error), o.judgement.nmse)
        for o in outcomes
    ).set_axis(["path", "type", "accumulate", "wrong", "nmse"], axis="columns")
    groups = frame.astype({"nmse": float}).groupby(["path", "type", "accumulate"], sort=False, as_index=False)
    return groups.agg(cases=("wrong", "size"), wrong=("wrong", "sum"), nmse=("nmse", "max"))


def ceilings(options: argparse.Namespace) -> None:
    """Measure the device's rates of arithmetic and of reading memory."""
    measured = api.ceilings()
    print(f"measured on {measured.device}")
    if measured.matrix_tflops:
        print(f"matrices  {measured.matrix_tflops:.4g} TFLOPS (f16, with f32 sums)")
    print(f"scalars   {measured.scalar_tflops:.4g} TFLOPS (f32)")
    print(f"memory    {measured.memory_gbps:.4g} GB/s (reading)")


def tune(options: argparse.Namespace) -> int:
    """Search for the fastest kernel for each shape, and store the winners for path auto."""
    given = {name: value for name in ("type", "m", "k", "n") if (value := getattr(options, name)) is not None}
    frame = api.tune(**(default_race() if len(given) < 4 else {}) | given, budget=options.budget, afresh=options.afresh)
    print(format_frame(frame if options.format == "csv" else with_yes_or_no(frame, "finished"), options.format))
    facts, more = survey.default_facts(), "" if frame["finished"].all() else "; run this again to go on"
    say(f"Tuned {frame['tuned_us'].count()} of {len(frame)} on {facts.name}, into {own_file(facts)}{more}")
    if wrong := frame["wrong"].sum():
        say(f"warning: candidates with wrong results were left out ({wrong}); run `matmul-lab check`")
    return _WRONG_RESULT if wrong else 0


def run(options: argparse.Namespace) -> int:
    """Check and time a sweep."""
    names = ("type", "m", "k", "n", "path", "variant", "accumulate", "cache", "tile", "out", "resume", "overwrite")
    arguments: dict[str, Any] = {name: getattr(options, name) for name in names}
    frame = api.sweep(**arguments, ggml=_builds(options.ggml), tuning=options.tuning).to_frame()
    print(format_frame(frame, options.format))
    return _WRONG_RESULT if frame["error"].notna().any() else 0


def _builds(given: list[str] | None) -> dict[str, str] | list[str] | None:
    """A folder's own name may hold an equals sign."""
    labelled = [text.split("=", 1) for text in given or [] if "=" in text and not as_path(text).is_dir()]
    if not given or not labelled:
        return given
    if len(dict(labelled)) < len(given):
        raise InputError("give each --ggml a label of its own, as in --ggml master=FOLDER --ggml patch=FOLDER")
    return dict(labelled)


def show(options: argparse.Namespace) -> None:
    """Print a results file."""
    measurements = read_measurements(as_path(options.file))
    print(format_frame(api.Results(measurements).to_frame(), options.format))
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
        comparison = api.compare(*map(api.Results, sides))
        frame, unmatched = comparison.to_frame(), len(comparison.unmatched)
    print(format_frame(frame, options.format))
    if unmatched:
        say(f"{unmatched} measurements have no counterpart on the other side, and are left out")
    return _WRONG_RESULT if frame["speedup"].isna().any() else 0


def report(options: argparse.Namespace) -> None:
    """Write one HTML page from results files, or with none, from a short cliff sweep measured now."""
    from lab.views.report import require_report_path, write_report

    out, files = as_path(options.out), list(dict.fromkeys(map(as_path, options.files)))
    require_report_path(out)
    # A name alone keeps the user's folders out of a page that may be shared.
    unique = len({file.name for file in files}) == len(files)
    named = {file.name + f" ({number})" * (not unique): read_measurements(file) for number, file in enumerate(files, 1)}
    if not named:
        named["A short cliff sweep"] = api.sweep(**default_sweep(_SHORT_SWEEP))._measurements
    write_report(out, named)
    say(f"Wrote {out}")


def say(message: str) -> None:
    print(" ".join(message.splitlines()), file=sys.stderr)
