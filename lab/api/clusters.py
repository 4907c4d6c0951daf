"""What `on=` opens."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeAlias

from lab import gpu
from lab.api.session import default_session
from lab.errors import InputError, yes_or_no
from lab.run.cluster.devices import Cluster, survey
from lab.run.cluster.joining import client_for
from lab.run.progress import Progress
from lab.spec import DeviceFacts

if TYPE_CHECKING:
    from distributed import Client

On: TypeAlias = "Client | str | None"


@contextlib.contextmanager
def cluster_on(on: On, share: bool, progress: Progress) -> Iterator[Cluster | None]:
    if on is None:
        if yes_or_no("share", share):
            raise InputError("share is for the devices of a cluster; name one with --on or on=")
        yield None
    else:
        with client_for(on, _local_devices, progress) as client:
            yield survey(client, default_session, yes_or_no("share", share), progress)


def _local_devices() -> list[DeviceFacts]:
    """Beside a GPU, a software device would only keep everyone waiting."""
    devices = gpu.facts_at_a_glance()
    return [facts for facts in devices if not facts.software] or devices
