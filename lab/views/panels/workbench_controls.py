"""The workbench's controls: the problems, the candidates, and the text of one shader of one candidate."""

import contextlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import field as data_field

import ipywidgets as widgets

from lab.errors import LabError, seconds
from lab.kernels.planner import paths_to_offer
from lab.run.absent import CARDS
from lab.run.session import Session
from lab.spec import ACCUMULATORS, Request
from lab.spec.variant import EDITED
from lab.tools.defaults import default_shape
from lab.tools.workbench.candidates import MOST_CANDIDATES, Candidate, make_choices, make_edit, original_source
from lab.tools.workbench.editable import editable_files, trial_request, usual_n, usual_settings
from lab.tools.workbench.outcome import Trial
from lab.tools.workbench.trial import TIME_LIMIT_S
from lab.views.panels.controls import Controls, digest
from lab.views.panels.memory import Memory
from lab.views.panels.parts import Typed, button, checkbox, field, note, plan_fields, problem_fields, problem_rows, row
from lab.views.widgets.editor import Editor, marks_of

_FIRST_FILE = "types/q4_K.glsl"
_MOST_SAVES_KNOWN = 50
_CARDS = [("no other", ""), ("RDNA2 to 4", "RDNA2,RDNA3,RDNA4"), *((name, name) for name in CARDS)]
_NOT_OF_THE_REQUEST = ("shader", "time_limit", "compile_for")


@dataclass
class Draft:
    """This is a candidate as it is being typed."""

    texts: dict[str, str] = data_field(default_factory=dict)  # by shader
    tile: str = ""
    splits: str = ""
    accumulate: str = ""


@dataclass
class Drafts:
    by_label: dict[str, Draft] = data_field(default_factory=lambda: {EDITED: Draft()})
    saved: list[str] = data_field(default_factory=list)  # digests of the texts that have been in the user's file


class WorkbenchControls(Controls):
    """The settings are arguments of `lab.Workbench`. A candidate's edit is all the files that were changed in it."""

    def __init__(self, session: Session, keys: Mapping[str, Callable[[], object]]) -> None:
        self.facts = facts = session.facts
        usual = usual_settings(_FIRST_FILE, facts)
        fields = {
            "shader": field(widgets.Dropdown, "shader", 230, options=editable_files(facts), value=_FIRST_FILE),
            **problem_fields(default_shape(session) | usual),
            "path": field(widgets.Dropdown, "path", 150, options=paths_to_offer(facts), value=usual["path"]),
            "accumulate": field(widgets.Dropdown, "sums", 105, 40, options=ACCUMULATORS),
            **plan_fields(),
            "time_limit": field(Typed, "limit, s", 105, value=f"{TIME_LIMIT_S:g}", tooltip="For one step of a trial"),
            "build_times": checkbox("build times"),
            "compile_for": field(widgets.Dropdown, "compile for", 190, 74, options=_CARDS),
        }
        fields["build_times"].tooltip = "Also time the driver's compiler, which takes about 20 s more"
        fields["compile_for"].tooltip = "Also give the registers and spills that Mesa compiles for a card that you lack"
        self._drafts, self._memory, self._is_showing = Drafts(), Memory("", None), False
        self.candidate = field(widgets.Dropdown, "candidate", 170, 66, options=[EDITED])
        self._add = button(
            "Add", self.add_candidate, tooltip="Another candidate for the race, which starts from the original"
        )
        self._remove = button("Remove", self.remove_candidate, tooltip="This candidate, with its edits")
        self.own = {
            "tile": field(Typed, "its tile", 160, placeholder="as above"),
            "splits": field(Typed, "its splits", 152, 60, placeholder="as above"),
            "accumulate": field(
                widgets.Dropdown, "its sums", 160, 60, options=[("as above", ""), *((one, one) for one in ACCUMULATORS)]
            ),
        }
        self.editor = Editor(self._typed, keys)
        self.shows_original, self._changed = checkbox("show the original"), widgets.HTML()
        self._revert = button("Revert", self.revert, tooltip="Back to the original of this shader. Ctrl+Z undoes that")
        self.watched = field(widgets.Text, "file", 240, value=_file_for(_FIRST_FILE), tooltip="Ctrl+S saves to it")
        self.watching, self.said = checkbox("watch it, and run at every save"), widgets.HTML()
        fields["shader"].observe(self._follow_shader, "value")
        fields["path"].observe(self._follow_path, "value")
        for one in (self.candidate, self.shows_original):
            one.observe(lambda change: self._show(), "value")
        for one in self.own.values():
            one.observe(lambda change: self._take_choices(), "value")
        rows = [
            *problem_rows(fields),
            row([fields[name] for name in ("path", "accumulate", "tile", "splits", "time_limit", "build_times")]),
            row([self.candidate, self._add, self._remove, *self.own.values()]),
            row([fields["shader"], self._revert, self.shows_original, self._changed]),
            self.editor,
            row([fields["compile_for"], self.watched, self.watching, self.said]),
        ]
        super().__init__(fields, rows, others={"file": self.watched})
        self.lockable += [self._add, self._remove, *self.own.values()]
        self._show()

    @property
    def text(self) -> str:
        """This is the candidate's text of the shader, which need not be on show."""
        return self._draft.texts.get(self._file, original_source(self._file))

    def candidates(self) -> list[Candidate]:
        return [
            Candidate(
                label,
                make_edit(one.texts),
                make_choices(one.tile.strip() or None, one.accumulate or None, one.splits.strip() or None),
            )
            for label, one in self._drafts.by_label.items()
        ]

    def request(self) -> Request:
        settings = {name: value for name, value in self.settings().items() if name not in _NOT_OF_THE_REQUEST}
        return trial_request(self._file, self.candidates(), self.facts, **settings)

    def fingerprint(self) -> str:
        unsaid = {"shader"} if self.fields["compile_for"].value else {"shader", "compile_for"}  # as in a stored run
        return digest({name: one for name, one in self.settings().items() if name not in unsaid}, self._drafts.by_label)

    def check(self) -> None:
        seconds("the limit", self.settings()["time_limit"])
        self.request()

    def adjust(self) -> None:
        watching, count = self.watching.value, len(self._drafts.by_label)
        # The editor stays open during a run, and so does the choice of what it shows.
        self.fields["shader"].disabled = self.locked or watching
        self.candidate.disabled = self.watched.disabled = watching
        self._add.disabled = self.locked or watching or count >= MOST_CANDIDATES
        self._remove.disabled = self.locked or watching or count < 2
        self.editor.link.read_only = watching or self.shows_original.value
        self._say_what_is_changed()

    def restore(self, memory: Memory, earlier: Controls | None) -> None:
        drafts = (
            earlier._drafts if isinstance(earlier, WorkbenchControls) else memory.load("edits", Drafts, lambda one: one)
        )
        self._drafts = drafts if drafts and drafts.by_label else self._drafts
        self._list_candidates(next(iter(self._drafts.by_label)))
        self._memory = memory

    def has_more_than_values(self) -> bool:
        return self._drafts.by_label != Drafts().by_label

    def add_candidate(self) -> None:
        label = next(name for n in itertools.count(2) if (name := f"{EDITED} {n}") not in self._drafts.by_label)
        self._drafts.by_label[label] = Draft()
        self._list_candidates(label)

    def remove_candidate(self) -> None:
        if len(self._drafts.by_label) > 1:
            del self._drafts.by_label[self.candidate.value]
            self._list_candidates(next(iter(self._drafts.by_label)))

    def revert(self) -> None:
        self._put_text(self.candidate.value, self._file, original_source(self._file))
        self._show()

    def knows(self, text: str) -> bool:
        """Says whether a file with this text can be written over with nothing lost."""
        return text in (self.text, original_source(self._file)) or digest(text) in self._drafts.saved

    def would_lose_edit_to(self, text: str) -> bool:
        return self.text not in (text, original_source(self._file)) and digest(self.text) not in self._drafts.saved

    def note_saved(self, text: str) -> None:
        self._drafts.saved = [*self._drafts.saved[-_MOST_SAVES_KNOWN:], digest(text)]
        self._keep()

    def take_saved(self, text: str) -> None:
        self.note_saved(text)
        self._put_text(self.candidate.value, self._file, text)
        self.shows_original.value = False
        self._show()

    def mark(self, trials: Sequence[Trial]) -> None:
        own = (trial for trial in trials if trial.label == self.candidate.value)
        self.editor.link.errors = marks_of(
            one for trial in own for one in trial.errors_in(self._file, self.editor.text)
        )

    @property
    def _file(self) -> str:
        return str(self.fields["shader"].value)

    @property
    def _draft(self) -> Draft:
        return self._drafts.by_label[self.candidate.value]

    def _typed(self, name: str, text: str) -> None:
        label, _, file = name.partition("\n")
        if label in self._drafts.by_label:
            self._put_text(label, file, text)
            self.said.value = ""
            self._say_what_is_changed()
            self.on_change(self.refusal)

    def _put_text(self, label: str, file: str, text: str) -> None:
        texts = self._drafts.by_label[label].texts
        texts[file] = text
        if text == original_source(file):
            del texts[file]
        self._keep()

    def _keep(self) -> None:
        self._memory.save("edits", lambda: self._drafts)

    def _take_choices(self) -> None:
        if not self._is_showing:
            for name, one in self.own.items():
                setattr(self._draft, name, one.value)
            self._keep()
            self.refresh()

    def _list_candidates(self, chosen: str) -> None:
        self._is_showing = True
        self.candidate.options = list(self._drafts.by_label)
        self.candidate.value = chosen
        self._is_showing = False
        self._keep()
        self._show()

    def _show(self) -> None:
        if self._is_showing:
            return
        self._is_showing = True
        for name, one in self.own.items():
            one.value = getattr(self._draft, name)
        self._is_showing = False
        if self.shows_original.value:
            self.editor.load(f"\n{self._file}", original_source(self._file))
        else:
            self.editor.load(f"{self.candidate.value}\n{self._file}", self.text)
        self.refresh()

    def _say_what_is_changed(self) -> None:
        files = ", ".join(self._draft.texts)
        self._changed.value = note(
            f"This candidate changes {files}." if files else "Shift+Enter runs, and Ctrl+S saves."
        )
        self._revert.disabled = self._file not in self._draft.texts or self.editor.link.read_only

    def _follow_shader(self, change: dict[str, str]) -> None:
        """The type and the path change only if they must."""
        self.watched.value = _file_for(change["new"])
        settings = {name: self.settings()[name] for name in ("type", "m", "k", "n", "path")}
        try:
            trial_request(self._file, [Candidate(EDITED)], self.facts, **settings)
        except LabError:
            with contextlib.suppress(LabError):
                for name, value in usual_settings(self._file, self.facts).items():
                    self.fields[name].value = value
        self._show()

    def _follow_path(self, change: dict[str, str]) -> None:
        if self.fields["n"].value == usual_n(change["old"]):
            self.fields["n"].value = usual_n(change["new"])


def _file_for(shader: str) -> str:
    return f"my-{shader.rpartition('/')[2]}"
