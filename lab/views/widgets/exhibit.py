"""Shows an exhibit that is replaced as a whole.

plotly's FigureWidget must be rebuilt, at 5 MB and two seconds, whenever its subplots change. Handing whole
figures to Plotly.react lets the live plot be drawn by the same function as every other.
"""

import functools
import gzip
import hashlib
import itertools
import json
from collections.abc import Callable

import traitlets

from lab.views.exhibits.exhibit import Exhibit
from lab.views.exhibits.scripts import DRAWING, OPTIONS, PLOTLY, STYLE
from lab.views.widgets import cells
from lab.views.widgets.linked import Link, Linked, close_all, source_of


class _Plotly(Link):
    packed = traitlets.Bytes().tag(sync=True)


@functools.cache
def _packed_plotly() -> bytes:
    return gzip.compress((PLOTLY + "export default loadPlotly();").encode(), compresslevel=1)


_carriers: list[_Plotly] = []


def _plotly() -> _Plotly:
    """One widget carries it for a whole kernel, and a page loads it once."""
    if not (_carriers and _carriers[0].comm):
        _carriers[:] = [_Plotly(packed=_packed_plotly())]
    return _carriers[0]


class _Shown(Link):
    blocks_json = traitlets.Unicode("[]").tag(sync=True)
    copy_key = traitlets.Unicode().tag(sync=True)  # names the blocks; empty while making a picture would disturb work


class ExhibitWidget(Linked):
    _esm = DRAWING + source_of("linked.js", "copy.js", "exhibit.js")
    _css = STYLE
    options = traitlets.Dict(OPTIONS).tag(sync=True)
    plotly_id = traitlets.Unicode().tag(sync=True)

    def __init__(self) -> None:
        self.link = _Shown()
        super().__init__(self.link, plotly_id=_plotly().model_id)
        self._has_a_view, self._turns, self._waiting = False, itertools.count(), dict[int, Callable[[], object]]()
        self.on_view(lambda: setattr(self, "_has_a_view", True))
        self.link.on("caught_up", lambda turn, _: self._waiting.pop(turn, lambda: None)())

    def show(self, exhibit: Exhibit, settled: bool = True) -> None:
        blocks_json = json.dumps(exhibit.as_data())
        with self.link.hold_sync():
            self.link.blocks_json = blocks_json
            self.link.copy_key = hashlib.sha256(blocks_json.encode()).hexdigest()[:16] if settled else ""

    def on_click(self, listener: Callable[[str], None]) -> None:
        """It hears the key of the point."""
        self.link.on("clicked", lambda key, _: listener(str(key)))

    def on_view(self, listener: Callable[[], None]) -> None:
        """It hears of each new view, as after a reload."""
        self.link.on("viewed", lambda *_: listener())

    def once_caught_up(self, act: Callable[[], object]) -> None:
        """While the kernel is busy, a browser holds back all but a field's first change, and a click overtakes them.

        They are all sent by the time that the browser hears from the kernel again, so `act` waits for an answer.
        """
        if not self._has_a_view:
            act()
            return
        self._waiting[turn := next(self._turns)] = act
        self.link.send({"catch_up": turn})

    def reveal(self, what: str) -> None:
        """Scrolls to `point`, which is an explanation, or to `start`, if the panel's buttons are in sight."""
        self.link.send({"reveal": what})

    def offer_download(self, name: str, content: bytes) -> None:
        self.link.send({"download": name}, [content])


def widget_for(exhibit: Exhibit) -> ExhibitWidget:
    """It lasts until its cell is run again."""
    widget = ExhibitWidget()
    widget.show(exhibit)
    cells.adopt(lambda: close_all(widget))
    return widget
