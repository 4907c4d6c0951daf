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
        from lab.views.exhibits.widget import ExhibitWidget

        widget = ExhibitWidget()
        widget.show(self._exhibit())
        return widget

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        if kernel.reporting():
            return kernel.packed(self._exhibit())
        bundle = self._as_widget()._repr_mimebundle_(**options)
        data: dict[str, Any] = bundle[0] if isinstance(bundle, tuple) else bundle  # anywidget adds metadata
        return data | {"text/plain": repr(self)}


def as_plotly(exhibit: Exhibit) -> "go.Figure":
    """The exhibit holds one figure."""
    import plotly.graph_objects as go

    (figure,) = (block for block in exhibit.blocks if isinstance(block, dict))
    offer_to_report(exhibit.records)
    return go.Figure(figure["data"], figure["layout"] | {"template": "none"})


def offer_to_report(records: Sequence[Record]) -> None:
    """Where this kernel runs for a report, they join its downloads."""
    if kernel.reporting():
        from IPython.display import publish_display_data

        publish_display_data(kernel.packed(Exhibit(records=records)))
