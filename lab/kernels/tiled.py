"""What the tiled paths share: the choice of tile, the split of K, and the passes around the matmul.

Three of the switches act here: `tile_by_n`, `pad_n` and `narrow_tiles`. The rules mirror tiles.glsl.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lab.errors import UnsupportedError
from lab.gpu.compiler import Shader
from lab.gpu.facts import DeviceFacts
from lab.gpu.work import Kernel
from lab.kernels.helpers import convert_pass, reduce_pass
from lab.kernels.plan import Pass, Plan, Tiling, divide_up, fold, leading_constants, operands, round_up
from lab.kernels.problem import Problem
from lab.kernels.variant import Tile, Variant

_SPLIT_STEP = 256  # a split starts on a block of any type, and on a step of any tile
_MAX_SPLITS = 8
_MIN_K_TO_SPLIT = 2048
_MAX_SUMS = 256  # for one thread; more cannot stay in registers, and take minutes to compile


@dataclass(frozen=True)
class Layout:
    """How a path runs one tile on one device."""

    tile: Tile
    threads: int
    narrowest: int  # every width must be a multiple of this
    shared_bytes: int  # without the codebook
    constants: tuple[tuple[str, int], ...] = ()  # the path's own, after those of tiles.glsl
    subgroup_size: int | None = None


def plan_tiled(
    path: str,
    problem: Problem,
    variant: Variant,
    facts: DeviceFacts,
    shader: Shader,
    tiles: Sequence[Tile],
    lay_out: Callable[[Tile], Layout],
) -> Plan:
    """`tiles` runs from large to small. `lay_out` raises UnsupportedError, with the rule, for a tile it cannot run."""
    layout = _choose_layout(path, problem, variant, facts, tiles, lay_out)
    tile = layout.tile
    half, quarter = (_narrow_width(layout, divisor, variant) for divisor in (2, 4))
    k_per_split = round_up(divide_up(problem.k, variant.split_k or _splits(problem, tile, facts)), _SPLIT_STEP)
    tiling = _tiling(problem, tile, variant, facts, k_per_split, (quarter, half))

    constants = leading_constants(layout.threads, problem)
    constants |= {"BM": tile.m, "BN": tile.n, "BK": tile.k, "HALF_BN": half, "QUARTER_BN": quarter}
    constants["SOFTWARE"] = int(facts.software)
    b_stride, split = round_up(problem.k, 8), tiling.splits > 1
    scratch = {"b_halves": 2 * tiling.padded_n * b_stride}
    passes = [
        convert_pass("convert", "b", "b_halves", problem.n, problem.k, facts),
        Pass(
            "matmul",
            Kernel(shader, (*constants.items(), *layout.constants), layout.subgroup_size),
            ("a", "b_halves", "parts" if split else "d", "codebook"),
            operands(problem, b_stride=b_stride, b_rows=tiling.padded_n, k_per_split=k_per_split),
            fold(tiling.rows * tiling.columns * tiling.splits, facts),
        ),
    ]
    if split:
        reduce, scratch["parts"] = reduce_pass(problem, tiling.splits, facts)
        passes.append(reduce)
    shared = layout.shared_bytes + len(problem.weight_type.codebook())
    return Plan(problem, path, variant.accumulate, tuple(passes), tuple(scratch.items()), tiling, shared_bytes=shared)


def _choose_layout(
    path: str,
    problem: Problem,
    variant: Variant,
    facts: DeviceFacts,
    tiles: Sequence[Tile],
    lay_out: Callable[[Tile], Layout],
) -> Layout:
    layouts: list[Layout] = []
    refusal = ""
    for tile in [variant.tile] if variant.tile else tiles:
        try:
            layout = _checked_layout(tile, problem, facts, lay_out)
        except UnsupportedError as reason:
            refusal = f"{path} cannot run a {tile} tile on {facts.name}: {reason}"
            continue
        if all(tile.n != other.tile.n for other in layouts):  # a later tile of the same width is a fallback
            layouts.append(layout)
    if not layouts:
        raise UnsupportedError(refusal)
    if variant.has("tile_by_n"):
        return next((layout for layout in reversed(layouts) if problem.n <= layout.tile.n), layouts[0])
    dividing = (layout for layout in layouts if problem.m % layout.tile.m == problem.n % layout.tile.n == 0)
    return next(dividing, layouts[-1])


def _checked_layout(tile: Tile, problem: Problem, facts: DeviceFacts, lay_out: Callable[[Tile], Layout]) -> Layout:
    if _SPLIT_STEP % tile.k or tile.k < 8:
        raise UnsupportedError(f"its k must be a power of two from 8 to {_SPLIT_STEP}")
    layout = lay_out(tile)
    if tile.m * tile.n > _MAX_SUMS * layout.threads:
        raise UnsupportedError(f"each of {layout.threads} threads would hold over {_MAX_SUMS} sums; make it smaller")
    shared_bytes = layout.shared_bytes + len(problem.weight_type.codebook())
    if shared_bytes > facts.shared_bytes:
        raise UnsupportedError(
            f"it needs {shared_bytes} bytes of shared memory, of {facts.shared_bytes}; make it smaller"
        )
    return layout


def _narrow_width(layout: Layout, divisor: int, variant: Variant) -> int:
    possible = variant.has("narrow_tiles") and layout.tile.n % (divisor * layout.narrowest) == 0
    return layout.tile.n // divisor if possible else layout.tile.n


def _splits(problem: Problem, tile: Tile, facts: DeviceFacts) -> int:
    """Enough to give every core a workgroup. No switch changes this, so both sides of a comparison split alike."""
    if facts.cores is None or problem.k < _MIN_K_TO_SPLIT:
        return 1
    tiles = divide_up(problem.m, tile.m) * divide_up(problem.n, tile.n)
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
