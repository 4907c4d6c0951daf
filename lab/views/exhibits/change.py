"""How each of llama.cpp's four changes works: a picture, and the lines of the lab's own code that differ."""

from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup

from lab.files import SHADERS
from lab.kernels import tiled
from lab.views.exhibits.exhibit import Exhibit, code


@dataclass(frozen=True)
class _Excerpt:
    """Read from the file as it is today, so it cannot go stale."""

    file: Path
    caption: str
    start: str  # text in its first line
    marks: tuple[str, ...]  # for that line and each after it

    @property
    def name(self) -> str:
        return "/".join(self.file.parts[-3:])

    def lines(self) -> list[tuple[int, str, str]]:
        lines = self.file.read_text(encoding="utf-8").splitlines()
        first = next((index for index, line in enumerate(lines) if self.start in line), None)
        if first is None:  # the user has edited the checkout
            return []
        return list(zip(range(first + 1, len(lines) + 1), lines[first:], self.marks, strict=False))


_TILES, _COOPMAT2 = SHADERS / "include" / "tiles.glsl", SHADERS / "paths" / "coopmat2.comp"
_MATVEC = SHADERS / "paths" / "matvec.comp"
_EDGE = "if (!loads_in_bounds(tile))"
_EXCERPTS = {
    "pair_decode": (
        _Excerpt(
            SHADERS / "types" / "iq2_xxs.glsl",
            "one of the five decoders; the driver calls it for each weight i",
            "WEIGHT decode(",
            ("",) * 6 + ("on", "on", "", "off", "off", "", ""),
        ),
    ),
    "pad_n": (
        _Excerpt(Path(tiled.__file__), "the planner sizes B's scratch", "padded_n = columns", ("switch",)),
        _Excerpt(_TILES, "the shader gets that size as b_rows", "bool loads_in_bounds", ("", "switch", "")),
        _Excerpt(_COOPMAT2, "and so the last column of tiles changes sides", _EDGE, ("off", "", "", "on")),
    ),
    "narrow_tiles": (
        _Excerpt(_TILES, "with the switch off, both narrow widths equal BN", "bool fits_in", ("switch",)),
        _Excerpt(_COOPMAT2, "one loop, compiled at three widths", _EDGE, ("", "on", "on", "off")),
    ),
    "paired_loads": (_Excerpt(_MATVEC, "four weights of a row", "void load_weights(", ("", "", "", "on", "off", "")),),
}


def change_exhibit(name: str) -> Exhibit:
    picture = Markup((Path(__file__).parent / "pictures" / f"{name}.svg").read_text(encoding="utf-8"))
    return Exhibit([picture, *(code(f"{one.name}: {one.caption}", one.lines()) for one in _EXCERPTS[name])])


def change_text(name: str) -> str:
    return "\n\n".join(
        "\n".join([f"{one.name}: {one.caption}", *(f"{mark:6}{number:4} {text}" for number, text, mark in one.lines())])
        for one in _EXCERPTS[name]
    )
