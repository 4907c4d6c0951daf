"""An editor for GLSL, which marks the lines that do not compile. Its text lives in the kernel."""

from collections.abc import Callable, Iterable, Mapping

import traitlets

from lab.gpu.compiler import Diagnostic
from lab.views.widgets.linked import Link, Linked, source_of


class _Text(Link):
    document = traitlets.Dict({"name": "", "text": "", "author": ""}).tag(sync=True)
    read_only = traitlets.Bool(False).tag(sync=True)
    errors = traitlets.List[tuple[int, str]]().tag(sync=True)  # lines, each with its message


class Editor(Linked):
    _esm = source_of("linked.js", "glsl.js", "editor.js")
    _css = source_of("editor.css")

    def __init__(self, on_typed: Callable[[str, str], None], keys: Mapping[str, Callable[[], object]]) -> None:
        """`on_typed` hears a document's name and text, and `keys` says what `run` and `save` do."""
        self.link, self._on_typed = _Text(), on_typed
        super().__init__(self.link)
        self.link.on("typed", lambda document, _: self.typed(**document))
        self.link.on("pressed", lambda key, _: keys[key]())

    @property
    def text(self) -> str:
        return str(self.link.document["text"])

    def load(self, name: str, text: str) -> None:
        if (name, text) != (self.link.document["name"], self.text):
            with self.link.hold_sync():
                self.link.document, self.link.errors = {"name": name, "text": text, "author": ""}, []

    def typed(self, name: str, text: str, author: str = "") -> None:
        """A busy kernel may hear of it after another document has been put on show."""
        if name == self.link.document["name"]:
            with self.link.hold_sync():
                self.link.document, self.link.errors = {"name": name, "text": text, "author": author}, []
        self._on_typed(name, text)


def marks_of(errors: Iterable[Diagnostic]) -> list[tuple[int, str]]:
    """Gives the first error of each line."""
    first: dict[int, str] = {}
    for error in errors:
        if error.line:
            first.setdefault(error.line, error.message)
    return list(first.items())
