"""Arguments in, text out. Data goes to standard output; progress and messages to standard error."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

from lab.cli.arguments import make_parser
from lab.cli.output import say
from lab.errors import LabError, LabWarning

_REFUSED, _INTERRUPTED = 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console that lacks "×" must not cost a sweep's output
    with warnings.catch_warnings():
        warnings.simplefilter("always", LabWarning)
        warnings.showwarning = lambda message, *rest, **more: say(f"warning: {message}")
        try:
            options = make_parser().parse_args(arguments)
            status: int = options.command(options) or 0
            sys.stdout.flush()
            return status
        except LabError as error:
            say(f"error: {error}")
            return _REFUSED
        except KeyboardInterrupt:
            say("interrupted; a sweep with --out goes on with --resume, and tune goes on when run again")
            return _INTERRUPTED
        except BrokenPipeError:  # the reader, such as `head`, has all that it wants
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
