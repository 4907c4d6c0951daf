"""What a Workbench stands on, the lab's shaders or a tree's, and how each reads a user's edits."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from lab.api.session import default_session
from lab.errors import InputError, seconds, shown
from lab.files import as_path
from lab.gpu.sources import shader_files
from lab.kernels.planner import path_name
from lab.run.checkouts.checkout import Checkout
from lab.run.checkouts.snapshot import Snapshot, snapshot_of
from lab.run.progress import Progress
from lab.spec import Request
from lab.spec.variant import EDITED, Edit
from lab.tools.checkouts import edits
from lab.tools.checkouts.trial import TreeRace, run_tree_trials, way_of_a_trial
from lab.tools.compiling import parse_cards
from lab.tools.defaults import default_shape
from lab.tools.workbench import candidates, outcome, trial
from lab.tools.workbench.candidates import make_choices, make_edit, original_source, shader_file
from lab.tools.workbench.editable import trial_request, usual_n, usual_settings
from lab.tools.workbench.files import read_files, read_source, texts_in

_FILE_NAME = re.compile(r"[^\n#;{}]+")  # no shader is one line without any of these

Source: TypeAlias = str | os.PathLike[str] | Checkout | Mapping[str, str | os.PathLike[str]]


class Candidate:
    """This is an entry of a race that has a tile, sums, splits or activations of its own, with or without an edit."""

    def __init__(
        self,
        source: Source | None = None,
        *,
        tile: Any = None,
        accumulate: str | None = None,
        splits: int | None = None,
        activations: str | None = None,
    ) -> None:
        self._source, self._choices = source, make_choices(tile, accumulate, splits, activations)


class OwnBench:
    def __init__(self, shader: str, given: dict[str, Any], time_limit: float) -> None:
        seconds("time_limit", time_limit)
        self.file, self._time_limit_s = shader_file(shader), time_limit
        self.original, self._cards = original_source(self.file), parse_cards(given.pop("compile_for", None))
        usual = usual_settings(self.file, default_session().facts) | default_shape(default_session())
        usual["n"] = usual_n(path_name(given.get("path", usual["path"])))
        self._settings: dict[str, Any] = usual | given
        problems = self._request([candidates.Candidate(EDITED)]).problems
        for axis in "mkn":
            sizes = sorted({problem.size(axis) for problem in problems})
            self._settings[axis] = sizes if sizes[1:] or axis == "n" else sizes[0]
        self.settings = self._settings | {"time_limit": self._time_limit_s}
        self.settings |= {"compile_for": [card.name for card in self._cards]} if self._cards else {}

    def originals(self) -> dict[str, str]:
        return {file: original_source(file) for file in shader_files()}

    def race(self, entries: Mapping[str, Source | Candidate], progress: Progress) -> list[outcome.Trial]:
        request = self._request([self._candidate(label, entry) for label, entry in entries.items()])
        return trial.run_trials(default_session(), request, self._time_limit_s, progress, self._cards)

    def _request(self, entries: Sequence[candidates.Candidate]) -> Request:
        return trial_request(self.file, entries, default_session().facts, **self._settings)

    def _candidate(self, label: str, entry: Source | Candidate) -> candidates.Candidate:
        if not isinstance(entry, Candidate):
            return candidates.Candidate(label, self._edit(entry))
        return candidates.Candidate(label, () if entry._source is None else self._edit(entry._source), entry._choices)

    def _edit(self, source: Source) -> Edit:
        if isinstance(source, Checkout):
            raise InputError("a tree is an edit of ggml's shaders; open the workbench with ggml=")
        if isinstance(source, Mapping):
            return make_edit(_texts_of(source))
        if _names_a_file(source):
            return make_edit(read_files([as_path(source)], self.file)[0])
        return make_edit(texts_in(str(source), "that diff", self.file))


class TreeBench:
    """The original is the tree as it stands now, whatever becomes of it. With no shader, files go by their names."""

    def __init__(self, tree: Checkout, shader: str | None, given: dict[str, Any], time_limit: float) -> None:
        self._snapshot = snapshot_of(tree._own_tree)
        self._path = None if shader is None else edits.shader_in(self._snapshot, shader)
        self.file, self.original = Path(self._path or "").name, self._snapshot.text(self._path or "")
        self.settings = {"ggml": tree} | given | {"time_limit": time_limit}
        self._way = way_of_a_trial(given.pop("env", None), given.pop("prec", None), time_limit)
        self._case = given

    def originals(self) -> dict[str, str]:
        snapshot = self._snapshot
        return {name: snapshot.text(snapshot.shaders_folder + name) for name in edits.matmul_shaders(snapshot)}

    def race(self, entries: Mapping[str, Source | Candidate], progress: Progress) -> list[outcome.Trial]:
        edited = {label: self._edited(entry) for label, entry in entries.items()}
        return run_tree_trials(default_session(), TreeRace(self._snapshot, edited, self._case, self._way), progress)

    def _edited(self, source: Source | Candidate) -> Snapshot:
        if isinstance(source, Candidate):
            raise InputError("a Candidate sets the lab's own tiles and sums; for ggml, give the edit alone")
        if isinstance(source, Checkout):
            return snapshot_of(source._own_tree)
        if isinstance(source, Mapping):
            return edits.with_shaders(self._snapshot, _texts_of(source))
        if _names_a_file(source):
            return edits.with_file(self._snapshot, as_path(source), self._path)
        return edits.with_text(self._snapshot, str(source), "that diff", self._path)


def _texts_of(source: Mapping[str, str | os.PathLike[str]]) -> dict[str, str]:
    if not all(isinstance(name, str) for name in source):
        raise InputError(f"an edit of several files has their names as its keys, not {shown(list(source))}")
    return {name: _text_of(one) for name, one in source.items()}


def _names_a_file(source: object) -> bool:
    return not isinstance(source, str) or bool(_FILE_NAME.fullmatch(source))


def _text_of(source: str | os.PathLike[str]) -> str:
    return read_source(as_path(source)) if _names_a_file(source) else str(source)
