"""The race panel: ggml, before, after and the lab's fastest code on one plot, with the tuner."""

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets
import pandas as pd

from lab.bench.defaults import default_race
from lab.bench.ggml.builds import CONDA_FORGE, default_source, find_build
from lab.bench.request import make_request
from lab.bench.tuning.tuner import run_tuning
from lab.errors import LabError
from lab.gpu.facts import DeviceFacts
from lab.kernels.planner import AUTO, GGML, make_plan, why_auto_avoids_fragment
from lab.views.live_panel import LivePanel, PanelProgress
from lab.views.parts import CAUTION, button, field, note, problem_fields, problem_rows, row
from lab.views.tables import readable_columns, with_yes_or_no

_FOLDER = "folder"
_GGML_CHOICES = {"leave it out": None, "conda-forge's build": CONDA_FORGE, "a build of my own": _FOLDER}
_GGML_NOTES = {
    None: "Choose a build to race against.",
    CONDA_FORGE: "Run fetches it once, into your cache (23 MB).",
    _FOLDER: "",
}


class RaceControls(widgets.VBox):
    def __init__(self, facts: DeviceFacts, on_change: Callable[[str | None], None]) -> None:
        self._facts, self._on_change, self._locked = facts, on_change, False
        source = default_source()
        chosen = source if source in (None, CONDA_FORGE) else _FOLDER
        self.fields = problem_fields(default_race())
        self.ggml = field(widgets.Dropdown, "ggml", 220, options=list(_GGML_CHOICES.items()), value=chosen)
        self.folder = widgets.Text(
            source if chosen == _FOLDER else "", placeholder="llama.cpp/build/bin", continuous_update=False
        )
        self.tuning = widgets.Checkbox(True, description="auto takes tuned kernels", indent=False)
        self.tuning.layout.width = "190px"
        self.budget = field(widgets.BoundedIntText, "Tune for", 140, value=60, min=1, max=86400)
        self.budget.style.description_width = "60px"
        self._ggml_note = widgets.HTML()
        self._all = [*self.fields.values(), self.ggml, self.folder, self.tuning, self.budget]
        for control in self._all:
            control.observe(lambda change: self.refresh(), "value")
        avoided = why_auto_avoids_fragment(facts)
        super().__init__(
            [
                *problem_rows(self.fields),
                row([self.ggml, self.folder, self._ggml_note]),
                row([self.budget, widgets.HTML("seconds"), self.tuning]),
                widgets.HTML(
                    note(f"Here auto uses the tiled paths, and keeps their cliffs: {avoided}." * bool(avoided))
                ),
            ]
        )

    def settings(self) -> dict[str, Any]:
        source = self.folder.value.strip() if self.ggml.value == _FOLDER else self.ggml.value
        racers = {"path": [GGML, AUTO], "ggml": source} if source else {"path": AUTO}
        problems = {name: one.value for name, one in self.fields.items()}
        return problems | racers | {"variant": ["before", "after", None], "tuning": self.tuning.value}

    def lock(self, locked: bool) -> None:
        self._locked = locked
        self.refresh()

    def refresh(self) -> None:
        own_build, problem = self.ggml.value == _FOLDER, None
        try:
            request = make_request(**self.settings())
            make_plan(request.problems[-1], request.variants[-1], self._facts)  # the largest n is the first refused
            if own_build and self.folder.value.strip():
                find_build(self.folder.value.strip())
            elif own_build:
                problem = "name the folder that holds your build's libraries, or leave ggml out"
        except LabError as error:
            problem = str(error)
        for control in self._all:
            control.disabled = self._locked
        self.folder.layout.display = None if own_build else "none"
        self._ggml_note.value = note(_GGML_NOTES[self.ggml.value])
        self._on_change(problem)


class RacePanel(LivePanel):
    def __init__(self) -> None:
        super().__init__(RaceControls)
        self.tune_button = button("Tune", lambda: self.start(self._tune))
        self.starters.append(self.tune_button)
        self.tuned = widgets.HTML()
        running = row([self.run_button, self.tune_button, self.cancel_button, self.bar, self.status])
        self.lay_out(running, self.problem, self.outcome, self.plot, self.tuned)

    def _tune(self, settings: dict[str, Any]) -> str:
        assert isinstance(self.controls, RaceControls)
        frame = run_tuning(make_request(**settings).problems, self.controls.budget.value, PanelProgress(self))
        self.tuned.value = _tuning_summary(frame)
        return f"tuned {frame['tuned_us'].count()} of {len(frame)} points"


def _tuning_summary(frame: pd.DataFrame) -> str:
    more = "" if frame["finished"].all() else " Tune again to go on with the unfinished ones."
    wrong = f"{frame['wrong'].sum()} candidates gave wrong results and were left out." * bool(frame["wrong"].any())
    shown = pd.DataFrame(readable_columns(with_yes_or_no(frame, "finished").drop(columns=["type", "m", "k", "wrong"])))
    problem = "{type}, m={m}, k={k}".format(**frame.iloc[0])
    table = f'<div class="jp-RenderedHTMLCommon">{shown.to_html(index=False, border=0)}</div>'
    return (
        note(f"The winners for {problem} are stored. Press Run to race them.{more}", "") + note(wrong, CAUTION) + table
    )
