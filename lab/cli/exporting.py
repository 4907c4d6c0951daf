"""The commands that take the lab's kernels into other programs."""

from typing import Annotated

import typer

import lab
from lab.cli import flags
from lab.cli.flags import Format, flag, given
from lab.cli.output import emit, print_frame, say
from lab.errors import InputError
from lab.quants.models import MICRO_BATCH, presets
from lab.spec import AUTO


def export(
    model: Annotated[str | None, typer.Argument(help=f"a GGUF file, or one of {', '.join(presets())}")] = None,
    out: Annotated[str | None, flag("where the bundle goes", "FOLDER")] = None,
    type: flags.Types = None,
    m: flags.M = None,
    k: flags.K = None,
    experts: flags.Experts = None,
    b_rows: flags.BRows = None,
    max_n: Annotated[
        int, flag("every n up to this is covered; llama.cpp's -ub is its largest", "TOKENS")
    ] = MICRO_BATCH,
    path: Annotated[str, flag("one of the lab's own")] = AUTO,
    activations: Annotated[str | None, flag("what B is rounded to: f16 or q8_1 (the path's usual one)")] = None,
    against: Annotated[str | None, flag("leave out what this build of ggml does more quickly", "FOLDER")] = None,
    overwrite: Annotated[bool, flag("replace a bundle in that folder", None, "--overwrite")] = False,
    format: Format = "table",
) -> None:
    """Write this device's kernels as a bundle for the runner: for a model, or for --type, --m and --k."""
    shape = given(type=type, m=m, k=k, experts=experts, b_rows=b_rows)
    if out is None or (model is None) == (not shape):
        raise InputError("export needs --out FOLDER, and either a MODEL or else --type, --m and --k")
    ways = given(max_n=max_n, path=path, activations=activations, against=against, overwrite=overwrite)
    bundle = lab.export(shape if model is None else model, out, **ways)
    if format == "table":
        emit(str(bundle))
    else:
        print_frame(bundle.to_frame(), format)
    say(f"Wrote {out}. To run it in llama.cpp: matmul-lab build TREE --kernels {out} --out FOLDER")


def build(
    tree: Annotated[str, typer.Argument(help="a tree of llama.cpp, or TREE@REF")],
    kernels: Annotated[str | None, flag("a folder that export wrote", "BUNDLE")] = None,
    programs: Annotated[
        str | None, flag("CMake targets, with commas (llama-server, llama-cli and llama-bench)")
    ] = None,
    out: Annotated[str | None, flag("copy the build to this new folder, out of the lab's cache", "FOLDER")] = None,
) -> None:
    """Build llama.cpp's programs with Vulkan, and print their folder. With --kernels, they use a bundle."""
    from lab.run.checkouts.checkout import as_checkout

    checkout = as_checkout(tree)
    checkout = checkout if kernels is None else checkout.with_kernels(kernels)
    emit(str(checkout.build(programs=checkout._usual_programs if programs is None else programs, out=out)))
