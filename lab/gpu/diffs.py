"""An edit of shaders as a unified diff, which `git apply` takes in a checkout, and back."""

import difflib
import re
from collections.abc import Callable
from pathlib import PurePosixPath

from lab.errors import FileError
from lab.files import SHADERS
from lab.gpu.sources import shader_files, shader_path
from lab.spec.variant import Edit

_NO_FILE = "/dev/null"
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_NEXT_FILE = re.compile(r"^(?=--- .*\n\+\+\+ .*\n@@ )", re.MULTILINE)


def diff_of(edit: Edit) -> str:
    """The edit is of the lab's own shaders."""
    parts = []
    for name, text in edit:
        file = shader_path(name)
        place = (file or SHADERS / "include" / name).relative_to(SHADERS.parent).as_posix()
        parts.append(unified(place, file.read_text(encoding="utf-8") if file else None, ended(text)))
    return "".join(parts)


def unified(place: str, old: str | None, new: str | None) -> str:
    """None is a file that is not there."""
    before, after = (_NO_FILE if text is None else f"{side}/{place}" for side, text in (("a", old), ("b", new)))
    lines = difflib.unified_diff(_LINE.findall(old or ""), _LINE.findall(new or ""), before, after)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def ended(text: str) -> str:
    return f"{text.removesuffix(chr(10))}\n" if text else ""


def patched(diff: str, name: str) -> dict[str, str]:
    """Gives the text of each of the lab's shaders that the diff changes."""
    files = {file.name: (own, file.read_text(encoding="utf-8")) for own, file in shader_files().items()}
    return applied(diff, name, lambda path: files.get(path.name, (path.name, None)), "the lab's shaders")


def applied(diff: str, name: str, find: Callable[[PurePosixPath], tuple[str, str | None]], what: str) -> dict[str, str]:
    """`find` gives a file's own name, and its text if it exists."""
    import whatthepatch
    from whatthepatch.exceptions import WhatThePatchException

    texts: dict[str, str] = {}
    # The library finds a second file only after a line of git's, or a date, and would apply its hunks to the first.
    for part in (part for piece in _NEXT_FILE.split(diff) for part in whatthepatch.parse_patch(piece)):
        if not (part.header and part.changes):
            continue
        (own, old), is_new = find(PurePosixPath(part.header.new_path)), part.header.old_path == _NO_FILE
        if not is_new and old is None:
            raise FileError(f"{name} changes {part.header.new_path}, which is none of {what}")
        old = "" if is_new else old
        try:
            texts[own] = "".join(f"{line}\n" for line in whatthepatch.apply_diff(part, texts.get(own, old or "")))
        except IndexError:
            raise FileError(f"{name} does not fit this version of {own}: it goes past the end") from None
        except WhatThePatchException as error:
            raise FileError(f"{name} does not fit this version of {own}: {error}") from None
    if not texts:
        raise FileError(f"{name} is a diff that changes no file; make one with `git diff` or `diff -u`")
    return texts
