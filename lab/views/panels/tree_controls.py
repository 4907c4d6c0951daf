"""The controls for editing ggml's shaders: the tree, the case, and the text of one shader."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ipywidgets as widgets

from lab.errors import InputError, LabError
from lab.run.checkouts.checkout import as_checkout
from lab.run.checkouts.practice import practice_snapshot
from lab.run.checkouts.snapshot import Snapshot, snapshot_of
from lab.spec import DeviceFacts
from lab.spec.variant import EDITED
from lab.tools.checkouts.edits import matmul_shaders
from lab.tools.checkouts.trial import TreeRace, way_of_a_trial
from lab.tools.values import sizes_of
from lab.tools.workbench.outcome import Trial
from lab.tools.workbench.trial import TIME_LIMIT_S
from lab.views.panels.controls import Controls, digest
from lab.views.panels.memory import Memory
from lab.views.panels.parts import Optional, button, field, note, row
from lab.views.widgets.editor import Editor, marks_of

_Edits = dict[str, dict[str, str]]  # texts by the tree as it was typed, and then by the shader's name
_CASE = ("type", "m", "k", "n", "experts")


class TreeControls(Controls):
    """The settings are arguments of `lab.Workbench`. The tree is only read, and the edits stay in the panel."""

    def __init__(self, facts: DeviceFacts, keys: Mapping[str, Callable[[], object]]) -> None:
        self._decoders = "decoders.glsl", "dequant_funcs_cm2.glsl" if facts.workgroup_matrices else "mul_mm_funcs.glsl"
        fields = {
            "ggml": field(Optional, "tree", 440, placeholder="the practice tree, or as ~/llama.cpp@master"),
            "shader": field(widgets.Dropdown, "shader", 280),
            "type": field(Optional, "type", 170, placeholder="as edited", tooltip="Those that the changed lines name"),
            **{name: field(Optional, name, 120, 24, placeholder="auto") for name in "mkn"},
            "experts": field(Optional, "experts", 140, placeholder="none", tooltip="As 128/8"),
            "env": field(Optional, "env", 360, 30, placeholder="none, or as GGML_VK_DISABLE_MMVQ"),
        }
        self._edits, self._memory = _Edits(), Memory("", None)
        self._snapshot: Snapshot | None = None
        self._fault = ""
        self.editor = Editor(self._typed, keys)
        self._revert = button("Revert", self.revert, tooltip="Back to the tree's own shader. Ctrl+Z undoes that")
        self.patch = field(widgets.Text, "patch", 240, value="edit.patch")
        self._save = button("Save the patch", keys["save"], tooltip="For git apply, at the top of the tree")
        self._changed, self.said = widgets.HTML(), widgets.HTML()
        fields["ggml"].observe(lambda change: self.read_the_tree(), "value")
        fields["shader"].observe(lambda change: self._show(), "value")
        rows = [
            row([fields["ggml"], fields["env"]]),
            row([fields[name] for name in _CASE]),
            row([fields["shader"], self._revert, self._changed]),
            self.editor,
            row([self.patch, self._save, self.said]),
        ]
        super().__init__(fields, rows, others={"patch": self.patch})
        self.read_the_tree()

    def read_the_tree(self) -> None:
        named = self.fields["ggml"].given
        try:
            snapshot = snapshot_of(as_checkout(named)._tree) if named else practice_snapshot()
            names, self._snapshot = matmul_shaders(snapshot), snapshot
        except LabError as error:
            names, self._snapshot, self._fault = [], None, str(error)
        chooser = self.fields["shader"]
        if list(chooser.options) != names:
            chosen = next((name for name in (chooser.value, *self._decoders, *names) if name in names), None)
            chooser.options = names
            chooser.value = chosen
        self._show()

    def race(self) -> TreeRace:
        if not (snapshot := self._snapshot):
            raise InputError(self._fault)
        settings = self.settings()
        edited = snapshot.with_texts({snapshot.shaders_folder + name: text for name, text in self._texts.items()})
        case = {name: settings[name] for name in _CASE if settings[name]}
        return TreeRace(snapshot, {EDITED: edited}, case, way_of_a_trial(settings["env"], None, TIME_LIMIT_S))

    def fingerprint(self) -> str:
        return digest({name: value for name, value in self.settings().items() if name != "shader"}, self._texts)

    def check(self) -> None:
        case = self.race().case
        for name in case.keys() & set("mkn"):
            sizes_of(name, case[name])

    def adjust(self) -> None:
        files = ", ".join(self._texts)
        self._changed.value = note(
            f"The edit changes {files}." if files else "Shift+Enter runs. The tree is only read."
        )
        self._revert.disabled, self._save.disabled = self._name not in self._texts, not files
        self.editor.link.read_only = not self._snapshot

    def restore(self, memory: Memory, earlier: Controls | None) -> None:
        kept = earlier._edits if isinstance(earlier, TreeControls) else memory.load("edits", _Edits, dict)
        self._edits, self._memory = kept or {}, memory
        self._show()

    def has_more_than_values(self) -> bool:
        return any(self._edits.values())

    def revert(self) -> None:
        self._put(self._tree, self._name, None)
        self._show()

    def mark(self, trials: Sequence[Trial]) -> None:
        path = self._snapshot.shaders_folder + self._name if self._snapshot else ""
        self.editor.link.errors = marks_of(one for trial in trials for one in trial.errors_in(path, self.editor.text))

    @property
    def _tree(self) -> str:
        return self.fields["ggml"].given or ""

    @property
    def _name(self) -> str:
        return self.fields["shader"].value or ""

    @property
    def _texts(self) -> dict[str, str]:
        return self._edits.get(self._tree, {})

    def _original(self, name: str) -> str:
        text = self._snapshot.text(self._snapshot.shaders_folder + name) if self._snapshot else ""
        return text.replace("\r\n", "\n")

    def _typed(self, document: str, text: str) -> None:
        tree, _, name = document.rpartition("\n")
        self._put(tree, name, None if tree == self._tree and text == self._original(name) else text)
        self.said.value = ""
        self.adjust()
        self.on_change(self.refusal)

    def _put(self, tree: str, name: str, text: str | None) -> None:
        texts: dict[str, Any] = self._edits.get(tree, {}) | {name: text}
        self._edits[tree] = {name: one for name, one in texts.items() if one is not None}
        self._memory.save("edits", lambda: self._edits)

    def _show(self) -> None:
        self.editor.load(f"{self._tree}\n{self._name}", self._texts.get(self._name, self._original(self._name)))
        self.refresh()
