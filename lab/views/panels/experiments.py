"""Panels that each ask one question of a sweep: about one of the four changes, or about shapes, types or steps."""

from collections.abc import Sequence
from typing import Any

import ipywidgets as widgets

from lab.analysis.published import PUBLISHED
from lab.kernels.planner import available_paths, paths_to_offer, paths_with
from lab.run.session import Session
from lab.spec import ACTIVATIONS, AUTO, SWITCHES, DeviceFacts, Record
from lab.store.results import reference_recording
from lab.tools.defaults import default_experiment
from lab.views.exhibits.exhibit import Exhibit, prose
from lab.views.panels.controls import SweepControls
from lab.views.panels.parts import CAUTION, Words, field, list_fields, note, problem_rows, row
from lab.views.panels.sweep import SweepPanel

_RECORDINGS = {"pair_decode": "pair-decode", "pad_n": "steps", "narrow_tiles": "steps", "paired_loads": "paired-loads"}
_EXAMINED = 200  # problems; keeps the controls quick under a very long list of n


class ViewPanel(SweepPanel):
    """It is named after its view."""

    def set_up(self, **choosers: Any) -> list[widgets.Widget]:
        self.view = self.name
        return super().set_up()

    def make_controls(self) -> SweepControls:
        facts, defaults = self.session.facts, default_experiment(self.session, self.name)
        fields = list_fields(defaults) | {
            "path": field(widgets.Dropdown, "path", 150, options=[AUTO, *paths_to_offer(facts)]),
            "variant": field(Words, "variant", 270, value=defaults["variant"]),
        }
        hint = widgets.HTML(note("such as before,after or ablation; none is the fastest code"))
        return SweepControls(facts, fields, [*problem_rows(fields), row([fields["path"], fields["variant"], hint])])


class PrecisionPanel(SweepPanel):
    view = "error"

    def make_controls(self) -> SweepControls:
        facts, defaults = self.session.facts, default_experiment(self.session, self.name)
        kinds = [kind for kind in ACTIVATIONS if available_paths(facts, kind)]
        fields = list_fields(defaults) | {
            "path": field(Words, "path", 400, value=",".join(paths_to_offer(facts))),
            "activations": field(Words, "B in", 140, 30, value=",".join(kinds), tooltip="f16, q8_1, or both"),
            "accumulate": field(Words, "sums", 130, 40, value="f32", tooltip="f32, f16, or both"),
        }
        ways = row([fields[name] for name in ("path", "activations", "accumulate")])
        return SweepControls(facts, fields, [*problem_rows(fields), ways])


class ChangePanel(SweepPanel):
    """It is named after its switch."""

    def make_controls(self) -> SweepControls:
        return _ChangeControls(self.session, self.name)

    def set_up(self, **choosers: Any) -> list[widgets.Widget]:
        sides, above = PUBLISHED[self.name].variants, super().set_up()
        if all(path.max_n for path in paths_with(self.name)):  # with a few tokens, memory is the limit
            self.measure.value = "gbps"
        self._recorded = [r for r in reference_recording(_RECORDINGS[self.name]) if r.label in sides]
        return above

    def recorded_points(self) -> Sequence[Record]:
        return self._recorded

    def published_change(self) -> str:
        return self.name

    def exhibit(self) -> Exhibit:
        notice = _lacking_notice(self.name, self.controls.facts) if self.controls else None
        return Exhibit([prose(notice, "caution")]) + super().exhibit()


class _ChangeControls(SweepControls):
    def __init__(self, session: Session, switch: str) -> None:
        self._switch, self._idle = switch, widgets.HTML()
        facts, sides = session.facts, list(PUBLISHED[switch].variants)
        paths = [path.name for path in paths_with(switch) if not path.obstacle(facts)] or [AUTO]
        fields = list_fields(default_experiment(session, switch))
        fields["path"] = field(widgets.Dropdown, "path", 150, options=paths)
        what = widgets.HTML(note(f"Run compares {sides[0]} with {sides[1]}."))
        rows = [*problem_rows(fields), row([fields["path"], what]), self._idle]
        super().__init__(facts, fields, rows, fixed={"variant": sides})

    def check(self) -> None:
        self._idle.value = ""
        request = self.planned(self.settings())
        examined = request.problems[:: len(request.problems) // _EXAMINED + 1]
        if self._switch not in self.acting(request.variants[-1], examined):
            acts_when = SWITCHES[self._switch].acts_when
            self._idle.value = note(f"Here {self._switch} does nothing: it acts when {acts_when}.", CAUTION)


def _lacking_notice(switch: str, facts: DeviceFacts) -> str | None:
    upstream, *adapted = paths_with(switch)
    if not upstream.obstacle(facts):
        return None
    nearest = next((path.name for path in adapted if not path.obstacle(facts)), None)
    notice = (
        f"This device cannot run {upstream.name}, the path that llama.cpp changed. The recorded run is of that path."
    )
    return f"{notice} The nearest live experiment is the lab's adaptation of it to {nearest}." if nearest else notice
