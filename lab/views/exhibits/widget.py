"""Shows an exhibit that is replaced as a whole.

plotly's FigureWidget must be rebuilt, at 5 MB and two seconds, whenever its subplots change. Handing whole
figures to Plotly.react lets the live plot be drawn by the same function as every other.
"""

import json
from collections.abc import Callable
from pathlib import Path

import anywidget
import traitlets

from lab.views.exhibits.exhibit import Exhibit
from lab.views.exhibits.scripts import DRAWING, OPTIONS, PLOTLY, STYLE


class ExhibitWidget(anywidget.AnyWidget):
    _esm = DRAWING + Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    _css = STYLE
    # It stays out of _esm, since anywidget drops every later message to a widget that takes over 2 s to load.
    plotly_module = traitlets.Unicode(PLOTLY + "export default loadPlotly();").tag(sync=True)
    blocks_json = traitlets.Unicode("[]").tag(sync=True)
    options = traitlets.Dict(OPTIONS).tag(sync=True)

    def show(self, exhibit: Exhibit) -> None:
        self.blocks_json = json.dumps(exhibit.as_data())

    def on_click(self, listener: Callable[[str], None]) -> None:
        """It hears the key of the point."""
        self.on_msg(lambda widget, content, buffers: listener(str(content.get("clicked"))))

    def offer_download(self, name: str, content: bytes) -> None:
        self.send({"download": name}, [content])
