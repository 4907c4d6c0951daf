"""The panels in a real JupyterLab and a real browser."""

import os
import re
import urllib.error
import urllib.request

import pytest
from notebook_server import button, edit_shader, serving, set_field, show_panel

import lab
from benchmarks.made_up_logs import console

LIVE_N = """() => (document.querySelector('.lab-exhibit .js-plotly-plot')?.data ?? [])
    .filter(trace => trace.yaxis == 'y' && !trace.meta).map(trace => [trace.name, trace.x])"""
INK = "() => document.querySelector('.lab-exhibit .js-plotly-plot').layout.font.color"


def export(page, folder, how="Export"):
    with page.expect_download() as download:
        button(page, how).click()
    download.value.save_as(folder / download.value.suggested_filename)
    return folder / download.value.suggested_filename


def test_a_person_runs_clicks_a_point_exports_and_cancels(tab, tmp_path, expect, monkeypatch):
    monkeypatch.setenv("FAULT_FILE", str(tmp_path / "fault"))
    page = tab.page
    run, cancel = button(page, "Run"), button(page, "Cancel")
    with serving(tmp_path) as address:
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                address.split("/lab")[0] + "/api/contents"
            )
        show_panel(page, address, "02-cliffs")

        set_field(page, "n", "<b>9")
        expect(page.get_by_text("cannot read '<b>9'")).to_be_visible()

        set_field(page, "n", "127-129")
        expect(page.locator(".after-pair_decode input")).to_be_disabled()
        page.locator(".after-narrow_tiles input").uncheck()
        for fault, cause in {"DeviceLost": "the device was lost", "OutOfDeviceMemory": "out of memory"}.items():
            (tmp_path / "fault").write_text(f"VkError{fault}")
            run.click()
            expect(page.get_by_text(cause)).to_be_visible()
            expect(run).to_be_enabled()
        run.click()
        expect(page.get_by_text("Done: 3 points")).to_be_visible()
        expect(run).to_be_enabled()
        assert page.evaluate(LIVE_N) == [["before", [127, 128, 129]], ["after-narrow_tiles", [127, 128, 129]]]
        points = page.locator(".lab-exhibit .js-plotly-plot .subplot.xy .point")
        expect(points).to_have_count(6)
        device = next(device for device in lab.devices() if device.default)
        expect(page.locator(".lab-exhibit .js-plotly-plot .annotation").first).to_contain_text(f"live on {device.name}")

        points.nth(2).click(force=True)  # plotly listens on a layer above its points
        expect(page.get_by_text("At n=129,")).to_contain_text("holds 1 token in 128 places")
        expect(page.locator(".lab-exhibit .annotation", has_text="Tile map")).to_be_visible()

        page.evaluate("document.body.dataset.jpThemeLight = 'false'")
        page.wait_for_function(f"() => ({INK})() == '#E4E4E4'")

        exported = export(page, tmp_path)
        assert exported.read_bytes() == (tmp_path / "notebooks" / "cliffs.html").read_bytes()

        set_field(page, "n", "200-2000")
        run.click()
        page.wait_for_function(f"() => {{ const n = ({LIVE_N})()[0][1]; return n[0] >= 200 && n.length > 1 }}")
        cancel.click()
        expect(page.get_by_text("Cancelled; what had finished is kept")).to_be_visible()
        expect(run).to_be_enabled()
        assert 1 < len(page.evaluate(LIVE_N)[0][1]) < 1801

    page.goto(exported.as_uri())
    expect(page.locator(".lab-exhibit .js-plotly-plot").first.locator(".subplot.xy .point")).to_have_count(6)
    expect(page.get_by_text("At n=129,")).to_be_visible()
    assert tab.outside_requests == []


def test_a_person_edits_a_shader_badly_wrongly_and_well(tab, tmp_path, expect):
    page = tab.page
    run, marks = button(page, "Run"), page.locator(".lab-faulty")
    with serving(tmp_path) as address:
        show_panel(page, address, "08-workbench")
        original = lab.Workbench("q4_K").original
        line = original[: original.index("0x0F0F0F0Fu")].count("\n") + 1

        edit_shader(page, "0x0F0F0F0Fu", "low_nibbles")
        run.click()
        expect(page.locator(".lab-error")).to_contain_text(f"types/q4_K.glsl, line {line}: 'low_nibbles'")
        expect(marks).to_contain_text(["low_nibbles"])
        expect(run).to_be_enabled()

        edit_shader(page, "low_nibbles", "0x0F0F0F07u")
        page.keyboard.press("Shift+Enter")
        expect(page.locator(".lab-error")).to_contain_text("It is wrong, and gets no time")
        expect(page.locator(".lab-exhibit .js-plotly-plot .hm image").first).to_be_visible()
        expect(marks).to_have_count(0)
        expect(run).to_be_enabled()

        button(page, "Revert").click()
        expect(page.get_by_label("shader source")).to_contain_text("0x0F0F0F0Fu")
        edit_shader(page, "<< 3)), group.xx", "* 8)), group.xx")
        button(page, "Add").click()
        expect(page.get_by_label("candidate", exact=True)).to_have_value("edited 2")
        set_field(page, "its tile", "32x32x16")
        if has_mesa := bool(os.environ.get("LAB_MESA")):
            page.get_by_label("compile for").select_option(label="RDNA3")
        run.click()
        expect(page.locator(".lab-good")).to_contain_text(["It is right. Against the original, its speed is"] * 2)
        expect(page.locator(".lab-exhibit .legendtext")).to_have_text(["original", "edited", "edited 2"])
        expect(page.locator(".lab-exhibit details", has_text="neither run nor measured")).to_have_count(int(has_mesa))
        button(page, "Markdown").click()
        expect(page.locator(".lab-markdown textarea")).to_have_value(re.compile("'edited 2=tile:32x32x16'"))
        assert export(page, tmp_path, "PNG").read_bytes().startswith(b"\x89PNG")
        assert "* 8)), group.xx" in export(page, tmp_path).read_text(encoding="utf-8")
    assert tab.outside_requests == []


def test_a_person_tunes_and_then_races_ggml(tab, tmp_path, ggml_folder, tuning_folder, monkeypatch, expect):
    monkeypatch.setenv("GGML_LIB_DIR", str(ggml_folder))
    page = tab.page
    run = button(page, "Run")
    with serving(tmp_path) as address:
        show_panel(page, address, "10-beyond-upstream")
        for name, value in {"m": "64", "k": "256", "n": "1-2", "Tune for": "3"}.items():
            set_field(page, name, value)
        button(page, "Tune").click()
        expect(page.get_by_text("The winners for q4_K, m=64, k=256 are stored")).to_be_visible()
        assert list(tuning_folder.glob("*.jsonl"))
        expect(run).to_be_enabled()
        run.click()
        expect(page.get_by_text("Done: 2 points")).to_be_visible()
        expect(run).to_be_enabled()
        assert [name for name, _ in page.evaluate(LIVE_N)] == ["ggml", "before", "after", "auto"]
    assert tab.outside_requests == []


def test_a_reviewer_pastes_uploads_and_takes_the_table(tab, tmp_path, expect):
    page = tab.page
    with serving(tmp_path) as address:
        show_panel(page, address, "11-review", "An example, until you paste")
        before, after = (page.get_by_label(side, exact=True) for side in ("Before", "After"))
        markdown = page.locator(".lab-markdown textarea")
        before.fill("<b>no log</b>")
        button(page, "Compare").click()
        expect(page.get_by_text("the before box has no timings")).to_be_visible()
        expect(before).to_have_value("<b>no log</b>")

        before.fill(console([(1, 100)]) + console([(2, 9)]) + console([(1, 101)]))
        with page.expect_file_chooser() as chooser:
            button(page, "Upload").last.click()
        logs = {f"{us}.txt": console([(1, us)]).encode("utf-16") for us in (50, 51)}
        chooser.value.set_files([{"name": n, "mimeType": "text/plain", "buffer": log} for n, log in logs.items()])
        expect(markdown).to_have_value(re.compile(r"1\.990 .* faster .*Only in before: q4_K m=4096 n=2", re.DOTALL))
        expect(page.locator(".lab-exhibit .js-plotly-plot .subplot .point")).to_have_count(1)
        assert "Geometric mean of after over before: 1.990" in export(page, tmp_path).read_text(encoding="utf-8")

        after.fill("to be cleared")
        button(page, "Clear").click()
        expect(page.get_by_text("An example, until you paste")).to_be_visible()
        expect(after).to_have_value("")
    assert tab.outside_requests == []
