"""How a command speaks, apart from its data."""

import sys

WRONG_RESULT = TOO_SLOW = 1  # exit statuses


def say(message: str) -> None:
    print(" ".join(message.splitlines()), file=sys.stderr)
