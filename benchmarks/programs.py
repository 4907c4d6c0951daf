"""Records llama-bench of a stock llama.cpp and of one with the lab's kernels, and holds that against the targets."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

import pandas as pd

import lab
from benchmarks.program_tables import AT_CLIFFS, CUDA, DENSE, GENERATED, PROMPTS, WITH_EXPERTS
from benchmarks.recording import recording
from benchmarks.targets import Target, print_targets
from lab.files import DATA
from lab.spec.variant import AUTO, GGML, KERNELS, STOCK

_MATMULS = "matmuls"  # of the dense model, alone, from which its speed-up is predicted
_PARTS = DENSE, WITH_EXPERTS, _MATMULS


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
        over_cuda = {n: rate[f"pp{n}"] / CUDA[n] for n in PROMPTS}
        yield Target("pp512, over stock", speedup["pp512"], 1.65)
        yield Target("prompts at the cliffs, over stock", geometric_mean(speedup[f"pp{n}"] for n in AT_CLIFFS), 2.05)
        yield Target("generation, over stock", speedup[f"tg{GENERATED}"], 1.05)
        yield Target(
            "prompts from 32 up, over CUDA", geometric_mean(one for n, one in over_cuda.items() if n >= 32), 1.6
        )
        yield Target("the worst prompt, over CUDA", min(over_cuda.values()), 0.9)


if __name__ == "__main__":
    main()
