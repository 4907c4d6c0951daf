"""Hands jobs to Dask, and follows them until each has ended or has no worker left."""

import pickle
import queue
import time
import uuid
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from lab.errors import DeviceError, LabError
from lab.run.cluster.tasks import MEASURED, STAGE, run_job
from lab.run.progress import Progress
from lab.run.session import Session
from lab.spec import Record

if TYPE_CHECKING:
    from distributed import Client, Future

_Common = TypeVar("_Common")
_Part = TypeVar("_Part")
_Result = TypeVar("_Result")

_POLL_S, _ROLL_CALL_S = 0.05, 0.5
_SENT_WITH_EACH_JOB = 2**16  # bytes. More goes to the cluster once

_Event = tuple[int, int, Any]  # a job's number, the kind, and the news
Point = tuple[int, list[Record]]  # a job's number, and what it has just measured


class Lost(DeviceError):
    """Nothing is known to be wrong with the job itself."""


class Job(NamedTuple, Generic[_Part]):
    part: _Part
    workers: Sequence[str]  # the addresses of those that may run it
    size: float = 0  # the largest start first


class Listener:
    def heard(self, points: Sequence[Point]) -> None:
        """A job whose worker was lost starts again, so a point can come twice."""

    def report(self, jobs_done: int) -> None:
        """It is called often, and may raise to stop all."""


@dataclass(frozen=True)
class Runner:
    client: "Client"
    session_here: Callable[[], Session]  # it is called on a worker
    progress: Progress

    def run(
        self,
        work: Callable[[Session, _Common, _Part, Progress], _Result],
        common: _Common,
        jobs: Sequence[Job[_Part]],
        listener: Listener,
    ) -> list[_Result | LabError]:
        from distributed import as_completed

        topic, events = f"matmul-lab-{uuid.uuid4().hex}", queue.SimpleQueue[_Event]()
        self.client.subscribe_topic(topic, lambda event: events.put(event[1]))
        ended: dict[int, _Result | LabError] = {}
        futures: dict[Future[bytes], int] = {}
        try:
            futures = self._submit(topic, work, common, jobs)
            ending = as_completed(futures, self.client.loop, with_results=True, raise_errors=False)
            called_at = time.monotonic()
            while len(ended) < len(jobs):
                time.sleep(_POLL_S)
                for future, answer in ending.next_batch(block=False):
                    ended.setdefault(futures[future], _outcome(future.status, answer))
                    future.release()  # or losing the worker that holds its answer would run it again
                if time.monotonic() - called_at > _ROLL_CALL_S:
                    alive, called_at = self._workers_alive(), time.monotonic()
                    stranded = (n for n, job in enumerate(jobs) if n not in ended and alive.isdisjoint(job.workers))
                    ended |= dict.fromkeys(stranded, Lost("its worker was lost" if alive else "no worker answers"))
                listener.report(len(ended))
                self._pass_on(events, listener)  # a job's events come before its answer
        finally:
            for future in futures:
                future.release()
            self._pass_on(events, listener)
            if self.client.status == "running":
                self.client.unsubscribe_topic(topic)
        return [ended[number] for number in range(len(jobs))]

    def _submit(self, topic: str, work: object, common: object, jobs: Sequence[Job[Any]]) -> dict["Future[bytes]", int]:
        futures = {}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # what is scattered instead dies with its worker
            shared: Any = pickle.dumps(common)
            if len(shared) > _SENT_WITH_EACH_JOB:
                shared = self.client.submit(bytes, shared, key=f"common-{topic}")
            for number, job in sorted(enumerate(jobs), key=lambda one: -one[1].size):
                arguments = topic, number, pickle.dumps((self.session_here, work, job.part)), shared
                key, where = f"{getattr(work, '__name__', '').strip('_')}-{uuid.uuid4().hex}", list(job.workers)
                futures[self.client.submit(run_job, *arguments, key=key, workers=where, priority=job.size)] = number
        return futures

    def _workers_alive(self) -> set[str]:
        try:
            return set(self.client.nthreads()) if self.client.status == "running" else set()
        except (OSError, RuntimeError):  # the scheduler is gone
            return set()

    def _pass_on(self, events: "queue.SimpleQueue[_Event]", listener: Listener) -> None:
        heard = [events.get() for _ in range(events.qsize())]
        if points := [(job, pickle.loads(news)) for job, kind, news in heard if kind == MEASURED]:
            listener.heard(points)
        for _, kind, news in heard:
            if kind != MEASURED:
                (self.progress.detail if kind == STAGE else self.progress.found)(news)


class Counting(Listener):
    def __init__(self, progress: Progress, stage: str, jobs: int) -> None:
        self._progress, self._stage, self._jobs = progress, stage, jobs

    def report(self, jobs_done: int) -> None:
        self._progress.stage(self._stage, jobs_done, self._jobs)


def _outcome(status: str, answer: Any) -> Any:
    from distributed import KilledWorker

    if status == "finished" and isinstance(answer, bytes):
        return pickle.loads(answer)
    if status != "error":
        return Lost("the scheduler was lost, or cancelled it")
    if isinstance(error := answer[1], KilledWorker):
        return Lost("several workers were lost while they had it")
    raise error.with_traceback(answer[2])
