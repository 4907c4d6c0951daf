"""The commands that use the device."""

from typing import Annotated, Any

import typer

import lab
from lab.api.measuring import ask_for_layouts
from lab.api.session import all_sessions, default_session
from lab.cli import flags
from lab.cli.flags import Format, flag, given
from lab.cli.output import (
    UNSETTLED,
    WRONG_RESULT,
    device_lines,
    emit,
    print_frame,
    print_measured,
    require_report,
    say,
    write_report,
)
from lab.cli.reading import read_files
from lab.errors import InputError
from lab.files import as_path
from lab.kernels.planner import available_paths
from lab.plurals import counted, listed
from lab.quants.models import MICRO_BATCH, load_model, presets
from lab.quants.types import weight_type
from lab.run.ggml.builds import default_source
from lab.spec import AUTO, COLUMNS, GGML
from lab.store.fits import fit_file
from lab.store.tuning import own_file
from lab.text import printable
from lab.tools.defaults import PROMPTS, default_race
from lab.tools.fit.fitting import BUDGET_S
from lab.tools.lending import write_request
from lab.tools.requests import make_request
from lab.tools.values import parse_sizes


def open(
    dir: Annotated[str, flag("where your copies of the notebooks live")] = "matmul-lab-notebooks",
    port: Annotated[int, flag("the first port to try")] = 8888,
    no_browser: Annotated[bool, flag("only print the address", None, "--no-browser")] = False,
) -> None:
    """Serve the notebooks in JupyterLab, on this machine only."""
    from lab.views.jupyter import serve

    if not 0 <= port < 2**16:
        raise InputError(f"--port must be from 0 to 65535, not {port}")
    serve(as_path(dir), port, browser=not no_browser)


def devices() -> None:
    """List the Vulkan devices and the paths that each can run."""
    default = default_session()
    for session in all_sessions():
        emit("\n".join(device_lines(session.facts, default=session is default)))
        if available_paths(session.facts):
            with session.turn() as device:
                fault = device.clock.fault
            emit(f"   clock: the host's, since {fault}" if fault else "   clock: its own, which agrees with the host's")


def ceilings() -> None:
    """Measure the device's rates of arithmetic and of reading memory."""
    measured = lab.ceilings()
    emit(f"measured on {measured.device}")
    if measured.matrix_tflops:
        emit(f"matrices  {measured.matrix_tflops:.4g} TFLOPS (f16, with f32 sums)")
    emit(f"scalars   {measured.scalar_tflops:.4g} TFLOPS (f32)")
    emit(f"memory    {measured.memory_gbps:.4g} GB/s (reading)")


def tune(
    type: flags.Types = None,
    m: flags.M = None,
    k: flags.K = None,
    n: flags.N = None,
    experts: flags.Experts = None,
    routing: flags.Routing = None,
    b_rows: flags.BRows = None,
    heads: flags.Heads = None,
    accumulate: flags.Sums = "f32",
    activations: flags.Activations = None,
    budget: Annotated[float, flag("run it again to go on", "SECONDS")] = 60,
    afresh: Annotated[bool, flag("try again what earlier runs have tried", None, "--afresh")] = False,
    on: flags.On = None,
    share: flags.Share = False,
    format: Format = "table",
) -> int:
    """Search for the fastest kernel for each shape, and store the winners for path auto.

    What is left out of the shape is as in the notebooks.
    """
    from lab.views.tables import with_yes_or_no

    shape = given(type=type, m=m, k=k, n=n)
    usual = _usual_beside(shape, elsewhere=on is not None)
    stack = given(experts=experts, routing=routing, b_rows=b_rows, heads=heads)
    frame = lab.tune(
        **usual | shape,
        **stack,
        accumulate=accumulate,
        activations=activations,
        budget=budget,
        afresh=afresh,
        on=on,
        share=share,
    )
    print_frame(frame if format == "csv" else with_yes_or_no(frame, "finished"), format)
    if on is None:
        where = f"{default_session().facts.name}, into {own_file(default_session().facts)}"
    else:
        where = f"{listed(list(frame['device'].unique()))}, into the workers' own files"
    more = "" if frame["finished"].all() else "; run this again to go on"
    say(f"Tuned {frame['tuned_us'].count()} of {len(frame)} on {where}{more}")
    return _status_after(frame["wrong"].sum()) or (UNSETTLED if frame.attrs.get("undone") else 0)


def _usual_beside(shape: dict[str, Any], elsewhere: bool) -> dict[str, Any]:
    """Gives what is left out. This machine's device says nothing of what suits another."""
    if len(shape) == len(COLUMNS):
        return {}
    usual = default_race(None if elsewhere else default_session())
    return {name: value for name, value in usual.items() if name not in shape}


def fit(
    type: Annotated[str | None, flag("those that you run, with commas (six common ones)")] = None,
    budget: Annotated[float, flag("for timing; fitting takes a little more", "SECONDS")] = BUDGET_S,
    format: Format = "table",
) -> int:
    """Fit the cost model to this device, so that path auto chooses well on shapes that are not tuned."""
    from lab.views.tables import with_yes_or_no

    frame, facts = lab.fit(type=type, budget=budget), default_session().facts
    print_frame(frame if format == "csv" else with_yes_or_no(frame, "stored"), format)
    if frame["stored"].all():
        say(f"Fitted to {counted(frame['timings'].sum(), 'timing')} on {facts.name}, into {fit_file(facts)}")
    else:
        say("The fit chose no better on the shapes that were held out, so the rates stay as they were")
    return _status_after(frame["wrong"].sum())


def _status_after(wrong_candidates: int) -> int:
    if wrong_candidates:
        say(f"warning: candidates with wrong results were left out ({wrong_candidates}); run `matmul-lab check`")
    return WRONG_RESULT if wrong_candidates else 0


def run(
    type: flags.Types = None,
    m: flags.M = None,
    k: flags.K = None,
    n: flags.N = None,
    experts: flags.Experts = None,
    routing: flags.Routing = None,
    b_rows: flags.BRows = None,
    heads: flags.Heads = None,
    gguf: Annotated[str | None, flag("take A from this file, in place of --type, --m and --k", "FILE")] = None,
    tensor: Annotated[str | None, flag("the tensor in it, such as blk.0.ffn_up.weight", "NAME")] = None,
    refine: Annotated[bool, flag("go on to halve the gap around each cliff", None, "--refine")] = False,
    path: flags.Paths = AUTO,
    ggml: flags.Builds = None,
    kernels: flags.Kernels = None,
    backend: flags.Backends = None,
    env: flags.Env = None,
    prec: flags.Prec = None,
    b_type: flags.BTypes = None,
    fused: flags.Fused = None,
    cache: flags.Caches = "warm",
    variant: flags.Variants = None,
    accumulate: flags.Sums = "f32",
    activations: flags.Activations = None,
    tile: flags.Tiles = None,
    splits: flags.Splits = None,
    along: Annotated[str | None, flag("the axis to refine: n, m or k (the one that varies)", "AXIS")] = None,
    build_times: flags.BuildTimes = False,
    no_tuning: Annotated[bool, flag("ignore the tuned winners", None, "--no-tuning")] = False,
    report: flags.Report = None,
    out: flags.Out = None,
    resume: flags.Resume = False,
    overwrite: flags.Overwrite = False,
    on: flags.On = None,
    share: flags.Share = False,
    save_request: Annotated[str | None, flag("measure nothing, and save the sweep for `lend`", "FILE")] = None,
    format: Format = "table",
) -> int:
    """Check and time a sweep.

    A type, m or k that is left out is as in the notebooks.
    """
    if (gguf is None) != (tensor is None):
        raise InputError("--gguf and --tensor go together: the file, and the name of the tensor in it")
    shape = given(type=type, m=m, k=k, n=n)
    if n is None:
        raise InputError("run needs --n; see matmul-lab run --help")
    out, picture = flags.results_and_picture(out)
    for page in (report, picture):
        require_report(page)
    if gguf is not None and tensor is not None:
        shape["weights"] = lab.Weights.from_gguf(gguf, tensor)
    elif usual := _usual_beside(shape, elsewhere=on is not None or save_request is not None):
        say(f"Taking {' '.join(f'--{name} {value}' for name, value in usual.items())}")
        shape |= usual
    ways = given(
        path=path,
        ggml=flags.builds_named(ggml, kernels),
        backend=backend,
        variant=variant,
        accumulate=accumulate,
        tile=tile,
    )
    ways |= {
        "activations": activations,
        "cache": cache,
        "tuning": not no_tuning,
        "refine": refine,
        "splits": splits,
        "along": along,
        "build_times": build_times,
    }
    ways |= given(experts=experts, routing=routing, b_rows=b_rows, heads=heads)
    ways |= given(env=env, prec=prec, b_type=b_type, fused=fused)
    if save_request is not None:
        if unused := given(out=out, report=report, on=on, resume=resume or None, share=share or None):
            raise InputError(f"--save-request measures nothing; leave out --{next(iter(unused))}")
        request = make_request(**shape, **ways, ask_ggml=ask_for_layouts)
        write_request(as_path(save_request), request)
        say(f"Saved a request for {counted(len(request), 'measurement')}; others run it with matmul-lab lend FILE")
        return 0
    results = lab.sweep(**shape, **ways, out=out, resume=resume, overwrite=overwrite, on=on, share=share)
    return print_measured(results, format, report, picture)


def replay(
    files: flags.Files = None,
    type: flags.Types = None,
    m: flags.M = None,
    k: flags.K = None,
    n: flags.N = None,
    path: flags.Paths = AUTO,
    ggml: flags.Builds = None,
    kernels: flags.Kernels = None,
    backend: flags.Backends = None,
    env: flags.Env = None,
    prec: flags.Prec = None,
    cache: flags.Caches = "warm",
    activations: flags.Activations = None,
    out: flags.Out = None,
    resume: flags.Resume = False,
    overwrite: flags.Overwrite = False,
    format: Format = "table",
) -> int:
    """Check and time a log's matmuls on this device, or those of them that the flags name."""
    wanted: dict[str, Any] = {name: parse_sizes(name, text) for name, text in given(m=m, n=n, k=k).items()}
    if type is not None:
        wanted["type"] = [weight_type(name).name for name in type.split(",")]
    out, picture = flags.results_and_picture(out)
    require_report(picture)
    ways = given(
        path=path,
        ggml=flags.builds_named(ggml, kernels),
        backend=backend,
        cache=cache,
        out=out,
        resume=resume,
        overwrite=overwrite,
    )
    ways |= given(activations=activations, env=env, prec=prec)
    return print_measured(lab.replay(read_files(files).select(**wanted), **ways), format, picture)


def _ggml_joins_unasked(model: str, shrink: int) -> bool:
    """Its largest cliffs lie in its experts, so a build that is at hand takes part.

    A shrunk model's matrices can be too small for it, and a whole one's too large for it on a software device.
    """
    at_hand = shrink == 1 and default_source() and load_model(model).has_experts
    return bool(at_hand) and not default_session().facts.software


def model(
    model: Annotated[str, typer.Argument(help=f"a GGUF file, or one of {', '.join(presets())}")],
    n: Annotated[str | None, flag(f"prompt lengths, or published for the 50 of llama.cpp's tables ({PROMPTS})")] = None,
    variant: flags.Variants = "before,after,none",
    path: Annotated[
        str | None, flag("with commas (auto; and ggml with --ggml, or for experts if a build is at hand)")
    ] = None,
    ggml: flags.Builds = None,
    kernels: flags.Kernels = None,
    backend: flags.Backends = None,
    activations: flags.Activations = None,
    routing: Annotated[str | None, flag("of tokens to experts: uniform or skewed (uniform)")] = None,
    cache: Annotated[str, flag("warm or cold")] = "cold",
    micro_batch: Annotated[int, flag("as in llama-bench", "TOKENS")] = MICRO_BATCH,
    shrink: Annotated[int, flag("divide every m and k, for a slow device", "TIMES")] = 1,
    by_tensor: Annotated[bool, flag("print each tensor's share", None, "--by-tensor")] = False,
    results: Annotated[str | None, flag("add up this file from an earlier --out, and measure nothing", "FILE")] = None,
    report: flags.Report = None,
    out: flags.Out = None,
    resume: flags.Resume = False,
    overwrite: flags.Overwrite = False,
    format: Format = "table",
) -> int:
    """Time the matmuls of a model's prompts: a preset, or your own GGUF file."""
    from lab.views.provenance import provenance

    out, picture = flags.results_and_picture(out)
    for page in (report, picture):
        require_report(page)
    out = None if picture and results else out
    if path is None:
        races = ggml or backend or (results is None and _ggml_joins_unasked(model, shrink))
        path = f"{GGML},{AUTO}" if races else AUTO
    ways = given(n=n, variant=variant, path=path, cache=cache, micro_batch=micro_batch, shrink=shrink, out=out)
    ways |= given(routing=routing, ggml=flags.builds_named(ggml, kernels), backend=backend, activations=activations)
    earlier = None if results is None else lab.read(results)
    times = lab.model(model, **ways, resume=resume, overwrite=overwrite, results=earlier)
    frame = times.by_tensor() if by_tensor else times.to_frame()
    if format == "table":
        emit(printable(f"{frame['model'][0]} on {' and '.join(frame['device'].unique())}, {frame['counts'][0]}"))
        frame = frame.drop(columns=["model", "device", "counts"])
    print_frame(frame, format)
    if format == "markdown":
        emit(f"\n{provenance(times.results._records, [times._command])}")
    for note in times.notes:
        say(note)
    for page in (report, picture):
        write_report(page, times)
    return WRONG_RESULT if times.results.to_frame()["error"].notna().any() else 0
