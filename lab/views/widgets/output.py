"""What a cell's output holds for one of the lab's widgets. The lab's JupyterLab extension reads its own type."""

from typing import Any

_WIDGET, _OURS = "application/vnd.jupyter.widget-view+json", "application/vnd.vulkan-matmul-lab.view+json"
_AGAIN = "Run its cell again to bring it back, with its last run and settings."
_NOTES_OF_A_PANEL = {
    "waiting": "Looking for this panel in the kernel. If a cell is running, the panel comes back when that ends.",
    "stale": f"This panel is stale: the kernel that ran it is gone. {_AGAIN}",
    "closed": "This panel is stale: the cell that made it was run again. Run this cell again to see the new one.",
}


def bundle_of(widget: Any) -> dict[str, Any]:
    about = {"notes": _NOTES_OF_A_PANEL} if "lab-panel" in widget._dom_classes else {}
    return {
        _WIDGET: {"model_id": widget.model_id, "version_major": 2, "version_minor": 0},
        _OURS: {"model_id": widget.model_id} | about,
    }
