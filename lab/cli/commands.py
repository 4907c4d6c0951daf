"""The commands that use the device. A docstring here is that command's help."""

import argparse
from typing import Any

import lab
from lab import gpu
from lab.bench import survey
from lab.bench.defaults import default_race
from lab.bench.request import parse_sizes
from lab.bench.tuning.store import own_file
from lab.cli.output import WRONG_RESULT, device_lines, say
from lab.cli.reading import read_files
from lab.errors import InputError
from lab.files import as_path
from lab.quants.types import weight_type
from lab.views.tables import format_frame, with_yes_or_no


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
        print("\n".join(device_lines(facts, default=facts == default)))


def ceilings(options: argparse.Namespace) -> None:
    """Measure the device's rates of arithmetic and of reading memory."""
    measured = lab.ceilings()
    print(f"measured on {measured.device}")
    if measured.matrix_tflops:
        print(f"matrices  {measured.matrix_tflops:.4g} TFLOPS (f16, with f32 sums)")
    print(f"scalars   {measured.scalar_tflops:.4g} TFLOPS (f32)")
    print(f"memory    {measured.memory_gbps:.4g} GB/s (reading)")


def tune(options: argparse.Namespace) -> int:
    """Search for the fastest kernel for each shape, and store the winners for path auto."""
    given = {name: value for name in ("type", "m", "k", "n") if (value := getattr(options, name)) is not None}
    frame = lab.tune(**(default_race() if len(given) < 4 else {}) | given, budget=options.budget, afresh=options.afresh)
    print(format_frame(frame if options.format == "csv" else with_yes_or_no(frame, "finished"), options.format))
    facts, more = survey.default_facts(), "" if frame["finished"].all() else "; run this again to go on"
    say(f"Tuned {frame['tuned_us'].count()} of {len(frame)} on {facts.name}, into {own_file(facts)}{more}")
    if wrong := frame["wrong"].sum():
        say(f"warning: candidates with wrong results were left out ({wrong}); run `matmul-lab check`")
    return WRONG_RESULT if wrong else 0


def run(options: argparse.Namespace) -> int:
    """Check and time a sweep."""
    names = ("type", "m", "k", "n", "path", "variant", "accumulate", "cache", "tile", "out", "resume", "overwrite")
    arguments: dict[str, Any] = {name: getattr(options, name) for name in (*names, "tuning", "refine")}
    if (options.gguf is None) != (options.tensor is None):
        raise InputError("--gguf and --tensor go together: the file, and the name of the tensor in it")
    needed = ("type", "m", "k", "n") if options.gguf is None else ("n",)
    if missing := [f"--{name}" for name in needed if arguments[name] is None]:
        raise InputError(f"run needs {', '.join(missing)}; see matmul-lab run --help")
    weights = None if options.gguf is None else lab.Weights.from_gguf(options.gguf, options.tensor)
    return _print_measured(lab.sweep(**arguments, ggml=_builds(options.ggml), weights=weights), options.format)


def replay(options: argparse.Namespace) -> int:
    """Check and time a log's plain matmuls on this device, with the lab's kernels or ggml's."""
    wanted: dict[str, Any] = {
        name: parse_sizes(name, text) for name in "mnk" if (text := getattr(options, name)) is not None
    }
    if options.type is not None:
        wanted["type"] = [weight_type(name).name for name in options.type.split(",")]
    ways = {name: getattr(options, name) for name in ("path", "cache", "out", "resume", "overwrite")}
    log = read_files(options.files).select(**wanted)
    return _print_measured(lab.replay(log, **ways, ggml=_builds(options.ggml)), options.format)


def _print_measured(results: lab.Results, format: str) -> int:
    """Returns the exit status."""
    frame = results.to_frame()
    print(format_frame(frame, format))
    return WRONG_RESULT if frame["error"].notna().any() else 0


def _builds(given: list[str] | None) -> dict[str, str] | list[str] | None:
    """A folder's own name may hold an equals sign."""
    labelled = [text.split("=", 1) for text in given or [] if "=" in text and not as_path(text).is_dir()]
    if not given or not labelled:
        return given
    if len(dict(labelled)) < len(given):
        raise InputError("give each --ggml a label of its own, as in --ggml master=FOLDER --ggml patch=FOLDER")
    return dict(labelled)


def model(options: argparse.Namespace) -> int:
    """Time the matmuls of a model's prompts: a preset, or your own GGUF file."""
    names = ("n", "variant", "path", "cache", "micro_batch", "shrink", "out", "resume", "overwrite")
    given = {name: value for name in names if (value := getattr(options, name)) is not None}
    if options.report is not None:
        from lab.views.reports.page import require_report_path

        require_report_path(as_path(options.report))
    times = lab.model(options.model, **given, results=None if options.results is None else lab.read(options.results))
    frame = times.by_tensor() if options.by_tensor else times.to_frame()
    if options.format == "table":
        print(f"{frame['model'][0]} on {frame['device'][0]}, {frame['counts'][0]}")
        frame = frame.drop(columns=["model", "device", "counts"])
    print(format_frame(frame, options.format))
    if options.report is not None:
        say(f"Wrote {lab.report(times, out=options.report)}")
    return WRONG_RESULT if times.results.to_frame()["error"].notna().any() else 0
