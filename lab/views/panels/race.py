"""The race panel: ggml, before, after and the lab's fastest code on one plot, with the tuner."""

from collections.abc import Sequence
from typing import Any

import ipywidgets as widgets
import pandas as pd

from lab.errors import InputError
from lab.kernels.planner import why_auto_keeps_to_tiles
from lab.run.ggml.builds import BACKENDS, CONDA_FORGE, default_source, find_build
from lab.run.session import Session
from lab.spec import AUTO, COLUMNS, GGML, Record
from lab.spec.stacks import STACK_COLUMNS
from lab.store.results import reference_recording
from lab.tools.defaults import TYPE, default_experts, default_race
from lab.tools.peers import make_peers
from lab.tools.requests import make_request
from lab.tools.tuner.tuner import run_tuning, tunable
from lab.views.exhibits.exhibit import Exhibit, prose, table
from lab.views.panels.controls import SweepControls
from lab.views.panels.parts import Typed, checkbox, field, note, problem_fields, problem_rows, row, stack_fields
from lab.views.panels.runs import Job, Task
from lab.views.panels.sweep import SweepPanel, subject_of
from lab.views.tables import with_yes_or_no

_RECORDED_UP_TO = 513
_FOLDER = "folder"
_GGML_CHOICES = {"leave it out": "", "conda-forge's build": CONDA_FORGE, "a build of my own": _FOLDER}
_GGML_NOTES = {
    "": "Choose a build to race against.",
    CONDA_FORGE: "Run fetches it once, into your cache (23 MB).",
    _FOLDER: "",
}


class RaceControls(SweepControls):
    def __init__(self, session: Session, defaults: dict[str, Any]) -> None:
        facts, source = session.facts, default_source() or ""
        chosen = source if source in ("", CONDA_FORGE) else _FOLDER
        fields = problem_fields(defaults) | stack_fields(defaults)
        self.ggml = field(widgets.Dropdown, "ggml", 220, options=list(_GGML_CHOICES.items()), value=chosen)
        self.folder = widgets.Text(
            source if chosen == _FOLDER else "", placeholder="llama.cpp/build/bin", continuous_update=False
        )
        self.backend = field(widgets.Dropdown, "backend", 150, 60, options=list(BACKENDS))
        self.tuning = checkbox("auto takes tuned kernels", True)
        self.budget = field(Typed, "Tune for", 140, 60, value=60)
        self._ggml_note = widgets.HTML()
        why = why_auto_keeps_to_tiles(facts)
        rows = [
            *problem_rows(fields),
            row([self.ggml, self.folder, self.backend, self._ggml_note]),
            row([self.budget, widgets.HTML("seconds"), self.tuning]),
            widgets.HTML(note(f"Here auto uses the tiled paths, and keeps their cliffs: {why}." if why else "")),
        ]
        others = {name: getattr(self, name) for name in ("ggml", "folder", "backend", "tuning", "budget")}
        super().__init__(facts, fields, rows, others=others)

    def settings(self) -> dict[str, Any]:
        source = self.folder.value.strip() if self.ggml.value == _FOLDER else self.ggml.value
        racers = {"path": [GGML, AUTO], "ggml": source, "backend": self.backend.value} if source else {"path": AUTO}
        return super().settings() | racers | {"variant": ["before", "after", None], "tuning": self.tuning.value}

    def check(self) -> None:
        super().check()
        if self.ggml.value == _FOLDER:
            if not self.folder.value.strip():
                raise InputError("name the folder that holds your build's libraries, or leave ggml out")
            (peer,) = make_peers(self.folder.value.strip(), self.backend.value)
            if not peer.tree:
                find_build(peer.source, peer.backend)

    def adjust(self) -> None:
        self.folder.layout.display = None if self.ggml.value == _FOLDER else "none"
        self.backend.layout.display = None if self.ggml.value else "none"
        self._ggml_note.value = note(_GGML_NOTES[self.ggml.value])


class RacePanel(SweepPanel):
    controls: RaceControls | None
    lists_cliffs, recording = True, "race"
    _tuned: tuple[object, Exhibit] = (None, Exhibit())  # the matrix that was tuned, and what came of it

    def make_controls(self) -> RaceControls:
        return RaceControls(self.session, default_race(self.session))

    def set_up(self, **choosers: Any) -> list[widgets.Widget]:
        recorded = [r for r in reference_recording(self.recording, every_side=True) if r.peer or r.label == AUTO]
        self._recorded = [r for r in recorded if r.problem.type == TYPE and r.problem.n <= _RECORDED_UP_TO]
        self.starters.append(self.button("Tune", lambda: self.start(self._tuning)))
        return super().set_up()

    def recorded_points(self) -> Sequence[Record]:
        return self._recorded

    def exhibit(self) -> Exhibit:
        return self._tuned[1] + super().exhibit()

    def on_settings(self) -> None:
        if self._tuned[0] not in (None, self._matrix()):
            self._tuned = None, Exhibit()
            self.redraw()

    def reset(self) -> None:
        self._tuned = None, Exhibit()
        super().reset()

    def _matrix(self) -> object:
        return self.controls and [self.controls.settings()[name] for name in ("type", "m", "k", *STACK_COLUMNS)]

    def _tuning(self, settings: dict[str, Any]) -> Task:
        assert self.controls
        request = tunable(make_request(**settings))
        budget_s, matrix = self.controls.budget.given, self._matrix()
        self._tuned = None, Exhibit()

        def tune(job: Job) -> str:
            frame = run_tuning(self.session, request, budget_s, job)
            with self.cycle.lock:
                job.checkpoint()
                self._tuned = matrix, _tuning_summary(frame, subject_of(request.problems).rpartition(", n=")[0])
            return f"tuned {frame['tuned_us'].count()} of {len(frame)} points"

        return Task("", tune, kept_if_cancelled="any winners so far are stored")


class ExpertsPanel(RacePanel):
    recording = "experts"

    def make_controls(self) -> RaceControls:
        return RaceControls(self.session, default_experts(self.session))

    def set_up(self, **choosers: Any) -> list[widgets.Widget]:
        above = super().set_up()
        self.measure.value = "time"  # while the experts fill up, more tokens cost next to nothing
        return above


def _tuning_summary(frame: pd.DataFrame, problem: str) -> Exhibit:
    alike = [
        name for name in (*COLUMNS, *STACK_COLUMNS) if name != "n" and name in frame and len(set(frame[name])) == 1
    ]
    more = "" if frame["finished"].all() else " Tune again to go on with the unfinished ones."
    wrong = f"{frame['wrong'].sum()} candidates gave wrong results and were left out." if frame["wrong"].any() else ""
    return Exhibit(
        [
            prose(f"The winners for {problem} are stored. Press Run to race them.{more}"),
            prose(wrong, "caution"),
            table(with_yes_or_no(frame, "finished").drop(columns=[*alike, "wrong"])),
        ]
    )
