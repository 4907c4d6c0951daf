"""Runs another program so that it can be stopped, with all that it has started."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from lab.errors import SetupError

_POLL_S, _DYING_S = 0.2, 5


def run_program(
    command: Sequence[str | Path],
    environment: Mapping[str, str],
    meanwhile: Callable[[], None],
    out: Path,
    errors: Path | None = None,
    inherited: Sequence[int] = (),
    folder: Path | None = None,
) -> int:
    """Gives its exit status. Its output is added to the files. `meanwhile` is called often, and may raise to end it."""
    with out.open("ab") as said, (errors or out).open("ab") as complained:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=said,
                stderr=complained,
                pass_fds=inherited,
                start_new_session=True,  # the lab decides what an interrupt stops
            )
        except OSError as error:
            raise SetupError(f"cannot run {command[0]}: {(error.strerror or str(error)).lower()}") from None
    try:
        while True:
            meanwhile()
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.wait(_POLL_S)
    finally:
        for ending in (signal.SIGTERM, signal.SIGKILL):  # Ninja hands the first on to its compilers
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                if process.poll() is None:
                    os.killpg(process.pid, ending)
                    process.wait(_DYING_S)
