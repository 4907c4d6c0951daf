"""The one place that picks a device for the user. All that lies below is handed a Session."""

import os

from lab import gpu
from lab.run.session import Session
from lab.spec.device import choose_device

_sessions: dict[int, Session] = {}


def default_session() -> Session:
    """LAB_DEVICE is read at each call, so a notebook can change its device."""
    return session_on(choose_device(gpu.all_facts(), os.environ.get("LAB_DEVICE", "")).index)


def all_sessions() -> list[Session]:
    return [session_on(facts.index) for facts in gpu.all_facts()]


def session_on(index: int) -> Session:
    return _sessions.get(index) or _sessions.setdefault(index, Session(index))
