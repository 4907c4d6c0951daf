"""A real JupyterLab, started as `make lab` starts it, and what a person does there."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

WAIT_MS = int(os.environ.get("LAB_TEST_WAIT_MS", 120_000))
_ADDRESS = r"http://127\.0\.0\.1:\d+/\S*token=\w{20,}\s"
_QUICK = """
import os, pathlib, lab.run.ceilings, lab.tools.defaults, lab.run.ggml.builds, lab.run.timer, lab.tools.requests
lab.tools.requests.COMPILE_ROUNDS = 0
lab.run.ggml.builds.default_source = lambda: os.environ.get("GGML_LIB_DIR") or None
lab.run.timer._SOFTWARE_BUDGET_S = lab.tools.defaults._MAX_PROBE_US = 0
lab.run.ceilings.BEYOND_ANY_CACHE_BYTES = 2**24
lab.run.ceilings._cache_name = lambda facts: f"ceilings/rough-{facts.index}"  # never the user's own

if fault := os.environ.get("FAULT_FILE"):  # names the error of the next submission
    from lab.gpu.binding import vk

    def submit(*arguments, file=pathlib.Path(fault), honest=vk.vkQueueSubmit):
        if file.exists():
            error = getattr(vk, file.read_text())
            file.unlink()
            raise error()
        honest(*arguments)

    vk.vkQueueSubmit = submit
"""


def quick_kernels(folder):
    """The environment where a kernel takes few samples, starts at the smallest shape, and races ggml only if told."""
    startup = folder / "ipython" / "profile_default" / "startup"
    startup.mkdir(parents=True, exist_ok=True)
    (startup / "quick.py").write_text(_QUICK)
    return {"IPYTHONDIR": str(folder / "ipython")}


@contextlib.contextmanager
def serving(folder, program=(sys.executable, "-m", "lab"), **environment):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    private = {f"JUPYTER_{name}_DIR": str(folder / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    log = folder / "log"
    command = [*program, "open", "--no-browser", f"--port={port}", f"--dir={folder / 'notebooks'}"]
    with log.open("w") as output:
        server = subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | private | quick_kernels(folder) | environment,
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + WAIT_MS / 1000
        # Jupyter prints its address before it listens there.
        while not ((address := re.search(_ADDRESS, log.read_text())) and _listens(port)):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield address[0].strip()
    finally:
        server.terminate()
        server.wait(30)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@dataclass
class Server:
    """Several tests share one, each with notebooks and kernels of its own."""

    address: str
    folder: Path

    def notebook(self, name, *cells):
        """Gives a name for `open_notebook`. A cell is its code, or the name of one of the tour's notebooks."""
        import nbformat  # not at the top, so that a GPU host can test without it

        (self.folder / name).mkdir(exist_ok=True)
        book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in cells])
        book.metadata["kernelspec"] = {"name": "python3", "display_name": "Python 3", "language": "python"}
        if (tour := self.folder / f"{cells[0][:40]}.ipynb").exists():
            book = nbformat.read(tour, 4)
        nbformat.write(book, self.folder / name / "test.ipynb")
        return f"{name}/test"

    def end_kernels(self):
        for session in json.load(self._ask("api/sessions")):
            self._ask(f"api/sessions/{session['id']}", "DELETE")

    def _ask(self, path, method="GET"):
        root, token = self.address.split("/lab/")[0], self.address.rpartition("=")[2]
        request = urllib.request.Request(f"{root}/{path}?token={token}", method=method)
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)


def open_notebook(page, address, name):
    page.set_default_timeout(WAIT_MS)
    page.goto(address.replace("01-device", name) + "&reset")
    page.get_by_text("| Idle").wait_for()


def show_panel(page, address, name, its_text="Live on"):
    open_notebook(page, address, name)
    run_cell(page, 0)
    page.get_by_text(its_text).wait_for()


def run_cell(page, index):
    """Gives the cell."""
    cell = page.locator(".jp-CodeCell").nth(index)
    cell.locator(".jp-InputArea-editor .cm-content").click()
    page.keyboard.press("Control+Enter")
    return cell


def set_field(within, name, value):
    field = within.get_by_label(name, exact=True)
    field.click()
    field.press("Control+a")
    field.press_sequentially(value)
    field.press("Enter")


def set_fields(within, **values):
    for name, value in values.items():
        set_field(within, name, str(value))


def restart_kernel(page):
    page.locator('[data-command="notebook:restart-kernel"]').first.click()
    page.get_by_role("button", name="Confirm Kernel Restart").click()


def edit_shader(page, old, new):
    """Finds a text with the editor's own search, and types over it."""
    page.get_by_label("shader source").click()
    page.keyboard.press("Control+Home")
    page.keyboard.press("Control+f")
    page.keyboard.press("Control+a")
    page.keyboard.type(old)
    for key in ("Enter", "Escape"):
        page.keyboard.press(key)
    page.keyboard.type(new) if new else page.keyboard.press("Delete")


def button(page, text):
    return page.locator("button.jupyter-button", has_text=re.compile(f"^{text}$"))
