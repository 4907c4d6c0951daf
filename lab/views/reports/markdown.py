"""A notebook's prose as HTML that refers to nothing outside its page."""

import base64
import mimetypes
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

import mistune
from markupsafe import Markup

_LINKS_KEPT = ("https:", "http:", "mailto:")


class _Renderer(mistune.HTMLRenderer):
    def __init__(self, folder: Path, attachments: Mapping[str, Mapping[str, str]]) -> None:
        super().__init__(escape=True)
        self._folder, self._attachments = folder, attachments

    def link(self, text: str, url: str, title: str | None = None) -> str:
        """A link to a neighbouring file would lead nowhere once the page is sent on."""
        return super().link(text, url, title) if url.startswith(_LINKS_KEPT) else text

    def image(self, text: str, url: str, title: str | None = None) -> str:
        if address := url if url.startswith("data:image/") else self._embedded(unquote(url)):
            return str(Markup('<img src="{}" alt="{}">').format(address, Markup(text).striptags()))
        return self.link(f"[a picture that is not in this report: {text}]", url)

    def inline_math(self, text: str) -> str:
        return str(Markup("<code>${}$</code>").format(text))

    def block_math(self, text: str) -> str:
        return str(Markup("<pre>$$\n{}\n$$</pre>").format(text))

    def _embedded(self, name: str) -> str | None:
        for kind, content in self._attachments.get(name.removeprefix("attachment:"), {}).items():
            return f"data:{kind};base64,{content}"
        kind = mimetypes.guess_type(name)[0] or ""
        try:
            if kind.startswith("image/") and (self._folder / name).is_file():
                return f"data:{kind};base64,{base64.b64encode((self._folder / name).read_bytes()).decode()}"
        except (OSError, ValueError):
            return None
        return None


def render_markdown(text: str, folder: Path, attachments: Mapping[str, Mapping[str, str]]) -> Markup:
    """HTML in the text stays text."""
    render = mistune.create_markdown(
        renderer=_Renderer(folder, attachments), plugins=["table", "strikethrough", "math"]
    )
    return Markup(render(text))
