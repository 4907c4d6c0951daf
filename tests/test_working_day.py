"""Panels as people use them, in a laptop's window: with reloads, restarts, cells run again and a busy kernel."""

import json
import re
import shutil
import time

from gguf_files import DENSE, write
from notebook_server import (
    WAIT_MS,
    button,
    edit_shader,
    open_notebook,
    restart_kernel,
    run_cell,
    set_field,
    set_fields,
    show_panel,
)

import lab
from benchmarks.made_up_logs import console

PLOT = ".lab-exhibit .js-plotly-plot"  # plotly draws each saved picture on a passing copy, elsewhere in the page
COUNT_PLOTLY = """
const honest = URL.createObjectURL;
globalThis.plotlyLoads = 0;
URL.createObjectURL = (blob) => ((plotlyLoads += blob.size > 1e6), honest(blob));
"""
HOLD_PLOTLY = """
const held = new Promise((go) => (globalThis.letPlotlyLoad = go)), honest = Response.prototype.arrayBuffer;
Response.prototype.arrayBuffer = async function () { return (await held), honest.call(this); };
"""
HOLD = "import os, time\nprint('holding')\nwhile not os.path.exists('go'):\n    time.sleep(0.1)\nos.remove('go')"
THREADS = """import threading, time
own = lambda: [one.name for one in threading.enumerate() if 'panel' in one.name]
for _ in range(600):
    time.sleep(0.1 * bool(own()))
print('threads:', own())"""


def until(holds, seconds=WAIT_MS / 1000):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def run(cell, expect, done="Done"):
    button(cell, "Run").click()
    expect(cell.get_by_text(done)).to_be_visible()
    expect(button(cell, "Run")).to_be_enabled()


def follows_show(cell, expect, title):
    cell.get_by_label("show", exact=True).select_option(label=title)
    expect(cell.locator(f"{PLOT} .infolayer").first).to_contain_text(title)


def test_three_plots_stay_alive_through_five_reloads_on_a_slow_processor(server, laptop, expect):
    page = laptop
    page.add_init_script(COUNT_PLOTLY)
    open_notebook(page, server.address, server.notebook("reloads", "03-shapes-and-types"))
    small = [{"m": "32,64", "n": "9,10"}, {"type": "q4_K,f16", "m": 32, "n": 1}, {"type": "q4_K", "m": 32, "n": 9}]
    for index, fields in enumerate(small):
        set_fields(cell := run_cell(page, index), **fields)
        run(cell, expect)
    page.keyboard.press("Control+s")
    expect(page.get_by_text("Saving completed")).to_be_visible()
    page.context.new_cdp_session(page).send("Emulation.setCPUThrottlingRate", {"rate": 4})
    for title in ("GB/s", "time (µs)", "TFLOPS", "GB/s", "time (µs)"):
        page.reload()
        for index in range(3):
            follows_show(page.locator(".jp-CodeCell").nth(index), expect, title)
        assert page.evaluate("plotlyLoads") == 1
    expect((cell := run_cell(page, 1)).get_by_text("Restored as you left it")).to_be_visible()
    follows_show(cell, expect, "TFLOPS")


def test_a_widget_whose_script_loads_late_still_follows_its_kernel(server, laptop, expect):
    """anywidget gives a script 2 s, and then drops all that is sent to its widget."""
    late = "from lab.views.widgets.exhibit import ExhibitWidget as W\n"
    late += "W._esm = 'await new Promise((go) => setTimeout(go, 2500));' + W._esm\n"
    show_panel(laptop, server.address, server.notebook("late", f"import lab\n{late}lab.Panel('paired_loads')"))
    follows_show(laptop, expect, "time (µs)")


def test_a_saved_notebook_outlasts_its_kernel(server, laptop, expect):
    page, name = laptop, "saved"
    show_panel(page, server.address, server.notebook(name, "import lab\nlab.Panel('cliffs')"))
    set_fields(page, m=32, n="9-11")
    run(page, expect)
    page.keyboard.press("Control+s")  # at once, before the picture can have been made
    file = server.folder / name / "test.ipynb"
    until(lambda: page.wait_for_timeout(100) or "image/png" in file.read_text(encoding="utf-8"))
    (output,) = json.loads(file.read_bytes())["cells"][0]["outputs"]
    assert not any("widget-view" in kind for kind in output["data"]), "another viewer would look for the widget"

    restart_kernel(page)
    for _ in ("restarted", "opened again"):
        expect(page.get_by_text("This panel is stale")).to_be_visible()
        expect(page.locator(".lab-view img").first).to_be_visible()
        expect(page.get_by_text("model not found")).to_have_count(0)
        expect(button(page, "Run")).to_have_count(0)
        page.reload()
    page.get_by_text("| Idle").wait_for()
    run_cell(page, 0)
    expect(page.get_by_text(re.compile(r"On show is run 1, kept from .*n=9-11\.$"))).to_be_visible()
    expect(page.get_by_label("n", exact=True)).to_have_value("9-11")
    expect(page.locator(f"{PLOT} .subplot.xy .point")).to_have_count(6)
    expect(page.locator(f"{PLOT} .annotation").first).to_contain_text("recorded on")


def test_a_notebook_that_is_saved_before_its_plot_is_drawn_still_gets_the_picture(server, laptop, expect):
    page, name = laptop, "early"
    page.add_init_script(HOLD_PLOTLY)
    show_panel(page, server.address, server.notebook(name, "import lab\nlab.Panel('paired_loads')"))
    page.keyboard.press("Control+s")
    file = server.folder / name / "test.ipynb"
    until(lambda: page.wait_for_timeout(100) or "model_id" in file.read_text(encoding="utf-8"))
    assert "image/png" not in file.read_text(encoding="utf-8")
    page.evaluate("letPlotlyLoad()")
    until(lambda: page.wait_for_timeout(100) or "image/png" in file.read_text(encoding="utf-8"))


def test_the_editor_takes_its_keys_and_keeps_its_edit(server, laptop, expect):
    page, name = laptop, "editor"
    show_panel(page, server.address, server.notebook(name, "import lab\nlab.Panel('workbench')"))
    editor, lines, original = (
        page.get_by_label("shader source"),
        page.locator(".lab-editor .cm-line"),
        lab.Workbench("q4_K").original,
    )
    editor.click()
    colours = editor.locator("span").evaluate_all("all => all.map(one => getComputedStyle(one).color)")
    assert len(set(colours)) >= 4
    page.keyboard.press("Control+Home")
    page.keyboard.type("// dd ab")  # each of these is a command of JupyterLab's
    page.keyboard.press("Enter")
    expect(lines.nth(1)).to_have_text(original.split("\n")[0])
    page.keyboard.press("Control+z")
    expect(lines.nth(1)).to_have_text(original.split("\n")[1])
    page.keyboard.press("Control+Shift+Z")
    page.keyboard.press("Control+s")
    expect(page.get_by_text("Saved my-q4_K.glsl")).to_be_visible()
    assert (server.folder / name / "my-q4_K.glsl").read_text() == f"// dd ab\n{original}"
    expect(page.locator(".jp-CodeCell")).to_have_count(1)

    page.keyboard.type("// unsaved")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Saved my-q4_K.glsl")).to_have_count(0)
    page.reload()
    expect(lines.nth(1)).to_have_text("// unsaved")
    edit_shader(page, "}", "")
    page.keyboard.press("Shift+Enter")
    expect(page.locator(".lab-error")).to_contain_text(re.compile(r"types/q4_K\.glsl, line \d+: a } is missing"))
    expect(page.locator(".lab-faulty").first).to_be_visible()

    restart_kernel(page)
    expect(page.get_by_text("This panel is stale")).to_be_visible()
    page.get_by_text("| Idle").wait_for()
    run_cell(page, 0)
    expect(page.locator(".lab-editor .cm-line").nth(1)).to_have_text("// unsaved")
    expect(page.locator(".lab-error")).to_contain_text("a } is missing")


def test_a_replaced_panel_stops_and_interrupt_cancels(server, laptop, expect):
    page = laptop
    cells = ("import lab\nlab.Panel('cliffs')", THREADS, "lab.Panel('workbench')")
    show_panel(page, server.address, server.notebook("replaced", *cells))
    sweeps = page.locator(".jp-CodeCell").first
    set_fields(page, m=32, n="200-3000")
    button(page, "Run").click()
    expect(page.get_by_text("so far")).to_be_visible()
    run_cell(page, 0)
    expect(
        page.get_by_text(re.compile(r"run 1, kept from .* It was cancelled after \d+ of 2,801 points"))
    ).to_be_visible()
    expect(run_cell(page, 1)).to_contain_text("threads: []")

    button(page, "Run").click()
    expect(page.get_by_text(re.compile("run 2, .* so far"))).to_be_visible()
    page.locator('[data-command="notebook:interrupt-kernel"]').first.click()
    expect(sweeps.get_by_text("Cancelled; what had finished is kept")).to_be_visible()

    bench = run_cell(page, 2)
    bench.get_by_label("watch it").check()
    until((server.folder / "replaced" / "my-q4_K.glsl").exists)
    run_cell(page, 2)
    expect(bench.get_by_label("watch it")).not_to_be_checked()
    expect(run_cell(page, 1)).to_contain_text(re.compile(r"\[6\].*threads: \[\]", re.DOTALL))


def test_what_is_shown_belongs_to_the_run_that_is_named(server, laptop, expect):
    page = laptop
    # The second cell makes the driver take as long over a pipeline as a slow one can.
    slow = """from lab.gpu.pipelines import Pipelines
import os, time
def create(*given, honest=Pipelines.create):
    while os.path.exists('slow'):
        time.sleep(0.1)
    return honest(*given)
Pipelines.create = create
open('slow', 'w').close()
print('slowed')"""
    show_panel(
        page, server.address, server.notebook("named", "import lab\nlab.Panel('race')", slow, "lab.Panel('model')")
    )
    race = page.locator(".jp-CodeCell").first
    set_fields(race, m=32, n=1, **{"Tune for": 0.1})
    run(race, expect)
    button(race, "Tune").click()
    expect(race.get_by_text("The winners for q4_K, m=32")).to_be_visible()
    expect(button(race, "Run")).to_be_enabled()
    race.get_by_label("type", exact=True).select_option("q8_0")
    expect(race.get_by_text("The winners for")).to_have_count(0)

    expect(run_cell(page, 1)).to_contain_text("slowed\n")
    button(race, "Run").click()
    expect(race.get_by_text("Building pipelines")).to_be_visible()
    button(race, "Cancel").click()
    expect(race.get_by_text("Cancelled before anything had finished")).to_be_visible()
    expect(race.get_by_text(re.compile("run 1, .*: q4_K, m=32.* The controls have changed since"))).to_be_visible()
    (server.folder / "named" / "slow").unlink()

    set_field(race, "n", "200-3000")
    button(race, "Run").click()
    expect(race.get_by_text(re.compile("run 3, .*: q8_0.* so far"))).to_be_visible()
    button(race, "Cancel").click()
    expect(race.get_by_text("Cancelled; what had finished is kept")).to_be_visible()
    expect(race.get_by_text("Cliffs of the recording")).to_be_visible()

    model = run_cell(page, 2)
    set_fields(model, n="100-400", shrink=64)
    button(model, "Run").click()
    expect(model.get_by_text("so far")).to_be_visible()
    button(model, "Cancel").click()
    expect(model.get_by_text("It was cancelled after")).to_be_visible()
    expect(model.get_by_role("heading", name="The recording")).to_be_visible()
    expect(model.get_by_text("A prompt of 129 tokens takes in all")).to_be_visible()
    expect(model.get_by_role("columnheader", name="time_ms")).to_be_visible()


def test_a_refusal_comes_before_the_work_and_is_judged_afresh(server, laptop, expect):
    page = laptop
    cells = ("import lab\nlab.Panel('cliffs')", "lab.Panel('types')", "lab.Panel('model')")
    show_panel(page, server.address, server.notebook("refusals", *cells))
    set_field(page, "m", "1e2")
    button(page, "Run").click()
    expect(page.get_by_text("m: cannot read '1e2'")).to_be_visible()

    set_field(types := run_cell(page, 1), "n", "1-25")
    button(types, "Run").click()
    expect(types.get_by_text("here that makes 25; keep to 24")).to_be_visible()

    (model := run_cell(page, 2)).get_by_label("model", exact=True).select_option("a GGUF file")
    set_fields(model, n=1, shrink=1)
    model.get_by_placeholder("models/mine.gguf").press_sequentially("mine.gguf\n")
    expect(model.get_by_text("no such file")).to_be_visible()
    write(server.folder / "refusals" / "mine.gguf", DENSE)
    run(model, expect)
    expect(page.get_by_text("On show is run")).to_have_count(1)


def test_large_and_repeated_uploads_and_a_busy_kernel(server, laptop, expect, tmp_path):
    page = laptop
    show_panel(
        page, server.address, server.notebook("uploads", "import lab\nlab.Panel('review')", HOLD), "An example, until"
    )
    markdown = page.locator(".lab-markdown textarea")

    def upload(side, name, text, size=None):
        with (tmp_path / name).open("w") as file:
            file.write(text)
            file.truncate(size)
        with page.expect_file_chooser() as chooser:
            button(page, "Upload").nth(side).click()
        chooser.value.set_files(tmp_path / name)

    upload(0, "huge.txt", "", 2**30 + 1)
    expect(page.get_by_text("huge.txt is too large: the limit for a log is 1 GiB")).to_be_visible()
    upload(0, "large.txt", ("ggml_vulkan: " + "chatter " * 200 + "\n") * 7000 + console([(1, 100)]))
    expect(page.get_by_text("large.txt (11.3 MB)")).to_be_visible()
    upload(0, "second.txt", console([(1, 102)]))
    upload(1, "after.txt", console([(1, 50)]))
    expect(markdown).to_have_value(re.compile(r"2\.020.*2 and 1 rows pooled", re.DOTALL))
    for name in ("large.txt", "after.txt"):
        page.get_by_label(f"Remove {name}").click()
        expect(page.get_by_label(f"Remove {name}")).to_have_count(0)
    expect(page.get_by_text("run 6")).to_be_visible()
    expect(button(page, "Compare")).to_be_enabled()

    expect(run_cell(page, 1)).to_contain_text("holding\n")
    page.get_by_label("After", exact=True).press_sequentially(console([(1, 34)]))
    for noise in ("1", "2", "7"):
        set_field(page, "noise, %", noise)
    button(page, "Compare").click()
    (server.folder / "uploads" / "go").touch()
    expect(markdown).to_have_value(re.compile(r"3\.000.*taken to be 7%", re.DOTALL))


def test_on_a_laptop_a_point_is_marked_and_explained_in_sight(server, laptop, expect):
    page = laptop
    cells = ("import lab\nlab.Panel('pad_n')", "lab.recorded('cliffs').plot()", "lab.report(lab.recorded('f16-sums'))")
    show_panel(page, server.address, server.notebook("sight", *cells))
    plot, rings = page.locator(PLOT).first, page.locator(f"{PLOT} .layer-above .shapelayer path[style*='2.5px']")
    plot.locator(".subplot.xy .point").nth(5).scroll_into_view_if_needed()
    plot.locator(".subplot.xy .point").nth(5).click(force=True)
    expect(page.locator(".lab-point p")).to_be_in_viewport(ratio=1)
    expect(rings).to_have_count(1)
    expect(rings).to_be_in_viewport(ratio=1)

    page.get_by_label("explain", exact=True).select_option("n=127")  # which is under a pixel from 128
    expect(page.locator(".lab-point p")).to_contain_text(["At n=127, before takes", "At n=127, before+pad_n takes"])

    plot.scroll_into_view_if_needed()
    box = plot.locator(".nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + 60, box["y"] + 60)
    page.mouse.down()
    page.mouse.move(box["x"] + 160, box["y"] + 160, steps=4)
    page.mouse.up()
    zoom = "plot => plot._fullLayout.xaxis.range"
    until(lambda: plot.evaluate(zoom)[0] > 20)
    zoomed = plot.evaluate(zoom)
    follows_show(page, expect, "time (µs)")
    assert plot.evaluate(zoom) == zoomed

    for one in page.locator(PLOT).all():
        toolbar = one.locator(".modebar").bounding_box()
        texts = [text.bounding_box() for text in one.locator(".annotation-text, .legendtext").all()]
        assert min(text["y"] for text in texts) >= toolbar["y"] + toolbar["height"]

    figure = run_cell(page, 1).locator(PLOT)
    expect(figure.locator(".point").first).to_be_attached()
    page.get_by_text("Settings", exact=True).click()
    page.get_by_text("Theme", exact=True).click()
    page.get_by_text("JupyterLab Dark", exact=True).click()
    try:
        expect(figure.locator(".main-svg").first).to_have_css("background-color", "rgba(0, 0, 0, 0)")
        expect(figure.locator(".ytitle")).to_have_css("fill", "rgb(228, 228, 228)")
    finally:
        shutil.rmtree(server.folder.parent / "CONFIG" / "lab", ignore_errors=True)

    expect(run_cell(page, 2)).to_contain_text("report.html")
    page.goto(server.address.replace("01-device.ipynb", "sight/report.html") + "&reset")
    report = page.frame_locator(".jp-HTMLViewer iframe")
    expect(report.get_by_text("press Trust HTML")).to_be_visible()
    page.get_by_text("Trust HTML", exact=True).click()
    expect(report.locator(f"{PLOT} .point").first).to_be_attached()
