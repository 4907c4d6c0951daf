"""Says how busy a sweep keeps many workers. The devices are simulated: each sleeps in place of measuring.

The scheduler, the workers, the jobs and the results file are the real ones.
"""

import argparse
import asyncio
import contextlib
import functools
import logging
import os
import random
import tempfile
import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from distributed import Client, LocalCluster, get_worker

from lab.run.cluster.devices import survey
from lab.run.cluster.joining import serve
from lab.run.progress import Progress
from lab.run.sweep import Log
from lab.run.worker import Worker
from lab.spec import DeviceFacts, Problem, Record, Request, Variant
from lab.store.results import ResultsLog, read_records, reference_recording
from lab.tools.cluster.sweeping import sweep_on

_TYPES, _LONGEST_CURVE = ("q4_K", "q6_K", "q4_0", "q8_0", "f16"), 100
_WORKERS_IN_A_PROCESS = 16
_ANY_PORT = "127.0.0.1:0"


class Simulated(NamedTuple):
    cases: int
    seconds: float
    busy: float  # the share of the workers' time that they spent on cases


@dataclass(frozen=True)
class _Session:
    facts: DeviceFacts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=64)
    parser.add_argument("--cases", type=int, default=20_000)
    parser.add_argument("--mean", type=float, default=0.25, help="seconds for a case (%(default)s)")
    options = parser.parse_args()
    found = simulate(options.workers, options.cases, options.mean)
    print(
        f"Simulated: {options.workers} workers did {found.cases:,} cases in {found.seconds:.1f} s, "
        f"and were {found.busy:.1%} busy, on {os.cpu_count()} cores"
    )


def simulate(workers: int, cases: int, mean_s: float) -> Simulated:
    """The time runs from before the workers are asked for their devices to the last line of the file."""
    problems = tuple(
        Problem(_TYPES[curve % len(_TYPES)], 4096 + 64 * curve, 8 * (step + 1), 4096)
        for curve, step in (divmod(case, _LONGEST_CURVE) for case in range(cases))
    )
    quiet = {"silence_logs": logging.CRITICAL, "scheduler_kwargs": {"dashboard_address": _ANY_PORT}}
    with contextlib.ExitStack() as held:
        cluster = held.enter_context(LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, **quiet))
        client = held.enter_context(Client(cluster, set_as_default=False))
        for first in range(0, workers, _WORKERS_IN_A_PROCESS):
            process = held.enter_context(contextlib.closing(Worker(dict[None, None], {}, Progress())))
            process.call(_start, cluster.scheduler_address, min(_WORKERS_IN_A_PROCESS, workers - first))
        client.wait_for_workers(workers)
        file = Path(held.enter_context(tempfile.TemporaryDirectory()), "simulated.jsonl")
        started = time.monotonic()
        devices, request = survey(client, _session_here, True, Progress()), Request(problems, (Variant("simulated"),))
        sweep_on(devices, request, Progress(), ResultsLog(file, False, False), functools.partial(_sleep, mean_s))
        seconds, records = time.monotonic() - started, read_records(file)
    if sorted(record.problem.order for record in records) != sorted(problem.order for problem in problems):
        raise SystemExit("error: the file does not hold each case once")
    return Simulated(len(records), seconds, sum(_case_s(problem, mean_s) for problem in problems) / workers / seconds)


def _case_s(problem: Problem, mean_s: float) -> float:
    """The largest n takes three times as long as the smallest, and each case varies by a fifth either way."""
    return mean_s * (0.5 + problem.n / (8 * _LONGEST_CURVE)) * random.Random(str(problem)).uniform(0.8, 1.2)


@functools.cache
def _sample() -> Record:
    return reference_recording("steps")[0]


def _start(held: object, address: str, count: int) -> None:
    async def all_of_them() -> None:
        await asyncio.gather(*(serve(address, facts, None, len, host="127.0.0.1") for _ in range(count)))

    facts = _sample().device
    threading.Thread(target=asyncio.run, args=(all_of_them(),), daemon=True).start()


def _session_here() -> Any:
    return _Session(replace(_sample().device, name="a simulated card", id=str(get_worker().name)))


def _sleep(mean_s: float, session: Any, request: Request, progress: Progress, log: Log) -> list[Record]:
    records = []
    for problem in request.problems:
        time.sleep(_case_s(problem, mean_s))
        progress.checkpoint()
        records.append(replace(_sample(), label="simulated", problem=problem, device=session.facts))
        progress.measured(records[-1:])
    return records


if __name__ == "__main__":
    from benchmarks.simulated_cluster import main  # so that the workers can import what they are sent

    main()
