"""An exhibit as one HTML page, closed by its devices, its data for download and its method."""

import base64
import secrets
from collections.abc import Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

from lab.analysis.frames import to_frame
from lab.analysis.grouping import grouped
from lab.errors import FileError
from lab.files import (
    file_errors,
    is_a_picture,
    misleading_ending,
    require_new_or_own,
    require_writable,
    write_atomically,
)
from lab.plurals import counted
from lab.spec import Record
from lab.store.results import as_lines
from lab.version import __version__
from lab.views.exhibits.exhibit import Block, Exhibit, heading, prose
from lab.views.exhibits.scripts import DRAWING, OPTIONS, PLOTLY, STYLE
from lab.views.pictures.files import write_picture
from lab.views.provenance import days_text, method_text
from lab.views.tables import format_frame

_TITLE = "Vulkan matmul lab report"
_DOCTYPE = b"<!doctype html"
_INTRODUCTION = "D = B·Aᵀ, where A is m × k weights and B holds n tokens."
_HINT = "Hover over a point for more; drag to zoom."
_METHOD = (
    "Each kernel's output was checked against a float64 product before it was timed. A time is the whole operation: "
    "converting B, the matmul and any reduction. The variants of one run took turns. Points are medians, and bands "
    "are 99% intervals. Within one run, a speed-up is the median of each round's ratio, which on a noisy device can "
    "differ from the ratio of the medians. "
    "A thick stroke on a curve is a cliff: a rise in time of over 5% beyond both the trend and the noise."
)
_METHOD_OF_LOGS = (
    "Imported figures are a log's own: the lab neither ran nor checked those kernels. With one mean on either side, "
    "and nothing else to tell the noise, there is “no noise estimate”."
)
_VERDICTS = (
    "Between separate runs or logs, a speed-up's interval is at 95%. It allows for the noise between runs, as "
    "repeats or controls show it, or else as stated. A speed-up is “same” if its whole interval is within 2% of 1, "
    "“faster” or “slower” if all of it is over 1% away, and otherwise “inconclusive”."
)


def require_report_path(path: Path) -> None:
    if is_a_picture(path):
        return require_writable(path)
    require_new_or_own(path, _DOCTYPE, "an HTML page")
    if misleading_ending(path, ".html", ".htm", ".xhtml"):
        remedy = "end its name with .html, or for a picture with .png or .svg"
        raise FileError(f"{path} would hold an HTML page, whatever it is called; {remedy}")


def write_report(path: Path, exhibit: Exhibit, own_title: str | None = None) -> None:
    """Writes the whole as a page, or its figures as a picture if the name asks for one."""
    require_report_path(path)
    if is_a_picture(path):
        return write_picture(path, exhibit.figures)
    with file_errors("write", path):
        write_atomically(path, render_page(exhibit, own_title))


def render_page(exhibit: Exhibit, own_title: str | None = None) -> bytes:
    """An exhibit with its own title opens with it, and with its own introduction."""
    sources = {bool(r.log) for r in exhibit.records}
    introduction = _HINT if sources == {True} else f"{_INTRODUCTION} {_HINT}"
    opening = [] if own_title else [heading(_TITLE, 1), prose(introduction, "quiet")]
    methods = [prose(_METHOD_OF_LOGS if imported else _METHOD) for imported in sorted(sources or {False})]
    closing = [
        heading("Method", 2),
        *methods,
        prose(_VERDICTS),
        prose(f"Made by vulkan-matmul-lab {__version__}.", "quiet"),
    ]
    whole = Exhibit([*opening, *exhibit.blocks, *_devices_and_data(exhibit.records), *closing])
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    page = templates.get_template("page.html").render(
        title=own_title or _TITLE,
        blocks=whole.as_data(),
        options=OPTIONS,
        script=PLOTLY + DRAWING,
        style=STYLE,
        nonce=secrets.token_hex(16),
    )
    return page.encode(errors="backslashreplace")


def _devices_and_data(records: Sequence[Record]) -> list[Block]:
    distinct = {(r.key, r.label): r for r in records}.values()
    blocks: list[Block] = [heading("Devices and data", 2)] if distinct else []
    devices = grouped(distinct, lambda r: (r.source, r.device_name, r.device.driver))
    for number, found in enumerate(devices.values(), 1):
        csv = format_frame(to_frame(found), "csv").encode(errors="backslashreplace") + b"\n"
        links = (
            _download(f"results-{number}.jsonl", "a results file", as_lines(found)),
            _download(f"results-{number}.csv", "CSV", csv),
        )
        blocks.append(Markup("<p>{} Download them as {} or {}.</p>").format(_about(found), *links))
    return blocks


def _about(found: Sequence[Record]) -> str:
    if found[0].log:
        tools = " and ".join(dict.fromkeys(r.tool for r in found))
        return f"On {found[0].device_name}: {counted(len(found), 'row')} imported from {tools}."
    return (
        f"{found[0].device_name}, driver {found[0].device.driver}: {counted(len(found), 'measurement')} of "
        f"{days_text(found)}, by {method_text(found)}."
    )


def _download(name: str, text: str, content: bytes) -> Markup:
    link = Markup('<a download="{}" href="data:application/octet-stream;base64,{}">{}</a>')
    return link.format(name, base64.b64encode(content).decode(), text)
