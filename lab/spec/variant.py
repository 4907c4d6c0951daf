"""Who multiplies, and how: a variant of the lab's own kernels, or a peer."""

import enum
from collections.abc import Container
from dataclasses import dataclass, field, replace
from typing import Annotated, NamedTuple, Self

import msgspec

from lab.errors import InputError, one_of
from lab.spec.precision import Precision
from lab.spec.switches import PRESETS, SWITCHES

AUTO = "auto"
GGML = "ggml"  # what a user writes in place of a path, to race that peer
ORIGINAL, EDITED = "original", "edited"  # the workbench's labels
KERNELS = "kernels"  # ends the commit, and the usual label, of a build with a bundle
STOCK = "stock"  # the label of the same build without them
F32_SUMS = "f32 sums"  # in the label of a peer that is asked for them

Positive = Annotated[int, msgspec.Meta(gt=0, lt=2**62)]
Edit = tuple[tuple[str, str], ...]  # shaders' names, each with the text that stands in for it
Switches = tuple[tuple[str, str], ...]  # ggml's variables of the environment, each with its value


class Tile(NamedTuple):
    m: Positive
    n: Positive
    k: Positive

    def __str__(self) -> str:
        return f"{self.m}×{self.n}×{self.k}"


class Config:
    """It holds a path's choices for one kernel. Subclasses are frozen dataclasses, which a tuning file stores."""

    path: str

    def with_splits(self, splits: int) -> Self:
        """Gives the same kernel with K in so many parts, if it can split K."""
        return self

    def as_compiled(self) -> Self:
        """It is equal for configs that share their pipeline."""
        return self.with_splits(1)

    def brief(self, leaving_out: Container[str] = ("path", "tile", "split_k")) -> str:
        """Says what the tile and the split do not."""
        told = {name: value for name, value in vars(self).items() if value and name not in leaving_out}
        return " ".join(name if value is True else f"{name}={value}" for name, value in told.items())


@dataclass(frozen=True)
class TileConfig(Config):
    """Every path takes this, and chooses what it leaves open. For a tiled path there is nothing more to choose."""

    path: str = AUTO
    tile: Tile | None = None
    split_k: Positive | None = None

    def with_splits(self, splits: int) -> Self:
        return replace(self, split_k=splits)


class Chooser(enum.Enum):
    """This is how `auto` picks its kernel."""

    FIXED_ORDER = "fixed order"  # keeps to the paths on which the switches act
    COST_MODEL = "cost model"
    TUNING = "tuning"  # a stored winner, and otherwise the cost model


class Side:
    """One side of a comparison is a Variant or a Peer."""

    label: str


@dataclass(frozen=True)
class Variant(Side):
    label: str
    config: Config = field(default_factory=TileConfig)
    switches: frozenset[str] = PRESETS["after"]
    precision: Precision = field(default_factory=Precision)
    chooser: Chooser = Chooser.FIXED_ORDER
    edit: Edit = ()

    def __post_init__(self) -> None:
        for name in sorted(self.switches):
            needs = SWITCHES[one_of("optimization", name, SWITCHES)].needs
            if needs and needs not in self.switches:
                raise InputError(f"variant {self.label!r}: {name} needs {needs}; add +{needs} or -{name}")

    @property
    def path(self) -> str:
        return self.config.path

    @property
    def wishes(self) -> TileConfig:
        """Gives the tile and the split that were asked for, if any."""
        return self.config if isinstance(self.config, TileConfig) else TileConfig(self.path)

    @property
    def open_to_choice(self) -> bool:
        """Says whether the cost model and the tuner may pick any kernel of its precision."""
        return self.chooser is not Chooser.FIXED_ORDER and self.config == TileConfig()

    def has(self, switch: str) -> bool:
        return switch in self.switches


@dataclass(frozen=True)
class Tree:
    """This is the source of llama.cpp or ggml."""

    folder: str
    commit: str | None = None  # None is the folder as it stands
    kernels: str | None = None  # the folder of a bundle that goes into the build


@dataclass(frozen=True)
class Origin:
    """This is what the lab knows of a build that it made."""

    commit: str | None
    host: str  # a hash of its tools, and of all its source but the shaders


@dataclass(frozen=True)
class Peer(Side):
    """This is one backend of one build of ggml."""

    label: str
    source: str | None = None  # a folder or conda-forge; None is the default build
    backend: str = "vulkan"
    tree: Tree | None = None  # to be built, in place of a source
    origin: Origin | None = None
    switches: Switches = ()
    f32_sums: bool = False  # asks for GGML_PREC_F32
    shaders: str | None = None  # a library that stands in for some of the build's
    diff: str = ""  # from the workbench's original
    time_limit_s: float | None = None  # for any one step, where an edit may never end
    kernels: str | None = None  # the folder of the bundle that is in its build


def switches_text(switches: Switches) -> str:
    return "+".join(name if value == "1" else f"{name}={value}" for name, value in switches)
