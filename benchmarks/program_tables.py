"""The tables of tokens a second, in docs/bundles.md and the README, made from a recording. Needs no GPU."""

from pathlib import Path

import pandas as pd

import lab
from benchmarks import experts
from lab.analysis.prompts import whole_speedup
from lab.quants.models import load_model
from lab.spec.variant import AUTO, GGML, KERNELS, STOCK

DENSE, WITH_EXPERTS = "llama-3-8b", experts.MODEL
PROMPTS, GENERATED = (2, 4, 8, 9, 32, 64, 65, 128, 129, 256, 257, 512), 128
AT_CLIFFS = (9, 32, 65, 128, 129, 257, 512)
# ggml's CUDA of llama.cpp 1.0.0 on an H100, in tokens a second on the dense model. It was timed in a run of its own.
CUDA = dict(zip(PROMPTS, (494, 1088, 2053, 2080, 3502, 5231, 4752, 6531, 5935, 8058, 7728, 10324), strict=True))
_CUDA_GENERATING = 258
_GENERATION = f"tg{GENERATED}"
_HEADLINES = ("pp9", "pp128", "pp129", "pp257", "pp512", _GENERATION)


def program_tables(folder: Path) -> dict[str, pd.DataFrame]:
    dense, with_experts = (_tests(folder, model) for model in (DENSE, WITH_EXPERTS))
    headline = [
        {"model": load_model(model).name} | {test: f"{tests['speedup'][test]:.2f}×" for test in _HEADLINES}
        for model, tests in ((DENSE, dense), (WITH_EXPERTS, with_experts))
    ]
    cuda = [f"{rate:,}" for rate in (*CUDA.values(), _CUDA_GENERATING)]
    return {
        "program-headline": pd.DataFrame(headline),
        "program-dense": _beside_its_prediction(folder, DENSE, dense).assign(**{"CUDA t/s": cuda}),
        "program-experts": _beside_its_prediction(folder, WITH_EXPERTS, with_experts),
    }


def _tests(folder: Path, model: str) -> pd.DataFrame:
    results = lab.read(folder / f"program-{model}.jsonl")
    frame = lab.compare(results.select(label=STOCK), results.select(label=KERNELS)).to_frame()
    return frame.set_index("test").loc[[*(f"pp{n}" for n in PROMPTS), _GENERATION]]


def _beside_its_prediction(folder: Path, model: str, tests: pd.DataFrame) -> pd.DataFrame:
    lengths = (1, *AT_CLIFFS) if model == DENSE else experts.PROMPTS
    matmuls = lab.model(model, n=lengths, results=lab.read(folder / f"{model}.jsonl")).to_frame()
    us, rows = 1000 * matmuls.pivot_table(index="n", columns="label", values="time_ms"), []
    for test, one in tests.iterrows():
        row = {"test": test, "stock t/s": f"{one.before_tokens_per_s:,.0f}"}
        row |= {"bundle t/s": f"{one.after_tokens_per_s:,.0f}", "speed-up": f"{one.speedup:.2f}×"}
        if (n := 1 if test == _GENERATION else one.n) in us.index:
            predicted = whole_speedup(1e6 * n / one.before_tokens_per_s, us[GGML][n], us[AUTO][n])
            row |= {"matmuls": f"{us[GGML][n] / us[AUTO][n]:.2f}×", "predicted": f"{predicted:.2f}×"}
        rows.append(row)
    return pd.DataFrame(rows).fillna("")
