"""How a command speaks."""

import sys
from typing import TYPE_CHECKING

from lab.files import as_path
from lab.kernels.planner import available_paths, obstacles
from lab.spec import DeviceFacts

if TYPE_CHECKING:
    import pandas as pd

WRONG_RESULT = TOO_SLOW = 1  # exit statuses


def say(message: str) -> None:
    print(" ".join(message.splitlines()), file=sys.stderr)


def print_frame(frame: "pd.DataFrame", format: str) -> None:
    from lab.views.tables import format_frame

    print(format_frame(frame, format))


def require_report(page: str | None) -> None:
    """Refuses a page that cannot be written, before the work that would go into it."""
    if page is not None:
        from lab.views.reports.page import require_report_path

        require_report_path(as_path(page))


def device_lines(facts: DeviceFacts, default: bool = False) -> list[str]:
    cores = f"{facts.cores} cores, " if facts.cores else ""
    shapes = dict.fromkeys(f"{shape.m}×{shape.n}×{shape.k}" for shape in facts.subgroup_matrices)
    details = [
        f"driver {facts.driver}, Vulkan {facts.api_version}",
        f"{cores}{facts.memory_bytes / 2**30:.1f} GiB, subgroups of {facts.subgroup_size}",
        f"{facts.shared_bytes // 1024} KiB of shared memory, matrices: {', '.join(shapes) or 'none'}",
        f"paths: {', '.join(available_paths(facts)) or 'none'}",
        *(f"no {path}: {reason}" for path, reason in obstacles(facts).items()),
        *([] if facts.timestamp_bits else ["no timing: it has no timestamps"]),
    ]
    kind = f"{facts.kind}, default" if default else facts.kind
    return [f"{facts.index}: {facts.name} ({kind})", *(f"   {line}" for line in details)]
