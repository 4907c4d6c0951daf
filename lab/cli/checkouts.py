"""The commands that work on a tree of llama.cpp or ggml."""

import contextlib
from typing import Annotated

import typer

import lab
from lab.cli import flags
from lab.cli.flags import Format, flag, given
from lab.cli.output import (
    UNSETTLED,
    WRONG_RESULT,
    gate_status,
    print_frame,
    print_verdicts,
    require_out,
    require_report,
    say,
    visible_progress,
)
from lab.errors import InputError
from lab.plurals import counted
from lab.quants.models import presets
from lab.spec.estimates import INCONCLUSIVE

_Out = Annotated[str | None, flag("a results file", "FILE")]


def review(
    folder: Annotated[str, typer.Argument(help="the tree, or TREE@REF")] = ".",
    base: Annotated[str | None, flag("the branch that it goes into (master or main)", "REF")] = None,
    fail_below: Annotated[
        float | None, flag("exit with 1 if a case is below this, and 3 if in doubt", "SPEEDUP")
    ] = None,
    type: flags.Types = None,
    m: flags.M = None,
    k: flags.K = None,
    n: flags.N = None,
    experts: flags.Experts = None,
    b_type: flags.BTypes = None,
    fused: flags.Fused = None,
    env: flags.OneEnv = None,
    prec: flags.Prec = None,
    report: flags.Report = None,
    out: _Out = None,
    overwrite: flags.Overwrite = False,
    on: flags.On = None,
    share: flags.Share = False,
    format: Format = "markdown",
) -> int:
    """Race a tree of llama.cpp against its merge base, and print the table for a pull request.

    What is left out of the cases is the standard set, with the types that the change names.
    """
    from lab.analysis.gate import Gate

    require_report(report)
    require_out(out, overwrite)
    case = given(type=type, m=m, k=k, n=n, experts=experts, b_type=b_type, fused=fused, env=env, prec=prec)
    reviewed = lab.review(folder, base=base, fail_below=fail_below, on=on, share=share, **case)
    print_verdicts(reviewed, format, report)
    if out is not None and len(reviewed.results):
        reviewed.results.save(out, overwrite=overwrite)
    status = gate_status(Gate(fail_below, strict=fail_below is not None).findings(reviewed._review))
    if any(device.broken for device in reviewed._found):
        return WRONG_RESULT
    return status or (UNSETTLED if reviewed._undone else 0)


def bisect(
    good: str,
    bad: str,
    folder: Annotated[str, flag("the tree", "FOLDER", "--in")] = ".",
    type: Annotated[str | None, flag("of the weights (q4_K)")] = None,
    m: Annotated[str | None, flag("rows of A (4096, or fewer on a software device)")] = None,
    k: Annotated[str | None, flag("the length of a row (14336, likewise)")] = None,
    n: Annotated[str | None, flag("tokens (512, likewise)")] = None,
    experts: flags.Experts = None,
    b_type: flags.BTypes = None,
    fused: flags.Fused = None,
    env: flags.OneEnv = None,
    prec: flags.Prec = None,
    afresh: Annotated[bool, flag("forget an interrupted bisection of this case", None, "--afresh")] = False,
    report: flags.Report = None,
    format: Format = "table",
) -> int:
    """Find the commit of llama.cpp that made one case slower or wrong. Run it again to go on after an interrupt."""
    require_report(report)
    case = given(type=type, m=m, k=k, n=n, experts=experts, b_type=b_type, fused=fused, env=env, prec=prec)
    found = lab.bisect(folder, good, bad, afresh=afresh, **case)
    print_verdicts(found, format, report)
    return 0 if found.commit else UNSETTLED


def bench(
    model: Annotated[str, typer.Argument(help=f"a GGUF file, or with random weights one of {', '.join(presets())}")],
    ggml: Annotated[list[str] | None, flag("twice: TREE@REF, TREE@, or a build's folder", "[LABEL=]FOLDER")] = None,
    kernels: flags.Kernels = None,
    n: Annotated[str, flag("prompt lengths, or 0 for none")] = "512",
    generate: Annotated[int, flag("tokens, or 0 for none")] = 128,
    layers: Annotated[int | None, flag("of a preset, for a shorter run (all)")] = None,
    budget: Annotated[float, flag("for the turns, after which it stops though unsure", "SECONDS")] = 300,
    no_matmuls: Annotated[bool, flag("neither check nor race the model's matmuls", None, "--no-matmuls")] = False,
    env: flags.OneEnv = None,
    arguments: Annotated[str, flag('more for llama-bench, as in --arguments="-fa 1"', "WORDS")] = "",
    report: flags.Report = None,
    out: _Out = None,
    overwrite: flags.Overwrite = False,
    format: Format = "table",
) -> int:
    """Run llama-bench of two builds in turns until the verdict is sure, beside what their kernels predict."""
    if not (builds := flags.builds_named(ggml, kernels)):
        raise InputError("bench needs two builds, as in --ggml master=llama.cpp@master --ggml mine=llama.cpp@")
    require_report(report)
    require_out(out, overwrite)
    ways = given(n=n, generate=generate, layers=layers, budget=budget, env=env, arguments=arguments)
    results = lab.bench(model, ggml=builds, matmuls=not no_matmuls, **ways)
    print_verdicts(results, format, report)
    if out is not None:
        results.results.save(out, overwrite=overwrite)
    return UNSETTLED if (results.to_frame()["verdict"] == INCONCLUSIVE).any() else 0


def builds(
    prune: Annotated[float | None, flag("remove what has not been used for so long; 0 removes all", "DAYS")] = None,
    format: Format = "table",
) -> None:
    """List what the lab has built from trees of llama.cpp, or prune it."""
    import pandas as pd

    from lab.run.checkouts import cache

    if prune is not None:
        if not prune >= 0:
            raise InputError(f"--prune takes a number of days, 0 or more, not {prune:g}")
        with contextlib.closing(visible_progress()) as progress:
            removed = cache.prune(prune, progress)
        say(f"Removed {counted(len(removed), 'folder')}, of {sum(entry.size for entry in removed) / 2**20:,.0f} MiB")
    entries = cache.entries()
    rows = [(e.kind, e.about, -(-e.size // 2**20), f"{e.used:%Y-%m-%d %H:%M}", e.folder.name) for e in entries]
    if rows or format == "csv":
        print_frame(pd.DataFrame(rows, columns=["kind", "of", "MiB", "last used", "folder"]), format)
    say(f"{sum(entry.size for entry in entries) / 2**20:,.0f} MiB in {cache.builds_folder()}")
