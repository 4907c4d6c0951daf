"""Undoes what shells, editors, mail and forges do to a log on its way to a reviewer."""

import re

from lab.errors import FileError
from lab.files import HOLE

_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive; save the sheet as CSV, or paste its cells",
    b"\xd0\xcf\x11\xe0": "a workbook; save the sheet as CSV, or paste its cells",
    b"SQLite format 3": "an SQLite database; give the text of `sqlite3 FILE .dump`",
    **dict.fromkeys((b"\x89PNG", b"\xff\xd8\xff"), "an image, not text; copy the log itself"),
    b"\x1f\x8b": "compressed; unpack it first",
    b"GGUF\x03\x00": "a model, not a log; `matmul-lab model` takes those",
}
# A paste often drops the escape byte, or shows it as a sign.
_COLOUR = re.compile(r"\[(?:[\d;]{1,16}m|(?<=\x1b\[)[\d;?]{0,16}[A-Za-z])")
_ESCAPES = ("\x1b", "␛", "←", "^[")
_RESPELLED = {"\ufeff": "", "\xa0": " ", "\u202f": " ", "+/-": "±", "&plusmn;": "±"}
_STRAY_NUL = re.compile(r"(?<![\d\0])\0(?![\d\0])")  # which cannot have changed a figure
_PREFIX = re.compile(r"(?: {0,3}> ?|\d{4}-\d\d-\d\dT[\d:]{8}\.\d+Z )+")  # quoting, and a CI log's clock
_FENCE = re.compile(r" *(?:```+|~~~+)(?:[\w-]{0,12}\s*$)?")


def refuse_other_kinds(head: bytes, name: str) -> None:
    """Goes by a file's first bytes, so that what people often give by mistake is refused before the rest is read."""
    for magic, what in _NOT_TEXT.items():
        if head.startswith(magic):
            raise FileError(f"{name} is {what}")


def clean_lines(text: str) -> list[str]:
    """No line is dropped, so that a message can name one. Leading tabs stay: they are a table's empty cells."""
    for spelling, meant in _RESPELLED.items():
        if spelling in text:
            text = text.replace(spelling, meant)
    text = _STRAY_NUL.sub("", text) if HOLE in text else text
    text, colours = _COLOUR.subn("", text)
    for escape in _ESCAPES if colours else ():
        text = text.replace(escape, "")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    lines = text.split("\n")
    if ">" in text or "Z " in text:
        lines = [line[prefix.end() :] if (prefix := _PREFIX.match(line)) else line for line in lines]
    if "```" in text or "~~~" in text:
        lines = [(line[fence.end() :] if (fence := _FENCE.match(line)) else line).rstrip("` ") for line in lines]
    return lines
