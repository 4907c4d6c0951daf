"""Arguments in, text out. Data goes to standard output; progress and messages to standard error.

This file imports next to nothing, so that Ctrl+C is answered from the start.
"""

import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType

_FAULT, _INTERRUPTED = 2, 130
_AFTER_AN_INTERRUPT = (
    "interrupted; a sweep with --out goes on with --resume, and tuning, bisecting or building goes on when run again"
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Without arguments it is the process's own program, and takes those of the command line."""
    if arguments is None and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _on_interrupt)
    try:
        from lab.cli.program import run

        return run(sys.argv[1:] if arguments is None else arguments)
    except KeyboardInterrupt:
        print(_AFTER_AN_INTERRUPT, file=sys.stderr)
        return _INTERRUPTED
    except Exception:
        if arguments is not None:
            raise
        sys.excepthook(*sys.exc_info())
        return _FAULT  # Python's own status would pass for a failed gate


def _on_interrupt(number: int, frame: FrameType | None) -> None:
    """A library that is interrupted while it loads may swallow the exception, or raise another in its place."""
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    if frame:
        os.write(2, f"{_AFTER_AN_INTERRUPT}\n".encode())
        os._exit(_INTERRUPTED)
    raise KeyboardInterrupt
