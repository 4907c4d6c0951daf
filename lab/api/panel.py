"""A notebook's panel, as users hold it."""

from typing import Any

from lab.api.results import Results
from lab.api.session import default_session
from lab.api.showing import Shown
from lab.errors import InputError, one_of
from lab.views.exhibits.exhibit import Exhibit, prose


class Panel(Shown):
    """Controls, Run, and a live figure. It shows itself when it is the last expression of a cell."""

    def __init__(self, kind: str = "cliffs") -> None:
        from lab.views.panels.kinds import PANELS

        self._kind = one_of("panel", kind, PANELS)
        self._widget = PANELS[self._kind](self._kind, default_session)

    @property
    def settings(self) -> dict[str, Any]:
        """Gives the controls as arguments of `sweep`, `model` or `Workbench`, or nothing if there is no device."""
        return self._widget.controls.settings() if self._widget.controls else {}

    @property
    def results(self) -> Results:
        """Gives the live points on show."""
        return Results(self._widget.records, _live=self._widget.is_live)

    def run(self) -> Results:
        """Presses Run and waits."""
        if not self._as_widget().start() and self._widget.refusal:
            raise InputError(self._widget.refusal)
        self._widget.wait()
        return self.results

    def __repr__(self) -> str:
        return f"<the {self._kind} panel, which needs JupyterLab>"

    def _as_widget(self) -> Any:
        """One whose cell was run again has been closed. Whoever still holds it gets it back as it was."""
        if self._widget.closed:
            self._widget = type(self._widget)(self._kind, default_session, self._widget)
        return self._widget

    def _exhibit(self) -> Exhibit:
        """A report shows a figure or a reason, never a blank, so a panel that has not been run is run now."""
        self._widget.wait()
        if not (self._widget.has_run or self._widget.shown):
            self._as_widget().start()
            self._widget.wait()
        trouble = self._widget.failure if self._widget.has_run or self._widget.shown else self._widget.refusal
        return Exhibit([prose(trouble, "error")]) + self._widget.exhibit()
