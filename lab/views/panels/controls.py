"""What the panels' controls share: they check themselves at every change, lock during a run, and are remembered."""

import contextlib
import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import ipywidgets as widgets
import traitlets

from lab.errors import LabError
from lab.kernels.planner import acting_switches, make_plan
from lab.spec import DeviceFacts, Problem, Request, Variant
from lab.tools.requests import make_request
from lab.views.panels.memory import Memory
from lab.views.panels.parts import Typed
from lab.views.widgets.linked import close_all

Values = dict[str, str | bool]


class Controls(widgets.VBox):
    """Each field is named after its argument, and `fixed` has the arguments that no widget sets."""

    def __init__(
        self,
        fields: dict[str, Any],
        rows: Sequence[widgets.Widget],
        fixed: dict[str, Any] | None = None,
        others: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(list(rows))
        self.fields, self.remembered, self.locked = fields, fields | (others or {}), False
        self.lockable = list(self.remembered.values())
        self.on_change: Callable[[str | None], None] = lambda refusal: None
        self.refusal: str | None = None
        self._fixed = fixed or {}
        for control in self.lockable:
            control.observe(lambda change: self.refresh(), "value")

    def settings(self) -> dict[str, Any]:
        return {
            name: one.given if isinstance(one, Typed) else one.value for name, one in self.fields.items()
        } | self._fixed

    def fingerprint(self) -> str:
        """It changes whenever another run would."""
        return digest(self.settings())

    def check(self) -> None:
        """Raises a LabError if the settings cannot be run."""

    def adjust(self) -> None:
        """Disables, hides or annotates the controls that depend on others."""

    def restore(self, memory: Memory, earlier: "Controls | None") -> None:
        """Takes back what it holds besides its widgets' values, and keeps that in `memory` from now on."""

    def has_more_than_values(self) -> bool:
        """Says whether `restore` has brought anything back."""
        return False

    def lock(self, locked: bool) -> None:
        self.locked = locked
        self.refresh()

    def refresh(self) -> None:
        self.refusal = None
        try:
            self.check()
        except LabError as error:
            self.refusal = str(error)
        for control in self.lockable:
            control.disabled = self.locked
        self.adjust()
        self.on_change(self.refusal)

    def close(self) -> None:
        for control in getattr(self, "lockable", ()):  # some are in no row
            close_all(control)
        super().close()


class SweepControls(Controls):
    def __init__(self, facts: DeviceFacts, *parts: Any, **more: Any) -> None:
        self.facts = facts
        self.require_drawable: Callable[[Request], None] = lambda request: None
        super().__init__(*parts, **more)

    def check(self) -> None:
        self.planned(self.settings())

    def planned(self, settings: dict[str, Any]) -> Request:
        request = make_request(**settings)
        for variant in {(one.path, one.precision): one for one in request.variants}.values():
            make_plan(request.problems[-1], variant, self.facts)  # the largest is the first to be refused
        self.require_drawable(request)
        return request

    def acting(self, variant: Variant, problems: Iterable[Problem]) -> set[str]:
        """Gives the variant's switches that act on any of the problems."""
        plans = (make_plan(problem, variant, self.facts) for problem in problems)
        return {name for plan in plans for name in acting_switches(plan, variant, self.facts)}


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def values_of(controls: Mapping[str, Any]) -> Values:
    return {name: one.label if isinstance(one, widgets.Dropdown) else one.value for name, one in controls.items()}


def put_values(controls: Mapping[str, Any], values: Values) -> None:
    """It goes over them twice, since some follow others. A choice that this device lacks is passed over."""
    for name in [name for name in controls if name in values] * 2:
        with contextlib.suppress(traitlets.TraitError):
            setattr(controls[name], "label" if isinstance(controls[name], widgets.Dropdown) else "value", values[name])
