"""Times the cliffs panel with its pipelines built: from Run to its first figure, and from Cancel to its stop.

The times end when the kernel hands the change to the browser. The browser's own drawing is not counted.
"""

import json
import random
import threading
import time
from pathlib import Path

from lab.api.session import default_session
from lab.views.panels.cliffs import CliffPanel

FILE = "responsiveness.json"
_TRIES = 6
_IDLE_S = 2.0  # long enough that the card must be woken, as when a person presses Run
_GIVE_UP_S = 300


def measure() -> dict[str, list[float]]:
    panel, drawn = CliffPanel("cliffs", default_session), threading.Event()
    panel.display.link.observe(lambda change: drawn.set(), "blocks_json")
    delays = random.Random(0)
    times: dict[str, list[float]] = {"first_point_s": [], "cancel_s": []}
    for _ in range(1 + _TRIES):
        time.sleep(_IDLE_S)
        drawn.clear()
        pressed = time.monotonic()
        panel.run_button.click()
        if not drawn.wait(_GIVE_UP_S) or not panel.records:
            raise RuntimeError(f"the panel drew no point: {panel.failure or panel.refusal}")
        times["first_point_s"].append(round(time.monotonic() - pressed, 2))
        time.sleep(delays.uniform(0.1, 1.5))
        pressed = time.monotonic()
        panel.cancel_button.click()
        panel.wait()
        times["cancel_s"].append(round(time.monotonic() - pressed, 2))
    return {name: seconds[1:] for name, seconds in times.items()}  # the first try built the pipelines


def record(folder: Path) -> None:
    (folder / FILE).write_text(json.dumps(measure()) + "\n")


if __name__ == "__main__":
    print(json.dumps(measure()))
