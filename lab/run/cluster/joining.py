"""Starts clients, workers, and a private cluster on this machine. TLS is set as Dask has it."""

import asyncio
import concurrent.futures
import contextlib
import importlib
import logging
import re
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from lab.errors import InputError, SetupError, shown
from lab.run.progress import Progress
from lab.run.worker import Worker, WorkerFailure, run_together
from lab.spec import DeviceFacts
from lab.store.tuning import device_slug
from lab.version import identity

if TYPE_CHECKING:
    from distributed import Client, Security

LOCAL = "local"
_LOOPBACK, _ANY_PORT = "127.0.0.1", "127.0.0.1:0"
_CONNECTING_S = 10
_LEAVING_S = 10  # a local worker holds its ports and its device until it is gone
# The profiler would wake a hundred times a second beside the host's clock.
_QUIET = {"distributed.worker.profile.enabled": False}


def require_dask() -> None:
    try:
        importlib.import_module("distributed")
    except ImportError:
        raise SetupError('a cluster needs Dask; in the lab\'s folder, run pip install ".[cluster]"') from None


@contextlib.contextmanager
def client_for(
    on: object, local_devices: Callable[[], Sequence[DeviceFacts]], progress: Progress
) -> Iterator["Client"]:
    """A client that the user has made stays open."""
    require_dask()
    from distributed import Client, Security

    if isinstance(on, Client):
        if on.status != "running" or on.asynchronous:
            raise InputError("on= needs a Dask client that is open, and not asynchronous")
        yield on
    elif not (isinstance(on, str) and on.strip()):
        raise InputError(f'on is a Dask client, the address of its scheduler, or "{LOCAL}", not {shown(on)}')
    elif on.strip().lower() == LOCAL:
        with _local_client(local_devices(), progress) as client:
            yield client
    else:
        with concurrent.futures.ThreadPoolExecutor(1) as thread:  # a notebook's own already runs an event loop
            thread.submit(asyncio.run, _require_reachable(on, Security(), "client")).result()
        with silenced(), contextlib.closing(Client(on.strip(), set_as_default=False)) as client:
            yield client


async def serve(
    address: str, facts: DeviceFacts, name: str | None, joined: Callable[[str], object], **options: Any
) -> None:
    """It ends when the scheduler does. `options` are those of Dask's Worker."""
    import dask.config
    import distributed

    identity()  # of the code that is loaded, whatever becomes of its files
    name = name or f"{device_slug(facts.name)}-{uuid.uuid4().hex[:4]}"
    # One thread, so that its jobs take turns. Dask cannot see a driver's memory, and has nothing of ours to spill.
    options |= {"name": name, "nthreads": 1, "memory_limit": 0, "dashboard_address": _ANY_PORT}
    await _require_reachable(address, options.get("security") or distributed.Security(), "worker")
    with dask.config.set(_QUIET):
        try:
            worker = await distributed.Worker(address.strip(), death_timeout=_CONNECTING_S, **options)
        except (OSError, RuntimeError, ValueError) as error:
            taken = "name taken" in (cause := _cause_of(error))
            raise SetupError(
                f"the worker did not start: {f'another has the name {name}' if taken else cause}"
            ) from None
        joined(name)
        await worker.finished()


def _address(text: str) -> str:
    from distributed.comm.addressing import parse_address, parse_host_port

    with contextlib.suppress(ValueError):
        scheme, place = parse_address(text.strip())
        if scheme not in ("tcp", "tls") or 0 < parse_host_port(place)[1] < 2**16:
            return text.strip()
    raise InputError(f"{shown(text)} is no address of a scheduler; write it as in tcp://HOST:8786 or tls://HOST:8786")


async def _require_reachable(address: str, security: "Security", role: str) -> None:
    """A client or a worker that fails as it starts takes long to end, and fills the screen."""
    from distributed.comm.core import connect

    try:
        await (await connect(_address(address), _CONNECTING_S, **security.get_connection_args(role))).close()
    except InputError:
        raise
    except (OSError, RuntimeError, ValueError, TypeError) as error:
        remedy = "see that `dask scheduler` runs there, and that both have the same TLS settings"
        raise SetupError(f"cannot join the scheduler at {address}: {_cause_of(error)}; {remedy}") from None


def _cause_of(error: BaseException) -> str:
    """Dask wraps it in others, and puts the object that met it in front."""
    cause = _cause_of(error.__cause__) if error.__cause__ else ""
    return cause or " ".join(re.sub(r"in <[^>]*>: ", "", str(error)).split())[:200].rstrip(".")


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Dask logs a lost peer as a page of traceback. The lab says it in a line."""
    from distributed.utils import silence_logging_cmgr

    with silence_logging_cmgr(logging.CRITICAL):
        yield


@contextlib.contextmanager
def _local_client(devices: Sequence[DeviceFacts], progress: Progress) -> Iterator["Client"]:
    """It has keys of its own, since other users of this machine can reach its loopback too."""
    import dask.config
    from distributed import Client, LocalCluster, Security

    security = Security.temporary()
    private = {"host": _LOOPBACK, "protocol": "tls", "security": security, "dashboard_address": None}
    private |= {
        "silence_logs": logging.CRITICAL,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": _ANY_PORT},
    }
    with contextlib.ExitStack() as held:
        held.enter_context(dask.config.set(_QUIET))
        cluster = held.enter_context(LocalCluster(n_workers=0, **private))
        # Dask's own children would run the user's script again.
        workers = [Worker(dict[None, None], {"LAB_DEVICE": str(facts.index)}, progress) for facts in devices]
        for worker in workers:
            held.callback(worker.close, _LEAVING_S)

        def start(worker: Worker[Any], facts: DeviceFacts) -> Callable[[Progress], None]:
            return lambda _: worker.call(_serve_in_a_thread, cluster.scheduler_address, facts, security)

        try:
            starts = list(map(start, workers, devices))
            run_together(starts, len(starts), lambda done: progress.stage("Starting workers", done, len(starts)))
        except WorkerFailure as failure:
            raise SetupError(f"a local worker did not start: {failure}") from None
        yield held.enter_context(contextlib.closing(Client(cluster, set_as_default=False)))


def _serve_in_a_thread(held: object, address: str, facts: DeviceFacts, security: "Security") -> None:
    started = concurrent.futures.Future[str]()

    def run() -> None:
        try:
            asyncio.run(serve(address, facts, None, started.set_result, security=security, host=_LOOPBACK))
        except Exception as error:
            started.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    started.result()
