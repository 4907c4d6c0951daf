"""Sets of measurements, each under a name, as the sections of a report."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence

from lab.analysis.across import changes_in
from lab.analysis.compare import against_first_label, speedups_frame
from lab.analysis.frames import to_frame
from lab.analysis.grouping import any_logged, told_apart
from lab.analysis.noise import Allowance
from lab.errors import InputError
from lab.logs.side_names import is_a_side
from lab.spec import Record
from lab.views.exhibits.cliffs import cliffs_block
from lab.views.exhibits.exhibit import Block, Exhibit, folded, heading, notices, remarks, table
from lab.views.exhibits.review import logs_exhibit
from lab.views.plots.across import draw_across
from lab.views.plots.choice import draw_view

_Named = Mapping[str, Sequence[Record]]


def sections(named: _Named, notes: Mapping[str, Sequence[str]]) -> Exhibit:
    logs = {name: found for name, found in named.items() if any_logged(found)}
    own = _together({name: found for name, found in named.items() if name not in logs})
    blocks = [block for name, records in own.items() for block in _section(name, records)]
    for names, exhibit in _log_sections(logs):
        blocks += [heading(", ".join(names), 2), *remarks(note for name in names for note in notes[name])]
        blocks += exhibit.blocks
    return Exhibit(blocks, [r for records in named.values() for r in records])


def _log_sections(logs: _Named) -> list[tuple[list[str], Exhibit]]:
    """Logs of one series each are compared with the first, if each has a case in common with it."""
    if len(logs) > 1 and all(len({r.label for r in found}) == 1 for found in logs.values()):
        joined = _as_sides(logs)
        if all(matching.cases for matching in against_first_label(joined).values()):
            return [(list(logs), logs_exhibit(joined))]
    return [([name], logs_exhibit(found)) for name, found in logs.items()]


def _together(named: _Named) -> _Named:
    """Files with a case in common share a section if each is from another device, or if each has one curve."""
    if len(named) < 2 or not set.intersection(*({r.problem for r in found} for found in named.values())):
        return named
    one_each = all(len({r.label for r in told_apart(found)}) == 1 for found in named.values())
    devices = [device for found in named.values() for device in {r.device_name for r in found}]
    if not one_each and len(set(devices)) < len(devices):
        return named
    return {", ".join(named): _as_sides(named) if one_each else [r for found in named.values() for r in found]}


def _as_sides(named: _Named) -> list[Record]:
    """Each has one label. If those clash, the names serve, unless they are the repeats of two sides."""
    labels = {found[0].label for found in named.values()}
    if len(labels) == len(named) or (len(labels) > 1 and all(map(is_a_side, labels))):
        return [r for found in named.values() for r in found]
    return [
        dataclasses.replace(r, label=name, log=r.log and dataclasses.replace(r.log, label_stated=False))
        for name, found in named.items()
        for r in found
    ]


def _section(name: str, records: Sequence[Record]) -> list[Block]:
    speedups = speedups_frame(records)
    tables = {} if speedups.empty else {"Speed-ups": speedups}
    tables["Measurements"] = to_frame(records).drop(columns=["source", "caution"], errors="ignore")
    return [
        heading(name, 2),
        *notices(records),
        *_across_devices(records),
        draw_view(records, live=False),
        cliffs_block(records, unfolded=False),
        *(folded(f"{title} ({len(frame)})", table(frame)) for title, frame in tables.items()),
    ]


def _across_devices(records: Sequence[Record]) -> list[Block]:
    if len({(r.device.name, r.device.driver) for r in records}) > 1:
        with contextlib.suppress(InputError):  # there is nothing to compare
            return [draw_across(one) for one in changes_in(records, None, Allowance()).tables if len(one.matchings) > 1]
    return []
