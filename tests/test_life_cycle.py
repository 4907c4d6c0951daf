"""Every panel, through seeded sequences of what a person can do to it, in a kernel that is only pretended."""

import json
import random
import re
import shutil
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import ipywidgets
import psutil
import pytest
from support import ROOT

import lab
from benchmarks.made_up_logs import console
from lab.api.session import default_session
from lab.views.panels.kinds import PANELS
from lab.views.panels.memory import FOLDER
from lab.views.panels.runs import Job, State
from lab.views.widgets import cells
from lab.views.widgets.log_box import Upload

STEPS = 16
SMALL = {"type": "q4_K", "m": 32, "k": 256, "shrink": 64}
SOME_N = ["1", "1,2", "1-3", "0"]  # the last is refused


@pytest.fixture
def cell(monkeypatch, tmp_path):
    """Calling it does what running one cell does, before its code."""
    request = {"header": {"msg_type": "execute_request"}, "metadata": {"cellId": tmp_path.name}}
    hooks = []

    class Shell:
        kernel = SimpleNamespace(get_parent=lambda: request)
        events = SimpleNamespace(register=lambda name, hook: hooks.append(hook))

    shell = Shell()
    monkeypatch.setattr(cells, "notebook_shell", lambda: shell)
    monkeypatch.setattr("lab.views.panels.runs._SOFTWARE_PAUSE_S", 0.02)
    monkeypatch.setattr("lab.views.panels.race.default_source", lambda: None)
    monkeypatch.chdir(tmp_path)

    def run(kind=None):
        for hook in hooks:
            hook(None)
        return kind and lab.Panel(kind)

    yield run
    run()


def make_small(widget):
    for name, one in widget.controls.fields.items():
        if name in SMALL and not (name == "type" and widget.name == "paired_loads"):
            one.value = SMALL[name]
    if "n" in widget.controls.fields:
        widget.controls.fields["n"].value = "1"
    if widget.name == "ggml":
        widget.controls.fields["type"].value = "q4_0"
    if widget.name == "workbench":
        widget.controls.fields["path"].value = "matvec"


def change(widget, chance):
    controls = widget.controls
    if widget.name == "review":
        box = controls.boxes[chance.choice(["before", "after"])]
        box.put_text(chance.choice([console([(1, chance.randint(50, 99))]), "", "no log"]))
    elif widget.name in ("workbench", "ggml") and chance.random() < 0.6:
        controls.editor.typed(controls.editor.link.document["name"], f"nonsense {chance.random()}")
    elif widget.views and chance.random() < 0.3:
        widget.views["show"].index = chance.randrange(3)
    elif not controls.locked:
        controls.fields["n"].value = chance.choice(SOME_N)


def assert_it_shows_its_results(panel):
    widget = panel._widget
    run, blocks = widget.shown, json.loads(widget.display.link.blocks_json)
    assert "cannot be drawn" not in str(blocks) and "a fault in the lab" not in widget.outcome.value
    assert widget.cancel_button.disabled != widget.run_button.disabled == bool(widget.cycle.job)
    assert (f"run {run.number}," in widget.caption.value) if run else not widget.caption.value
    if widget.cycle.job:  # then it is drawn only now and then
        return
    assert blocks == json.loads(json.dumps(widget.exhibit().as_data()))
    assert not run or run.state is not State.RUNNING
    frame = panel.results.to_frame()
    if run and hasattr(widget, "selected"):
        drawn = set(
            re.findall(
                r"\b[0-9a-f]{12}\b",
                str([t.get("customdata") for b in blocks[:3] if "figure" in b for t in b["figure"]["data"]]),
            )
        )
        assert drawn - {r.key for r in widget.recorded_points()} == {r.key for r in panel.results._records}
        asked = lab.tools.requests.sizes_of("n", run.settings["n"])
        assert set(frame.n) == set(asked) if run.state is State.DONE else set(frame.n) < set(asked)
    if run and widget.name != "review":
        assert ("caution" in frame) == (run.state is not State.DONE)
    if "what had finished is kept" in widget.status.value:
        assert run.number == widget.cycle._count


@pytest.mark.parametrize("kind", PANELS)
def test_random_sequences_of_run_cancel_change_and_replace(kind, cell, monkeypatch):
    monkeypatch.setattr("lab.views.panels.device.measure_ceilings", lambda *_: None)  # test_tour.py runs that
    default_session().worker(lab.run.progress.Progress()).close()  # which starts the trackers that outlive workers
    children, widgets = set(psutil.Process().children(recursive=True)), set(ipywidgets.widgets.widget._instances)
    chance, panel = random.Random(kind), cell(kind)
    make_small(panel._widget)
    every = [panel._widget]
    for step in [
        "run",
        "wait",
        *chance.choices(["run", "cancel", "change", "replace", "pause", "wait"], [5, 3, 3, 2, 4, 1], k=STEPS),
    ]:
        widget = panel._widget
        if step == "replace":
            panel = cell(kind)
            every.append(panel._widget)
            assert widget.closed and not widget.cycle.job
            assert kind == "review" or panel.results._records == widget.records
            assert panel._widget.controls.fingerprint() == widget.controls.fingerprint()
        elif step == "change":
            change(widget, chance)
        elif step == "pause":
            time.sleep(chance.random() * 0.3)
        else:
            {"run": widget.run_button.click, "cancel": widget.cancel_button.click, "wait": widget.wait}[step]()
        with panel._widget.cycle.lock:
            assert_it_shows_its_results(panel)
    panel._widget.run_button.click()
    cell()
    for widget in every:
        widget.wait()
    assert [one.name for one in threading.enumerate() if "panel" in one.name or "ThreadPool" in one.name] == []
    assert not psutil.wait_procs(set(psutil.Process().children(recursive=True)) - children, 10)[1]
    left = [type(one).__name__ for name, one in ipywidgets.widgets.widget._instances.items() if name not in widgets]
    assert set(left) <= {"_Plotly"}


def test_cancel_does_not_wait_for_the_driver(cell, monkeypatch):
    building, built = threading.Event(), threading.Event()
    monkeypatch.setattr("lab.run.sweep.build_pipelines", lambda *_: (building.set(), built.wait(60)))
    make_small(widget := cell("cliffs")._widget)
    widget.start()
    assert building.wait(60)
    widget.cancel_button.click()
    assert "Cancelled before anything" in widget.status.value and not widget.run_button.disabled
    built.set()
    widget.wait()
    assert widget.shown is None


def test_a_replaced_panel_that_is_still_held_comes_back(cell):
    make_small((panel := cell("cliffs"))._widget)
    first = panel.run().to_frame()
    cell()
    assert panel.results.to_frame().equals(first) and panel.settings["m"] == 32
    assert len(panel.run()) == 2 and "run 2," in panel._widget.caption.value


@pytest.mark.parametrize(("n", "cancel_after"), [("1-6", 5), ("1-6", 6), ("3,1,2", None)])
def test_a_run_comes_back_in_the_order_that_it_had(cell, monkeypatch, n, cancel_after):
    """A sweep shuffles its points, so one that is cancelled holds them in neither the order asked for nor a file's."""
    make_small(widget := cell("cliffs")._widget)
    widget.controls.fields["n"].value = n
    measured, visited = Job.measured, []

    def cancelling(job, records):
        measured(job, records)
        visited.append(records[0].problem.n)
        if len(visited) == cancel_after:
            widget.cancel()

    monkeypatch.setattr(Job, "measured", cancelling)
    widget.start()
    widget.wait()
    assert not cancel_after or visited != sorted(visited)
    assert cell("cliffs").results._records == widget.records
    if widget.shown.state is State.CANCELLED:
        assert [r.problem.n for r in widget.records[::2]] == sorted(visited)


def test_candidates_and_logs_outlast_their_panels(cell):
    controls = cell("workbench")._widget.controls
    controls.editor.typed(controls.editor.link.document["name"], "// first")
    controls.add_candidate()
    controls.own["splits"].value = "2"
    candidates = cell("workbench")._widget.controls.candidates()
    assert [(one.edit, one.choices.splits) for one in candidates] == [
        ((("types/q4_K.glsl", "// first"),), None),
        ((), 2),
    ]

    controls = cell("review")._widget.controls
    controls.boxes["before"].put_text(console([(1, 100)]))
    controls.boxes["after"].add(Upload("patch.txt", console([(1, 50)]).encode("utf-16")))
    controls._filed()
    assert "2.000" in (widget := cell("review")._widget).taking.text.value
    assert [r.file for r in widget.records] == ["", "patch.txt"]


@pytest.mark.parametrize("content", [b"", b'{"format": 1, "content": 7}', b'{"format": 2, "content": {}}', b"\xff\0"])
def test_what_cannot_be_read_back_is_named_and_kept(cell, content):
    make_small((panel := cell("cliffs"))._widget)
    panel.run()
    cell()
    (file,) = Path(FOLDER).glob("*.run.json")
    file.write_bytes(content)
    panel = cell("cliffs")
    assert "cannot be read" in panel._widget.outcome.value and panel.settings["m"] == 32
    assert len(panel.run()) == 2 and [one.read_bytes() for one in Path(FOLDER).glob("*.unread-*")] == [content]


def test_a_folder_that_cannot_be_written_costs_only_the_memory(cell):
    Path(FOLDER).touch()
    make_small((panel := cell("cliffs"))._widget)
    assert len(panel.run()) == 2 and "will not outlast its kernel" in panel._widget.outcome.value


def test_stored_panels_open_whole(cell, tmp_path):
    """Never write the files in stored/ again."""
    make_small(cell("workbench")._widget)
    stem = next(Path(FOLDER).glob("*.controls.json")).name.partition(".")[0]
    cell()
    for file in (ROOT / "tests" / "stored" / "panel-format-1").iterdir():
        shutil.copy(file, Path(FOLDER, f"{stem}.{file.name}"))
    panel = cell("workbench")
    assert [trial.status for trial in panel._widget.shown.trials] == ["wrong", "does not compile", "right"]
    assert (len(panel.results), panel.settings["m"], len(panel._widget.controls.candidates())) == (2, 32, 3)
    assert (
        "Its NMSE is" in panel._widget.display.link.blocks_json and "changed since" not in panel._widget.caption.value
    )
