"""Sets of measurements, each under a name, as the sections of a report."""

import dataclasses
from collections.abc import Mapping, Sequence

from lab.results.compare import speedups_frame
from lab.results.measurement import Measurement, to_frame, told_apart
from lab.views.exhibits.cliffs import cliffs_block
from lab.views.exhibits.exhibit import Block, Exhibit, folded, heading, notices, table
from lab.views.plots.choice import draw_view

_Named = Mapping[str, Sequence[Measurement]]


def sections(named: _Named) -> Exhibit:
    blocks = [block for name, measurements in _together(named).items() for block in _section(name, measurements)]
    return Exhibit(blocks, [m for measurements in named.values() for m in measurements])


def _together(named: _Named) -> _Named:
    """Files with a case in common share a section if each is from another device, or if each has one curve.

    The second kind are the sides of one comparison. If their labels clash, their names serve.
    """
    if len(named) < 2 or not set.intersection(
        *({tuple(m.problem.values()) for m in found} for found in named.values())
    ):
        return named
    one_each = all(len({m.label for m in told_apart(found)}) == 1 for found in named.values())
    devices = [device for found in named.values() for device in {m.device_name for m in found}]
    if not one_each and len(set(devices)) < len(devices):
        return named
    clash = one_each and len({found[0].label for found in named.values()}) < len(named)
    joined = [dataclasses.replace(m, label=name) if clash else m for name, found in named.items() for m in found]
    return {", ".join(named): joined}


def _section(name: str, measurements: Sequence[Measurement]) -> list[Block]:
    speedups = speedups_frame(measurements)
    tables = {} if speedups.empty else {"Speed-ups": speedups}
    tables["Measurements"] = to_frame(measurements).drop(columns="source")
    return [
        heading(name, 2),
        *notices(measurements),
        draw_view(measurements, live=False),
        cliffs_block(measurements, unfolded=False),
        *(folded(f"{title} ({len(frame)})", table(frame)) for title, frame in tables.items()),
    ]
