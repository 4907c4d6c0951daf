"""How a public object shows itself: in a notebook, in a report, or as a plotly figure.

Plotly and the widgets are imported late, since they would double the time that a command takes to start.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lab.spec import Record
from lab.views.exhibits.exhibit import Exhibit
from lab.views.reports import kernel

if TYPE_CHECKING:
    import plotly.graph_objects as go


class Shown:
    """Shows itself when it is the last expression of a cell, and can be given to `report`."""

    def _exhibit(self) -> Exhibit:
        raise NotImplementedError

    def _as_widget(self) -> Any:
        from lab.views.widgets.exhibit import widget_for

        return widget_for(self._exhibit())

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        if kernel.reporting():
            return kernel.packed(self._exhibit())
        from lab.views.widgets.output import bundle_of

        return bundle_of(self._as_widget()) | {"text/plain": repr(self)}


class _ShownFigure(Shown):
    def __init__(self, exhibit: Exhibit) -> None:
        self._shown = exhibit

    def _exhibit(self) -> Exhibit:
        return self._shown


def shown_figure(figure: Any) -> Shown:
    from lab.views.widgets.figure import exhibit_of

    return _ShownFigure(exhibit_of(figure))


def as_plotly(exhibit: Exhibit) -> "go.Figure":
    """The exhibit holds one figure."""
    from lab.views.widgets.figure import themed_figure

    offer_to_report(exhibit.records)
    return themed_figure(exhibit)


def offer_to_report(records: Sequence[Record]) -> None:
    """Where this kernel runs for a report, they join its downloads."""
    if kernel.reporting():
        from IPython.display import publish_display_data

        publish_display_data(kernel.packed(Exhibit(records=records)))
