"""The ways in which people save a log."""

import re

from support import LOGS, SAMPLES

ROWS = [(1, 23.78), (129, 1460.96), (512, 12345.67)]
REAL = [file for file in sorted([*LOGS.iterdir(), *SAMPLES.glob("*_*")]) if file.name != "README.md"]


def each_line(template):
    return lambda text: "".join(template.format(line) + "\n" for line in text.splitlines())


AS_TEXT = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "colours": each_line("\x1b[1;34m{}\x1b[0m"),
    "colours without their escape": each_line("[32m{}[0m"),
    "quoted": each_line("> {}"),
    "quoted twice": each_line(">> {}"),
    "fenced": lambda text: f"```text\n{text}```\n",
    "a CI log": each_line("2026-01-02T03:04:05.1234567Z {}"),
    "spaced out": each_line("{}  \n"),
    "misread by PowerShell": lambda text: text.replace("±", "┬▒"),
}
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def by_a_spreadsheet(text, delimiter, mark, group=""):
    def number(found):
        whole, part = found[0].split(".")
        return f"{int(whole):,}".replace(",", group) + mark + part

    rows = [re.split(r"\t|\||,(?![^\[]*\])", line.strip("|")) for line in text.splitlines() if "--" not in line]
    cells = [[re.sub(r"\d+\.\d+(?![^ ]*gguf)", number, cell.strip(' "')) for cell in row] for row in rows]
    lines = [delimiter.join(f'"{cell}"' if delimiter in cell else cell for cell in row) for row in cells]
    return "\n".join(["My results" + delimiter * (len(rows[0]) - 1), *lines])
