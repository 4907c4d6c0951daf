"""A box to paste a log into, and files beside it. They come in pieces, since Jupyter drops large messages."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import traitlets

from lab.logs.sources import LOG_LIMIT
from lab.views.widgets.linked import Link, Linked, source_of


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes


class _Contents(Link):
    document = traitlets.Dict({"text": "", "author": ""}).tag(sync=True)
    files = traitlets.List[tuple[int, str, int]]().tag(sync=True)  # a number, a name and a size


class LogBox(Linked):
    _esm = source_of("linked.js", "log_box.js")
    _css = source_of("log_box.css")
    hint = traitlets.Unicode().tag(sync=True)
    title = traitlets.Unicode().tag(sync=True)
    most_bytes = traitlets.Int(LOG_LIMIT.most).tag(sync=True)

    def __init__(self, title: str, hint: str, on_typed: Callable[[], object], on_files: Callable[[], object]) -> None:
        self.link = _Contents()
        super().__init__(self.link, title=title, hint=hint, layout={"flex": "1 1 320px", "min_width": "0"})
        self._on_typed, self._on_files = on_typed, on_files
        self._uploads: dict[int, Upload] = {}
        self._count, self._arriving = 0, bytearray()
        self.link.on("typed", lambda document, _: self.put_text(**document))
        self.link.on("piece", self._take_piece)
        self.link.on("removed", lambda number, _: self._remove(number))

    @property
    def text(self) -> str:
        return self.link.document["text"]

    @property
    def uploads(self) -> list[Upload]:
        return list(self._uploads.values())

    def put_text(self, text: str, author: str = "") -> None:
        self.link.document = {"text": text, "author": author}
        self._on_typed()

    def add(self, upload: Upload) -> None:
        self._count += 1
        self._uploads = self._uploads | {self._count: upload}
        self._list()

    def clear(self) -> None:
        self._uploads = {}
        self._list()
        self.put_text("")

    def _take_piece(self, piece: dict[str, Any], buffers: list[memoryview]) -> None:
        del self._arriving[piece["start"] :]  # a reload may have left a part of another file
        self._arriving += buffers[0] if buffers else b""
        if len(self._arriving) == piece["size"]:
            self.add(Upload(str(piece["name"]), bytes(self._arriving)))
            self._arriving.clear()
            if piece["is_last_file"]:
                self._on_files()
        self.link.send({"taken": piece["start"]})

    def _remove(self, number: int) -> None:
        self._uploads = {own: upload for own, upload in self._uploads.items() if own != number}
        self._list()
        self._on_files()

    def _list(self) -> None:
        self.link.files = [(number, upload.name, len(upload.content)) for number, upload in self._uploads.items()]
