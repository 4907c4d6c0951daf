"""Races `auto` against ggml's Vulkan and CUDA backends, and replaces the race's files in data/recorded."""

import argparse
import contextlib
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import lab
from benchmarks import cross_check
from benchmarks.recording import recording
from lab.api.session import default_session
from lab.files import DATA
from lab.quants.models import load_model, presets
from lab.quants.types import TYPES as ALL_TYPES
from lab.run.ggml.pool import PeerPool
from lab.run.progress import ProgressBar
from lab.run.sweep import run_sweep
from lab.spec.problem import Problem
from lab.spec.request import Request
from lab.spec.variant import AUTO, GGML, Chooser, Peer, Variant
from lab.store.results import UNTUNED, ResultsLog, as_lines, read_records
from lab.tools.requests import make_variant
from lab.views.tables import format_frame

M, K = 4096, 14336
TYPES = ("f32", "f16", "q4_0", "q8_0", "q4_K", "q5_K", "q6_K", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s")
# Most of these lie at a cliff of ggml's or just past one, which flatters the lab. EVERY_EIGHTH makes no such choice.
GRID = (1, 2, 8, 9, 32, 64, 65, 128, 129, 256, 257, 512, 2048)
EVERY_EIGHTH, EVERY_EIGHTH_TYPES = tuple(range(8, 513, 8)), ("q4_K", "q6_K", "q8_0", "f16")
COMMON_TYPES = ("q4_K", "q4_0", "q8_0", "q6_K", "iq2_xxs", "f16")
CLIFF_TYPES, CLIFFS = ("q4_K", "iq2_xxs"), (8, 64, 128, 256, 512)
COLD_TYPES = ("f32", "f16", "q4_K")
MORE_TYPES, MORE_TYPES_N = tuple(type for type in ALL_TYPES if type not in TYPES), (1, 8, 129, 512)
DECODE_TYPES, DECODE_N = ("q4_K", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s"), 512

_Shape = tuple[str, int, int]  # type, m and k
_Files = Callable[[Sequence[Peer]], dict[str, Request]]

SMALL_SHAPES, SMALL_N = [("q4_K", 512, 3584), ("q4_K", 1024, 4096), ("q4_K", 4096, 4096)], (1, 4, 512)
SHAPE_N = (1, 16, 100, 200, 512)
# These are all the matmuls in the dense models of data/models.
_DENSE_MODELS = [model for model in map(load_model, presets()) if not model.has_experts]
MODEL_SHAPES = list(dict.fromkeys((one.type, one.m, one.k) for model in _DENSE_MODELS for one in model.matmuls))
# The cost model was fitted on none of these.
OTHER_SHAPES = [
    ("q4_K", 5120, 5120),
    ("q6_K", 5120, 17408),
    ("q4_K", 27648, 5120),
    ("q5_K", 2304, 9216),
    ("q4_K", 640, 2560),
    ("q4_0", 4864, 896),
    ("iq3_s", 8192, 8192),
    ("q8_0", 3001, 7168),
]

PEERS = {"vulkan": Peer(GGML), "cuda": Peer(f"{GGML} cuda", backend="cuda"), "cpu": Peer(f"{GGML} cpu", backend="cpu")}


def main() -> None:
    parser = parser_of_a_race(__doc__, requests, ["vulkan", "cuda"])
    parser.add_argument("--cross-check", metavar="COMMAND", help=cross_check.HELP)
    folder = record_race(options := parser.parse_args(), requests)
    if options.cross_check:
        print(format_frame(cross_check.cross_check(options.cross_check, folder / "race.jsonl"), "table"))


def parser_of_a_race(description: str | None, files: _Files, backends: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--into", type=Path, default=DATA / "recorded", help="holds a folder for each device")
    parser.add_argument("--backend", nargs="+", choices=PEERS, default=backends, help="(%(default)s)")
    parser.add_argument("--only", nargs="+", choices=list(files([])), metavar="FILE", help="%(choices)s (all)")
    return parser


def record_race(options: argparse.Namespace, files: _Files) -> Path:
    """Gives the device's folder."""
    wanted = files([PEERS[backend] for backend in options.backend])
    wanted = {name: wanted[name] for name in options.only or wanted}
    with recording(options.into) as folder:
        race(folder, wanted)
        keep_absent_peers(lasting := Path(options.into, folder.name.removeprefix(".")), folder, wanted)
    return lasting


def keep_absent_peers(earlier: Path, folder: Path, wanted: dict[str, Request]) -> None:
    """CUDA takes long to build, and its times do not change with the lab's. Its records keep their own run and date."""
    for name, request in wanted.items():
        if (file := earlier / f"{name}.jsonl").exists():
            skipped = PEERS.keys() - {peer.backend for peer in request.peers}
            absent = (one for one in read_records(file) if one.peer and one.peer.backend in skipped)
            with (folder / file.name).open("ab") as out:
                out.write(as_lines([one for one in absent if one.problem in request.problems]))


def requests(peers: Sequence[Peer]) -> dict[str, Request]:
    """Gives each under the name of the file that it goes into."""
    tuned, untuned = Variant(AUTO, chooser=Chooser.TUNING), Variant(AUTO, chooser=Chooser.COST_MODEL)
    beyond_cliffs = [n + 1 for n in CLIFFS]

    def grid(types: Iterable[str]) -> tuple[Problem, ...]:
        sizes = {type: sorted({*GRID, *CLIFFS, *beyond_cliffs}) if type in CLIFF_TYPES else GRID for type in types}
        return tuple(Problem(type, M, n, K) for type in sizes for n in sizes[type])

    return {
        "race": Request(grid(TYPES), (*peers, tuned, replace(untuned, label=UNTUNED))),
        "race-small": Request(_problems(SMALL_SHAPES, SMALL_N), (*peers, untuned)),
        "race-every-eighth": Request(_problems(_large(EVERY_EIGHTH_TYPES), EVERY_EIGHTH), (*peers, untuned)),
        "race-cold": Request(_problems(_large(COLD_TYPES), [1]), (*peers, tuned), ("cold",)),
        "race-models": Request(_problems(MODEL_SHAPES, SHAPE_N), (*peers, untuned)),
        "race-other-shapes": Request(_problems(OTHER_SHAPES, SHAPE_N), (*peers, untuned)),
        "race-more-types": Request(_problems(_large(MORE_TYPES), MORE_TYPES_N), (*peers, tuned)),
        "race-by-device-clock": Request(grid(COMMON_TYPES), (tuned,)),
        "race-f16-sums": Request(
            _problems(_large(DECODE_TYPES), [DECODE_N]), (*peers[:1], make_variant(AUTO, "after", "f16", None))
        ),
    }


def race(folder: Path, wanted: dict[str, Request]) -> None:
    session = default_session()
    with contextlib.closing(ProgressBar()) as progress, PeerPool(session) as pool, session.turn(progress):
        parts = {name: _without_what_peers_lack(request, pool) for name, request in wanted.items()}
        for peer in dict.fromkeys(peer for request in wanted.values() for peer in request.peers):
            raced = [p for split in parts.values() for part in split if peer in part.peers for p in part.problems]
            pool.prepare([peer], raced, progress)  # all at once, which saves most of a minute for each type
        print(lab.ceilings(), file=sys.stderr)
        for name, split in parts.items():
            print(f"Measuring {name}", file=sys.stderr)
            log = ResultsLog(folder / f"{name}.jsonl", resume=False, overwrite=False)
            for part in split:
                run_sweep(session, part, progress, log, pool)


def _without_what_peers_lack(request: Request, pool: PeerPool) -> list[Request]:
    """A peer stays out of the race for a type that it cannot run."""
    types = dict.fromkeys(problem.type for problem in request.problems)
    sides = {type: (*(peer for peer in request.peers if _runs(peer, type, pool)), *request.variants) for type in types}
    return [
        replace(request, problems=tuple(p for p in request.problems if sides[p.type] == racing), sides=racing)
        for racing in dict.fromkeys(sides.values())
    ]


def _runs(peer: Peer, type: str, pool: PeerPool) -> bool:
    try:
        pool.contender(peer).process(type).load_nothing(Problem(type, 32, 1, 256))
    except lab.UnsupportedError as refusal:
        print(f"{type}: {refusal}", file=sys.stderr)
        return False
    return True


def _large(types: Iterable[str]) -> list[_Shape]:
    return [(type, M, K) for type in types]


def _problems(shapes: Iterable[_Shape], sizes: Sequence[int]) -> tuple[Problem, ...]:
    return tuple(Problem(type, m, n, k) for type, m, k in shapes for n in sizes)


if __name__ == "__main__":
    main()
