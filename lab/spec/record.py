"""A Record is one side's time at one Problem, measured here or read from a log. It stands alone.

docs/results.md describes each field.
"""

import copy
import datetime
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Annotated, Self

import msgspec

from lab.spec.device import Amount, Ceilings, DeviceFacts
from lab.spec.estimates import Estimate, median_estimate
from lab.spec.plan import MATMUL, Count, Plan, Tiling
from lab.spec.precision import HALVES, Q8_1
from lab.spec.problem import Problem
from lab.spec.routing import Routed
from lab.spec.variant import GGML, KERNELS, Positive, Switches, Tile

MEASURED, IMPORTED = "measured", "imported"
LARGEST_COUNT = 2**100
# From a picosecond to thirty years, which keeps every ratio and rate finite.
SHORTEST_US, LONGEST_US = 1e-6, 1e15

_Time = Annotated[float, msgspec.Meta(ge=SHORTEST_US, le=LONGEST_US)]
_Times = tuple[_Time, ...]


@dataclass(frozen=True)
class Asked:
    """This is what was asked of the lab's kernels or of a peer."""

    path: str
    optimizations: tuple[str, ...]
    accumulate: str
    tile: Tile | None = None
    split_k: Positive | None = None
    acting: tuple[str, ...] = ()  # the switches that changed what ran
    activations: str = HALVES


@dataclass(frozen=True)
class Method:
    clock: str
    cache: str
    counts_b_conversion: bool = True
    robust_buffer_access: bool | None = None
    weights: str | None = None  # the name and hash of a user's own


@dataclass(frozen=True)
class PassSummary:
    name: str
    shader: str
    constants: dict[str, int | str]
    groups: tuple[Positive, Positive]


@dataclass(frozen=True)
class PlanSummary:
    """This is enough of a Plan to explain its time. A peer has no passes."""

    path: str
    accumulate: str
    tiling: Tiling | None = None
    scratch_bytes: dict[str, int] = field(default_factory=dict)
    shared_bytes: Count | None = None
    passes: tuple[PassSummary, ...] = ()
    tuned: bool = False
    submissions: Positive = 1
    quantises_b: bool = False

    @classmethod
    def of(cls, plan: Plan) -> Self:
        passes = tuple(
            PassSummary(s.name, s.kernel.shader.file, dict(s.kernel.shader.defines + s.kernel.constants), s.groups)
            for s in plan.passes
        )
        sizes = dict(plan.scratch), plan.shared_bytes
        return cls(
            plan.path, plan.precision.sums, plan.tiling, *sizes, passes, plan.tuned, 1, plan.precision.quantises_b
        )

    @property
    def precision_text(self) -> str:
        return f"{self.accumulate} sums" + (f" and B in {Q8_1}" if self.quantises_b else "")

    @property
    def matmul(self) -> PassSummary | None:
        return next((step for step in self.passes if step.name == MATMUL), None)


@dataclass(frozen=True)
class Pipeline:
    step: str  # the pass that it runs, or ggml's name for it
    hash: str
    statistics: dict[str, int | Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)]]  # under the driver's own names
    spirv_bytes: Positive | None = None
    compile_ms: _Times = ()  # by glslc
    build_ms: _Times = ()  # by the driver, where that was asked for


@dataclass(frozen=True)
class PeerBuild:
    hash: str  # of its libraries
    commit: str | None = None
    version: str | None = None
    backend: str = "vulkan"
    host: str | None = None  # of a build that the lab made: a hash of all that went into it but the shaders
    switches: Switches = ()

    @property
    def has_kernels(self) -> bool:
        return bool(self.commit and self.commit.endswith(f"+{KERNELS}"))

    def __str__(self) -> str:
        known = (part for part in (self.version, self.commit) if part not in (None, "unknown"))
        return " ".join([GGML, *map(str, known), self.backend])


@dataclass(frozen=True, slots=True)
class Logged:
    """This is what only a log's row has. Often its mean is all that it tells of its time."""

    tool: str
    label_stated: bool  # or else the label is the file's name
    order_stated: bool  # the table's first series is its baseline, whatever it is called
    tokens: Count
    stated: dict[str, str]
    mean_us: _Time
    deviation: Annotated[float, msgspec.Meta(gt=0, lt=100)] | None  # of one repetition, as a share of the mean
    calls: Count = 0  # that the performance logger counted in the row's block


_NOTHING_ASKED, _NO_METHOD, _NO_PLAN = Asked("", (), ""), Method("", ""), PlanSummary("", "")


@dataclass(frozen=True, kw_only=True)
class Record:
    """A log's row has `log`, and leaves the variant, the method and the plan empty."""

    label: str
    problem: Problem
    variant: Asked = _NOTHING_ASKED
    device: DeviceFacts
    method: Method = _NO_METHOD
    plan: PlanSummary = _NO_PLAN
    pipelines: tuple[Pipeline, ...] = ()
    flops: int
    bytes_moved: int
    date: str = ""
    lab_version: str = ""
    run: str  # records of one run, problem and method were interleaved
    nmse: Annotated[float, msgspec.Meta(ge=0, le=1e300)] | None = None
    error: str | None = None  # why the result is wrong; there are then no samples
    samples_us: tuple[_Time, ...] = ()
    repeats: Count = 0
    pass_us: dict[str, Amount] = field(default_factory=dict)
    drift: Annotated[float, msgspec.Meta(gt=-1, le=1e15)] = 0.0
    drifted: bool = False
    ceilings: Ceilings | None = None
    peer: PeerBuild | None = None
    log: Logged | None = None
    cautions: tuple[str, ...] = ()  # shown wherever its numbers are; each is a sentence without its full stop
    diff: str = ""  # of an edited shader, from the original
    routed: Routed | None = None  # with experts
    file: str = field(default="", compare=False)  # that it was read from or saved to; this is never stored

    @property
    def source(self) -> str:
        return IMPORTED if self.log else MEASURED

    @property
    def time_us(self) -> Estimate | None:
        """Gives the median of the samples, or None if the result was wrong."""
        return median_estimate(self.samples_us) if self.samples_us else None

    @property
    def key(self) -> str:
        """Tells it from every other record, whatever it is labelled."""
        own = (self.run, self.problem, self.variant, self.method, self.samples_us, self.device.name, self.log)
        stack = ascii(self.problem.stack) if self.problem.stack else ""
        stack += ascii(self.problem.form) if self.problem.form else ""
        return hashlib.sha256((ascii(own) + stack).encode()).hexdigest()[:12]

    @property
    def device_name(self) -> str:
        return f"{self.device.name} (software)" if self.device.software else self.device.name or "an unnamed device"

    @property
    def tool(self) -> str:
        return self.log.tool if self.log else "this lab"

    @property
    def hashes(self) -> tuple[str, ...]:
        """These change whenever the code that ran does."""
        return (self.peer.hash,) if self.peer else tuple(pipeline.hash for pipeline in self.pipelines)

    @property
    def settings(self) -> dict[str, str | int | None]:
        """Gives what was asked for besides the problem and the switches, by name, since a log may state anything."""
        if self.log:
            return {**self.log.stated, "device": self.device.name or None, "tool": self.log.tool}
        return {
            "device": self.device_name,
            "path": self.variant.path,
            "accumulate": self.variant.accumulate,
            "activations": None if self.peer else self.variant.activations,
            "cache": self.method.cache,
            "tile": str(self.variant.tile) if self.variant.tile else None,
            "split_k": self.variant.split_k,
            "backend": self.peer.backend if self.peer else None,
        }

    @property
    def floor(self) -> tuple[str, float] | None:
        """Gives the ceiling that limits this problem, and the time that it allows."""
        if not self.ceilings:
            return None
        arithmetic_us = self.flops / max(self.ceilings.matrix_tflops or 0, self.ceilings.scalar_tflops) / 1e6
        memory_us = self.bytes_moved / self.ceilings.memory_gbps / 1e3
        if arithmetic_us < memory_us:
            return "memory", memory_us
        return None if self.plan.quantises_b else ("arithmetic", arithmetic_us)  # integers have no measured ceiling


def cautioned(records: Iterable[Record], *cautions: str) -> list[Record]:
    return [replace(r, cautions=tuple(dict.fromkeys((*r.cautions, *cautions)))) if cautions else r for r in records]


def filed(records: Iterable[Record], file: str) -> list[Record]:
    """Unlike `replace`, a copy keeps the line that a record was read from."""
    copies = [copy.copy(record) for record in records]
    for one in copies:
        object.__setattr__(one, "file", file)
    return copies


def cautions_of(records: Iterable[Record]) -> list[str]:
    return list(dict.fromkeys(caution for record in records for caution in record.cautions))


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
