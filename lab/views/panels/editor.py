"""A text editor with line numbers, which marks the lines that do not compile."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets


class Editor(anywidget.AnyWidget):
    _esm = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    _css = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
    shown = traitlets.Unicode("").tag(sync=True)
    read_only = traitlets.Bool(False).tag(sync=True)
    error_lines = traitlets.List[int]().tag(sync=True)

    def __init__(self, on_typed: Callable[[str], None], on_run: Callable[[], object]) -> None:
        super().__init__()

        def hear(widget: object, content: dict[str, Any], buffers: object) -> None:
            if "typed" in content:
                on_typed(content["typed"])
            else:
                on_run()

        self.on_msg(hear)

    def load(self, text: str) -> None:
        self.shown, self.error_lines = text, []
