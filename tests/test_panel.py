"""The panel's logic. test_notebook.py drives it in a browser."""

import json

import pytest

import lab
from benchmarks.record import execute_notebook
from lab import gpu
from lab.files import NOTEBOOKS
from lab.views import live_panel, race_panel


@pytest.fixture
def panel():
    panel = lab.Panel()
    for name, value in {"m": 32, "k": 256, "n": "9-11"}.items():
        panel._widget.controls.fields[name].value = value
    return panel


def headings(panel):
    return " ".join(note["text"] for note in json.loads(panel._widget.plot.figure_json)["layout"]["annotations"])


def test_every_cell_runs_and_the_default_sweep_has_both_cliffs(tmp_path):
    execute_notebook(tmp_path / "run.jsonl")
    frame = lab.read(tmp_path / "run.jsonl").to_frame()
    assert {127, 128, 129, 255, 256, 257} < set(frame.n)
    assert set(frame.label) == {"before", "after"}
    assert frame.time_us.notna().all()


@pytest.mark.parametrize(
    ("type", "path", "n", "enabled"),
    [
        ("q4_K", "scalar", "129", {"tile_by_n", "pad_n", "narrow_tiles"}),
        ("iq2_s", "scalar", "128", {"pair_decode"}),
        ("iq2_s", "scalar", "100-900", {"pair_decode", "tile_by_n", "pad_n", "narrow_tiles"}),
        ("f32", "matvec", "1-8", {"paired_loads"}),
    ],
)
def test_switches_that_do_nothing_are_disabled_with_the_reason(panel, type, path, n, enabled):
    controls = panel._widget.controls
    for name, value in {"m": 128, "type": type, "n": n, "path": path}.items():
        controls.fields[name].value = value
    assert {name for name, box in controls.switches["after"].items() if not box.disabled} == enabled
    assert {name for name, note in controls._notes.items() if "Does nothing" not in note.value} == enabled


def test_unticking_pad_n_takes_narrow_tiles_with_it(panel):
    panel._widget.controls.switches["after"]["pad_n"].value = False
    assert panel.settings["variant"] == ["before", "after-pad_n-narrow_tiles"]


def test_a_failed_run_shows_its_cause_and_keeps_the_last_points(panel, monkeypatch):
    assert len(panel.run()) == 6

    def lose_device(*arguments):
        raise lab.DeviceError("the device was lost")

    monkeypatch.setattr(live_panel, "run_sweep", lose_device)
    assert len(panel.run()) == 6
    assert "the device was lost" in panel._widget.outcome.value
    assert not panel._widget.run_button.disabled


def test_live_recorded_and_published_curves_are_each_labelled(panel):
    panel.run()
    panel._widget.recorded.index = panel._widget.published.index = 1
    assert all(origin in headings(panel) for origin in ("live on", "recorded on NVIDIA H100", "published in"))


def test_with_no_device_the_recordings_still_show(monkeypatch):
    monkeypatch.setenv("LAB_DEVICE", "Voodoo")
    panel = lab.Panel()
    assert "matches no device" in panel._widget.problem.value
    assert panel._widget.run_button.disabled
    panel._widget.recorded.index = 1
    assert "recorded on" in headings(panel)


def test_a_run_waits_for_the_device_and_can_be_cancelled_there(panel):
    with gpu.exclusive:
        panel._widget.start()
        panel._widget.cancel_button.click()
        panel._widget.wait()
    assert "Cancelled" in panel._widget.status.value
    assert len(panel.results) == 0


def test_bad_settings_are_named_and_nothing_runs(panel):
    panel._widget.controls.fields["k"].value = 300
    panel._widget.run_button.click()
    assert panel._widget._thread is None
    with pytest.raises(lab.InputError, match="try k=512"):
        panel.run()


def test_every_cell_of_beyond_upstream_runs(monkeypatch):
    """Up to the panel's own Run, which the browser test presses. ggml is left out, as it is for a new user."""
    monkeypatch.setattr(race_panel, "default_source", lambda: None)
    cells = json.loads((NOTEBOOKS / "beyond-upstream.ipynb").read_bytes())["cells"]
    names = {}
    for cell in cells:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    frame = names["results"].to_frame()
    assert frame.n.tolist() == [1, 32, 256]
    assert frame.of_limit.gt(0).all()


def test_the_race_panel_names_a_folder_without_ggml(tmp_path, monkeypatch):
    monkeypatch.setenv("GGML_LIB_DIR", str(tmp_path))
    panel = lab.Panel("race")
    with pytest.raises(lab.InputError, match=r"has no .*ggml-base"):
        panel.run()
    panel._widget.controls.ggml.value = None
    assert (panel._widget.refusal, panel.settings["path"]) == (None, "auto")
