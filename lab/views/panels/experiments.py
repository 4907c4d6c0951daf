"""Panels that each ask one question of a sweep: about one of the four changes, or about shapes, types or steps."""

from typing import Any

import ipywidgets as widgets

from lab.bench.defaults import default_experiment
from lab.gpu.facts import DeviceFacts
from lab.kernels.planner import AUTO, acting_optimizations, available_paths, why_unavailable
from lab.kernels.variant import OPTIMIZATIONS
from lab.results.published import PUBLISHED
from lab.results.store import reference_recording
from lab.views.exhibits.exhibit import Exhibit, prose
from lab.views.panels.controls import Controls
from lab.views.panels.parts import CAUTION, field, list_fields, note, problem_rows, row
from lab.views.panels.sweep import SweepPanel

_RECORDINGS = {"pair_decode": "pair-decode", "pad_n": "steps", "narrow_tiles": "steps", "paired_loads": "paired-loads"}
_EXAMINED = 200  # problems; keeps the controls quick under a very long list of n


class ViewPanel(SweepPanel):
    """Named after its view."""

    def __init__(self, name: str) -> None:
        super().__init__(name, lambda facts: _view_controls(facts, name), view=name)
        self.lay_out()


def _view_controls(facts: DeviceFacts, view: str) -> Controls:
    defaults = default_experiment(view)
    fields = list_fields(defaults) | {
        "path": field(widgets.Dropdown, "path", 150, options=[AUTO, *available_paths(facts)]),
        "variant": field(widgets.Text, "variant", 270, value=defaults["variant"], continuous_update=False),
    }
    hint = widgets.HTML(note("such as before,after or ablation; none is the fastest code"))
    return Controls(facts, fields, [*problem_rows(fields), row([fields["path"], fields["variant"], hint])])


class ChangePanel(SweepPanel):
    """Named after its switch."""

    def __init__(self, name: str) -> None:
        super().__init__(name, lambda facts: _ChangeControls(facts, name))
        sides = PUBLISHED[name].variants
        self.recorded_points = [m for m in reference_recording(_RECORDINGS[name]) if m.label in sides]
        self.published_change = name
        if OPTIMIZATIONS[name].paths == ("matvec",):  # which memory limits
            self.measure.value = "gbps"
        self.lay_out()

    def exhibit(self) -> Exhibit:
        notice = _lacking_notice(self.name, self.controls.facts) if self.controls else None
        return Exhibit([prose(notice, "caution")]) + super().exhibit()


class _ChangeControls(Controls):
    def __init__(self, facts: DeviceFacts, switch: str) -> None:
        self._switch, self._idle = switch, widgets.HTML()
        sides = list(PUBLISHED[switch].variants)
        paths = [path for path in OPTIMIZATIONS[switch].paths if path in available_paths(facts)] or [AUTO]
        fields = list_fields(default_experiment(switch)) | {"path": field(widgets.Dropdown, "path", 150, options=paths)}
        what = widgets.HTML(note(f"Run compares {sides[0]} with {sides[1]}."))
        rows = [*problem_rows(fields), row([fields["path"], what]), self._idle]
        super().__init__(facts, fields, rows, fixed={"variant": sides})

    def check(self) -> None:
        self._idle.value = ""
        settings: dict[str, Any] = self.settings()
        request = self.planned(settings)
        examined = request.problems[:: len(request.problems) // _EXAMINED + 1]
        if not any(self._switch in acting_optimizations(one, request.variants[-1], self.facts) for one in examined):
            acts_when = OPTIMIZATIONS[self._switch].acts_when
            self._idle.value = note(f"Here {self._switch} does nothing: it acts when {acts_when}.", CAUTION)


def _lacking_notice(switch: str, facts: DeviceFacts) -> str | None:
    upstream, *adapted = OPTIMIZATIONS[switch].paths
    if not why_unavailable(upstream, facts):
        return None
    nearest = next((path for path in adapted if not why_unavailable(path, facts)), None)
    offer = f" The nearest live experiment is the lab's adaptation of it to {nearest}." * bool(nearest)
    return (
        f"This device cannot run {upstream}, the path that llama.cpp changed. The recorded run is of that path.{offer}"
    )
