"""The notebook in a real JupyterLab and a real browser, started as `make lab` starts it."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request

import pytest

import lab
from lab.files import NOTEBOOKS
from lab.views.jupyter import copy_notebooks

WAIT_MS = 120_000
LIVE_N = """() => (document.querySelector('.js-plotly-plot')?.data ?? [])
    .filter(trace => trace.yaxis == 'y' && !trace.meta).map(trace => [trace.name, trace.x])"""


@contextlib.contextmanager
def serving(folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    private = {f"JUPYTER_{name}_DIR": str(folder / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    log = folder / "log"
    command = [sys.executable, "-m", "lab", "open", "--no-browser", f"--port={port}", f"--dir={folder / 'notebooks'}"]
    with log.open("w") as output:
        server = subprocess.Popen(command, env=os.environ | private, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + WAIT_MS / 1000
        while not (address := re.search(r"http://127\.0\.0\.1:\d+/\S*token=\w{20,}\s", log.read_text())):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield address[0].strip()
    finally:
        server.terminate()
        server.wait(30)


def show_panel(page, address):
    page.set_default_timeout(WAIT_MS)
    page.goto(address)
    page.get_by_text("| Idle").wait_for()
    page.locator(".jp-CodeCell .cm-content").first.click()
    page.keyboard.press("Control+Enter")
    page.get_by_text("Live on").wait_for()


def set_field(page, name, value):
    field = page.get_by_label(name, exact=True)
    field.fill(value)
    field.press("Enter")


def test_a_person_changes_a_control_presses_run_and_sees_live_points(tab, tmp_path):
    from playwright.sync_api import expect

    expect.set_options(timeout=WAIT_MS)
    page = tab.page
    run, cancel = (page.locator("button.jupyter-button", has_text=text) for text in ("Run", "Cancel"))
    with serving(tmp_path) as address:
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                address.split("/lab")[0] + "/api/contents"
            )
        show_panel(page, address)

        set_field(page, "n", "<b>9")
        expect(page.get_by_text("cannot read '<b>9'")).to_be_visible()

        set_field(page, "n", "127-129")
        expect(page.locator(".after-pair_decode input")).to_be_disabled()
        page.locator(".after-narrow_tiles input").uncheck()
        run.click()
        expect(page.get_by_text("Done: 3 points")).to_be_visible()
        expect(run).to_be_enabled()
        assert page.evaluate(LIVE_N) == [["before", [127, 128, 129]], ["after-narrow_tiles", [127, 128, 129]]]
        expect(page.locator(".js-plotly-plot .subplot.xy .point")).to_have_count(6)
        device = next(device for device in lab.devices() if device.default)
        expect(page.locator(".js-plotly-plot .annotation").first).to_contain_text(f"live on {device.name}")

        set_field(page, "n", "200-2000")
        run.click()
        page.wait_for_function(f"() => {{ const n = ({LIVE_N})()[0][1]; return n[0] >= 200 && n.length > 1 }}")
        cancel.click()
        expect(page.get_by_text("Cancelled")).to_be_visible()
        expect(run).to_be_enabled()
        assert 1 < len(page.evaluate(LIVE_N)[0][1]) < 1801
    assert tab.outside_requests == []


def test_a_person_tunes_and_then_races_ggml(tab, tmp_path, ggml_folder, tuning_folder, monkeypatch):
    from playwright.sync_api import expect

    expect.set_options(timeout=WAIT_MS)
    monkeypatch.setenv("GGML_LIB_DIR", str(ggml_folder))
    page = tab.page
    run, tune = (page.locator("button.jupyter-button", has_text=text) for text in ("Run", "Tune"))
    with serving(tmp_path) as address:
        show_panel(page, address.replace("cliffs.ipynb", "beyond-upstream.ipynb"))
        for name, value in {"m": "64", "k": "256", "n": "1-2", "Tune for": "3"}.items():
            set_field(page, name, value)
        tune.click()
        expect(page.get_by_text("The winners for q4_K, m=64, k=256 are stored")).to_be_visible()
        assert list(tuning_folder.glob("*.jsonl"))
        expect(run).to_be_enabled()
        run.click()
        expect(page.get_by_text("Done: 2 points")).to_be_visible()
        expect(run).to_be_enabled()
        assert [name for name, _ in page.evaluate(LIVE_N)] == ["ggml", "before", "after", "auto"]
    assert tab.outside_requests == []


def test_committed_notebooks_hold_no_outputs():
    cells = [cell for file in NOTEBOOKS.glob("*.ipynb") for cell in json.loads(file.read_bytes())["cells"]]
    assert cells
    assert not any(cell.get("outputs") for cell in cells)


def test_an_edited_notebook_is_never_overwritten(tmp_path):
    copy_notebooks(tmp_path)
    (tmp_path / "cliffs.ipynb").write_text("mine")
    copy_notebooks(tmp_path)
    assert (tmp_path / "cliffs.ipynb").read_text() == "mine"
