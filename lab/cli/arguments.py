"""The commands' flags."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

from lab.bench.defaults import PROMPTS
from lab.bench.ggml.builds import CONDA_FORGE
from lab.cli import checking, commands, reading
from lab.errors import InputError
from lab.kernels.planner import PATHS
from lab.quants.models import presets
from lab.quants.types import TYPES
from lab.results.prompts import MICRO_BATCH
from lab.version import __version__
from lab.views.tables import FORMATS

_INPUT = "a results file or a log; with none, or with -, standard input"
_VARIANTS = "with commas: before, after, steps such as before+pad_n, ablation, or none for the fastest code"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="matmul-lab", description="Vulkan matrix multiplication on ggml's quantised weights.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, function: Callable[[argparse.Namespace], int | None], table: bool = False) -> Any:
        # An abbreviated flag would stop working on the day that another flag starts the same way.
        added = subparsers.add_parser(name, help=function.__doc__, description=function.__doc__, allow_abbrev=False)
        added.set_defaults(command=function)
        if table:
            added.add_argument("--format", choices=FORMATS, default="table")
        return added.add_argument

    add = command("open", commands.open_notebooks)
    add("--dir", default="matmul-lab-notebooks", help="where your copies of the notebooks live (%(default)s)")
    add("--port", type=int, default=8888, help="the first port to try (%(default)s)")
    add("--no-browser", action="store_true", help="only print the address")

    command("devices", commands.devices)

    add = command("check", checking.check, table=True)
    add("--type", default=",".join(TYPES), help="types, with commas (all)")
    add("--path", help="paths, with commas (all that the device has)")
    add("--random", type=int, default=10, metavar="COUNT", help="random cases for each type and path (%(default)s)")
    add("--seed", type=int, default=0, help="of the random cases (%(default)s)")
    add("--no-edges", dest="edges", action="store_false", help="run only the random cases")
    add("--out", metavar="FILE", help="also write a report in Markdown, to paste into a bug report")
    add("--validate", action="store_true", help="run under the Vulkan validation layer, and prove that it is active")
    add("--vectors", metavar="GGUF", help="take weights and their expected values from this file")

    command("ceilings", commands.ceilings)

    add = command("tune", commands.tune, table=True)
    _add_problems(add, " (as in the notebooks)")
    add("--budget", type=float, default=60, metavar="SECONDS", help="run it again to go on (%(default)s)")
    add("--afresh", action="store_true", help="try again what earlier runs have tried")

    add = command("run", commands.run, table=True)
    _add_problems(add)
    add("--gguf", metavar="FILE", help="take A from this file, in place of --type, --m and --k")
    add("--tensor", metavar="NAME", help="the 2-D tensor in it, such as blk.0.ffn_up.weight")
    add("--refine", action="store_true", help="go on to halve the gap around each cliff")
    _add_paths(add)
    add("--variant", help=_VARIANTS)
    add("--accumulate", default="f32", help="with commas, from: f32, f16 (%(default)s)")
    add("--tile", help="with commas, such as 128x128x64 (the planner's choice)")
    add("--no-tuning", dest="tuning", action="store_false", help="ignore the tuning files")
    _add_results_file(add)

    add = command("model", commands.model, table=True)
    add("model", metavar="MODEL", help=f"a GGUF file, or one of {', '.join(presets())}")
    add("--n", help=f"prompt lengths, or published for the 50 of llama.cpp's tables ({PROMPTS})")
    add("--variant", help=f"{_VARIANTS} (before,after,none)")
    add("--path", help="as for run (auto)")
    add("--cache", help="warm or cold (cold)")
    add("--micro-batch", type=int, metavar="TOKENS", help=f"({MICRO_BATCH})")
    add("--shrink", type=int, metavar="TIMES", help="divide every m and k, for a slow device")
    add("--by-tensor", action="store_true", help="print each tensor's share")
    add("--results", metavar="FILE", help="add up this file from an earlier --out, and measure nothing")
    add("--report", metavar="PAGE", help="also write an HTML page")
    _add_results_file(add)

    command("show", reading.show, table=True)("files", metavar="FILE", nargs="*", help=_INPUT)

    add = command("compare", reading.compare, table=True)
    add("first", metavar="BEFORE", nargs="?", help=_INPUT)
    add("second", metavar="AFTER", nargs="?")
    for side in ("before", "after"):
        add(f"--{side}", nargs="+", action="extend", metavar="FILE", help="several logs of one side pool their noise")
    add("--fail-below", type=float, metavar="SPEEDUP", help="exit with 1 if a case is below this, such as 0.97")
    add("--report", metavar="PAGE", help="also write an HTML page, with a plot")

    add = command("replay", commands.replay, table=True)
    add("files", metavar="FILE", nargs="*", help=_INPUT)
    _add_problems(add, " (all in the log)")
    _add_paths(add)
    _add_results_file(add)

    command("cliffs", reading.cliffs, table=True)("files", metavar="FILE", nargs="*", help=_INPUT)

    add = command("explain", reading.explain)
    add("file", metavar="FILE")
    for name, kind in {"label": str, "type": str, "m": int, "n": int, "k": int}.items():
        add(f"--{name}", type=kind, help="of the point, where the file has several")
    add("--report", metavar="PAGE", help="also write an HTML page, with the tile map and the roofline")

    add = command("report", reading.report)
    add("files", metavar="FILE", nargs="*")
    add("--out", default="report.html", help="(%(default)s)")
    return parser


def _add_problems(add: Callable[..., Any], default: str = "") -> None:
    add("--type", help=f"with commas, from: {', '.join(TYPES)}{default}")
    add("--m", help=f"rows of A{default}")
    add("--k", help=f"the length of a row; a multiple of the type's block{default}")
    add("--n", help=f"tokens. Like m and k it takes lists and ranges: 1-16,32-256:32,257{default}")


def _add_paths(add: Callable[..., Any]) -> None:
    add("--path", default="auto", help=f"with commas, from: auto, {', '.join(PATHS)}, ggml (%(default)s)")
    add(
        "--ggml",
        action="append",
        metavar="[LABEL=]FOLDER",
        help=f"a build for path ggml, or {CONDA_FORGE} to fetch one; repeat it to race builds (GGML_LIB_DIR)",
    )
    add("--cache", default="warm", help="with commas, from: warm, cold (%(default)s)")


def _add_results_file(add: Callable[..., Any]) -> None:
    add("--out", metavar="FILE", help="a results file, written as each point finishes")
    add("--resume", action="store_true", help="go on with that file")
    add("--overwrite", action="store_true", help="replace that file")
