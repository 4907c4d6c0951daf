"""The words by which people tell the two sides of a change."""

import re
from typing import NamedTuple

_OLD = r"before|master|main|baseline|base|upstream|old|orig(?:inal)?|stock|vanilla|unpatched|prev(?:ious)?|pre"
_OLD += r"|without|w/o|no(?=[ -](?:pr|patch))"
_NEW = r"after|pr|patch|patched|branch|new|mine|optimi[sz]ed|this|with|w/|post"
_EITHER = re.compile(rf"(?<![^\W_])(?:({_OLD})|{_NEW})(?![^\W_])", re.IGNORECASE)
_REPEAT = re.compile(r"(.*?[^\W\d_])[ _,-]*(\(?(?:run|try|round|rep(?:eat)?)[ _-]?|\()?#?\d{1,2}\)?", re.IGNORECASE)
_LONGEST = 60
NAME = r"before|after|master|main|baseline|upstream|old|new|patched|(?:this |my )?(?:pr|patch|branch)"


class Repeat(NamedTuple):
    side: str
    certain: bool  # a bare number may be that of a pull request, or of a version


def rank(label: str) -> int:
    """Its first telling word gives -1 for "without this PR", 1 for "PR, rebased on master", and 0 for neither."""
    word = _EITHER.search(label)
    return 0 if not word else -1 if word[1] else 1


def telling_word(label: str) -> str:
    return word[0].lower() if (word := _EITHER.search(label)) else ""


def is_a_side(text: str) -> bool:
    """It is no more than a side's name, which may be numbered."""
    side = repeat.side if (repeat := as_repeat(text)) else text
    return bool(_EITHER.fullmatch(side) or re.fullmatch(NAME, side, re.IGNORECASE))


def as_repeat(label: str) -> Repeat | None:
    found = _REPEAT.fullmatch(label) if len(label) < _LONGEST else None
    return Repeat(spelled(found[1]), bool(found[2])) if found and rank(found[1]) else None


def in_pairs(labels: set[str]) -> dict[str, tuple[str, str]]:
    """Splits labels such as "master fa=0" and "PR fa=1" into a side and the rest, if each then has a partner."""
    for words in ("before|after", NAME):
        split = {}
        for label in labels:
            if (word := re.search(rf"\b(?:{words})\b", label, re.IGNORECASE)) and not (
                as_repeat(label) and is_a_side(label)
            ):
                rest = " ".join(re.sub(r"\(\s*\)", "", label[: word.start()] + label[word.end() :]).split())
                split[label] = spelled(word[0]), rest.strip("()-,: ") or "none"
        ranks = {rest: {rank(side) for side, other in split.values() if other == rest} for _, rest in split.values()}
        if len(ranks) > 1 and all(len(found) > 1 for found in ranks.values()):
            return split
    return {}


def spelled(label: str) -> str:
    return label.lower() if label.lower() in ("before", "after") else label
