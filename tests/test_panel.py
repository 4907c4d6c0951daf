"""The panel's logic. test_jupyterlab.py drives it in a browser."""

import json

import pytest

import lab
from lab.api.session import default_session
from lab.views.panels import race, sweep


@pytest.fixture
def panel():
    panel = lab.Panel()
    for name, value in {"m": 32, "k": 256, "n": "9-11"}.items():
        panel._widget.controls.fields[name].value = value
    return panel


def blocks(panel):
    return json.loads(panel._widget.display.link.blocks_json)


def figures(panel):
    return [block["figure"] for block in blocks(panel) if "figure" in block]


def headings(panel):
    return " ".join(
        note["text"].replace("<br>", " ") for one in figures(panel) for note in one["layout"]["annotations"]
    )


def words(panel):
    return " ".join(block.get("html", "") for block in blocks(panel))


def test_the_default_sweep_has_every_cliff():
    request = sweep.make_request(**lab.Panel().settings)
    assert {*range(1, 17), 127, 128, 129, 255, 256, 257} < {problem.n for problem in request.problems}
    assert [variant.label for variant in request.variants] == ["before", "after"]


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

    monkeypatch.setattr(sweep, "sweep_and_refine", lose_device)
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
    with default_session().turn():
        panel._widget.start()
        panel._widget.cancel_button.click()
        panel._widget.wait()
    assert "Cancelled" in panel._widget.status.value
    assert len(panel.results) == 0


def test_bad_settings_are_named_and_nothing_runs(panel):
    panel._widget.controls.fields["k"].value = 300
    panel._widget.run_button.click()
    assert not panel._widget.has_run
    with pytest.raises(lab.InputError, match="try k=512"):
        panel.run()


def test_the_race_panel_runs_without_ggml(monkeypatch):
    monkeypatch.setattr(race, "default_source", lambda: None)
    panel = lab.Panel("race")
    for name, value in {"m": 32, "k": 256, "n": "9"}.items():
        panel._widget.controls.fields[name].value = value
    assert panel.run().to_frame().label.tolist() == ["before", "after", "auto"]


def test_the_race_panel_names_a_folder_without_ggml(tmp_path, monkeypatch):
    monkeypatch.setenv("GGML_LIB_DIR", str(tmp_path))
    panel = lab.Panel("race")
    with pytest.raises(lab.InputError, match=r"has no .*ggml-base"):
        panel.run()
    panel._widget.controls.ggml.value = ""
    assert (panel._widget.refusal, panel.settings["path"]) == (None, "auto")


@pytest.mark.parametrize("kind", ["device", "heatmap", "pad_n", "paired_loads", "workbench", "model", "phi-3", "race"])
def test_with_no_device_every_panel_says_so(kind, monkeypatch):
    monkeypatch.setenv("LAB_DEVICE", "Voodoo")
    panel = lab.Panel(kind)
    assert "matches no device" in panel._widget.problem.value
    assert "matches no device" in panel._exhibit().blocks[0]
    assert ("recorded on NVIDIA H100" in headings(panel)) == (kind not in ("heatmap", "workbench"))


def test_a_change_shows_its_recording_and_offers_the_nearest_path():
    panel = lab.Panel("narrow_tiles")
    assert all(origin in headings(panel) for origin in ("recorded on NVIDIA H100", "PR 12312"))
    assert {trace["name"] for trace in figures(panel)[0]["data"]} == set(panel.settings["variant"])
    assert panel.settings["path"] == lab.paths()[0]
    assert ("cannot run coopmat2" in words(panel)) == ("coopmat2" not in lab.paths())
    panel._widget.controls.fields["n"].value = "128"
    assert "does nothing" in panel._widget.controls._idle.value


def test_a_click_on_a_recorded_point_explains_that_point():
    panel = lab.Panel("pad_n")
    curve = next(trace for trace in figures(panel)[0]["data"] if trace["name"] == "before" and "customdata" in trace)
    panel._widget.select(curve["customdata"][curve["x"].index(127)])
    assert "At n=127, before takes" in words(panel)
    assert all(title in headings(panel) for title in ("Tile map", "Waves", "Passes", "Roofline"))
    speedups = next(trace for trace in figures(panel)[0]["data"] if trace["yaxis"] == "y2" and "customdata" in trace)
    panel._widget.select(speedups["customdata"][speedups["x"].index(129)])
    assert "At n=129, before takes" in words(panel) and "At n=129, before+pad_n takes" in words(panel)


def test_one_widget_carries_plotly_for_all(panel):
    displays = panel._widget.display, lab.Panel("types")._widget.display
    assert len(json.dumps(displays[0].get_state())) < 30_000 and displays[0].plotly_id == displays[1].plotly_id


def test_export_never_overwrites(panel, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert panel._widget.taking.export_button.disabled
    panel.run()
    (tmp_path / "cliffs.html").write_text("mine")
    panel._widget.taking.export_button.click()
    assert (tmp_path / "cliffs.html").read_text() == "mine"
    assert "Saved cliffs-2.html" in panel._widget.taking.said.value
    assert "live on" in (tmp_path / "cliffs-2.html").read_text(encoding="utf-8")


def test_the_model_panel_names_a_file_that_is_not_there():
    panel = lab.Panel("model")
    controls = panel._widget.controls
    controls.fields["source"].index = len(controls.fields["source"].options) - 1
    assert "name a model" in panel._widget.refusal
    controls.file.value = "<b>none.gguf"
    assert "&lt;b&gt;none.gguf" in panel._widget.problem.value
