"""A plotly figure that shows itself as the panels' figures do, and so follows the notebook's theme."""

import json
from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

from lab.spec import Record
from lab.views.exhibits.exhibit import Exhibit
from lab.views.reports import kernel


class ThemedFigure(go.Figure):
    _records: Sequence[Record] = ()

    def show(self, *arguments: Any, **options: Any) -> Any:
        """With a renderer or any other argument, it is plotly's own."""
        if arguments or options or not _has_widgets():
            return super().show(*arguments, **options)
        from IPython.display import display

        from lab.views.widgets.exhibit import widget_for
        from lab.views.widgets.output import bundle_of

        exhibit = exhibit_of(self)
        for_other_viewers = {"application/vnd.plotly.v1+json": exhibit.figures[0], "text/plain": "<a figure>"}
        return display(bundle_of(widget_for(exhibit)) | for_other_viewers, raw=True)

    def _ipython_display_(self) -> None:
        self.show() if _has_widgets() else super()._ipython_display_()


def themed_figure(exhibit: Exhibit) -> ThemedFigure:
    (figure,) = exhibit.figures
    made = ThemedFigure(figure["data"], figure["layout"] | {"template": "none"})
    made._records = exhibit.records
    return made


def exhibit_of(figure: go.Figure) -> Exhibit:
    """It has whatever the user has changed since."""
    data = json.loads(figure.to_json())
    return Exhibit([{"data": data["data"], "layout": data["layout"]}], getattr(figure, "_records", ()))


def _has_widgets() -> bool:
    from lab.views.widgets.cells import notebook_shell

    return notebook_shell() is not None and not kernel.reporting()
