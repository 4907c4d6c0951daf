"""What the panels' controls share: they check themselves at every change, and lock during a run."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import ipywidgets as widgets

from lab.errors import LabError
from lab.kernels.planner import acting_switches, make_plan
from lab.spec import DeviceFacts, Problem, Request, Variant
from lab.tools.requests import make_request


class Controls(widgets.VBox):
    """These serve a sweep: each field is named after its argument, and `fixed` has the others."""

    def __init__(
        self,
        facts: DeviceFacts,
        fields: dict[str, Any],
        rows: Sequence[widgets.Widget],
        fixed: dict[str, Any] | None = None,
        others: Sequence[widgets.Widget] = (),
    ) -> None:
        super().__init__(list(rows))
        self.facts, self.fields, self.locked = facts, fields, False
        self.on_change: Callable[[str | None], None] = lambda refusal: None
        self._fixed, self._all = fixed or {}, [*fields.values(), *others]
        for control in self._all:
            control.observe(lambda change: self.refresh(), "value")

    def settings(self) -> dict[str, Any]:
        return {name: one.value for name, one in self.fields.items()} | self._fixed

    def check(self) -> None:
        """Raises a LabError if the settings cannot be run."""
        self.planned(self.settings())

    def adjust(self) -> None:
        """Disables, hides or annotates the controls that depend on others."""

    def planned(self, settings: dict[str, Any]) -> Request:
        request = make_request(**settings)
        make_plan(request.problems[-1], request.variants[-1], self.facts)  # the largest is the first to be refused
        return request

    def acting(self, variant: Variant, problems: Iterable[Problem]) -> set[str]:
        """Gives the variant's switches that act on any of the problems."""
        plans = (make_plan(problem, variant, self.facts) for problem in problems)
        return {name for plan in plans for name in acting_switches(plan, variant, self.facts)}

    def lock(self, locked: bool) -> None:
        self.locked = locked
        self.refresh()

    def refresh(self) -> None:
        refusal = None
        try:
            self.check()
        except LabError as error:
            refusal = str(error)
        for control in self._all:
            control.disabled = self.locked
        self.adjust()
        self.on_change(refusal)
