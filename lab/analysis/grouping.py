"""Which records belong together, and what tells the others apart."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from lab.spec import Record

_Key = TypeVar("_Key", bound=Hashable)
_Item = TypeVar("_Item")
Settings = Mapping[str, str | int | None]

_SETTING_TEXT = {
    "path": "{}",
    "accumulate": "{} sums",
    "activations": "B in {}",
    "cache": "{} cache",
    "tile": "tile {}",
    "split_k": "K split {} ways",
    "backend": "{}",
}


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def by_card(
    records: Sequence[Record], case_of: Callable[[Record], Hashable] = lambda r: r.problem
) -> list[list[Record]]:
    """They are all of equal cards. Those that shared the cases, with none in common, count as one."""
    cases_by_first, first_of = dict[str, set[Hashable]](), dict[str, str]()
    for card, own in grouped(records, lambda r: r.device.id).items():
        cases = set(map(case_of, own))
        first_of[card] = next((first for first, taken in cases_by_first.items() if taken.isdisjoint(cases)), card)
        cases_by_first.setdefault(first_of[card], set()).update(cases)
    return list(grouped(records, lambda r: first_of[r.device.id]).values())


def count_cards(records: Iterable[Record]) -> int:
    """Gives the most equal cards that are known to be among them."""
    cards = {(r.device.name, r.device.driver, r.device.id) for r in records if r.device.id}
    return max(map(len, grouped(cards, lambda card: card[:2]).values()), default=0)


def any_logged(records: Iterable[Record]) -> bool:
    return any(record.log for record in records)


def varying(settings: Iterable[Settings]) -> list[str]:
    """Lists the names whose values differ, or that only some have."""
    distinct = [dict(items) for items in dict.fromkeys(tuple(one.items()) for one in settings)]
    names = dict.fromkeys(name for one in distinct for name in one)
    return [name for name in names if len({one.get(name) for one in distinct}) > 1]


def varying_within_a_problem(
    records: Iterable[Record], settings_of: Callable[[Record], Settings] = lambda r: r.settings
) -> list[str]:
    """In a log, a model's size or a tensor's name changes with the problem, and tells no two cases apart."""
    problems = grouped(records, lambda r: r.problem).values()
    return list(dict.fromkeys(name for runs in problems if runs[1:] for name in varying(map(settings_of, runs))))


def settings_text(settings: Settings, names: Iterable[str]) -> str:
    return ", ".join(f"{name}={settings[name]}" for name in names if settings.get(name) is not None)


def case_text(record: Record, settings: Iterable[str] = (), without: str = "") -> str:
    """Gives its problem, and the values of the settings that are named."""
    problem = record.problem.without(without) if without else record.problem
    values = {"label": record.label, "card": record.device.id} | record.settings
    return ", ".join(filter(None, (str(problem), settings_text(values, settings))))


def setting_text(name: str, records: Sequence[Record]) -> str:
    """They were all asked for one value of it. The text says what ran, where a path did otherwise."""
    text = _SETTING_TEXT[name].format(records[0].settings[name] or "auto")
    if name == "split_k":
        return _splits_text(records)
    if name == "accumulate":
        others = {r.plan.path: f"{r.plan.accumulate} sums" for r in records if r.plan.accumulate != r.settings[name]}
    else:
        asked_for_tiles = name == "tile" and records[0].variant.tile
        others = {r.plan.path: "no tile" for r in records if asked_for_tiles and not r.plan.tiling}
    if others and others.keys() == {r.plan.path for r in records}:
        return f"{min(others.values())} ({records[0].settings[name]} was asked for)"
    return text + "".join(f" ({ran} on {path})" for path, ran in others.items())


def splits_of(record: Record) -> int:
    return record.plan.tiling.splits if record.plan.tiling else 1


def _splits_text(records: Sequence[Record]) -> str:
    asked, ran = records[0].variant.split_k, sorted(set(map(splits_of, records)))
    if asked is None:
        return "K split by the planner"
    text = "K whole" if ran == [1] else f"K split {' to '.join(map(str, dict.fromkeys((ran[0], ran[-1]))))} ways"
    return text if ran == [asked] else f"{text} ({asked} were asked for)"


def told_apart(records: Sequence[Record]) -> Sequence[Record]:
    """Where one label covers several tiles, paths, sums, cache modes or a log's settings, those become the labels."""
    if len({record.label for record in records}) > 1:
        return records
    if any_logged(records):
        names = varying_within_a_problem(records)
        labels = [settings_text(r.settings, names) or r.label for r in records]
    else:
        differing = varying(r.settings for r in records)
        names = [name for name in _SETTING_TEXT if name in differing]
        asked = {id(r): tuple(map(r.settings.get, names)) for r in records}
        alike = grouped(records, lambda r: asked[id(r)])
        texts = {values: ", ".join(setting_text(name, group) for name in names) for values, group in alike.items()}
        labels = [texts[asked[id(r)]] for r in records]
    return [replace(r, label=label) for r, label in zip(records, labels, strict=True)] if names else records
