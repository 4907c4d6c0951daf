"""What runs on a worker. A scheduler imports this too, so all else travels as bytes that only the ends unpack."""

import pickle
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from lab.errors import LabError
from lab.run.progress import WAITING, Progress

if TYPE_CHECKING:
    from lab.spec import Record

MEASURED, STAGE, WAITS = range(3)  # the kinds of event
_STAGE_EVERY_S = 1.0


class _Abandoned(Exception):
    """The client was interrupted, or is gone."""


class _ToTheClient(Progress):
    def __init__(self, topic: str, job: int) -> None:
        from distributed import get_worker

        self._worker, self._topic, self._job = get_worker(), topic, job
        self._key, self._told_at = self._worker.get_current_task(), time.monotonic()

    def stage(self, name: str, done: int, total: int) -> None:
        self.checkpoint()
        if time.monotonic() - self._told_at > _STAGE_EVERY_S:
            self._told_at = time.monotonic()
            self._worker.log_event(
                self._topic, (self._job, STAGE, f"{self._worker.name}: {name}, {done:,} of {total:,}")
            )

    def waiting(self, first_time: bool) -> None:
        self.checkpoint()
        if first_time:
            self._worker.log_event(self._topic, (self._job, WAITS, f"{WAITING} on {self._worker.name}"))

    def measured(self, records: Sequence["Record"]) -> None:
        self._worker.log_event(self._topic, (self._job, MEASURED, pickle.dumps(list(records))))

    def checkpoint(self) -> None:
        """Dask cannot stop a thread, and the card must not stay busy for nobody."""
        task = self._worker.state.tasks.get(self._key)
        if task is None or task.state == "cancelled" or self._worker.status.name.startswith("clos"):
            raise _Abandoned


def run_job(topic: str, job: int, work: bytes, common: bytes) -> bytes:
    """A LabError is an answer like any other, which Dask need not log as a failure."""
    session_here: Callable[[], Any]
    session_here, function, part = pickle.loads(work)
    try:
        return pickle.dumps(function(session_here(), pickle.loads(common), part, _ToTheClient(topic, job)))
    except LabError as error:
        return pickle.dumps(error)
    except _Abandoned:  # Dask takes up a cancelled task again if it is asked for anew
        from distributed import Reschedule

        raise Reschedule from None
