"""One HTML file with interactive plots, which needs no network."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
import plotly.offline

from lab.errors import FileError
from lab.files import file_errors, require_writable, write_atomically
from lab.results.compare import speedups_frame
from lab.results.measurement import Measurement, drift_notice, to_frame, told_apart
from lab.version import __version__
from lab.views.facets import measured_facets
from lab.views.figure import PLOT_CONFIG, draw
from lab.views.tables import is_numeric, readable_columns

_DOCTYPE = b"<!doctype html"


def require_report_path(path: Path) -> None:
    """A report may replace an earlier page, but no other kind of file."""
    require_writable(path)
    with file_errors("write", path):
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(_DOCTYPE)).lower() not in (_DOCTYPE, b""):
                    raise FileError(f"{path} exists and is not an HTML page; choose another name for the report")


def write_report(path: Path, named: Mapping[str, Sequence[Measurement]]) -> None:
    """`named` holds each set of measurements under the name of its file."""
    require_report_path(path)
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    page = templates.get_template("report.html").render(
        sections=[_section(name, measurements) for name, measurements in _one_sided_together(named).items()],
        plotly_js=plotly.offline.get_plotlyjs(),
        config=PLOT_CONFIG,
        version=__version__,
    )
    with file_errors("write", path):
        write_atomically(path, page.encode(errors="backslashreplace"))


def _one_sided_together(named: Mapping[str, Sequence[Measurement]]) -> Mapping[str, Sequence[Measurement]]:
    """Files of one curve each, with a case in common, are the sides of one comparison.

    If their labels clash, their names serve.
    """
    one_each = all(len({m.label for m in told_apart(found)}) == 1 for found in named.values())
    common = set.intersection(*({tuple(m.problem.values()) for m in found} for found in named.values()))
    if not (one_each and common):
        return named
    clash = len({found[0].label for found in named.values()}) < len(named)
    joined = [dataclasses.replace(m, label=name) if clash else m for name, found in named.items() for m in found]
    return {", ".join(named): joined}


def _section(name: str, measurements: Sequence[Measurement]) -> dict[str, Any]:
    speedups = speedups_frame(measurements)
    tables = {} if speedups.empty else {"Speed-ups": speedups}
    tables["Measurements"] = to_frame(measurements).drop(columns="source")
    return {
        "name": name,
        "figure": draw(measured_facets(measurements, live=False)).to_plotly_json(),
        "devices": list(dict.fromkeys(f"{m.device_name}, driver {m.device['driver']}" for m in measurements)),
        "drift": drift_notice(measurements),
        "wrong": sum(m.error is not None for m in measurements),
        "tables": {title: _table(frame) for title, frame in tables.items()},
    }


def _table(frame: pd.DataFrame) -> dict[str, Any]:
    columns = readable_columns(frame)
    return {
        "names": list(columns),
        "numeric": [is_numeric(frame, name) for name in columns],
        "rows": list(zip(*columns.values(), strict=True)),
    }
