"""The buttons that take what a panel shows elsewhere: a page, a picture, or Markdown for a pull request."""

from collections.abc import Callable

import ipywidgets as widgets

from lab.errors import LabError
from lab.files import write_under_a_free_name
from lab.views.exhibits.exhibit import Exhibit
from lab.views.panels.parts import CAUTION, ERROR, button, note
from lab.views.panels.runs import failure_text
from lab.views.pictures.files import render_picture
from lab.views.reports.page import render_page
from lab.views.widgets.exhibit import ExhibitWidget

_CODE = "lab-markdown"
# A table is laid out in columns, which wrapping would break.
_STYLE = f"<style>.{_CODE} textarea {{font: 12px ui-monospace, monospace; white-space: pre; overflow: auto}}</style>"


class Taking(widgets.VBox):
    def __init__(
        self, name: str, display: ExhibitWidget, exhibit: Callable[[], Exhibit], markdown: Callable[[], str]
    ) -> None:
        self._name, self._display, self._markdown = name, display, markdown
        self.export_button = self.button("Export", "html", lambda: render_page(exhibit()), "as one HTML page")
        self._pictures = [
            self.button(kind.upper(), kind, lambda kind=kind: render_picture(exhibit().figures, kind), "as a picture")  # type: ignore[misc]
            for kind in ("png", "svg")
        ]
        self._markdown_button = button(
            "Markdown", lambda: self._guarded(self.show_markdown), tooltip="For a pull request"
        )
        self.buttons = [self.export_button, *self._pictures, self._markdown_button]
        self.said = widgets.HTML()
        self.row = widgets.HBox(self.buttons, layout={"margin": "0 0 0 auto"})  # the panel puts it beside its own
        self.text = widgets.Textarea(rows=7, layout={"width": "auto"}).add_class(_CODE)
        self._for_copying = widgets.VBox([widgets.HTML(note("Markdown, for the pull request") + _STYLE), self.text])
        super().__init__([self.said, self._for_copying])

    def button(self, text: str, ending: str, content: Callable[[], bytes], how: str) -> widgets.Button:
        def hand_over() -> None:
            self._hand_over(f"{self._name}.{ending}", content())

        return button(text, lambda: self._guarded(hand_over), tooltip=f"Save what is on show {how}")

    def add(self, another: widgets.Button) -> None:
        self.buttons.append(another)
        self.row.children = self.buttons

    def offer(self, exhibit: Exhibit, has_markdown: bool, busy: bool) -> None:
        """What was said of the last exhibit goes with it."""
        for one in self.buttons:
            one.disabled = busy or not (exhibit.records or any(exhibit.blocks))
        for one in self._pictures:
            one.disabled = busy or not exhibit.figures
        self._markdown_button.disabled = busy or not has_markdown
        self.said.value, self.text.value, self._for_copying.layout.display = "", "", "none"

    def show_markdown(self) -> None:
        self.text.value, self._for_copying.layout.display = self._markdown(), None

    def _guarded(self, act: Callable[[], None]) -> None:
        try:
            act()
        except Exception as error:
            self.said.value = note(failure_text(error), ERROR)

    def _hand_over(self, name: str, content: bytes) -> None:
        """Saved as well as sent, since a download can be blocked, and a folder can be read-only or far away."""
        try:
            name = write_under_a_free_name(name, content).name
            self.said.value = note(f"Saved {name} beside the notebook, and sent it to your downloads.")
        except LabError as error:
            self.said.value = note(f"Sent {name} to your downloads only: {error}.", CAUTION)
        self._display.offer_download(name, content)
