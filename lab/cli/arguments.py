"""The commands' flags."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

from lab.bench.ggml.builds import CONDA_FORGE
from lab.cli import commands
from lab.errors import InputError
from lab.kernels.planner import PATHS
from lab.quants.types import TYPES
from lab.version import __version__
from lab.views.tables import FORMATS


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

    add = command("check", commands.check, table=True)
    add("--type", default=",".join(TYPES), help="types, with commas (all)")
    add("--path", help="paths, with commas (all that the device has)")
    add("--validate", action="store_true", help="run under the Vulkan validation layer, and prove that it is active")
    add("--vectors", metavar="GGUF", help="take weights and their expected values from this file")

    command("ceilings", commands.ceilings)

    add = command("tune", commands.tune, table=True)
    _add_problems(add, required=False)
    add("--budget", type=float, default=60, metavar="SECONDS", help="run it again to go on (%(default)s)")
    add("--afresh", action="store_true", help="try again what earlier runs have tried")

    add = command("run", commands.run, table=True)
    _add_problems(add, required=True)
    add("--path", default="auto", help=f"with commas, from: auto, {', '.join(PATHS)}, ggml (%(default)s)")
    add("--variant", help="with commas: before, after, steps such as before+pad_n, or none for the fastest code")
    add("--accumulate", default="f32", help="with commas, from: f32, f16 (%(default)s)")
    add("--cache", default="warm", help="with commas, from: warm, cold (%(default)s)")
    add("--tile", help="with commas, such as 128x128x64 (the planner's choice)")
    add(
        "--ggml",
        action="append",
        metavar="[LABEL=]FOLDER",
        help=f"a build for path ggml, or {CONDA_FORGE} to fetch one; repeat it to race builds (GGML_LIB_DIR)",
    )
    add("--no-tuning", dest="tuning", action="store_false", help="ignore the tuning files")
    add("--out", metavar="FILE", help="a results file, written as each point finishes")
    add("--resume", action="store_true", help="go on with that file")
    add("--overwrite", action="store_true", help="replace that file")

    command("show", commands.show, table=True)("file", metavar="FILE")

    add = command("compare", commands.compare, table=True)
    add("before", metavar="BEFORE")
    add("after", metavar="AFTER", nargs="?")

    add = command("report", commands.report)
    add("files", metavar="FILE", nargs="*")
    add("--out", default="report.html", help="(%(default)s)")
    return parser


def _add_problems(add: Callable[..., Any], required: bool) -> None:
    default = "" if required else " (as in the notebooks)"
    add("--type", required=required, help=f"with commas, from: {', '.join(TYPES)}{default}")
    add("--m", required=required, help=f"rows of A{default}")
    add("--k", required=required, help=f"the length of a row; a multiple of the type's block{default}")
    add("--n", required=required, help=f"tokens. Like m and k it takes lists and ranges: 1-16,32-256:32,257{default}")
