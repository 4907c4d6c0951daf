"""The small widgets that panels are made of."""

import html
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ipywidgets as widgets
import traitlets

from lab.quants.types import TYPES
from lab.spec.stacks import STACK_COLUMNS

_QUIET = "color: var(--jp-ui-font-color2, #666)"
ERROR = "color: var(--jp-error-color1, #c00); font-weight: 600"
CAUTION = "color: var(--jp-warn-color0, #a50)"
_MOST_OPTIONS, _LONGEST_LIST = 2000, 44


class Typed(widgets.Text):
    """The lab reads what is typed here. A browser's own field of numbers would hand on 1e2 as 1."""

    value = traitlets.CUnicode().tag(sync=True)

    def __init__(self, **options: Any) -> None:
        super().__init__(continuous_update=False, **options)

    @property
    def given(self) -> int | float | str | None:
        """It is a number if it is written as a plain one, and None if it is empty and may be."""
        text = self.value.strip()
        if re.fullmatch(r"[0-9]{1,18}", text):
            return int(text)
        return (
            float(text)
            if re.fullmatch(r"[0-9]{0,18}\.[0-9]{1,18}", text)
            else text or (None if self.placeholder else "")
        )


class Words(Typed):
    @property
    def given(self) -> str:
        return self.value


class Optional(Typed):
    @property
    def given(self) -> str | None:
        return self.value.strip() or None


class Picker(widgets.Dropdown):
    """Its options follow what is on show, and only a person's choice is heard."""

    options: tuple[tuple[str, Any], ...]

    def __init__(self, description: str, nothing: str, picked: Callable[[Any], None]) -> None:
        self._nothing, self._picked, self._is_following = nothing, picked, False
        look = {"layout": {"width": "190px"}, "style": {"description_width": "50px"}}
        super().__init__(description=description, options=[(nothing, "")], **look)
        self.observe(lambda change: self._is_following or self._picked(change["new"]), "value")

    def follow(self, options: Mapping[str, Any], chosen: Any = "") -> None:
        listed = ((self._nothing, ""), *list(options.items())[:_MOST_OPTIONS])
        self._is_following = True
        try:
            if listed != self.options:
                self.options = listed
            self.value = chosen if any(chosen == value for _, value in listed) else ""
        finally:
            self._is_following = False


def note(text: str, style: str = _QUIET) -> str:
    shape = "line-height: 1.4; padding: 4px 0; overflow-wrap: anywhere"
    return f'<div style="{shape}; {style}">{html.escape(text)}</div>' if text else ""


def shortened(listing: str) -> str:
    return listing if len(listing) <= _LONGEST_LIST else f"{listing[:_LONGEST_LIST].rpartition(',')[0]},…"


def row(children: Sequence[widgets.Widget]) -> widgets.HBox:
    return widgets.HBox(list(children), layout={"flex_flow": "row wrap", "grid_gap": "0 6px", "align_items": "center"})


def field(kind: Any, description: str, width: int, label_width: int = 50, **options: Any) -> Any:
    style = {"description_width": f"{label_width}px"}
    return kind(description=description, layout={"width": f"{width}px"}, style=style, **options)


def checkbox(description: str, value: bool = False) -> Any:
    return widgets.Checkbox(value, description=description, indent=False, layout={"width": "max-content"})


def problem_fields(defaults: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": field(widgets.Dropdown, "type", 150, options=list(TYPES), value=defaults["type"]),
        "m": field(Typed, "m", 150, 24, value=defaults["m"]),
        "k": field(Typed, "k", 150, 24, value=defaults["k"]),
        "n": field(Words, "n", 300, 24, value=defaults["n"]),
    }


def list_fields(defaults: dict[str, Any]) -> dict[str, Any]:
    """It is like `problem_fields`, but the type takes a list too."""
    widths = {"type": 250, "m": 170, "k": 110, "n": 270}
    return {
        name: field(Words, name, width, 50 if name == "type" else 24, value=defaults[name])
        for name, width in widths.items()
    }


def stack_fields(defaults: dict[str, Any]) -> dict[str, Any]:
    about = {
        "experts": (150, "none", "All, and those that a token uses, as 128/8"),
        "routing": (190, "uniform", "uniform, skewed, both with a comma, or a .npy file of ids"),
        "b_rows": (160, "shared", "shared: a token's experts have one row of B. separate: each has its own"),
        "heads": (140, "none", "Matrices of A, and of B for each, as 8x4. 8x4p permutes A"),
    }
    return {
        name: field(Optional, name, width, value=defaults.get(name, ""), placeholder=usual, tooltip=tooltip)
        for name, (width, usual, tooltip) in about.items()
    }


def plan_fields() -> dict[str, Any]:
    return {
        "tile": field(
            Typed, "tile", 150, 30, placeholder="auto", tooltip="As 128x64x16: rows, tokens, and a step of K"
        ),
        "splits": field(Typed, "splits", 105, 40, placeholder="auto", tooltip="Parts of K"),
    }


def problem_rows(fields: dict[str, Any]) -> list[widgets.Widget]:
    hint = widgets.HTML(
        note("m, k and n take numbers and ranges, as in 1-8,16-256:16,257", f"{_QUIET}; padding: 0 0 2px 60px")
    )
    stack = [row([fields[name] for name in STACK_COLUMNS])] if "experts" in fields else []
    return [row([fields[name] for name in ("type", "m", "k", "n")]), hint, *stack]


def button(description: str, pressed: Callable[[], object], **options: Any) -> Any:
    """Disabled, until its panel knows that it can work."""
    made = widgets.Button(description=description, disabled=True, layout={"width": "auto"}, **options)
    made.on_click(lambda _: pressed())
    return made


def chooser(description: str, options: dict[str, Any]) -> Any:
    """Its "none" is "", since a dropdown shows None as a blank."""
    return field(widgets.Dropdown, description, 170, 72, options=[("none", ""), *options.items()])
