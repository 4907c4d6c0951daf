"""What a path says about itself. The planner, the check, the tuner, the workbench and the panels ask only this."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from lab.kernels.features import BASIC, why_lacking
from lab.quants.types import WeightType, weight_type
from lab.spec import HALVES, PRESETS, SWITCHES, DeviceFacts, Plan, Precision, Problem, TileConfig, Variant, round_up
from lab.spec import variant as spec
from lab.spec.switches import parse_switches

# The shapes at which a kernel is likeliest to go wrong. Each m has a whole tile and a ragged one.
EDGE_K = 768
M_ALIGNED, M_ODD = 164, 139  # rows of D are aligned in the first, and not in the second
EDGES_OF_N = (1, 8, 9, 127, 128, 129, 255, 256, 257)

EdgeCases = Iterator[tuple[Variant, Problem]]


class Path(Protocol):
    """A path needs a `name` and a `plan`. The rest has defaults, which it gets by subclassing this."""

    name: str
    Config: type[spec.Config] = TileConfig
    activations: str = HALVES  # that select it; two paths may share a name if these differ
    features: tuple[str, ...] = BASIC
    switches: tuple[str, ...] = ()  # that its plan reads; given a variant, `auto` keeps to paths with one of `after`
    max_n: int | None = None  # a path with a limit has a pipeline for each n
    uses_lanes: bool = False  # its plan needs the probed lane layout
    starts_quickly: bool = False  # its plans take the form of quick_start.py

    def plan(self, problem: Problem, variant: Variant, facts: DeviceFacts) -> Plan:
        """The variant's config is the path's own, or a TileConfig. What cannot run raises an UnsupportedError."""

    def obstacle(self, facts: DeviceFacts) -> str | None:
        """Says why the device cannot run it."""
        return why_lacking(self.features, facts)

    def precision(self, asked: Precision) -> Precision:
        return asked

    @property
    def follows_presets(self) -> bool:
        return bool(PRESETS["after"].intersection(self.switches))

    @property
    def uses_matrices(self) -> bool:
        return "cooperativeMatrix" in self.features

    def why_not(self, kind: WeightType, facts: DeviceFacts) -> str | None:
        """Says why a device that can run the path cannot with this type."""
        return None

    def takes(self, n: int) -> bool:
        return self.max_n is None or n <= self.max_n

    def configs(self, problem: Problem, facts: DeviceFacts) -> Sequence[spec.Config]:
        """Lists all that it might choose, best first. The list is never empty."""
        return [TileConfig(self.name)]

    def cycles(self, problem: Problem, config: spec.Config, facts: DeviceFacts) -> float | None:
        """Predicts them as cost.py counts. Without that, only tuning can prefer the path."""
        return None

    def cost(self, problem: Problem, facts: DeviceFacts) -> float | None:
        return self.cycles(problem, self.configs(problem, facts)[0], facts) if self.modelled else None

    @property
    def modelled(self) -> bool:
        return type(self).cycles is not Path.cycles

    def misfit(self, facts: DeviceFacts) -> str | None:
        """Says why `cost` cannot be trusted on a device that can run the path."""
        return None

    def is_offered(self, facts: DeviceFacts) -> bool:
        """Says whether `auto` may take it on the cost model's word."""
        return self.modelled and not self.misfit(facts)

    def candidates(self, problem: Problem, facts: DeviceFacts) -> Sequence[spec.Config]:
        """Lists what the tuner tries first."""
        return self.configs(problem, facts)[:2]

    def neighbours(self, plan: Plan, facts: DeviceFacts) -> Iterable[spec.Config]:
        """Lists configs that differ from the plan's in one choice. They need not be valid."""
        return ()

    def alternatives(self, facts: DeviceFacts) -> Iterable[spec.Config]:
        """Lists configs that bring in a shader which the planner may leave out, for the workbench."""
        return [TileConfig(self.name, split_k=2)]

    def lighter(self, plan: Plan) -> spec.Config | None:
        """Gives a smaller kernel, where this one would take minutes to build with every load validated."""
        return None

    def essence(self, plan: Plan) -> Plan:
        """Leaves out what does not change the work. A switch acts if it changes the rest."""
        return plan

    def can_fuse(self, problem: Problem, config: spec.Config) -> bool:
        """Says whether its matmul writes D itself, and has the FUSED form of operands.glsl."""
        return False

    def can_gate(self, config: spec.Config) -> bool:
        """Says whether a pass of its own converts B, and has the GATED form of operands.glsl."""
        return False

    def with_a_norm(self, plan: Plan, facts: DeviceFacts) -> Plan | None:
        """Gives the plan with an RMS norm of B in its conversion, if it has that pass."""
        return None

    def for_a_pair(self, joint: Plan, facts: DeviceFacts) -> spec.Config | None:
        """`joint` has the rows of two matrices. This gives a config that has the PAIRED form of operands.glsl."""
        return None

    def share_of(self, joint: Plan, problem: Problem, facts: DeviceFacts) -> spec.Config | None:
        """`joint` treats matmuls that read one B as a single one. This gives the config for one of them."""
        return None

    def sharing_b(self, plan: Plan, rows: int) -> Plan:
        """Makes its conversion of B the same for any A, in a scratch of so many rows, so that matmuls can share it."""
        return plan

    def edge_cases(self, type: str, facts: DeviceFacts) -> EdgeCases:
        """Gives each preset at every edge, and each switch alone with a tail of K."""
        edges = list(filter(self.takes, EDGES_OF_N))
        problems = [Problem(type, m, n, EDGE_K) for m in (M_ALIGNED, M_ODD) for n in edges]
        with_tails = [Problem(type, M_ODD, edges[-1], k) for k in ks_with_tails(type)]
        for label in PRESETS:
            yield from ((self.variant(label), problem) for problem in problems + with_tails)
        for switch in map(SWITCHES.__getitem__, self.switches):
            needed = f"+{switch.needs}" if switch.needs else ""
            variant = self.variant(f"before{needed}{'-' if switch.name in PRESETS['before'] else '+'}{switch.name}")
            yield from ((variant, problem) for problem in (problems + with_tails)[-2:])

    def variant(self, name: str) -> Variant:
        return Variant(name, TileConfig(self.name), parse_switches(name), Precision(activations=self.activations))


def ks_with_tails(type: str) -> list[int]:
    """One tail is a single block, and one is the fewest blocks that pass a step of 64."""
    block = weight_type(type).block_size
    return sorted({EDGE_K + block, EDGE_K + round_up(65, block)})


def half_and_twice(value: int) -> list[int]:
    return [other for other in (value // 2, 2 * value) if other]
