"""A real JupyterLab, started as `make lab` starts it, and what a person does there."""

import contextlib
import os
import re
import socket
import subprocess
import sys
import time

WAIT_MS = 120_000
_ADDRESS = r"http://127\.0\.0\.1:\d+/\S*token=\w{20,}\s"
_QUICK = """
import os, pathlib, lab.run.ceilings, lab.tools.defaults, lab.run.ggml.builds, lab.run.timer
lab.run.ggml.builds.default_source = lambda: os.environ.get("GGML_LIB_DIR")
lab.run.timer._SOFTWARE_BUDGET_S = lab.tools.defaults._MAX_PROBE_US = 0
lab.run.ceilings.BEYOND_ANY_CACHE_BYTES = 2**24
lab.run.ceilings._cache_name = lambda device: f"ceilings/rough-{device.facts.index}"  # never the user's own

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


def open_notebook(page, address, name):
    page.set_default_timeout(WAIT_MS)
    page.goto(address.replace("01-device", name) + "&reset")
    page.get_by_text("| Idle").wait_for()


def show_panel(page, address, name, its_text="Live on"):
    open_notebook(page, address, name)
    page.locator(".jp-CodeCell .cm-content").first.click()
    page.keyboard.press("Control+Enter")
    page.get_by_text(its_text).wait_for()


def set_field(page, name, value):
    field = page.get_by_label(name, exact=True)
    field.fill(value)
    field.press("Enter")


def button(page, text):
    return page.locator("button.jupyter-button", has_text=text)
