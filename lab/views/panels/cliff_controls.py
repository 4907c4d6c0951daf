"""The controls of the cliffs panel: what to sweep, and which switches each side has."""

from typing import Any

import ipywidgets as widgets

from lab.bench.request import CACHE_MODES
from lab.gpu.facts import DeviceFacts
from lab.kernels.planner import AUTO, PATHS, acting_optimizations, available_paths, why_unavailable
from lab.kernels.variant import ACCUMULATORS, OPTIMIZATIONS, PRESETS, Optimization, name_optimizations
from lab.views.panels.controls import Controls
from lab.views.panels.parts import checkbox, field, note, problem_fields, problem_rows, row

_ALWAYS_F32 = ("matvec", "fragment")
_EXAMINED_AT_EACH_END = 130  # keeps the controls quick under a very long list of n


class CliffControls(Controls):
    def __init__(self, facts: DeviceFacts, defaults: dict[str, Any]) -> None:
        fields = problem_fields(defaults) | {
            "path": field(widgets.Dropdown, "path", 150, options=[AUTO, *available_paths(facts)]),
            "accumulate": field(widgets.Dropdown, "sums", 130, options=ACCUMULATORS),
            "cache": field(widgets.Dropdown, "cache", 130, options=CACHE_MODES),
        }
        self.refine = checkbox("refine n around each cliff")
        self.switches = {
            side: {name: _switch(name in preset, side, name) for name in OPTIMIZATIONS}
            for side, preset in PRESETS.items()
        }
        self._acting = set(OPTIMIZATIONS)
        self._notes = {name: widgets.HTML() for name in OPTIMIZATIONS}
        self._sums_note = widgets.HTML()
        boxes = [box for side in self.switches.values() for box in side.values()]
        super().__init__(facts, fields, self._rows(facts, fields), others=[self.refine, *boxes])

    def settings(self) -> dict[str, Any]:
        variants = [name_optimizations(self._chosen(side), side) for side in self.switches]
        return super().settings() | {"variant": variants} | ({"refine": True} if self.refine.value else {})

    def check(self) -> None:
        self._acting = set(OPTIMIZATIONS)
        request = self.planned(super().settings() | {"variant": "after"})
        examined = {*request.problems[:_EXAMINED_AT_EACH_END], *request.problems[-_EXAMINED_AT_EACH_END:]}
        self._acting = {name for one in examined for name in acting_optimizations(one, request.variants[0], self.facts)}

    def adjust(self) -> None:
        path = self.fields["path"].value
        self.fields["accumulate"].disabled = self.locked or path in _ALWAYS_F32
        self._sums_note.value = note(f"{path} always sums in f32." * (path in _ALWAYS_F32))
        for name, optimization in OPTIMIZATIONS.items():
            reason = "" if name in self._acting else _why_idle(optimization, path)
            for boxes in self.switches.values():
                lacks_need = bool(optimization.needs) and not boxes[optimization.needs or name].value
                boxes[name].disabled = self.locked or name not in self._acting or lacks_need
            summary = f"{optimization.summary} (PR {optimization.pull_request})."
            summary += f" Needs {optimization.needs}." if optimization.needs else ""
            self._notes[name].value = note(reason) or note(summary, style="")

    def _chosen(self, side: str) -> list[str]:
        ticked = [name for name, box in self.switches[side].items() if box.value]
        return [name for name in ticked if OPTIMIZATIONS[name].needs in (None, *ticked)]

    def _rows(self, facts: DeviceFacts, fields: dict[str, Any]) -> list[widgets.Widget]:
        lacking = [f"This device cannot run {path}: {why}." for path in PATHS if (why := why_unavailable(path, facts))]
        cells = [widgets.HTML(f"<b>{heading}</b>") for heading in ("optimization", *self.switches, "")]
        for name in OPTIMIZATIONS:
            cells += [
                widgets.HTML(f"<code>{name}</code>"),
                *(side[name] for side in self.switches.values()),
                self._notes[name],
            ]
        return [
            *problem_rows(fields),
            row([fields["path"], fields["accumulate"], fields["cache"], self.refine, self._sums_note]),
            widgets.HTML(note(" ".join(lacking))),
            widgets.GridBox(
                cells, layout={"grid_template_columns": "115px 56px 50px minmax(220px, 1fr)", "overflow": "auto hidden"}
            ),
        ]


def _switch(value: bool, side: str, name: str) -> Any:
    box = widgets.Checkbox(value, indent=False, tooltip=f"{name} in {side}", layout={"width": "30px"})
    return box.add_class(f"{side}-{name}")


def _why_idle(optimization: Optimization, path: str) -> str:
    if path not in (AUTO, *optimization.paths):
        return f"Does nothing on {path}: it belongs to {', '.join(optimization.paths)}."
    where = "n is 8 or less" if optimization.paths == ("matvec",) else "n is over 8"
    return f"Does nothing here: it acts when {optimization.acts_when}" + f", and {where}" * (path == AUTO) + "."
