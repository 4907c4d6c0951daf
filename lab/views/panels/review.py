"""The review panel: paste or upload logs, and get the table and the plot. It needs no device."""

from collections.abc import Callable

import ipywidgets as widgets

from lab.analysis.compare import joined_frame
from lab.analysis.frames import to_frame
from lab.analysis.noise import USUAL_NOISE, Allowance
from lab.analysis.published import PUBLISHED
from lab.analysis.review import review_of, review_within
from lab.errors import InputError
from lab.logs.sources import Reading, Text, read_sources
from lab.spec import Record
from lab.views.exhibits.exhibit import Exhibit, prose, remarks
from lab.views.exhibits.review import review_exhibit, rows_exhibit
from lab.views.exhibits.widget import ExhibitWidget
from lab.views.panels.parts import ERROR, button, failure_text, field, hand_over, note, row
from lab.views.reports.page import render_page
from lab.views.review import review_text
from lab.views.tables import format_frame

_EXAMPLE = PUBLISHED["narrow_tiles"]
_HINTS = {
    "before": "Paste a log or a table.\nOne paste may hold both sides.",
    "after": "Paste the other side, if it is apart.",
}
_CODE = "lab-log-box"
# Logs are laid out in columns, which wrapping would break.
_STYLE = f"<style>.{_CODE} textarea {{font: 12px ui-monospace, monospace; white-space: pre; overflow: auto}}</style>"


class _Side(widgets.VBox):
    def __init__(self, name: str, uploaded: Callable[[], None]) -> None:
        self.name = name
        self.box = widgets.Textarea(placeholder=_HINTS[name], rows=8, layout={"width": "auto"}).add_class(_CODE)
        self.upload = widgets.FileUpload(multiple=True, description="Upload", tooltip="One or more, up to 10 MB in all")
        self.upload.observe(lambda _: uploaded(), "value")
        self.names = widgets.HTML()
        title = widgets.HTML(note(name.capitalize(), "font-weight: 600"))
        super().__init__([title, self.box, row([self.upload, self.names])], layout={"flex": "1 1 320px"})

    def texts(self) -> list[Text]:
        files = [Text(bytes(file.content), file.name, self.name) for file in self.upload.value]
        self.names.value = note(", ".join(file.name for file in files))
        return ([Text(self.box.value, f"the {self.name} box", self.name)] if self.box.value.strip() else []) + files

    def clear(self) -> None:
        self.box.value, self.upload.value = "", ()


class ReviewPanel(widgets.VBox):
    """It has what `lab.Panel` asks of a live panel, though its work is done at once."""

    controls = refusal = None
    has_run = True

    def __init__(self, name: str, open_session: object) -> None:
        self.name = name
        self.records: list[Record] = []
        self.failure: str | None = None
        self._shown, self._csv = Exhibit(), ""
        self.sides = [_Side(side, self.start) for side in _HINTS]
        self.baseline = field(widgets.Text, "baseline", 220, 60, placeholder="by its name")
        self.noise = field(widgets.Text, "noise, %", 150, 60, placeholder=f"{100 * USUAL_NOISE:g}")
        self.controls_named = field(widgets.Text, "controls", 260, 60, placeholder="such as q4_K; n=512")
        self.outcome, self.display = widgets.HTML(), ExhibitWidget()
        self.markdown = widgets.Textarea(rows=5, layout={"width": "auto"}).add_class(_CODE)
        self._for_copying = widgets.VBox([widgets.HTML(note("Markdown, for the pull request")), self.markdown])
        self._exports = [
            button("Export", self._export_page, tooltip="Save what is on show as one HTML page"),
            button("CSV", self._export_csv, tooltip="Save the table with every digit"),
        ]
        buttons = [button("Compare", self.start, button_style="primary"), button("Clear", self._clear), *self._exports]
        for one in buttons:
            one.disabled = False
        boxes = widgets.HBox(self.sides, layout={"flex_flow": "row wrap", "grid_gap": "0 10px"})
        rows = row([self.baseline, self.noise, self.controls_named]), row([*buttons, widgets.HTML(_STYLE)])
        super().__init__([boxes, *rows, self.outcome, self._for_copying, self.display])
        self.start()

    def start(self) -> None:
        """A button has no cell to print in, so whatever happens must end up in a widget."""
        self.failure = None
        try:
            texts = [found for side in self.sides if (found := side.texts())]
            self._show([read_sources(found) for found in texts or [[_example()]]], is_example=not texts)
        except Exception as error:
            self.failure = failure_text(error)
            # An earlier table would pass for that of these logs.
            self.records, self._shown, self.markdown.value = [], Exhibit(), ""
        self.outcome.value = note(self.failure or "", ERROR)
        self._for_copying.layout.display = "none" if self.failure else None
        for export in self._exports:
            export.disabled = bool(self.failure)
        self.display.show(self._shown)

    def wait(self) -> None:
        pass

    def exhibit(self) -> Exhibit:
        return self._shown

    def _show(self, readings: list[Reading], is_example: bool) -> None:
        before, *after = (reading.records for reading in readings)
        asked = self.baseline.value.strip() or None, self._allowance()
        review = review_of(before, after[0], *asked) if after else review_within(before, *asked)
        self.records = [r for reading in readings for r in reading.records]
        opening = remarks(note for reading in readings for note in reading.notes)
        if is_example:
            opening = [prose(f"An example, until you paste your own: {_EXAMPLE.work}, {_EXAMPLE.origin}.", "caution")]
        self._shown = Exhibit(opening) + (review_exhibit(review) if review else rows_exhibit(self.records))
        frame = joined_frame(review.matchings) if review else to_frame(self.records)
        self.markdown.value = review_text(review, "markdown") if review else format_frame(frame, "markdown")
        self._csv = format_frame(frame, "csv") + "\n"

    def _allowance(self) -> Allowance:
        percent = self.noise.value.strip().removesuffix("%").replace(",", ".")
        controls = tuple(filter(None, map(str.strip, self.controls_named.value.split(";"))))
        try:
            return Allowance(float(percent) / 100 if percent else None, controls)
        except ValueError:
            raise InputError(f"the noise is a number of percent from 0 to 50, not {self.noise.value!r}") from None

    def _clear(self) -> None:
        self.baseline.value = self.noise.value = self.controls_named.value = ""
        for side in self.sides:
            side.clear()
        self.start()

    def _export_page(self) -> None:
        self.outcome.value = hand_over(self.display, f"{self.name}.html", render_page(self._shown))

    def _export_csv(self) -> None:
        self.outcome.value = hand_over(self.display, f"{self.name}.csv", self._csv.encode(errors="backslashreplace"))


def _example() -> Text:
    rows = _EXAMPLE.frame()[["n", *(f"{side}_tokens_per_s" for side in _EXAMPLE.columns)]]
    lines = [
        f"{_EXAMPLE.device}\t{_EXAMPLE.work}\tpp{n}\t{before}\t{after}"
        for n, before, after in rows.itertuples(index=False)
    ]
    return Text("\n".join(["GPU\tmodel\ttest\tbefore\tafter", *lines]))
