"""How a command speaks, apart from its data."""

import sys

WRONG_RESULT = 1  # an exit status


def say(message: str) -> None:
    print(" ".join(message.splitlines()), file=sys.stderr)
