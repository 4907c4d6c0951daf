"""A widget whose state and messages do not depend on how soon its script loads.

anywidget drops every message to a widget whose script took over 2 s to load, as it does on a busy machine after a
reload. It still draws that widget. So all that changes lives in a Link, which is a plain widget with no such limit.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets as widgets
import traitlets

Listener = Callable[[Any, list[memoryview]], object]


class Link(widgets.Widget):
    """A subclass has the traits. A message from the browser is one name with its content."""

    _model_name = traitlets.Unicode("WidgetModel").tag(sync=True)
    _model_module = traitlets.Unicode("@jupyter-widgets/base").tag(sync=True)
    _model_module_version = traitlets.Unicode("2.0.0").tag(sync=True)

    def on(self, name: str, listener: Listener) -> None:
        self.on_msg(lambda _, message, buffers: listener(message[name], buffers) if name in message else None)


class Linked(anywidget.AnyWidget):
    link_id = traitlets.Unicode().tag(sync=True)

    def __init__(self, link: Link, **traits: Any) -> None:
        super().__init__(link_id=link.model_id, **traits)
        self._link = link

    def close(self) -> None:
        self._link.close()
        super().close()


def source_of(*names: str) -> str:
    """Joins files of this folder."""
    return "\n".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in names)


def close_all(widget: widgets.Widget) -> None:
    """ipywidgets leaves a widget's children, layout and style open, and a reload would fetch them all."""
    parts = (*getattr(widget, "children", ()), getattr(widget, "layout", None), getattr(widget, "style", None))
    widget.close()
    for part in parts:
        if isinstance(part, widgets.Widget):
            close_all(part)
