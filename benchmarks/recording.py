"""What the recordings share: going into the device's folder all or none, and the wording of a target."""

import contextlib
import shutil
import sys
from collections.abc import Iterator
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


def judged(target: str, met: bool) -> str:
    return f"{target}, {'met' if met else 'missed'}"
