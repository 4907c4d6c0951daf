"""A recording goes into its device's folder whole, or not at all."""

import contextlib
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import lab
from lab.api.session import default_session
from lab.store.tuning import device_slug


@contextlib.contextmanager
def recording(into: Path) -> Iterator[Path]:
    """Yields an empty folder. A run that fails must leave the last recording whole."""
    folder = into / device_slug(default_session().facts.name)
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
