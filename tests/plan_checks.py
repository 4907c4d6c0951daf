"""What must hold of any plan, worked out from its constants and arguments by the shaders' own arithmetic."""

import math

import numpy as np

from lab.gpu.work import PUSH_CONSTANT_BYTES


def require_sound(plan, card):
    for step in plan.passes:
        threads = dict(step.kernel.constants)["THREADS"]
        assert 0 < threads <= card.max_threads and 0 < min(step.groups) <= max(step.groups) <= card.max_groups
        assert 8 * len(step.buffers) + 4 * len(step.arguments) <= PUSH_CONSTANT_BYTES
        assert all(0 <= value < 2**32 for _, value in (*step.arguments, *step.kernel.constants))
        if size := step.kernel.subgroup_size:
            assert size == card.subgroup_size and "subgroupSizeControl" in card.features
            assert threads % size == 0 and threads // size <= (card.max_subgroups or threads)
        assert step.groups[1] == 1 or "QUICK_START" not in dict(step.kernel.shader.defines)
        assert step is plan.matmul or threads * math.prod(step.groups) >= _threads_needed(step, plan.problem)
    assert all(size <= card.max_buffer_bytes for _, size in plan.scratch)
    shader = plan.matmul.kernel.shader
    c = dict(shader.defines + plan.matmul.kernel.constants + plan.matmul.arguments)
    shared_bytes, *cuts = _SHADERS[shader.file](c, np.arange(math.prod(plan.matmul.groups)))
    assert shared_bytes + 4 * c["CODEBOOK_WORDS"] <= card.shared_bytes - card.reserved_shared_bytes * (
        plan.path == "coopmat2"
    )
    if shader.file == "fragment_swept.comp":
        return _require_sweep_sound(c, plan)
    if "STREAMED" in c:
        return _require_streams_sound(c, plan)
    if "TEAMED" in c:
        return _require_teams_sound(c, plan)
    splits = _require_covered_once(cuts, (c["m"], c["n"], c["k"]))
    assert splits == next((dict(step.arguments)["splits"] for step in plan.passes if step.name == "reduce"), 1)
    assert splits == 1 or 4 * splits * c["part_stride"] <= dict(plan.scratch)["parts"]


def _tile_of(c):
    return c["THREADS"] // c["SUBGROUP_SIZE"] * c["TILES_M"] * c["TM"], c["TILES_N"] * c["TN"] + c.get("TAIL_N", 0)


def _require_streams_sound(c, plan):
    """Every span has a workgroup, and every part that fragment_streams.glsl writes has a place of its own."""
    tile_m, tile_n = _tile_of(c)
    tiles, spans, share = (
        math.ceil(c["m"] / tile_m) * math.ceil(c["n"] / tile_n),
        math.ceil(c["k"] / 256),
        c["k_per_split"] // 256,
    )
    assert math.prod(plan.matmul.groups) * share >= tiles * spans and 4 * tiles <= dict(plan.scratch)["counters"]
    assert "QUICK_START" not in c or tiles * spans < 2**20
    sharers = [(tile, range(tile * spans // share, ((tile + 1) * spans - 1) // share + 1)) for tile in range(tiles)]
    parts = [2 * one + (one * share < tile * spans) for tile, among in sharers if len(among) > 1 for one in among]
    assert len(set(parts)) == len(parts)
    assert 4 * (max(parts, default=0) + 1) * tile_m * tile_n <= dict(plan.scratch)["parts"]


def _require_teams_sound(c, plan):
    """Every member has some of K, and the scratch holds all that fragment_teams.glsl and fragment_parts.glsl write."""
    (tile_m, tile_n), members, scratch = _tile_of(c), c["MEMBERS"], dict(plan.scratch)
    tile, member = np.divmod(np.arange(math.prod(plan.matmul.groups)), members)
    columns = math.ceil(c["n"] / tile_n)
    cuts = (tile // columns * tile_m, tile_m), (tile % columns * tile_n, tile_n)
    splits = _require_covered_once((*cuts, (member * c["k_per_split"], c["k_per_split"])), (c["m"], c["n"], c["k"]))
    assert splits == members <= 16 and plan.passes[-1] is plan.matmul
    in_matrix, in_tail = (c["TM"] * width // c["SUBGROUP_SIZE"] for width in (c["TN"], c.get("TAIL_N", c["TN"])))
    assert {in_matrix, in_tail} <= {4, 8}
    octets = math.ceil(c["TILES_M"] * c["TILES_N"] * in_matrix / 8)
    octets += math.ceil(c["TILES_M"] * in_tail / 8) if "TAILED" in c else 0
    tiles = columns * math.ceil(c["m"] / tile_m)
    assert 24 * octets * c["THREADS"] * members * tiles <= scratch["parts"] and 128 * tiles <= scratch["counters"]


def _require_sweep_sound(c, plan):
    """The rounds take every row once, the members all of K, and each meeting has a word for every output."""
    members, rows, columns = c.get("MEMBERS", 1), c["TM"] // c["FOLDS"], math.ceil(c["n"] / c["COLUMNS"])
    tile, member = np.divmod(np.arange(math.prod(plan.matmul.groups)), members)
    first_row, column = tile // columns * rows, tile % columns
    starts = first_row < c["rows_apart"]
    assert c["HOLDS_ALL_TOKENS"] == (columns == 1) and ("QUICK_START" not in c or starts.all())
    rounds, depth = math.ceil(c["m"] / c["rows_apart"]), 256 * c["FOLDS"] * c["THREADS"] // c["SUBGROUP_SIZE"]
    every_row = (first_row[starts] + c["rows_apart"] * np.arange(rounds)[:, None]).ravel()
    along_n, along_k = (np.tile(one[starts], rounds) for one in (column * c["COLUMNS"], member * depth))
    _require_covered_once(((every_row, rows), (along_n, c["COLUMNS"]), (along_k, depth)), (c["m"], c["n"], c["k"]))
    assert rounds <= c.get("ROUNDS", 64) and first_row[starts].max() < c["m"] and plan.passes == (plan.matmul,)
    assert 4 * (members - 1) * c["part_stride"] <= dict(plan.scratch).get("counters", 0)


def _threads_needed(step, problem):
    given = dict(step.arguments)
    if step.name == "quantise":
        return problem.n * math.ceil(problem.k / 256) * 64 // dict(step.kernel.shader.defines)["RUN_STEPS"]
    if step.name == "reduce":
        return problem.m * problem.n / 4
    if step.kernel.shader.file == "decode.comp":
        return problem.m * math.ceil(problem.k / 256) * 4
    padded_to = 256 if step.kernel.shader.file == "reorder.comp" else 8
    return (problem.m if step.name == "convert A" else problem.n) * math.ceil(given["k"] / padded_to) * padded_to // 8


def _require_covered_once(cuts, sizes):
    """`cuts` has each workgroup's start along m, n and k, and their common length. Returns the parts of K."""
    starts = np.stack([np.broadcast_to(start, cuts[0][0].shape) for start, _ in cuts], axis=1)
    working = starts[(starts < sizes).all(axis=1)]
    wanted = [range(0, size, length) for size, (_, length) in zip(sizes, cuts, strict=True)]
    assert [np.unique(column).tolist() for column in working.T] == [list(along) for along in wanted]
    assert len(np.unique(working, axis=0)) == len(working) == math.prod(map(len, wanted))
    return len(wanted[2])


def _tiles(c, index):
    rows, columns = math.ceil(c["m"] / c["BM"]), math.ceil(c["n"] / c["BN"])
    assert c["k_per_split"] % 256 == 256 % c["BK"] == 0
    k_begin = index // (rows * columns) * c["k_per_split"]
    return (index % rows * c["BM"], c["BM"]), (index // rows % columns * c["BN"], c["BN"]), (k_begin, c["k_per_split"])


def _require_shared_out(c, along_m, along_n):
    """Within a tile of any width, each thread or subgroup gets whole units."""
    assert c["BM"] % along_m == 0 and all(c[width] % along_n == 0 for width in ("BN", "HALF_BN", "QUARTER_BN"))


def _scalar(c, index):
    _require_shared_out(c, c["THREADS_M"], c["THREADS"] / c["THREADS_M"])
    return (c["BM"] + c["BN"]) * (c["BK"] // 4 + 1) * c["SUM_BITS"] // 2, *_tiles(c, index)


def _coopmat(c, index):
    subgroups = c["THREADS"] / c["SUBGROUP_SIZE"]
    _require_shared_out(c, c["SUBGROUPS_M"] * c["TM"], subgroups / c["SUBGROUPS_M"] * c["TN"])
    assert c["BK"] % c["TK"] == 0
    return 16 * (c["BM"] + c["BN"]) * (c["BK"] // 8 + 1) + 4 * subgroups * c["TM"] * c["TN"], *_tiles(c, index)


def _fragment(c, index):
    tile_m, tile_n = _tile_of(c)
    columns = math.ceil(c["n"] / tile_n)
    split, tile = np.divmod(index, columns * math.ceil(c["m"] / tile_m))
    assert c["THREADS"] % (c["BK"] // 8) == 0 and c["b_rows"] >= columns * tile_n
    assert c["B_AHEAD"] < c["TILES_N"] + ("TAILED" in c)
    assert "QUAD_TURN" not in c or (c["WHOLE_SPANS"] and 4 * (tile_n * c["BK"] // 16 % c["THREADS"]) == c["THREADS"])
    shared_bytes = 2 * 16 * tile_n * (c["BK"] // 8 + 1) + 4 * c["TM"] * c["TN"] + 4 * ("TEAMED" in c)
    along_k = (split * c["k_per_split"], c["k_per_split"])
    return shared_bytes, (tile // columns * tile_m, tile_m), (tile % columns * tile_n, tile_n), along_k


def _fragment_resident(c, index):
    assert c["k_per_split"] <= c["BK"] and c["THREADS"] % 16 == 0 and c["COLUMNS"] in (c["TN"], *range(c["n"], c["TN"]))
    return (16 * 33 * ((c["BK"] // 256 - 1) * c["COLUMNS"] + c["TN"]) + 4 * c["TM"] * c["TN"] + 4,)


def _fragment_sliced(c, index):
    rows, columns, pitch = c["TILES_M"] * c["TM"], math.ceil(c["n"] / c["COLUMNS"]), 32 // c["FOLDS"] + 1
    slice_words = ((c["FOLDS"] - 1) * c["COLUMNS"] + c["TN"]) * pitch
    assert 16 % c["FOLDS"] == 0 and c["COLUMNS"] <= c["TN"] and rows // 4 * c["TN"] <= slice_words
    along_n = (index % columns * c["COLUMNS"], c["COLUMNS"])
    return 16 * slice_words * c["THREADS"] // c["SUBGROUP_SIZE"], (index // columns * rows, rows), along_n, (0, c["k"])


def _fragment_swept(c, index):
    assert c["TM"] % c["FOLDS"] == 0 and c["COLUMNS"] * c["FOLDS"] <= c["TILES_N"] * c["TN"] and c["TILES_N"] <= 2
    slice_words = max(c["TN"] * 17, c["TN"] * c["TM"])
    parts = c.get("ROUNDS", 0) * c["TM"] // c["FOLDS"] * c["COLUMNS"]
    return (16 * slice_words * c["THREADS"] // c["SUBGROUP_SIZE"] + 4 * parts,)


def _matvec(c, index):
    shared_bytes = 4 * c["MAX_SUBGROUPS"] * c["ROWS"] * c["COLUMNS"]
    return shared_bytes, (index * c["ROWS"], c["ROWS"]), (0, c["COLUMNS"]), (0, c["k"])


def _matvec_spans(c, index):
    rows = c["ROWS"] * c["SLICE"] // 4
    assert c["THREADS"] % c["SLICE"] == 64 % c["SLICE"] == c["SLICE"] % 4 == 0
    shared_bytes = c["COLUMNS"] * (16 * 72 * c["THREADS"] // c["SLICE"] + 4 * c["ROWS"] * c["THREADS"])
    return shared_bytes, (index * rows, rows), (0, c["COLUMNS"]), (0, c["k"])


def _integer_tiles(c, index, rows, column_bytes, round):
    slices, columns = c["THREADS"] // c["SLICE"], math.ceil(c["n"] / c["COLUMNS"])
    assert c["THREADS"] % c["SLICE"] == c["SLICE"] % max(c["SUBGROUP_SIZE"], 4) == 0 and c["COLUMNS"] <= 16
    shared_bytes = slices * (c["COLUMNS"] * (column_bytes + 512 // c["RUN_STEPS"]) + 16 * round * rows)
    return shared_bytes, (index // columns * rows, rows), (index % columns * c["COLUMNS"], c["COLUMNS"]), (0, c["k"])


def _intdot(c, index):
    return _integer_tiles(c, index, c["ROWS"] * c["SLICE"] // 4, 256, min(c["COLUMNS"], 4))


def _fragment_int8(c, index):
    assert (
        c["ROWS"] % (c["TM"] // c["LANES_DOWN"]) == c["COLUMNS"] % (c["TN"] // 4) == 16 * c["RUN_STEPS"] % c["TK"] == 0
    )
    return _integer_tiles(
        c, index, c["ROWS"] * c["SLICE"] // c["SUBGROUP_SIZE"] * c["LANES_DOWN"], 4 * 272, c["TN"] // 4
    )


_SHADERS = {
    "intdot.comp": _intdot,
    "fragment_int8.comp": _fragment_int8,
    "scalar.comp": _scalar,
    "coopmat.comp": _coopmat,
    "coopmat2.comp": lambda c, index: (0, *_tiles(c, index)),
    "fragment.comp": _fragment,
    "fragment_resident.comp": _fragment_resident,
    "fragment_sliced.comp": _fragment_sliced,
    "fragment_swept.comp": _fragment_swept,
    "matvec.comp": _matvec,
    "matvec_spans.comp": _matvec_spans,
}
