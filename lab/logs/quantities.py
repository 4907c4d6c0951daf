"""Tells from the words around a test's figure that it is no rate. With no unit, it is otherwise taken for one."""

import re

_TIME = re.compile(
    r"(?<!this )(?<!first )(?<!each )(?<!a )\btimes?\b(?<!\d times)|latency|duration|elapsed|\bttft\b|\(s\)"
    r"|\b(?:[uµμm]s|[uµμm]?secs?|(?:milli|micro)?seconds)\b|\bs/(?:it|tok)|(?:lower|less|smaller) is better",
    re.IGNORECASE,
)
_OTHER = re.compile(
    r"(?i:\b(?:v?ram|mem(?:ory)?|buffer|power|watts?|temp(?:erature)?|ppl|perplexity|kld|[KMG]i?B(?!/)|MHz|runs)\b)"
    r"|[kMGT]FLOP/run|°|(?:^|[ (/])[WJ]\)?$"
)
_RATE = re.compile(r"/s(?:ec)?\b|per second|\btps\b|higher is better", re.IGNORECASE)


def says_time(text: str) -> bool:
    return bool(_TIME.search(text)) and not _RATE.search(text)


def says_other(name: str) -> bool:
    """It names something such as memory or power."""
    return bool(_OTHER.search(name))


def says_only_other(text: str) -> bool:
    """With a number, as in "RTX 3060, 12 GB VRAM", it describes a machine and not the figures."""
    return says_other(text) and not re.search(r"\d", text) and not _RATE.search(text)
