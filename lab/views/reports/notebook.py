"""Runs a notebook in a kernel of its own, and turns its prose, code and outputs into an exhibit."""

import os
import re
import warnings
from pathlib import Path
from typing import Any

import nbclient
import nbclient.exceptions
import nbformat
from jupyter_client.kernelspec import NATIVE_KERNEL_NAME, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from markupsafe import Markup

from lab.errors import FileError, InputError
from lab.files import SizeLimit, decode_text
from lab.run.progress import Progress
from lab.views.exhibits.exhibit import Block, Exhibit, prose
from lab.views.reports import kernel
from lab.views.reports.markdown import render_markdown

_LIMIT = SizeLimit(2**30, "a notebook", "clear its outputs")
_PLOTLY = "application/vnd.plotly.v1+json"
_ENVIRONMENT = {kernel.VARIABLE: "1", "PLOTLY_RENDERER": "plotly_mimetype", "TQDM_DISABLE": "1"}
_TERMINAL_CODES = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
# Python opens a warning with the path of its file, which may hold the user's name.
_WARNING = re.compile(r"^\S.*?:\d+: (\w*Warning: .*)(?:\n  .*)?", re.MULTILINE)


def read_notebook(path: Path) -> Any:
    content = _LIMIT.read(path)
    try:
        with warnings.catch_warnings(action="ignore"):
            notebook = nbformat.reads(decode_text(content), as_version=4)
            nbformat.validate(notebook, relax_add_props=True)
    except RecursionError:
        raise FileError(f"{path} is not a notebook: it is nested too deeply") from None
    except (ValueError, TypeError, AttributeError, KeyError, AssertionError, nbformat.ValidationError):
        raise FileError(f"{path} is not a notebook; open it in JupyterLab and save it again") from None
    return notebook


def title_of(notebook: Any) -> str | None:
    """It has one only if it opens with one."""
    first = next((cell.source for cell in notebook.cells[:1] if cell.cell_type == "markdown"), "")
    return found[1] if (found := re.match(r"# +(.+)", first)) else None


def run_notebook(notebook: Any, path: Path, progress: Progress) -> Exhibit:
    """The file is left as it is."""
    # This Python's own kernel has the lab, whichever the notebook names.
    manager = AsyncKernelManager(kernel_name=NATIVE_KERNEL_NAME, kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    cell_number = 0

    def started(cell: Any, cell_index: int) -> None:
        nonlocal cell_number
        cell_number = cell_index + 1
        progress.stage(f"Running {path.name}", cell_index, len(notebook.cells))

    client = nbclient.NotebookClient(notebook, manager, store_widget_state=False, on_cell_start=started)
    client.extra_arguments = ["--log-level=ERROR"]
    try:
        client.execute(cwd=str(path.parent), env=os.environ | _ENVIRONMENT, cleanup_kc=True)
    except nbclient.exceptions.CellExecutionError as error:
        raise InputError(f"cell {cell_number} of {path} failed with {error.ename}: {error.evalue}") from None
    except nbclient.exceptions.DeadKernelError:
        raise InputError(f"cell {cell_number} of {path} ended its kernel; run it in JupyterLab to see why") from None
    return sum((_cell(cell, path) for cell in notebook.cells), Exhibit())


def _cell(cell: Any, path: Path) -> Exhibit:
    if cell.cell_type == "markdown":
        return Exhibit([render_markdown(cell.source, path.parent, cell.get("attachments", {}))])
    return sum((_output(output, path) for output in cell.get("outputs", ())), Exhibit([_as_typed(cell.source)]))


def _output(output: Any, path: Path) -> Exhibit:
    if output.output_type == "stream":
        text = _WARNING.sub(r"\1", output.text)
        return Exhibit([prose(text, "caution") if text != output.text else _as_typed(text)])
    if output.output_type == "error":  # in a cell that is tagged as raising one
        return Exhibit([prose(f"{output.ename}: {output.evalue}", "error")])
    if kernel.MIME in output.data:
        return kernel.unpacked(output.data[kernel.MIME], path)
    return Exhibit([_richest(output.data, path)])


def _richest(data: dict[str, Any], path: Path) -> Block:
    if _PLOTLY in data:
        return {"data": data[_PLOTLY]["data"], "layout": data[_PLOTLY].get("layout", {})}
    for kind in ("image/png", "image/jpeg", "image/gif"):
        if kind in data:
            return Markup('<img src="data:{};base64,{}" alt="">').format(kind, data[kind])
    if markup := data.get("text/html") or data.get("image/svg+xml"):
        return Markup('<div class="lab-scroll">{}</div>').format(Markup(markup))
    if "text/markdown" in data:
        return render_markdown(data["text/markdown"], path.parent, {})
    return _as_typed(data.get("text/plain", ""))


def _as_typed(text: str) -> Markup:
    return Markup("<pre>{}</pre>").format(_TERMINAL_CODES.sub("", text).rstrip()) if text.strip() else Markup()
