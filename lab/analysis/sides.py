"""Which labels of one set are the sides of a change, and which is the baseline. docs/logs.md has the rules."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from lab.analysis.grouping import any_logged, grouped, told_apart
from lab.errors import InputError, one_of
from lab.logs import side_names
from lab.logs.side_names import rank
from lab.plurals import listed
from lab.spec import AUTO, GGML, Record
from lab.spec.precision import without_precision
from lab.spec.record import cautioned
from lab.spec.variant import ORIGINAL

_HALVES = "Each case comes twice, so as a guess the first is read as before; head them “before:” and “after:”"


class BaselineInDoubt(InputError):
    """There is something to compare, once the user has chosen."""


class Arrangement(NamedTuple):
    sides: dict[str, list[Record]]  # by label; the first is the baseline
    guess: str | None  # at which rows are of one side
    references: list[Record]  # of the labels that are no side


def labels_in_order(records: Sequence[Record]) -> list[str]:
    """They keep their order, except that `original`, `ggml`, `bare` or `before` leads, and `after` comes late.

    Of the lab's own, what adds a switch to `after` follows it, and those with a quantised B follow all the others.
    """
    labels = list(dict.fromkeys(r.label for r in records))
    ranks: dict[str, float] = {GGML: -3, "bare": -2, "before": -1, "after": 1}
    ranks |= {AUTO: 2} if GGML in labels else {}
    if any(r.log and not r.log.order_stated for r in records):
        ranks = {label: rank(label) / 2 for label in labels} | ranks
    if any_logged(records):
        return sorted(labels, key=lambda label: ranks.get(label, 0))
    ranks[ORIGINAL] = -4

    def place(label: str) -> tuple[bool, float]:
        bare = without_precision(label)
        return bare != label, ranks.get(bare, 1.5 if bare.startswith("after+") else 0)

    return sorted(labels, key=place)


def arranged(records: Sequence[Record], baseline: str | None = None) -> Arrangement:
    named = len({r.label for r in records}) > 1 and all(r.log and r.log.label_stated for r in records)
    records = told_apart(records)
    records, guess = (halves, _HALVES) if (halves := _in_two_halves(records)) else _with_repeats_joined(records)
    labels, cautions = labels_in_order(records), [guess] if guess else []
    if len(labels) < 2:
        remedy = "or head each part of the log with “before:” or “after:”" if any_logged(records) else ""
        raise InputError(
            f"comparing within one set of results needs two labels, and it has {len(labels)} "
            f"({', '.join(map(repr, labels))}); give a before and an after, {remedy or 'or select two labels'}"
        )
    if baseline is not None:
        labels = list(
            dict.fromkeys([baseline if baseline in labels else one_of("baseline", baseline, labels), *labels])
        )
    elif named and not all(r.log and r.log.order_stated for r in records):
        cautions += _doubts(labels)
    if named and rank(labels[0]) < 0 < max(map(rank, labels)) and (others := [one for one in labels if not rank(one)]):
        labels = [label for label in labels if label not in others]
        cautions.append(
            f"Taken to be for reference, and not compared: {_listed(others)}; name one as the baseline to see it"
        )
    by_label = grouped(cautioned(records, *cautions), lambda r: r.label)
    sides = {label: by_label.pop(label) for label in labels}
    return Arrangement(sides, guess, [r for rows in by_label.values() for r in rows])


def _doubts(labels: list[str]) -> list[str]:
    """Refuses where the choice changes what is compared. Between two, it only turns the ratio over."""
    lowest = min(map(rank, labels))
    choices = [label for label in labels if rank(label) == lowest]
    if len(choices) == 1 or {"before", "after"} <= set(labels):
        return []
    if len(labels) > 2 or (lowest < 0 and len({side_names.telling_word(label) for label in choices}) > 1):
        raise BaselineInDoubt(f"the baseline could be any of {_listed(choices)}; name it with --baseline or baseline=")
    return [f"No name says which side is the baseline, so as a guess it is the first, {_listed(labels[:1])}"]


def _in_two_halves(records: Sequence[Record]) -> list[Record] | None:
    """Where two logs were pasted in a row with nothing to name them, the first of each case is before."""
    if not all(r.log and not r.log.label_stated for r in records):
        return None
    cases = grouped(records, lambda r: (r.label, r.problem, *r.settings.items()))
    if len({r.label for r in records}) != 1 or {len(runs) for runs in cases.values()} != {2}:
        return None
    return [
        dataclasses.replace(runs[side], label=label)
        for side, label in enumerate(("before", "after"))
        for runs in cases.values()
    ]


def _with_repeats_joined(records: Sequence[Record]) -> tuple[Sequence[Record], str | None]:
    """ "before (2)" and "master, run 2" are repeats. So is "PR 2", as a guess, if the baseline is numbered too."""
    if not all(r.log for r in records):
        return records, None
    labels = {r.label for r in records}
    repeats, guessed = side_names.repeats_among(labels)
    sides = {label: repeats.get(label, label) for label in labels}
    if not 1 < len(set(sides.values())) < len(sides):
        return records, None
    joined = [dataclasses.replace(r, label=sides[r.label]) for r in records]
    return joined, "Sides that differ only in a number are read as repeats, which is a guess" if guessed else None


def _listed(labels: Sequence[str]) -> str:
    return listed([f"“{label}”" for label in labels])
