"""Kernels that leave the lab."""

import contextlib
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from lab.api.measuring import Build
from lab.api.session import default_session
from lab.api.showing import Shown
from lab.errors import InputError, LabWarning, whole_number, yes_or_no
from lab.files import FileName, as_path
from lab.quants.models import MICRO_BATCH
from lab.run.progress import ProgressBar
from lab.spec import AUTO, GGML, Precision
from lab.store.bundles import read_bundle
from lab.tools.export.exporting import Export, run_export
from lab.tools.export.shapes import shapes_of
from lab.tools.peers import one_way
from lab.tools.requests import make_variant
from lab.views.bundles import bundle_account, shapes_frame
from lab.views.exhibits.checkouts import account_exhibit
from lab.views.exhibits.exhibit import Exhibit

_LARGEST_N = 8192

Shape = Sequence[Any] | Mapping[str, Any]


class Bundle(Shown):
    """This is a folder that `export` wrote, verified. It serves wherever a folder's name does."""

    def __init__(self, folder: FileName) -> None:
        self._stored = read_bundle(as_path(folder).absolute())
        header = self._stored.header
        self.folder, self.device, self.max_n = self._stored.folder, header.device, int(header.max_n)

    def to_frame(self) -> pd.DataFrame:
        """Gives a row for each shape."""
        return shapes_frame(self._stored)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return bundle_account(self._stored).text("table")

    def _exhibit(self) -> Exhibit:
        return account_exhibit(bundle_account(self._stored))


def export(
    model: FileName | Shape | Iterable[Shape],
    out: FileName,
    *,
    max_n: int = MICRO_BATCH,
    path: str = AUTO,
    activations: str | None = None,
    against: Build | None = None,
    overwrite: bool = False,
) -> Bundle:
    """Writes this device's kernels for a preset, a GGUF file or a list of shapes, at every n up to `max_n`.

    With `against`, a build of ggml, it leaves out the matmuls at which that is quicker.
    """
    if whole_number("max_n", max_n) > _LARGEST_N:
        raise InputError(f"a bundle covers n up to {_LARGEST_N:,}, and not {max_n:,}; give llama.cpp's micro-batch")
    if (variant := make_variant(path, None, Precision.sums, None, activations=activations)).path == GGML:
        raise InputError("a bundle holds the lab's own kernels; leave the path out, or name one of theirs")
    rival, *others = [None] if against is None else one_way(against)
    if others or out == "":
        raise InputError("against takes one build" if others else "name a folder for the bundle")
    wanted = Export(shapes_of(model), int(max_n), variant, rival, as_path(out), yes_or_no("overwrite", overwrite))
    for note in wanted.shapes.notes:
        warnings.warn(note, LabWarning, stacklevel=2)
    with contextlib.closing(ProgressBar()) as progress:
        run_export(default_session(), wanted, progress)
    return Bundle(out)
