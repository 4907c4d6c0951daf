"""The words by which people tell the two sides of a change."""

import re

_OLD = r"before|master|main|baseline|base|upstream|old|original|stock|without|w/o|pre"
_NEW = r"after|pr|patch|patched|branch|new|mine|optimi[sz]ed|this|with|w/|post"
_EITHER = re.compile(rf"(?<![^\W_])(?:({_OLD})|{_NEW})(?![^\W_])", re.IGNORECASE)
NAME = r"before|after|master|main|baseline|upstream|old|new|patched|(?:this |my )?(?:pr|patch|branch)"


def rank(label: str) -> int:
    """Its first telling word gives -1 for "without this PR", 1 for "PR, rebased on master", and 0 for neither."""
    word = _EITHER.search(label)
    return 0 if not word else -1 if word[1] else 1


def spelled(label: str) -> str:
    return label.lower() if label.lower() in ("before", "after") else label
