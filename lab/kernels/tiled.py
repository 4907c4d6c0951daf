"""What the tiled paths share: the choice of tile, the split of K, and the passes around the matmul.

Three of the switches act here: `tile_by_n`, `pad_n` and `narrow_tiles`. The rules mirror tiles.glsl.
"""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from lab.errors import UnsupportedError
from lab.kernels.features import why_too_much_shared
from lab.kernels.passes import (
    convert_pass,
    fold,
    gather_pass,
    matmul_arguments,
    matmul_buffers,
    matmul_constants,
    reduce_pass,
)
from lab.kernels.path import EDGE_K, EDGES_OF_N, M_ALIGNED, M_ODD, EdgeCases, Path, half_and_twice, ks_with_tails
from lab.kernels.stacks import group_pass, likely_columns, stack_tiling, usual_rows
from lab.spec import (
    MATMUL,
    PRESETS,
    Config,
    DeviceFacts,
    Kernel,
    Pass,
    Plan,
    Precision,
    Problem,
    Shader,
    Tile,
    TileConfig,
    Tiling,
    Variant,
    divide_up,
    round_up,
)
from lab.spec.plan import Ragged

_SPLIT_STEP = 256  # a split starts on a block of any type, and on a step of any tile
_MAX_SPLITS = 8
_MIN_K_TO_SPLIT = 2048
_MAX_SUMS = 256  # for one thread; more cannot stay in registers, and take minutes to compile
_NARROW_EDGES = (40, 160, 190, 330, 400)  # of n: half and quarter tiles, filled and not, and the widest tile


@dataclass(frozen=True)
class Layout:
    """This is how a path runs one tile on one device."""

    tile: Tile
    threads: int
    narrowest: int  # every width must be a multiple of this
    shared_bytes: int  # without the codebook
    constants: dict[str, int]  # the path's own
    subgroup_size: int | None = None


class TiledPath(Path, Protocol):
    switches: tuple[str, ...] = ("pair_decode", "tile_by_n", "pad_n", "narrow_tiles")

    def shader(self, problem: Problem, variant: Variant, facts: DeviceFacts) -> Shader: ...

    def tiles(self, problem: Problem, facts: DeviceFacts) -> Sequence[Tile]:
        """Lists them from large to small."""

    def lay_out(self, tile: Tile, sums: str, facts: DeviceFacts) -> Layout:
        """Raises an UnsupportedError, with the rule, for a tile that it cannot run."""

    def plan(self, problem: Problem, variant: Variant, facts: DeviceFacts) -> Plan:
        shader = self.shader(problem, variant, facts)
        layout = self._choose_layout(problem.plain(usual_rows(problem)), variant, facts)
        tile, split_k = layout.tile, variant.wishes.split_k
        half, quarter = (_narrow_width(layout, divisor, variant) for divisor in (2, 4))
        k_per_split = round_up(divide_up(problem.k, split_k or _splits(problem, tile, facts)), _SPLIT_STEP)
        tiling = _tiling(problem, tile, variant, facts, k_per_split, (quarter, half))

        constants = matmul_constants(layout.threads, problem)
        constants |= {"BM": tile.m, "BN": tile.n, "BK": tile.k, "HALF_BN": half, "QUARTER_BN": quarter}
        constants["SOFTWARE"] = int(facts.software)
        kernel = Kernel(shader, tuple((constants | layout.constants).items()), layout.subgroup_size)
        b_stride, buffers = round_up(problem.k, 8), matmul_buffers(problem, "a", "b_halves", tiling.splits)
        arguments = matmul_arguments(
            problem, b_stride=b_stride, b_rows=tiling.padded_n, k_per_split=k_per_split, columns=tiling.columns
        )
        scratch = {"b_halves": 2 * tiling.padded_n * b_stride}
        if problem.experts:
            group, scratch["routes"] = group_pass(problem, tile.n, facts)
            passes = [group, gather_pass(problem, tiling.columns, tile.n, facts)]
        else:
            passes = [convert_pass("convert", "b", "b_halves", problem.b_rows, problem.k, facts)]
        passes.append(Pass(MATMUL, kernel, buffers, arguments, fold(tiling.workgroups, facts)))
        if tiling.splits > 1:
            reduce, scratch["parts"] = reduce_pass(problem, tiling.splits, facts)
            passes.append(reduce)
        config, precision = TileConfig(self.name, tile, split_k or tiling.splits), self.precision(variant.precision)
        shared = layout.shared_bytes + len(problem.weight_type.codebook())
        return Plan(problem, config, precision, tuple(passes), tuple(scratch.items()), tiling, shared)

    def candidates(self, problem: Problem, facts: DeviceFacts) -> Sequence[Config]:
        """The best tiled path is a check on the cost model. Workgroup matrices leave the others far behind."""
        needed = "cooperativeMatrixWorkgroupScope"
        return [] if needed in facts.features and needed not in self.features else self.configs(problem, facts)

    def neighbours(self, plan: Plan, facts: DeviceFacts) -> Iterable[Config]:
        best = plan.config
        assert isinstance(best, TileConfig) and best.tile and best.split_k
        yield from map(best.with_splits, half_and_twice(best.split_k))
        for side, size in best.tile._asdict().items():
            yield from (replace(best, tile=best.tile._replace(**{side: new})) for new in half_and_twice(size))

    def essence(self, plan: Plan) -> Plan:
        """A narrow loop that is compiled in changes nothing unless a tile takes it, which the tiling tells."""
        widths = ("HALF_BN", "QUARTER_BN")
        return plan.with_kernels(lambda k: replace(k, constants=tuple(c for c in k.constants if c[0] not in widths)))

    def edge_cases(self, type: str, facts: DeviceFacts) -> EdgeCases:
        yield from Path.edge_cases(self, type, facts)
        for variant in map(self.variant, PRESETS):
            yield from ((variant, Problem(type, M_ALIGNED, n, EDGE_K)) for n in _NARROW_EDGES)
            split = replace(variant, label=f"{variant.label}, K split", config=variant.config.with_splits(2))
            yield from ((split, Problem(type, M_ODD, EDGES_OF_N[-1], k)) for k in ks_with_tails(type))
        halves = Variant("after, f16 sums", TileConfig(self.name), precision=Precision("f16"))
        with contextlib.suppress(UnsupportedError):  # f16 sums are an extra that a device may lack
            yield halves, self.plan(Problem(type, M_ALIGNED, EDGES_OF_N[-1], EDGE_K), halves, facts).problem

    def _choose_layout(self, problem: Problem, variant: Variant, facts: DeviceFacts) -> Layout:
        layouts: list[Layout] = []
        refusal = ""
        for tile in [variant.wishes.tile] if variant.wishes.tile else self.tiles(problem, facts):
            try:
                layout = self._checked_layout(tile, problem, variant.precision.sums, facts)
            except UnsupportedError as reason:
                refusal = f"{self.name} cannot run a {tile} tile on {facts.name}: {reason}"
                continue
            if all(tile.n != other.tile.n for other in layouts):  # a later tile of the same width is a fallback
                layouts.append(layout)
        if not layouts:
            raise UnsupportedError(refusal)
        if variant.has("tile_by_n"):
            return next((layout for layout in reversed(layouts) if problem.n <= layout.tile.n), layouts[0])
        dividing = (layout for layout in layouts if problem.m % layout.tile.m == problem.n % layout.tile.n == 0)
        return next(dividing, layouts[-1])

    def _checked_layout(self, tile: Tile, problem: Problem, sums: str, facts: DeviceFacts) -> Layout:
        if _SPLIT_STEP % tile.k or tile.k < 8:
            raise UnsupportedError(f"its k must be a power of two from 8 to {_SPLIT_STEP}")
        layout = self.lay_out(tile, sums, facts)
        if tile.m * tile.n > _MAX_SUMS * layout.threads:
            raise UnsupportedError(
                f"each of {layout.threads} threads would hold over {_MAX_SUMS} sums; make it smaller"
            )
        if reason := why_too_much_shared(layout.shared_bytes + len(problem.weight_type.codebook()), facts):
            raise UnsupportedError(reason)
        return layout


def _narrow_width(layout: Layout, divisor: int, variant: Variant) -> int:
    possible = variant.has("narrow_tiles") and layout.tile.n % (divisor * layout.narrowest) == 0
    return layout.tile.n // divisor if possible else layout.tile.n


def _splits(problem: Problem, tile: Tile, facts: DeviceFacts) -> int:
    """Every core gets a workgroup. No switch changes this, so both sides of a comparison split alike."""
    if facts.cores is None or problem.k < _MIN_K_TO_SPLIT:
        return 1
    tiles = divide_up(problem.m, tile.m) * max(round(likely_columns(problem, tile.n).occupied), 1)
    if 2 * tiles <= facts.cores:
        return min(facts.cores // tiles, _MAX_SPLITS)
    return 3 if 3 * tiles <= 2 * facts.cores else 1  # two waves of a third each beat one wave that is too thin


def _tiling(
    problem: Problem, tile: Tile, variant: Variant, facts: DeviceFacts, k_per_split: int, narrow_widths: Sequence[int]
) -> Tiling:
    rows, columns, splits = (
        divide_up(problem.m, tile.m),
        divide_up(problem.n, tile.n),
        divide_up(problem.k, k_per_split),
    )
    if problem.stack:
        padded = variant.has("pad_n")
        ragged = Ragged(tuple(width for width in narrow_widths if width < tile.n), clamped=not padded)
        return stack_tiling(problem, tile, splits, problem.d_rows + padded * tile.n, ragged, facts)
    padded_n = columns * tile.n if variant.has("pad_n") else problem.n
    unclamped_in_a_column = problem.m // tile.m * (splits - bool(problem.k % tile.k))
    unclamped = unclamped_in_a_column * (padded_n // tile.n)
    remaining = problem.n - (columns - 1) * tile.n
    last_width = min((w for w in narrow_widths if w >= remaining and unclamped_in_a_column), default=tile.n)
    narrow = unclamped_in_a_column if last_width < tile.n else 0
    workgroups = rows * columns * splits
    return Tiling(
        tile=tile,
        rows=rows,
        columns=columns,
        splits=splits,
        full=unclamped - narrow,
        narrow=narrow,
        clamped=workgroups - unclamped,
        last_width=last_width,
        padded_n=padded_n,
        wasted_columns=last_width - remaining,
        waves=round(workgroups / facts.cores, 3) if facts.cores else None,
    )
