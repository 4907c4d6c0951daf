"""One change on several devices. Each device's sides are compared with each other, and never with another's."""

import functools
import operator
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lab.analysis.cases import Case
from lab.analysis.compare import Matching
from lab.analysis.grouping import case_text, grouped
from lab.analysis.noise import Allowance
from lab.analysis.review import review_of, side_names
from lab.analysis.sides import BaselineInDoubt
from lab.errors import InputError
from lab.spec import Record
from lab.spec.estimates import FASTER, SLOWER

_OF_THE_DEVICE = ("device", "driver", "card")


class Row(NamedTuple):
    name: str
    cases: Mapping[str, Case]  # by device

    def devices_where(self, verdict: str) -> list[str]:
        return [device for device, case in self.cases.items() if case.verdict == verdict]

    @property
    def is_mixed(self) -> bool:
        return bool(self.devices_where(FASTER) and self.devices_where(SLOWER))


@dataclass(frozen=True)
class Across:
    matchings: Mapping[str, Matching]  # by device

    @functools.cached_property
    def rows(self) -> list[Row]:
        told_by = dict.fromkeys(name for matching in self.matchings.values() for name in matching.varying)
        settings = [name for name in told_by if name not in _OF_THE_DEVICE]
        cases: dict[str, dict[str, Case]] = {}
        for device, matching in self.matchings.items():
            for case in matching.cases:
                cases.setdefault(case_text(case.before[0], settings), {})[device] = case
        return [Row(*row) for row in cases.items()]

    @functools.cached_property
    def sides(self) -> dict[str, tuple[str, str]]:
        """Gives each device's names for before and after, which in logs may differ."""
        return {device: side_names(matching) for device, matching in self.matchings.items()}

    @property
    def title(self) -> str:
        before, after = next(iter(names)) if len(names := set(self.sides.values())) == 1 else ("before", "after")
        return f"{after} over {before}"

    @property
    def records(self) -> list[Record]:
        return [record for matching in self.matchings.values() for side in matching.sides for record in side]


class Changes(NamedTuple):
    tables: list[Across]  # one for each label beside the baseline
    left_out: list[str]  # a sentence on each device that has nothing to compare


def changes_in(records: Sequence[Record], baseline: str | None, allowance: Allowance) -> Changes:
    devices = list(_by_device(records))
    matchings, left_out, first = dict[str, Sequence[Matching]](), list[str](), baseline
    for name, own in zip(device_names(devices), devices, strict=True):
        labels = {record.label for record in own}
        try:  # one baseline for all that have it, or a ratio could be the other way up
            matchings[name] = review_of(own, None, first if first in labels else baseline, allowance).matchings
            first = first or side_names(matchings[name][0])[0]
        except BaselineInDoubt:
            raise
        except InputError as error:
            left_out.append(f"{name} is left out: {error}")
    if not matchings:
        raise InputError(left_out[0])
    compared = [(name, one) for name, found in matchings.items() for one in found if one.cases]
    # People name the sides of their logs as they like. The lab's own labels say what ran.
    one_change = len(compared) == len(matchings) and any(one.of_logs for _, one in compared)
    tables = grouped(compared, lambda pair: None if one_change else side_names(pair[1]))
    return Changes([Across(dict(pairs)) for pairs in tables.values()], left_out)


def device_names(devices: Sequence[Sequence[Record]]) -> list[str]:
    """Each is told from the others by its driver, or else its file or a number, only if its name is not enough."""
    names = [own[0].device_name if own[0].device.name else own[0].file or own[0].device_name for own in devices]
    for telling in map(operator.attrgetter, ("device.driver", "file")):
        alike = grouped(zip(names, devices, strict=True), lambda pair: pair[0])
        differs = {name: len({telling(own[0]) for _, own in pairs}) > 1 for name, pairs in alike.items()}
        names = [
            f"{name}, {telling(own[0])}" if differs[name] and telling(own[0]) else name
            for name, own in zip(names, devices, strict=True)
        ]
    return [f"{name} ({names[: n + 1].count(name)})" if names.count(name) > 1 else name for n, name in enumerate(names)]


def _by_device(records: Sequence[Record]) -> Iterator[list[Record]]:
    """Equal cards that shared the cases are one device. A log that has both sides is one person's."""
    labels_of = {file: {r.label for r in rows} for file, rows in grouped(records, lambda r: r.file).items()}

    def model(record: Record) -> Hashable:
        whole_log = record.log and len(labels_of[record.file]) > 1
        return record.device.name, record.device.driver, record.file if whole_log else None

    for alike in grouped(records, model).values():
        cards = grouped(alike, lambda record: record.device.id)
        cases = [{_case_of(record) for record in own} for own in cards.values()]
        shared = sum(map(len, cases)) == len(set[Hashable]().union(*cases))
        yield from [alike] if shared else cards.values()


def _case_of(record: Record) -> Hashable:
    return record.problem, record.method.cache
