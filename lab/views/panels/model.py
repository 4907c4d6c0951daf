"""The models' panels: any model's prompts, and Phi-3's beside the tables that llama.cpp published."""

from typing import Any

import ipywidgets as widgets

from lab.analysis.prompts import Prompts, PromptTimes
from lab.analysis.published import PHI_3_PRESET, PHI_3_VARIANTS, phi_3_lengths
from lab.quants.models import MICRO_BATCH, load_model, presets
from lab.run.session import Session
from lab.run.sweep import run_sweep
from lab.spec import AUTO, Request
from lab.store.results import reference_recording
from lab.tools.defaults import default_prompts
from lab.tools.prompts import CACHE, make_prompts, prompts_request
from lab.views.exhibits.exhibit import Block, Exhibit, notices, prose
from lab.views.exhibits.model import model_exhibit
from lab.views.panels.controls import Controls
from lab.views.panels.live import LivePanel, PointsProgress
from lab.views.panels.parts import CAUTION, field, note, row
from lab.views.plots.curves import draw
from lab.views.plots.facets import measured_facets
from lab.views.plots.prompts import draw_steps

_OWN_FILE = "a GGUF file"
_PARTLY_COUNTED = "The lab cannot run every matmul of this model. The results will say which are left out."
_VARIANTS = {"before, after and auto": "before,after,none", "one change at a time": "ablation"}


class _ModelControls(Controls):
    """The settings are arguments of `lab.model`."""

    def __init__(self, session: Session, phi_3_steps: bool) -> None:
        facts, defaults = session.facts, default_prompts(session)
        fields = {
            "source": field(widgets.Dropdown, "model", 220, options=[*presets(), _OWN_FILE], value=PHI_3_PRESET),
            "variant": field(widgets.Dropdown, "variant", 250, options=list(_VARIANTS.items())),
            "n": field(widgets.Text, "n", 430, value=defaults["n"], continuous_update=False),
            "shrink": field(widgets.IntText, "shrink", 130, value=defaults["shrink"]),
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
        super().__init__(facts, fields, rows, {"variant": list(PHI_3_VARIANTS)} if phi_3_steps else {}, [self.file])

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
    phi_3_steps = False
    times: PromptTimes | None = None  # of the last run, once it is whole
    _length: int | None = None

    def make_controls(self) -> Controls:
        return _ModelControls(self.session, self.phi_3_steps)

    def set_up(self) -> list[widgets.Widget]:
        labels = PHI_3_VARIANTS if self.phi_3_steps else ("before", PHI_3_VARIANTS[-1], AUTO)
        recorded = [r for r in reference_recording("phi-3") if r.label in labels]
        self.recorded = PromptTimes(Prompts(load_model(PHI_3_PRESET), phi_3_lengths()), recorded)
        self.display.on_click(self._select)
        return [] if self.phi_3_steps else [widgets.HTML(note("Click a point to see that prompt by tensor."))]

    def work(self, settings: dict[str, Any]) -> str:
        prompts, request = _prepared(settings)

        def begin() -> None:
            self.times = None

        self.records = run_sweep(self.session, request, PointsProgress(self, begin))
        self.times = PromptTimes(prompts, self.records)
        return f"{len(request.problems)} matmuls"

    def exhibit(self) -> Exhibit:
        if self.records and not self.times:
            return self._unfinished()
        return model_exhibit(self.times or self.recorded, bool(self.times), self._length)

    def _unfinished(self) -> Exhibit:
        """No prompt has a time until every matmul has, so the latest matmul's own curve is shown."""
        curve = [r for r in self.records if r.problem.without("n") == self.records[-1].problem.without("n")]
        figure = draw(measured_facets(curve, live=True, planned_n=[r.problem.n for r in curve]))
        waiting = prose("The prompts are added up when every matmul is in.", "quiet")
        return Exhibit([figure, waiting, *notices(self.records)], self.records)

    def _select(self, key: str) -> None:
        if key.isdecimal() and (self.times or not self.records):
            self._length = int(key)
            self.redraw()


class Phi3Panel(ModelPanel):
    phi_3_steps = True

    def exhibit(self) -> Exhibit:
        if self.records and not self.times:
            return self._unfinished()
        sets = [*([(self.times, True)] if self.times else []), (self.recorded, False)]
        blocks: list[Block] = [draw_steps(sets), *notices(self.records), prose(self.recorded.scope, "quiet")]
        return Exhibit(blocks, [*self.records, *self.recorded.records])
