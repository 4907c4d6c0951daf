"""Users' text, made safe to print."""


def printable(text: str) -> str:
    """Spells out control codes, which a terminal would obey."""
    return text if text.isprintable() else "".join(one if one.isprintable() else repr(one)[1:-1] for one in text)
