"""The program and its commands.

A command's docstring is its help. Each imports what it needs as it runs, so that --help is quick.
"""

import contextlib
import io
import itertools
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, Any

import typer

from lab.cli import checking, checkouts, elsewhere, exporting, measuring, reading, trying
from lab.cli.output import REFUSED, emit, say, whole_output
from lab.errors import InputError, LabError, LabWarning
from lab.version import __version__

_HELP = ["-h", "--help"]
_GREEDY = ("--before", "--after")  # each takes all the files that follow it
_COMMANDS: list[Callable[..., int | None]] = [measuring.open, measuring.devices, checking.check, measuring.ceilings]
_COMMANDS += [
    measuring.tune,
    measuring.fit,
    measuring.run,
    measuring.model,
    reading.show,
    reading.compare,
    measuring.replay,
]
_COMMANDS += [reading.cliffs, reading.explain, trying.try_, reading.plot, reading.report]
_COMMANDS += [checkouts.review, checkouts.bisect, checkouts.bench, checkouts.builds, exporting.export, exporting.build]
_COMMANDS += [elsewhere.worker, elsewhere.lend, elsewhere.across, elsewhere.compile]


def run(arguments: Sequence[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console that lacks "×" must not cost a sweep's output
    with warnings.catch_warnings():
        warnings.simplefilter("always", LabWarning)
        warnings.showwarning = lambda message, *rest, **more: say(f"warning: {message}")
        status = 0
        try:
            with whole_output():
                status = _run(list(_one_value_a_flag(arguments)))
        except LabError as error:
            say(f"error: {error}")
            return status or REFUSED
        return status


def _run(arguments: list[str]) -> int:
    """Typer's own runner would give an interrupt and a closed pipe exit statuses of its own."""
    app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": _HELP})
    app.callback(invoke_without_command=True)(_program)
    for command in _COMMANDS:
        app.command(command.__name__.rstrip("_"), short_help=str(command.__doc__).partition("\n")[0])(command)
    program: Any = typer.main.get_command(app)
    valued = {
        name
        for one in program.commands.values()
        for p in one.params
        if not getattr(p, "is_flag", True)
        for name in p.opts
    }
    for flag, value in itertools.pairwise(arguments):
        if flag in valued and value.startswith("--"):  # Typer would take it, and write a file called --resume
            raise InputError(f"{flag} needs a value, and is followed by {value}")
    help_text = io.StringIO()  # goes out as any other data does
    catching = contextlib.nullcontext() if set(_HELP).isdisjoint(arguments) else contextlib.redirect_stdout(help_text)
    try:
        with catching, program.make_context("matmul-lab", arguments) as context:
            return int(program.invoke(context) or 0)
    except typer.Exit as ending:
        return int(ending.exit_code)
    except typer.TyperException as error:
        command_path = getattr(getattr(error, "ctx", None), "command_path", "matmul-lab")
        raise InputError(f"{error.format_message().rstrip('.')}; see {command_path} --help") from None
    finally:
        if help_text.getvalue():
            emit(help_text.getvalue().rstrip("\n"))


def _program(context: typer.Context, version: Annotated[bool, typer.Option("--version")] = False) -> None:
    """Vulkan matrix multiplication on ggml's quantised weights."""
    if version:
        emit(__version__)
        raise typer.Exit
    if not context.invoked_subcommand:
        raise InputError("name a COMMAND; see matmul-lab --help")


def _one_value_a_flag(arguments: Iterable[str]) -> Iterator[str]:
    """Turns `--before a b` into `--before a --before b`, which is the only form that Typer reads."""
    flag = previous = ""
    for word in arguments:
        if word.startswith("-") and word != "-":
            flag = word
        elif flag in _GREEDY and previous != flag:
            yield flag
        yield (previous := word)
