"""Arguments in, text out. Data goes to standard output; progress and messages to standard error."""

import argparse
import contextlib
import io
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import pandas as pd

from lab import api, gpu
from lab.bench.conformance import Outcome, plan_cases, run_conformance
from lab.bench.defaults import default_sweep
from lab.bench.progress import ProgressBar
from lab.bench.validated import run_validated
from lab.errors import InputError, LabError, LabWarning
from lab.files import as_path
from lab.kernels.planner import PATHS, available_paths, path_name, why_unavailable
from lab.quants.types import TYPES, weight_type
from lab.quants.vectors import read_vectors
from lab.results.compare import labels_in_order, speedups_frame
from lab.results.measurement import drift_notice, told_apart
from lab.results.store import read_measurements
from lab.version import __version__
from lab.views.tables import FORMATS, format_frame

_WRONG_RESULT, _REFUSED, _INTERRUPTED = 1, 2, 130
_SHORT_SWEEP = "32-320:16,127,129,255,257"


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console that lacks "×" must not cost a sweep's output
    with warnings.catch_warnings():
        warnings.simplefilter("always", LabWarning)
        warnings.showwarning = lambda message, *rest, **more: _say(f"warning: {message}")
        try:
            options = _parser().parse_args(arguments)
            status: int = options.command(options) or 0
            sys.stdout.flush()
            return status
        except LabError as error:
            _say(f"error: {error}")
            return _REFUSED
        except KeyboardInterrupt:
            _say("interrupted; a sweep with --out keeps its finished points, and goes on with --resume")
            return _INTERRUPTED
        except BrokenPipeError:  # the reader, such as `head`, has all that it wants
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="matmul-lab", description="Vulkan matrix multiplication on ggml's quantised weights.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, function: Callable[[argparse.Namespace], int | None], table: bool = False) -> Any:
        # An abbreviated flag would stop working on the day that another flag starts the same way.
        added = commands.add_parser(name, help=function.__doc__, description=function.__doc__, allow_abbrev=False)
        added.set_defaults(command=function)
        if table:
            added.add_argument("--format", choices=FORMATS, default="table")
        return added.add_argument

    add = command("open", _open)
    add("--dir", default="matmul-lab-notebooks", help="where your copies of the notebooks live (%(default)s)")
    add("--port", type=int, default=8888, help="the first port to try (%(default)s)")
    add("--no-browser", action="store_true", help="only print the address")

    command("devices", _devices)

    add = command("check", _check, table=True)
    add("--type", default=",".join(TYPES), help="types, with commas (all)")
    add("--path", help="paths, with commas (all that the device has)")
    add("--validate", action="store_true", help="run under the Vulkan validation layer, and prove that it is active")
    add("--vectors", metavar="GGUF", help="take weights and their expected values from this file")

    add = command("run", _run, table=True)
    add("--type", required=True, help=f"with commas, from: {', '.join(TYPES)}")
    add("--m", required=True, help="rows of A")
    add("--k", required=True, help="the length of a row; a multiple of the type's block")
    add("--n", required=True, help="tokens. Like m and k it takes lists and ranges: 1-16,32-256:32,257")
    add("--path", default="auto", help=f"with commas, from: auto, {', '.join(PATHS)} (%(default)s)")
    add("--variant", help="with commas: before, after, or steps such as before+pad_n and after-narrow_tiles")
    add("--accumulate", default="f32", help="with commas, from: f32, f16 (%(default)s)")
    add("--cache", default="warm", help="with commas, from: warm, cold (%(default)s)")
    add("--tile", help="with commas, such as 128x128x64 (the planner's choice)")
    add("--out", metavar="FILE", help="a results file, written as each point finishes")
    add("--resume", action="store_true", help="go on with that file")
    add("--overwrite", action="store_true", help="replace that file")

    command("show", _show, table=True)("file", metavar="FILE")

    add = command("compare", _compare, table=True)
    add("before", metavar="BEFORE")
    add("after", metavar="AFTER", nargs="?")

    add = command("report", _report)
    add("files", metavar="FILE", nargs="*")
    add("--out", default="report.html", help="(%(default)s)")
    return parser


def _open(options: argparse.Namespace) -> None:
    """Serve the notebooks in JupyterLab, on this machine only."""
    from lab.views.jupyter import serve

    if not 0 <= options.port < 2**16:
        raise InputError(f"--port must be from 0 to 65535, not {options.port}")
    serve(as_path(options.dir), options.port, browser=not options.no_browser)


def _devices(options: argparse.Namespace) -> None:
    """List the Vulkan devices and the paths that each can run."""
    default = gpu.default_facts()
    for facts in gpu.all_facts():
        cores = f"{facts.cores} cores, " if facts.cores else ""
        print(f"{facts.index}: {facts.name} ({facts.kind}{', default' * (facts == default)})")
        print(f"   driver {facts.driver}, Vulkan {facts.api_version}")
        print(f"   {cores}{facts.memory_bytes / 2**30:.1f} GiB, subgroups of {facts.subgroup_size}")
        print(f"   paths: {', '.join(available_paths(facts)) or 'none'}")
        for path in PATHS:
            if reason := why_unavailable(path, facts):
                print(f"   no {path}: {reason}")


def _check(options: argparse.Namespace) -> int:
    """Check every path and type against a float64 reference."""
    types = list(dict.fromkeys(weight_type(name).name for name in options.type.split(",")))
    paths = list(dict.fromkeys(map(path_name, options.path.split(",")))) if options.path is not None else api.paths()
    vectors = read_vectors(as_path(options.vectors), types) if options.vectors else None
    facts, messages = gpu.default_facts(), list[str]()
    cases = plan_cases(types, paths or ["auto"], facts)
    with contextlib.closing(ProgressBar()) as progress:
        if options.validate:
            validated = run_validated(cases, progress, vectors)
            outcomes, messages = validated.outcomes, validated.messages
            _say(f"The validation layer is active: it caught each planted fault ({', '.join(validated.caught)})")
        else:
            outcomes = run_conformance(cases, progress, vectors)
    print(format_frame(_summary(outcomes), options.format))
    wrong = [
        f"{o.plan.path} {o.plan.problem} {o.variant.label}: {o.judgement.error}" for o in outcomes if o.judgement.error
    ]
    for line in wrong + messages:
        _say(line)
    heard = f", {len(messages)} validation messages" * options.validate
    _say(f"{len(outcomes)} cases on {facts.name} ({facts.driver}): {len(wrong)} wrong{heard}")
    return _WRONG_RESULT if wrong or messages else 0


def _summary(outcomes: Sequence[Outcome]) -> pd.DataFrame:
    frame = pd.DataFrame(
        (o.plan.path, o.plan.problem.type, o.plan.accumulate, bool(o.judgement.error), o.judgement.nmse)
        for o in outcomes
    ).set_axis(["path", "type", "accumulate", "wrong", "nmse"], axis="columns")
    groups = frame.astype({"nmse": float}).groupby(["path", "type", "accumulate"], sort=False, as_index=False)
    return groups.agg(cases=("wrong", "size"), wrong=("wrong", "sum"), nmse=("nmse", "max"))


def _run(options: argparse.Namespace) -> int:
    """Check and time a sweep."""
    names = ("type", "m", "k", "n", "path", "variant", "accumulate", "cache", "tile", "out", "resume", "overwrite")
    arguments: dict[str, Any] = {name: getattr(options, name) for name in names}
    frame = api.sweep(**arguments).to_frame()
    print(format_frame(frame, options.format))
    return _WRONG_RESULT if frame["error"].notna().any() else 0


def _show(options: argparse.Namespace) -> None:
    """Print a results file."""
    measurements = read_measurements(as_path(options.file))
    print(format_frame(api.Results(measurements).to_frame(), options.format))
    if notice := drift_notice(measurements):
        _say(f"warning: {notice}")


def _compare(options: argparse.Namespace) -> int:
    """Compare two results files, or each label of one with its first."""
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
        _say(f"{unmatched} measurements have no counterpart on the other side, and are left out")
    return _WRONG_RESULT if frame["speedup"].isna().any() else 0


def _report(options: argparse.Namespace) -> None:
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
    _say(f"Wrote {out}")


def _say(message: str) -> None:
    print(" ".join(message.splitlines()), file=sys.stderr)
