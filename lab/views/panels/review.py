"""The review panel: paste or upload logs, and get the table and the plot. It needs no device."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from dataclasses import field as data_field
from typing import Any

import ipywidgets as widgets

from lab.analysis.compare import joined_frame
from lab.analysis.frames import to_frame
from lab.analysis.noise import USUAL_NOISE, Allowance
from lab.analysis.published import PUBLISHED
from lab.analysis.review import Review, review_of, review_within
from lab.errors import InputError
from lab.logs.sources import Text, read_sources
from lab.plurals import counted, listed
from lab.views.exhibits.exhibit import Exhibit, prose, remarks
from lab.views.exhibits.review import review_exhibit, rows_exhibit
from lab.views.measurements import measurements_markdown
from lab.views.panels.controls import Controls, digest
from lab.views.panels.live import LivePanel
from lab.views.panels.memory import Memory
from lab.views.panels.parts import Words, field, row
from lab.views.panels.runs import Ending, Job, Run, Task
from lab.views.review import review_text
from lab.views.tables import format_frame
from lab.views.widgets.log_box import LogBox, Upload

_EXAMPLE = PUBLISHED["narrow_tiles"]
_HINTS = {
    "before": "Paste a log or a table.\nOne paste may hold both sides.",
    "after": "Paste the other side, if it is apart.",
}
_MOST_KEPT = 2**26  # bytes of files
_MOST_ROWS_UNASKED = 2000  # whose Markdown is shown with no press of its button


@dataclass(frozen=True)
class _Reviewed(Run):
    review: Review | None = None
    exhibit: Exhibit = data_field(default_factory=Exhibit)


class ReviewControls(Controls):
    def __init__(self, compare: Callable[[], None]) -> None:
        self._memory, self._compare = Memory("", None), compare
        self.boxes = {side: LogBox(side.capitalize(), hint, self._typed, self._filed) for side, hint in _HINTS.items()}
        self.baseline = field(Words, "baseline", 220, 60, placeholder="by its name")
        self.noise = field(Words, "noise, %", 150, 60, placeholder=f"{100 * USUAL_NOISE:g}")
        self.named = field(Words, "controls", 260, 60, placeholder="such as q4_K; n=512")
        boxes = widgets.HBox(list(self.boxes.values()), layout={"flex_flow": "row wrap", "grid_gap": "0 10px"})
        others = {"baseline": self.baseline, "noise": self.noise, "controls": self.named}
        super().__init__({}, [boxes, row(list(others.values()))], others=others)

    def texts(self) -> list[list[Text]]:
        """Gives those of each side that has any."""
        sides = (
            ([Text(box.text, f"the {side} box", side)] if box.text.strip() else [])
            + [Text(one.content, one.name, side, one.name) for one in box.uploads]
            for side, box in self.boxes.items()
        )
        return list(filter(None, sides))

    def allowance(self) -> Allowance:
        percent = self.noise.value.strip().removesuffix("%").replace(",", ".")
        controls = tuple(filter(None, map(str.strip, self.named.value.split(";"))))
        try:
            return Allowance(float(percent) / 100 if percent else None, controls)
        except ValueError:
            raise InputError(f"the noise is a number of percent from 0 to 50, not {self.noise.value!r}") from None

    def check(self) -> None:
        self.allowance()

    def fingerprint(self) -> str:
        boxes = [(box.text, box.link.files) for box in self.boxes.values()]
        return digest(boxes, [one.value for one in self.remembered.values()])

    def clear(self) -> None:
        for box in self.boxes.values():
            box.clear()
        self._keep_files()

    def restore(self, memory: Memory, earlier: Controls | None) -> None:
        if isinstance(earlier, ReviewControls):
            texts, files = earlier._texts(), {side: box.uploads for side, box in earlier.boxes.items()}
        else:
            texts, files = (
                memory.load("texts", dict[str, str], dict) or {},
                memory.load("files", dict[str, list[Upload]], dict) or {},
            )
        for side, box in self.boxes.items():
            box.put_text(texts.get(side, ""))
            for upload in files.get(side, ()):
                box.add(upload)
        self._memory = memory

    def _texts(self) -> dict[str, str]:
        return {side: box.text for side, box in self.boxes.items()}

    def _typed(self) -> None:
        self._memory.save("texts", self._texts)
        self.refresh()

    def _filed(self) -> None:
        self._compare()
        self._keep_files()

    def _keep_files(self) -> None:
        """Without one of its files a side would give another verdict, so all are kept or none."""
        files = {side: box.uploads for side, box in self.boxes.items()}
        fit = sum(len(one.content) for uploads in files.values() for one in uploads) <= _MOST_KEPT
        self._memory.save("files", lambda: files if fit else {})
        if not fit:
            self._memory.on_trouble("Files of over 64 MiB in all are not kept: after a restart, upload them again.")


class ReviewPanel(LivePanel):
    """It keeps its logs, and so needs to keep no run: it compares them as it opens."""

    controls: ReviewControls
    needs_a_device, keeps_its_run, run_text, reset_text = False, False, "Compare", "Clear"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._compare_now()

    def make_controls(self) -> ReviewControls:
        return ReviewControls(self._compare_again)

    def set_up(self) -> list[widgets.Widget]:
        self.taking.add(self.taking.button("CSV", "csv", self._csv, "as a table with every digit"))
        return []

    def task(self, settings: dict[str, Any]) -> Task:
        texts, baseline = self.controls.texts(), self.controls.baseline.value.strip() or None
        subject = " against ".join(listed([one.name for one in side], 3) for side in texts)
        return Task(subject or "an example", functools.partial(_compare, texts, baseline, self.controls.allowance()))

    def reset(self) -> None:
        self.controls.clear()
        super().reset()
        self._compare_now()

    def exhibit(self) -> Exhibit:
        return self.shown.exhibit if isinstance(self.shown, _Reviewed) else Exhibit()

    def markdown(self) -> str:
        review = self._review()
        return review_text(review, "markdown") if review else measurements_markdown(self.records)

    def on_end(self, ending: Ending) -> None:
        if ending.failure:  # an earlier table would pass for that of these logs
            self.cycle.shown = None
        super().on_end(ending)
        if self.records and len(self.records) <= _MOST_ROWS_UNASKED:
            self.taking.show_markdown()

    def _review(self) -> Review | None:
        return self.shown.review if isinstance(self.shown, _Reviewed) else None

    def _csv(self) -> bytes:
        frame = joined_frame(review.matchings) if (review := self._review()) else to_frame(self.records)
        return (format_frame(frame, "csv") + "\n").encode(errors="backslashreplace")

    def _compare_again(self) -> None:
        self.cancel()
        self.start()

    def _compare_now(self) -> None:
        self.reveals = False
        self.start()
        self.wait()
        self.reveals = True


def _compare(texts: Sequence[Sequence[Text]], baseline: str | None, allowance: Allowance, job: Job) -> str:
    readings = []
    for done, side in enumerate(texts or [[_example()]]):
        job.stage("Reading", done, len(texts))
        readings.append(read_sources(side))
    job.stage("Comparing", 0, 1)
    before, *after = (reading.records for reading in readings)
    review = review_of(before, after[0], baseline, allowance) if after else review_within(before, baseline, allowance)
    records = [r for reading in readings for r in reading.records]
    opening = remarks(note for reading in readings for note in reading.notes)
    if not texts:
        opening = [prose(f"An example, until you paste your own: {_EXAMPLE.work}, {_EXAMPLE.origin}.", "caution")]
    exhibit = Exhibit(opening) + (review_exhibit(review) if review else rows_exhibit(records))
    job.give(_Reviewed(**vars(replace(job.run, records=records)), review=review, exhibit=exhibit))
    return counted(len(records), "row")


def _example() -> Text:
    rows = _EXAMPLE.frame()[["n", *(f"{side}_tokens_per_s" for side in _EXAMPLE.columns)]]
    lines = [
        f"{_EXAMPLE.device}\t{_EXAMPLE.work}\tpp{n}\t{before}\t{after}"
        for n, before, after in rows.itertuples(index=False)
    ]
    return Text("\n".join(["GPU\tmodel\ttest\tbefore\tafter", *lines]))
