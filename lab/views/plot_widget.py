"""Shows a figure that is replaced as a whole.

plotly's FigureWidget must be rebuilt, at 5 MB and two seconds, whenever its subplots change. Handing whole
figures to Plotly.react lets the live plot be drawn by the same function as every other.
"""

from pathlib import Path

import anywidget
import plotly.graph_objects as go
import plotly.offline
import traitlets

from lab.views.figure import PLOT_CONFIG


class PlotWidget(anywidget.AnyWidget):
    # The bundle exports itself through `module`, so it needs no network and no loader.
    _esm = "\n".join(
        (
            "const module = {exports: {}};",
            plotly.offline.get_plotlyjs(),
            Path(__file__).with_suffix(".js").read_text(encoding="utf-8"),
        )
    )
    figure_json = traitlets.Unicode("").tag(sync=True)
    plot_config = traitlets.Dict(PLOT_CONFIG).tag(sync=True)

    def show(self, figure: go.Figure | None) -> None:
        self.figure_json = "" if figure is None else figure.to_json()
