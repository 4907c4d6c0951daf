"""Records llama-bench of a stock llama.cpp and of one with the lab's kernels, and holds that against the targets."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

import pandas as pd

import lab
from benchmarks.recording import recording
from benchmarks.targets import Target, print_targets
from lab.files import DATA
from lab.spec.variant import AUTO, GGML, KERNELS, STOCK

DENSE, WITH_EXPERTS = "llama-3-8b", "qwen3-30b-a3b"
_MATMULS = "matmuls"  # of the dense model, alone, from which its speed-up is predicted
_PARTS = DENSE, WITH_EXPERTS, _MATMULS
PROMPTS, GENERATED = (2, 4, 8, 9, 32, 64, 65, 128, 129, 256, 257, 512), 128
AT_CLIFFS = (9, 32, 65, 128, 129, 257, 512)
# ggml's CUDA of llama.cpp 1.0.0 on an H100, in tokens a second on the dense model. It was timed in a run of its own.
_CUDA = dict(zip(PROMPTS, (494, 1088, 2053, 2080, 3502, 5231, 4752, 6531, 5935, 8058, 7728, 10324), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", help="a checkout of llama.cpp")
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--budget", type=float, default=120, help="seconds, for each model's turns")
    parser.add_argument("--bundles", type=Path, help="a folder with a bundle for each model, by its name, to use again")
    parser.add_argument("--into", type=Path, default=DATA / "recorded")
    arguments = parser.parse_args()
    tree = lab.Checkout(arguments.tree)
    for part in arguments.only:
        with recording(arguments.into) as folder, tempfile.TemporaryDirectory() as own:
            if part == _MATMULS:
                matmuls = lab.model(DENSE, n=(1, *AT_CLIFFS), variant=None, path=[GGML, AUTO], ggml=tree)
                matmuls.results.save(folder / f"{DENSE}.jsonl")
                continue
            bundle = arguments.bundles / part if arguments.bundles else lab.export(part, own, max_n=max(PROMPTS))
            sides = {STOCK: tree, KERNELS: tree.with_kernels(bundle)}
            bench = lab.bench(part, ggml=sides, n=PROMPTS, generate=GENERATED, budget=arguments.budget, matmuls=False)
            bench.results.save(folder / f"program-{part}.jsonl")
            print(bench.to_markdown())
            print_targets(list(targets_of(part, bench.to_frame())))


def targets_of(model: str, tests: pd.DataFrame) -> Iterator[Target]:
    speedup, rate = (dict(zip(tests["test"], tests[name], strict=True)) for name in ("speedup", "after_tokens_per_s"))
    if model == WITH_EXPERTS:
        yield Target("pp512 with experts, over stock", speedup["pp512"], 1.5)
    if model == DENSE:
        over_cuda = {n: rate[f"pp{n}"] / _CUDA[n] for n in PROMPTS}
        yield Target("pp512, over stock", speedup["pp512"], 1.65)
        yield Target("prompts at the cliffs, over stock", geometric_mean(speedup[f"pp{n}"] for n in AT_CLIFFS), 2.05)
        yield Target("generation, over stock", speedup[f"tg{GENERATED}"], 1.05)
        yield Target(
            "prompts from 32 up, over CUDA", geometric_mean(one for n, one in over_cuda.items() if n >= 32), 1.6
        )
        yield Target("the worst prompt, over CUDA", min(over_cuda.values()), 0.9)


if __name__ == "__main__":
    main()
