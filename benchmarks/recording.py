"""What the recordings share: going into the device's folder all or none, ggml's times from outside, and targets."""

import contextlib
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import lab
from lab.bench.tuning.store import device_slug


@contextlib.contextmanager
def recording(into: Path) -> Iterator[Path]:
    """Yields an empty folder. A run that fails must leave the last recording whole, and two runs must never mix."""
    folder = into / device_slug(next(device for device in lab.devices() if device.default).name)
    partial = into / f".{folder.name}"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
    except lab.LabError as error:
        sys.exit(f"error: {error}")
    folder.mkdir(exist_ok=True)
    for file in partial.iterdir():
        file.replace(folder / file.name)
    partial.rmdir()
    print(f"Recorded {folder}", file=sys.stderr)


def time_by_command(command: str, types: Iterable[str], ns: Iterable[int]) -> dict[str, dict[str, float]]:
    """ggml's µs by type and n, from a program that prints a line `TYPE N:REUSED/FRESH ...` for each type.

    FRESH is kept: the time when each operation converts its own B, as the lab's do.
    """
    arguments = [*shlex.split(command), ",".join(types), ",".join(map(str, ns))]
    printed = subprocess.run(arguments, stdout=subprocess.PIPE, text=True, check=True).stdout
    lines = re.findall(r"^(\w+)((?: \d+:[\d.]+/[\d.]+)+)$", printed, re.MULTILINE)
    return {type: {n: float(us) for n, us in re.findall(r"(\d+):[\d.]+/([\d.]+)", cells)} for type, cells in lines}


def judged(target: str, met: bool) -> str:
    return f"{target}, {'met' if met else 'missed'}"
