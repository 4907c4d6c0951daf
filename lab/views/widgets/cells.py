"""Ties what a cell makes to that cell: it ends when the cell is run again, or is found to have been deleted."""

import functools
import signal
from collections.abc import Callable
from typing import Any

_owned: dict[str, list[Callable[[], object]]] = {}
_on_interrupt: list[Callable[[], object]] = []


def notebook_shell() -> Any:
    """Gives IPython's shell, if this is a Jupyter kernel."""
    from IPython.core.getipython import get_ipython

    return shell if hasattr(shell := get_ipython(), "kernel") else None


def cell_id() -> str | None:
    """It is that of the cell that is running, where the front end tells it. It lasts from one kernel to the next."""
    return str(_request().get("metadata", {}).get("cellId") or "") or None


def adopt(end: Callable[[], object]) -> None:
    """Outside a running cell, nothing is adopted."""
    if key := _key():
        _listen(notebook_shell())
        _owned.setdefault(key, []).append(end)


def on_interrupt(listener: Callable[[], object]) -> None:
    """It hears of an Interrupt while no cell is running, which a kernel would otherwise ignore."""
    if (shell := notebook_shell()) and listener not in _on_interrupt:
        _listen(shell)
        _on_interrupt.append(listener)


def _request() -> dict[str, Any]:
    message = (shell.kernel.get_parent() if (shell := notebook_shell()) else None) or {}
    return message if message.get("header", {}).get("msg_type") == "execute_request" else {}


def _key() -> str | None:
    """A console's input is known only by its code."""
    return cell_id() or _request().get("content", {}).get("code")


@functools.cache
def _listen(shell: Any) -> None:
    shell.events.register("pre_run_cell", _end_what_is_replaced)
    # The kernel puts this handler back after each message.
    if getattr(shell.kernel, "saved_sigint_handler", None) == signal.SIG_IGN:
        shell.kernel.saved_sigint_handler = lambda *_: [listener() for listener in _on_interrupt]


def _end_what_is_replaced(_: object) -> None:
    for key in (_key(), *_request().get("metadata", {}).get("deletedCells", ())):
        for end in _owned.pop(key or "", ()):
            end()
