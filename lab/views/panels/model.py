"""The models' panels: any model's prompts, and Phi-3's beside the tables that llama.cpp published."""

import dataclasses
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from lab.analysis.prompts import Prompts, PromptTimes
from lab.analysis.published import PHI_3_PRESET, PHI_3_VARIANTS, phi_3_lengths
from lab.errors import InputError, LabError
from lab.quants.models import MICRO_BATCH, load_model, presets
from lab.run.session import Session
from lab.run.sweep import run_sweep
from lab.spec import AUTO, Request
from lab.store.results import reference_recording
from lab.tools.defaults import default_prompts
from lab.tools.prompts import CACHE, make_prompts, prompts_request
from lab.tools.values import sizes_text
from lab.views.exhibits.exhibit import Block, Exhibit, heading, notices, prose
from lab.views.exhibits.model import chosen_length, model_exhibit, totals_block
from lab.views.measurements import prompts_markdown
from lab.views.panels.controls import Controls
from lab.views.panels.live import LivePanel
from lab.views.panels.parts import CAUTION, Picker, Typed, Words, field, note, row, shortened
from lab.views.panels.runs import Job, Run, State, Task
from lab.views.plots.curves import draw
from lab.views.plots.facets import measured_facets, origin_of
from lab.views.plots.prompts import draw_steps
from lab.views.repeating import model_command
from lab.views.widgets.linked import close_all

_OWN_FILE = "a GGUF file"
_PARTLY_COUNTED = "The lab cannot run every matmul of this model. The results will say which are left out."
_VARIANTS = {"before, after and auto": "before,after,none", "one change at a time": "ablation"}


class _ModelControls(Controls):
    """The settings are arguments of `lab.model`."""

    def __init__(self, session: Session, phi_3_steps: bool) -> None:
        defaults = default_prompts(session)
        fields = {
            "source": field(widgets.Dropdown, "model", 220, options=[*presets(), _OWN_FILE], value=PHI_3_PRESET),
            "variant": field(widgets.Dropdown, "variant", 250, options=list(_VARIANTS.items())),
            "n": field(Words, "n", 430, value=defaults["n"]),
            "shrink": field(Typed, "shrink", 130, value=defaults["shrink"]),
        }
        self.file = widgets.Text(placeholder="models/mine.gguf", continuous_update=False)
        self._not_counted = widgets.HTML()
        rows = [
            *([] if phi_3_steps else [row([fields["source"], self.file, fields["variant"]])]),
            row([fields["n"], widgets.HTML(note("prompt lengths"))]),
            row(
                [fields["shrink"], widgets.HTML(note("divides every m and k, for a slow device; 1 is the real model"))]
            ),
            self._not_counted,
        ]
        super().__init__(fields, rows, {"variant": list(PHI_3_VARIANTS)} if phi_3_steps else {}, {"file": self.file})

    def settings(self) -> dict[str, Any]:
        settings = super().settings()
        return settings | {"source": self.file.value.strip()} if settings["source"] == _OWN_FILE else settings

    def check(self) -> None:
        self._not_counted.value = ""
        prompts, _ = _prepared(self.settings())
        self._not_counted.value = note(_PARTLY_COUNTED if prompts.model.not_counted else "", CAUTION)

    def adjust(self) -> None:
        self.file.layout.display = None if self.fields["source"].value == _OWN_FILE else "none"


def _prepared(settings: dict[str, Any]) -> tuple[Prompts, Request]:
    prompts = make_prompts(settings["source"], settings["n"], MICRO_BATCH, settings["shrink"])
    return prompts, prompts_request(prompts, variant=settings["variant"], cache=CACHE)


class ModelPanel(LivePanel):
    """A run that is not whole has no prompt's time. The last whole one, or the recording, stays below it."""

    phi_3_steps = False
    _whole: tuple[Run, PromptTimes] | None = None
    _length: int | None = None

    def make_controls(self) -> Controls:
        return _ModelControls(self.session, self.phi_3_steps)

    def set_up(self) -> list[widgets.Widget]:
        labels = PHI_3_VARIANTS if self.phi_3_steps else ("before", PHI_3_VARIANTS[-1], AUTO)
        recorded = [r for r in reference_recording("phi-3") if r.label in labels]
        self.recorded = PromptTimes(Prompts(load_model(PHI_3_PRESET), phi_3_lengths()), recorded)
        self.picker = Picker("prompt", "or click a point", lambda length: self._select(str(length)))
        self.display.on_click(self._select)
        return [] if self.phi_3_steps else [self.picker]

    def task(self, settings: dict[str, Any]) -> Task:
        prompts, request = _prepared(settings)

        def measure(job: Job) -> str:
            records = run_sweep(self.session, request, job)
            job.give(dataclasses.replace(job.run, records=records))
            return f"{len(request.problems)} matmuls"

        return Task(f"{prompts.model.name}, prompts of {shortened(sizes_text(prompts.lengths))} tokens", measure)

    def reset(self) -> None:
        self._whole = None
        super().reset()

    def close(self) -> None:
        if hasattr(self, "picker"):
            close_all(self.picker)
        super().close()

    def markdown(self) -> str:
        if not (self._whole and self._whole[0] is self.shown):
            raise InputError("this run is not whole, so no prompt has a time; run it again")
        run, times = self._whole
        command = model_command(Path(run.settings["source"]).name, run.settings["shrink"], times)
        return prompts_markdown(times, times.to_frame(), command)

    def exhibit(self) -> Exhibit:
        opening = self._unfinished()
        times, live = (self._whole[1], not self._whole[0].restored) if self._whole else (self.recorded, False)
        if not self.cycle.job:
            self.picker.follow({f"{n} tokens": n for n in times.prompts.lengths}, chosen_length(times, self._length))
        return opening + self.prompts_exhibit(times, live)

    def prompts_exhibit(self, times: PromptTimes, live: bool) -> Exhibit:
        return model_exhibit(times, live, self._length)

    def _unfinished(self) -> Exhibit:
        """Adds up the run on show if it can, and otherwise gives its latest matmul's own curve."""
        if not (run := self.shown) or (self._whole and self._whole[0] is run):
            return Exhibit()
        why = "The prompts are added up when every matmul is in."
        if run.state is State.DONE:
            try:
                self._whole = run, PromptTimes(_prepared(run.settings)[0], run.records)
                return Exhibit()
            except LabError as error:  # the file of a restored run may be gone
                why = f"Its prompts cannot be added up: {error}."
        curve = [r for r in run.records if r.problem.without("n") == run.records[-1].problem.without("n")]
        figure = draw(measured_facets(curve, self.is_live, [r.problem for r in curve]))
        below = f"Run {self._whole[0].number}, the last that is whole" if self._whole else "The recording"
        return Exhibit([figure, prose(why, "quiet"), *notices(run.records), heading(below)], run.records)

    def _select(self, key: str) -> None:
        if key.isdecimal():
            self._length = int(key)
            self.redraw()
            self.display.reveal("point")


class Phi3Panel(ModelPanel):
    phi_3_steps = True

    def prompts_exhibit(self, times: PromptTimes, live: bool) -> Exhibit:
        own = [] if times is self.recorded else [(times, live)]
        blocks: list[Block] = [draw_steps([*own, (self.recorded, False)]), *notices(times.records)]
        blocks += [totals_block(times, f"Every prompt's total time, {origin_of(times.records, live)}")]
        blocks += [prose(self.recorded.scope, "quiet")]
        return Exhibit(blocks, [*(times.records if own else ()), *self.recorded.records])
