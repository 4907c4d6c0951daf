"""Cards that we lack, for which Mesa can compile all the same."""

import contextlib
import functools
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lab import gpu
from lab.errors import LabError, SetupError, UnsupportedError, one_of
from lab.gpu.mesa import ANV, RADV, Chip, launches
from lab.kernels.features import why_no_matrices
from lab.kernels.lanes import Indices, lane_layout
from lab.run.progress import Progress
from lab.run.worker import Relay, Worker, WorkerFailure
from lab.spec import DeviceFacts, Kernel, MatrixShape

_OLDEST_MESA = 25
_BUILD_LIMIT_S = 120  # for each few pipelines
_AT_A_TIME = 16
_SQUARE = MatrixShape(16, 16, 16, "f32")
_MEMORY_IF_UNKNOWN = 16 * 2**30

Statistics = dict[str, float]


@dataclass(frozen=True)
class Card:
    name: str
    chip: Chip
    cores: int | None = None  # for a Mesa that does not say
    # No probe can run, so these are from RADV's radv_nir_lower_cooperative_matrix.c, for subgroups of 64.
    lanes: Indices = ()


_WHOLE_ROWS = [[lane % 16 * 16 + column for column in range(16)] for lane in range(64)]
_QUARTER_ROWS = [[lane % 16 * 16 + (0, 8, 4, 12)[lane // 16] + own for own in range(4)] for lane in range(64)]
CARDS = {
    card.name: card
    for card in (
        Card("RDNA2", Chip(RADV, "navi21", "NAVI21", "navi21"), 60),
        Card("RDNA3", Chip(RADV, "navi31", "NAVI31", "navi31"), 96, _WHOLE_ROWS),
        Card("RDNA4", Chip(RADV, "gfx1201", "GFX120", "gfx1200"), 64, _QUARTER_ROWS),
        Card("Alchemist", Chip(ANV, "dg2", "DG2")),
        Card("Battlemage", Chip(ANV, "bmg", "BMG")),
    )
}
_BY_CHIP = {name: card for card in CARDS.values() for name in (card.chip.id, card.chip.family) if name}


def card_named(name: object) -> Card:
    """It also takes Mesa's name for the chip."""
    return _BY_CHIP.get(str(name).strip().lower()) or CARDS[one_of("card", name, CARDS)]


class Compiler:
    """Its facts are those that the driver would give on the card."""

    def __init__(self, card: Card, worker: Worker["_BareDevice"]) -> None:
        self._worker, facts = worker, worker.call(_BareDevice.facts)
        self.facts = replace(
            facts,
            name=card.name,
            cores=facts.cores or card.cores,
            memory_bytes=facts.memory_bytes or _MEMORY_IF_UNKNOWN,
            lanes_fault="its lane layout is not known",
        )
        if card.lanes and not why_no_matrices(facts) and facts.subgroup_size == len(card.lanes):
            self.facts = replace(self.facts, lanes=lane_layout(_SQUARE, card.lanes), lanes_fault="")

    def statistics(self, kernels: Iterable[Kernel]) -> dict[Kernel, Statistics]:
        distinct, stage = list(dict.fromkeys(kernels)), f"Compiling for {self.facts.name}"
        try:
            found = self._worker.call(_BareDevice.statistics, distinct, stage, Relay())
        except WorkerFailure as failure:
            raise UnsupportedError(f"{self.facts.driver} failed to compile for {self.facts.name}: {failure}") from None
        return dict(zip(distinct, found, strict=True))


@contextlib.contextmanager
def compiler_for(card: Card, progress: Progress) -> Iterator[Compiler]:
    with tempfile.TemporaryDirectory() as folder:
        for launch in launches(card.chip, Path(folder)):
            make = functools.partial(_BareDevice, card.chip.in_its_name)
            with contextlib.closing(Worker(make, launch.environment, progress, launch.through)) as worker:
                worker.time_limit_s = _BUILD_LIMIT_S
                try:
                    compiler = Compiler(card, worker)
                except (WorkerFailure, LabError):  # the driver or its shim is missing, or too old to know the chip
                    continue
                if (version := re.search(r"Mesa (\d+)", compiler.facts.driver)) and int(version[1]) >= _OLDEST_MESA:
                    yield compiler
                    return
    driver = card.chip.driver
    raise SetupError(
        f"compiling for {card.name} needs {driver.library} and {driver.shim} of Mesa {_OLDEST_MESA} or later, "
        "on Linux; install them, or unpack them into a folder and name that in LAB_MESA"
    )


class _BareDevice:
    """It has no memory and no commands, which such a driver may crash on."""

    def __init__(self, in_its_name: str) -> None:
        from lab.gpu.device import create_device
        from lab.gpu.pipelines import Pipelines

        instance = gpu.current_instance()
        if not (adapter := next((one for one in instance.adapters if in_its_name in one.facts.name.upper()), None)):
            raise SetupError("the driver shows another chip")
        self._facts, self._pipelines = adapter.facts, Pipelines(instance, adapter, create_device(adapter))
        self._pipelines.keeps_its_cache = False

    def facts(self) -> DeviceFacts:
        return self._facts

    def statistics(self, kernels: Sequence[Kernel], stage: str, progress: Progress) -> list[Statistics]:
        for first in range(0, len(kernels), _AT_A_TIME):
            progress.stage(stage, first, len(kernels))
            self._pipelines.build(kernels[first : first + _AT_A_TIME])
        return [self._pipelines[kernel].statistics for kernel in kernels]
