"""An edit of the lab's shaders as a unified diff, which `git apply` takes in a checkout, and back."""

import difflib
import re
from pathlib import PurePosixPath

from lab.errors import FileError
from lab.files import SHADERS
from lab.gpu.sources import shader_files, shader_path
from lab.spec.variant import Edit

_NO_FILE = "/dev/null"
_NEXT_FILE = re.compile(r"^(?=--- .*\n\+\+\+ .*\n@@ )", re.MULTILINE)


def diff_of(edit: Edit) -> str:
    lines: list[str] = []
    for name, text in edit:
        file = shader_path(name)
        place = (file or SHADERS / "include" / name).relative_to(SHADERS.parent).as_posix()
        old = _lines(file.read_text(encoding="utf-8")) if file else []
        lines += difflib.unified_diff(old, _lines(text), f"a/{place}" if file else _NO_FILE, f"b/{place}", lineterm="")
    return "".join(f"{line}\n" for line in lines)


def patched(diff: str, name: str) -> dict[str, str]:
    """Gives the text of each file that the diff changes."""
    import whatthepatch
    from whatthepatch.exceptions import WhatThePatchException

    files, texts = {file.name: own for own, file in shader_files().items()}, dict[str, str]()
    # The library finds a second file only after a line of git's, or a date, and would apply its hunks to the first.
    for part in (part for piece in _NEXT_FILE.split(diff) for part in whatthepatch.parse_patch(piece)):
        if not (part.header and part.changes):
            continue
        base = PurePosixPath(part.header.new_path).name
        own, is_new = files.get(base, base), part.header.old_path == _NO_FILE
        if not is_new and base not in files:
            raise FileError(f"{name} changes {part.header.new_path}, which is none of the lab's shaders")
        old = "" if is_new else shader_files()[own].read_text(encoding="utf-8")
        try:
            texts[own] = "".join(f"{line}\n" for line in whatthepatch.apply_diff(part, texts.get(own, old)))
        except IndexError:
            raise FileError(f"{name} does not fit this version of {own}: it goes past the end") from None
        except WhatThePatchException as error:
            raise FileError(f"{name} does not fit this version of {own}: {error}") from None
    if not texts:
        raise FileError(f"{name} is a diff that changes no file; make one with `git diff` or `diff -u`")
    return texts


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []
