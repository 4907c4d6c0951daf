"""The words by which people tell the two sides of a change."""

import functools
import re
from collections.abc import Collection
from typing import NamedTuple

_OLD = r"before|master|main(?:line)?|baseline|base|upstream|old|orig(?:inal)?|stock|vanilla|unpatched|prev(?:ious)?"
_OLD += r"|pre|disabled|without|w/o|no(?=[ -](?:pr|patch))"
_NEW = r"after|pr|patch|patched|branch|new|mine|optimi[sz]ed|enabled|this|with|w/|post"
_EITHER = re.compile(rf"(?<![^\W_])(?:({_OLD})|{_NEW})(?![^\W_])", re.IGNORECASE)
_EVEN_IN_A_LONG_NAME = ("before", "after", "master", "baseline", "pr")
_LONG_NAME = re.compile(r"[^\W_]++(?:[-_/][^\W_]++){2,}")  # of a branch, as in rope-freq-base
_WITH_THE_CHANGE = re.compile(r" ?(?:\+|with|w/)\s*(?:this |my |the )?(?:pr|patch)", re.IGNORECASE)
_NUMBERED = re.compile(r"(.*?[^\W\d_])[ _,-]*\(?((?:run|try|round|rep(?:eat)?)[ _-]?)?#?(\d{1,2})\)?", re.IGNORECASE)
_LONGEST = 60
NAME = r"before|after|master|main|baseline|upstream|old|new|patched|(?:this |my )?(?:pr|patch|branch)"


class Repeats(NamedTuple):
    sides: dict[str, str]  # by label
    guessed: bool


@functools.lru_cache(1024)
def rank(label: str) -> int:
    """Its first telling word gives -1 for "without this PR", 1 for "PR, rebased on master", and 0 for neither."""
    word = _telling(label)
    return 0 if not word else -1 if word[1] and not _WITH_THE_CHANGE.match(label, word.end()) else 1


def telling_word(label: str) -> str:
    return word[0].lower() if (word := _telling(label)) else ""


def is_a_side(text: str) -> bool:
    """It is no more than a side's name, which may be numbered."""
    side = numbered[1] if (numbered := _numbered(text)) else text
    return bool(_EITHER.fullmatch(side) or re.fullmatch(NAME, side, re.IGNORECASE))


def repeats_among(labels: Collection[str]) -> Repeats:
    """A bare number may be that of a pull request, or of threads. It counts runs if the baseline's start at 1."""
    found = {label: (spelled(one[1]), one) for label in labels if (one := _numbered(label))}
    sides = {
        label: side
        for label, (side, one) in found.items()
        if one[2] or (side in labels and label == f"{side} ({one[3]})")  # which is how files of one name are labelled
    }
    counts: dict[str, list[int]] = {}
    for side, one in (entry for label, entry in found.items() if label not in sides and _is_a_baseline(entry[0])):
        counts.setdefault(side, [1] if side in labels else []).append(int(one[3]))
    guessed = any(numbers[1:] and sorted(numbers) == list(range(1, len(numbers) + 1)) for numbers in counts.values())
    return Repeats({label: side for label, (side, _) in found.items()} if guessed else sides, guessed)


def in_pairs(labels: Collection[str]) -> dict[str, tuple[str, str]]:
    """Splits labels such as "master fa=0" and "PR fa=1" into a side and the rest, if each then has a partner."""
    for words in () if repeats_among(labels).sides else ("before|after", NAME):
        split = {}
        for label in labels:
            if word := re.search(rf"\b(?:{words})\b", label, re.IGNORECASE):
                rest = " ".join(re.sub(r"\(\s*\)", "", label[: word.start()] + label[word.end() :]).split())
                split[label] = spelled(word[0]), rest.strip("()-,: ") or "none"
        ranks = {rest: {rank(side) for side, other in split.values() if other == rest} for _, rest in split.values()}
        if len(ranks) > 1 and all(len(found) > 1 for found in ranks.values()):
            return split
    return {}


def spelled(label: str) -> str:
    return label.lower() if label.lower() in ("before", "after") else label


def _is_a_baseline(text: str) -> bool:
    return rank(text) < 0 and is_a_side(text)


def _telling(label: str) -> re.Match[str] | None:
    inner = [range(name.start() + 1, name.end()) for name in _LONG_NAME.finditer(label)]
    for word in _EITHER.finditer(label):
        if word[0].lower() in _EVEN_IN_A_LONG_NAME or not any(word.start() in span for span in inner):
            return word
    return None


def _numbered(label: str) -> re.Match[str] | None:
    found = _NUMBERED.fullmatch(label) if len(label) < _LONGEST else None
    return found if found and rank(found[1]) else None
