"""The small widgets that panels are made of."""

import html
from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets as widgets

from lab.errors import LabError
from lab.files import write_under_a_free_name
from lab.quants.types import TYPES
from lab.views.exhibits.widget import ExhibitWidget

_QUIET = "color: var(--jp-ui-font-color2, #666)"
ERROR = "color: var(--jp-error-color1, #c00); font-weight: 600"
CAUTION = "color: var(--jp-warn-color0, #a50)"


def note(text: str, style: str = _QUIET) -> str:
    return f'<div style="line-height: 1.4; padding: 4px 0; {style}">{html.escape(text)}</div>' if text else ""


def failure_text(error: Exception) -> str:
    return str(error) if isinstance(error, LabError) else f"a fault in the lab: {error!r}"


def hand_over(display: ExhibitWidget, name: str, content: bytes) -> str:
    """Saved as well as sent, since a download can be blocked, and a folder can be read-only or far away."""
    try:
        name = write_under_a_free_name(name, content).name
        outcome = note(f"Saved {name} beside the notebook, and sent it to your downloads.")
    except LabError as error:
        outcome = note(f"Sent {name} to your downloads only: {error}.", CAUTION)
    display.offer_download(name, content)
    return outcome


def row(children: Sequence[widgets.Widget]) -> widgets.HBox:
    return widgets.HBox(list(children), layout={"flex_flow": "row wrap", "grid_gap": "0 10px", "align_items": "center"})


def field(kind: Any, description: str, width: int, label_width: int = 50, **options: Any) -> Any:
    style = {"description_width": f"{label_width}px"}
    return kind(description=description, layout={"width": f"{width}px"}, style=style, **options)


def checkbox(description: str, value: bool = False) -> Any:
    return widgets.Checkbox(value, description=description, indent=False, layout={"width": "max-content"})


def problem_fields(defaults: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": field(widgets.Dropdown, "type", 150, options=list(TYPES), value=defaults["type"]),
        "m": field(widgets.IntText, "m", 130, value=defaults["m"]),
        "k": field(widgets.IntText, "k", 130, value=defaults["k"], step=256),
        "n": field(widgets.Text, "n", 430, value=defaults["n"], continuous_update=False),
    }


def list_fields(defaults: dict[str, Any]) -> dict[str, Any]:
    """It is like `problem_fields`, but each takes a list."""
    widths = {"type": 330, "m": 290, "k": 150, "n": 430}
    return {
        name: field(widgets.Text, name, width, value=str(defaults[name]), continuous_update=False)
        for name, width in widths.items()
    }


def problem_rows(fields: dict[str, Any]) -> list[widgets.HBox]:
    return [
        row([fields["type"], fields["m"], fields["k"]]),
        row([fields["n"], widgets.HTML(note("numbers and first-last:step"))]),
    ]


def button(description: str, pressed: Callable[[], object], **options: Any) -> Any:
    """Disabled, until its panel knows that it can work."""
    made = widgets.Button(description=description, disabled=True, layout={"width": "90px"}, **options)
    made.on_click(lambda _: pressed())
    return made


def chooser(description: str, options: dict[str, Any]) -> Any:
    """Its "none" is "", since a dropdown shows None as a blank."""
    return field(widgets.Dropdown, description, 230, 66, options=[("none", ""), *options.items()])
