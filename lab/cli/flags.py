"""The flags that several commands share."""

import os
from typing import Annotated, Any, Literal

import typer

from lab.errors import InputError
from lab.files import as_path, is_a_picture
from lab.kernels.paths import PATH_NAMES
from lab.quants.types import TYPES
from lab.run.ggml.builds import BACKENDS
from lab.spec import ACCUMULATORS, ACTIVATIONS, AUTO, CACHE_MODES, GGML
from lab.spec.forms import B_TYPES, FUSIONS
from lab.spec.variant import KERNELS, STOCK


def flag(help: str = "", metavar: str | None = "VALUE", *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar)


_SIZES = "a number, or lists and ranges such as 1-16,32-256:32,257"

Format = Annotated[Literal["table", "csv", "markdown"], flag(metavar=None)]
Types = Annotated[str | None, flag(f"with commas, from: {', '.join(TYPES)}")]
M = Annotated[str | None, flag(f"rows of A: {_SIZES}")]
K = Annotated[str | None, flag("the length of a row, likewise; a multiple of the type's block")]
N = Annotated[str | None, flag("tokens, likewise")]
Experts = Annotated[str | None, flag("all and those that a token uses, with commas, such as 128/8", "E/U")]
Routing = Annotated[str | None, flag("of tokens to experts, with commas: uniform, skewed, or n × U ids in a FILE.npy")]
BRows = Annotated[str | None, flag("shared: a token's experts have one row of B. separate: each has its own")]
Heads = Annotated[
    str | None, flag("matrices of A, and of B for each, with commas, such as 8x4; 8x4p permutes A", "HxR")
]
Paths = Annotated[str, flag(f"with commas, from: {', '.join([AUTO, *PATH_NAMES, GGML])}")]
Variants = Annotated[str | None, flag("with commas: before, after, steps such as before+pad_n, ablation, or none")]
Sums = Annotated[str, flag(f"with commas, from: {', '.join(ACCUMULATORS)}")]
Activations = Annotated[
    str | None, flag(f"what B is rounded to, with commas, from: {', '.join(ACTIVATIONS)} (the path's usual one)")
]
Tiles = Annotated[str | None, flag("with commas, such as 128x128x64 (the planner's choice)")]
Splits = Annotated[str | None, flag("parts of K, with commas (the planner's choice)")]
Builds = Annotated[
    list[str] | None,
    flag(
        "a build's folder, conda-forge to fetch one, TREE@REF to build a commit, or TREE@ to build a tree as it "
        "stands; repeat it to race builds",
        "[LABEL=]FOLDER",
    ),
]
Kernels = Annotated[
    str | None, flag("goes into the last --ggml, a tree. If that is the only one, it also races as it is", "BUNDLE")
]
Env = Annotated[str | None, flag("ggml's switches, such as GGML_VK_DISABLE_MMVQ, or none. + joins, and commas part")]
OneEnv = Annotated[str | None, flag("ggml's switches for every side, joined by +, such as GGML_VK_DISABLE_COOPMAT2")]
Prec = Annotated[str | None, flag("ggml's sums, with commas: default, or f32 for GGML_PREC_F32")]
BTypes = Annotated[str | None, flag(f"of B in memory, for ggml, with commas, from: {', '.join(B_TYPES)}")]
Fused = Annotated[str | None, flag(f"what follows the matmul, for ggml, with commas, from: {', '.join(FUSIONS)}")]
Backends = Annotated[str | None, flag(f"of that build, with commas, from: {', '.join(BACKENDS)} (vulkan)")]
Caches = Annotated[str, flag(f"with commas, from: {', '.join(CACHE_MODES)}")]
Out = Annotated[
    str | None,
    flag("a results file, written as each point finishes; NAME.png or NAME.svg gives a picture and NAME.jsonl", "FILE"),
]
Resume = Annotated[bool, flag("go on with that file", None, "--resume")]
Overwrite = Annotated[bool, flag("replace that file", None, "--overwrite")]
_A_REPORT = "also write an HTML page, or a picture if the name ends with .png or .svg"
Report = Annotated[str | None, flag(_A_REPORT, "FILE")]
ReportOrOut = Annotated[str | None, flag(_A_REPORT, "FILE", "--report", "--out")]
Along = Annotated[str | None, flag("n, m or k (the one that varies)", "AXIS")]
BuildTimes = Annotated[
    bool, flag("also time glslc and the driver's compiler, several times each", None, "--build-times")
]
On = Annotated[
    str | None, flag("use every device of the Dask cluster with this scheduler, or local for this machine's", "ADDRESS")
]
Share = Annotated[bool, flag("equal devices share the cases, where each would run all", None, "--share")]
Files = Annotated[list[str] | None, typer.Argument(help="results files or logs; with none, or with -, standard input")]


def results_and_picture(out: str | None) -> tuple[str | None, str | None]:
    """A picture cannot hold the points, so they go into a file beside it."""
    if out is None or not is_a_picture(path := as_path(out)):
        return out, None
    return str(path.with_suffix(".jsonl")), out


def given(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def builds_named(named: list[str] | None, kernels: str | None = None) -> dict[str, Any] | list[str] | None:
    from lab.run.checkouts.checkout import as_checkout

    builds = _labelled(named)
    if kernels is None:
        return builds
    if not builds or (isinstance(builds, list) and builds[1:]):
        raise InputError("--kernels goes into a tree; add one --ggml TREE@, or give each of several a label")
    sides: dict[str, Any] = dict(builds) if isinstance(builds, dict) else {STOCK: builds[0]}
    *others, last = sides
    label = last if others else KERNELS if last == STOCK else f"{last}+{KERNELS}"
    return sides | {label: as_checkout(sides[last]).with_kernels(kernels)}


def _labelled(named: list[str] | None) -> dict[str, str] | list[str] | None:
    """A folder's own name may hold an equals sign."""
    labelled = [text.split("=", 1) for text in named or [] if "=" in text and not _is_a_folder(text)]
    if not named or not labelled:
        return named or None
    if len(dict(labelled)) < len(named):
        raise InputError("give each --ggml a label of its own, as in --ggml master=FOLDER --ggml patch=FOLDER")
    return dict(labelled)


def _is_a_folder(text: str) -> bool:
    names = (text, text.rpartition("@")[0])
    return any(os.path.isdir(os.path.expanduser(name)) for name in names)  # noqa: PTH111, PTH112 - Path's own can raise
