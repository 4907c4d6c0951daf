"""Results, notebooks and whatever shows itself, as one HTML page or one picture."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lab.api.measuring import sweep
from lab.api.results import Results, read
from lab.api.session import default_session
from lab.api.showing import Shown, shown_figure
from lab.errors import InputError
from lab.files import FileName, as_path
from lab.run.progress import ProgressBar
from lab.tools.defaults import CLIFF_N, default_sweep
from lab.views.exhibits.exhibit import Exhibit
from lab.views.reports import kernel
from lab.views.reports.files import sections

if TYPE_CHECKING:
    import plotly.graph_objects as go


def report(*sources: "FileName | Results | Shown | go.Figure", out: FileName = "report.html") -> Path:
    """Writes one page that needs no network, or if `out` ends with .png or .svg, a picture of its figures.

    A notebook is run. With no source, a short cliff sweep is.
    """
    from lab.views.reports.page import require_report_path, write_report

    require_report_path(as_path(out))
    sources = tuple(shown_figure(one) if hasattr(one, "to_plotly_json") else one for one in sources)
    shown = [source for source in sources if isinstance(source, Shown)]
    others = list(
        dict.fromkeys(s if isinstance(s, Results) else as_path(s) for s in sources if not isinstance(s, Shown))
    )
    notebooks = [source for source in others if isinstance(source, Path) and source.suffix.lower() == ".ipynb"]
    named = _named([source for source in others if source not in notebooks])
    if not sources:
        named["A short cliff sweep"] = sweep(**default_sweep(default_session(), CLIFF_N))
    exhibit, title = Exhibit(), None
    if notebooks:
        from lab.views.reports.notebook import read_notebook, run_notebook, title_of

        if kernel.reporting():
            raise InputError("a notebook that is run for a report cannot report on a notebook; remove that call")
        opened = {path: read_notebook(path) for path in notebooks}  # a bad file is refused before any is run
        title = title_of(opened[notebooks[0]])
        with contextlib.closing(ProgressBar()) as progress:
            exhibit = sum((run_notebook(notebook, path, progress) for path, notebook in opened.items()), exhibit)
    notes = {name: results.notes for name, results in named.items()}
    files = sections({name: results._require_some() for name, results in named.items()}, notes)
    write_report(as_path(out), sum((one._exhibit() for one in shown), exhibit) + files, title)
    return as_path(out)


def _named(sources: Sequence[Path | Results]) -> dict[str, Results]:
    """A name alone keeps the user's folders out of a page that may be shared."""
    names = [source.name if isinstance(source, Path) else "Results" for source in sources]
    names = ["Standard input" if name == "-" else name for name in names]
    unique = len(set(names)) == len(names)
    return {
        name if unique else f"{name} ({number})": read(one) if isinstance(one, Path) else one
        for number, (name, one) in enumerate(zip(names, sources, strict=True), 1)
    }
