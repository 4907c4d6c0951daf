"""How exhibits get from a notebook's kernel to the report that is being made of it."""

import json
import os
from pathlib import Path
from typing import Any

from markupsafe import Markup

from lab.store.results import as_lines, records_in
from lab.views.exhibits.exhibit import Exhibit

MIME = "application/vnd.vulkan-matmul-lab.exhibit+json"
VARIABLE = "_LAB_REPORTING"


def reporting() -> bool:
    """Then nobody is there to press Run, and no browser to show a widget."""
    return bool(os.environ.get(VARIABLE))


def packed(exhibit: Exhibit) -> dict[str, Any]:
    return {MIME: {"blocks": json.dumps(exhibit.as_data()), "lines": as_lines(exhibit.records).decode()}}


def unpacked(data: dict[str, str], notebook: Path) -> Exhibit:
    blocks = [block.get("figure") or Markup(block["html"]) for block in json.loads(data["blocks"])]
    return Exhibit(blocks, records_in(data["lines"], notebook) if data["lines"] else [])
