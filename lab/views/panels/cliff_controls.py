"""The controls of the cliffs panel: what to sweep, and which switches each side has."""

from typing import Any

import ipywidgets as widgets

from lab.kernels.paths import PATHS
from lab.kernels.planner import activations_of, fixed_order, obstacles, paths_to_offer, paths_with
from lab.run.session import Session
from lab.spec import ACCUMULATORS, AUTO, CACHE_MODES, PRESETS, Q8_1, SWITCHES, DeviceFacts, Precision
from lab.spec.switches import Switch, name_switches
from lab.tools.defaults import default_sweep
from lab.views.panels.controls import SweepControls
from lab.views.panels.parts import checkbox, field, note, plan_fields, problem_fields, problem_rows, row, stack_fields

_NO_SWITCHES = "Does nothing with a quantised B."
_EXAMINED_AT_EACH_END = 130  # keeps the controls quick under a very long list of n


class CliffControls(SweepControls):
    def __init__(self, session: Session) -> None:
        facts = session.facts
        fields = problem_fields(default_sweep(session)) | {
            "path": field(widgets.Dropdown, "path", 150, options=[AUTO, *paths_to_offer(facts)]),
            "accumulate": field(widgets.Dropdown, "sums", 105, 40, options=ACCUMULATORS),
            "activations": field(widgets.Dropdown, "B in", 105, 30, options=[(AUTO, ""), (Q8_1, Q8_1)]),
            "cache": field(widgets.Dropdown, "cache", 120, 40, options=CACHE_MODES),
            **plan_fields(),
            **stack_fields({}),
        }
        self.refine = checkbox("refine each cliff")
        self.switches = {
            side: {name: _switch(name in preset, side, name) for name in SWITCHES} for side, preset in PRESETS.items()
        }
        self._acting = set(SWITCHES)
        self._notes = {name: widgets.HTML() for name in SWITCHES}
        self._sums_note = widgets.HTML()
        boxes = {f"{side} {name}": box for side, own in self.switches.items() for name, box in own.items()}
        super().__init__(facts, fields, self._rows(facts, fields), others={"refine": self.refine, **boxes})

    def settings(self) -> dict[str, Any]:
        variants = [name_switches(self._chosen(side), side) for side in self.switches]
        return self._given() | {"variant": variants} | ({"refine": True} if self.refine.value else {})

    def check(self) -> None:
        self._acting = set(SWITCHES)
        request = self.planned(self._given() | {"variant": name_switches(SWITCHES, "after")})
        examined = {*request.problems[:_EXAMINED_AT_EACH_END], *request.problems[-_EXAMINED_AT_EACH_END:]}
        self._acting = self.acting(request.variants[0], examined)

    def adjust(self) -> None:
        path = self.fields["path"].value
        quantises = Q8_1 in (self.fields["activations"].value, activations_of(path)[0])
        always_f32 = quantises or (path in PATHS and PATHS[path].precision(Precision("f16")).sums == "f32")
        self.fields["accumulate"].disabled = self.locked or always_f32
        self._sums_note.value = note(f"{path} always sums in f32." if always_f32 else "")
        if quantises:
            self._sums_note.value = note(f"B is quantised to {Q8_1}, and the sums are f32.")
        for name, switch in SWITCHES.items():
            reason = "" if name in self._acting else _NO_SWITCHES if quantises else _why_idle(switch, path)
            for boxes in self.switches.values():
                lacks_need = bool(switch.needs) and not boxes[switch.needs or name].value
                boxes[name].disabled = self.locked or name not in self._acting or lacks_need
            summary = f"{switch.summary} (PR {switch.pull_request})." if switch.pull_request else f"{switch.summary}."
            summary += f" Needs {switch.needs}." if switch.needs else ""
            self._notes[name].value = note(reason) or note(summary, style="")

    def _given(self) -> dict[str, Any]:
        given = super().settings() | {"activations": self.fields["activations"].value or None}
        return {name: value for name, value in given.items() if value is not None}

    def _chosen(self, side: str) -> list[str]:
        ticked = [name for name, box in self.switches[side].items() if box.value]
        return [name for name in ticked if SWITCHES[name].needs in (None, *ticked)]

    def _rows(self, facts: DeviceFacts, fields: dict[str, Any]) -> list[widgets.Widget]:
        lacking = [f"This device cannot run {path}: {why}." for path, why in obstacles(facts).items()]
        cells = [widgets.HTML(f"<b>{heading}</b>") for heading in ("optimization", *self.switches, "")]
        for name in SWITCHES:
            cells += [
                widgets.HTML(f"<code>{name}</code>"),
                *(side[name] for side in self.switches.values()),
                self._notes[name],
            ]
        return [
            *problem_rows(fields),
            row(
                [
                    *(fields[name] for name in ("path", "accumulate", "activations", "cache", "tile", "splits")),
                    self.refine,
                    self._sums_note,
                ]
            ),
            widgets.HTML(note(" ".join(lacking))),
            widgets.GridBox(
                cells, layout={"grid_template_columns": "115px 56px 50px minmax(220px, 1fr)", "overflow": "auto hidden"}
            ),
        ]


def _switch(value: bool, side: str, name: str) -> Any:
    box = widgets.Checkbox(value, indent=False, tooltip=f"{name} in {side}", layout={"width": "30px"})
    return box.add_class(f"{side}-{name}")


def _why_idle(switch: Switch, path: str) -> str:
    owners = paths_with(switch.name)
    if path != AUTO and PATHS[path] not in owners:
        return f"Does nothing on {path}: it belongs to {', '.join(owner.name for owner in owners) or 'no path'}."
    if not set(owners) & set(fixed_order()):
        return f"Does nothing here: it acts when {switch.acts_when}."
    few = fixed_order()[0]  # which `auto` takes for a few tokens
    where = f", and n is {few.max_n} or less" if owners == [few] else f", and n is over {few.max_n}"
    return f"Does nothing here: it acts when {switch.acts_when}{where if path == AUTO else ''}."
