"""One change on several devices. Each device's sides are compared with each other, and never with another's."""

import functools
import operator
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lab.analysis.cases import Case
from lab.analysis.compare import Matching
from lab.analysis.grouping import by_card, case_text, grouped
from lab.analysis.noise import Allowance
from lab.analysis.review import review_of, side_names
from lab.analysis.sides import BaselineInDoubt
from lab.errors import InputError
from lab.plurals import listed
from lab.spec import Record
from lab.spec.estimates import FASTER, SLOWER

_OF_THE_DEVICE = ("device", "driver", "card")


class Row(NamedTuple):
    name: str
    cases: Mapping[str, Case]  # by device

    @property
    def is_mixed(self) -> bool:
        return {FASTER, SLOWER} <= {case.verdict for case in self.cases.values()}


@dataclass(frozen=True)
class Across:
    matchings: Mapping[str, Matching]  # by device

    @functools.cached_property
    def rows(self) -> list[Row]:
        told_by = dict.fromkeys(name for matching in self.matchings.values() for name in matching.varying)
        settings = [name for name in told_by if name not in _OF_THE_DEVICE]
        cases: dict[str, dict[str, Case]] = {}
        every = ((device, case) for device, matching in self.matchings.items() for case in matching.cases)
        for device, case in sorted(every, key=lambda one: one[1].before[0].problem.order):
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
    left_out: list[str]  # a sentence on each thing that could not be compared


def changes_in(records: Sequence[Record], baseline: str | None, allowance: Allowance) -> Changes:
    devices, left_out = list(_by_device(records)), list[str]()
    pairs: dict[tuple[str, str], dict[str, tuple[list[Record], list[Record]]]] = {}
    for name, own in zip(device_names(devices), devices, strict=True):
        for experiment in _experiments(own):
            try:
                matchings = review_of(experiment, None, baseline, allowance).matchings
            except BaselineInDoubt:
                raise
            except InputError as error:
                left_out.append(f"From {name}, {listed(sorted({r.label for r in experiment}))} is left out: {error}")
                continue
            for matching in matchings:
                if not matching.cases:
                    left_out.append("On {}, “{}” and “{}” have no case in common".format(name, *side_names(matching)))
                    continue
                turned = -1 if side_names(matching)[::-1] in pairs else 1  # or a ratio could be the other way up
                first, second = side_names(matching)[::turned]
                sides = pairs.setdefault((first, second), {}).setdefault(name, ([], []))
                for side, more in zip(sides, matching.sides[::turned], strict=True):
                    side += more
    if not pairs:
        raise InputError(f"there is nothing to compare. {left_out[0]}")
    tables = [{name: Matching(*sides, allowance) for name, sides in one.items()} for one in pairs.values()]
    everyones = {name: matching for table in tables for name, matching in table.items()}
    # People name the sides of their logs as they like. The lab's own labels say what ran.
    one_change = len(everyones) == sum(map(len, tables)) and any(one.of_logs for one in everyones.values())
    return Changes(list(map(Across, [everyones] if one_change else tables)), left_out)


def _experiments(records: Sequence[Record]) -> list[list[Record]]:
    """Runs with other labels stay apart, since a baseline pooled over them would not have taken turns with any side.

    Runs of one label belong together, or else with the only experiment, if that lacks the label.
    """
    runs = grouped(records, lambda record: None if record.log else record.run).values()
    by_labels = grouped(runs, lambda run: frozenset(record.label for record in run))
    raced = {labels: [r for run in alike for r in run] for labels, alike in by_labels.items() if len(labels) > 1}
    lone = [r for labels, alike in by_labels.items() if len(labels) == 1 for run in alike for r in run]
    if len(raced) == 1 and min(raced).isdisjoint(record.label for record in lone):
        return [[*raced[min(raced)], *lone]]
    return [*raced.values(), *([lone] if lone else [])]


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
        yield from by_card(alike, _case_of)


def _case_of(record: Record) -> Hashable:
    return record.problem, record.method.cache
