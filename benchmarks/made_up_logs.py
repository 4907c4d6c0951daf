"""Logs in each format that the lab reads, with figures of the caller's choosing."""

import json
from collections.abc import Callable, Sequence

# n, and a figure for it: µs in a kernel log, and tokens/s in llama-bench's.
Rows = Sequence[tuple[int, float]]
M, K = 4096, 14336
_BENCH = {
    **{"build_commit": "abc1234", "build_number": 1, "cpu_info": "a CPU", "gpu_info": "a GPU", "backends": "Vulkan"},
    **{"model_filename": "/home/someone/a.gguf", "model_type": "llama 8B Q4_0", "model_size": 4661211136},
    **{"model_n_params": 8030261248, "n_batch": 2048, "n_ubatch": 512, "n_threads": 8, "cpu_mask": "0x0", "poll": 50},
    **{"type_k": "f16", "type_v": "f16", "n_gpu_layers": 99, "split_mode": "layer", "main_gpu": 0, "flash_attn": 0},
    **{"tensor_split": "0.00", "use_mmap": 1, "embeddings": 0},
}


def parameters(n: int) -> str:
    return f"type_a=q4_K,type_b=f32,m={M},n={n},k={K},bs=[1,1],nr=[1,1],per=[0,1,2,3],k_v=0,o=1"


def console(rows: Rows) -> str:
    return "".join(
        f"  MUL_MAT({parameters(n)}):    2170 runs - {us:8.2f} us/run - {2 * M * n * K / 1e9:6.2f} GFLOP/run - "
        f"{2 * M * n * K / us / 1e6:6.2f} TFLOPS\n"
        for n, us in rows
    )


def operations_sql(rows: Rows) -> str:
    columns = "build_commit, backend_name, op_name, op_params, test_mode, supported, time_us, flops"
    return "".join(
        f"INSERT INTO test_backend_ops ({columns}) VALUES ('abc1234', 'Vulkan0', 'MUL_MAT', '{parameters(n)}', "
        f"'perf', '1', '{us:f}', '{2e6 * M * n * K / us:f}');\n"
        for n, us in rows
    )


def logger(rows: Rows) -> str:
    lines = (f"MUL_MAT q4_K m={M} n={n} k={K}: 2 x {us:.2f} us = {2 * us:g} us (1 GFLOPS/s)\n" for n, us in rows)
    return "----------------\nVulkan Timings:\n" + "".join(lines)


def markdown(rows: Rows, deviation: float = 0.01) -> str:
    header = "| model | size | params | backend | ngl | test | t/s |\n| --- | --: | --: | --- | --: | --: | --: |\n"
    return header + "".join(
        f"| llama 8B Q4_0 | 4.34 GiB | 8.03 B | Vulkan | 99 | pp{n} | {rate:.2f} ± {rate * deviation:.2f} |\n"
        for n, rate in rows
    )


def record(n: int, rate: float) -> dict[str, object]:
    ns = round(n * 1e9 / rate)
    figures = {"avg_ns": ns, "stddev_ns": ns // 100, "avg_ts": round(rate, 6), "stddev_ts": round(rate / 100, 6)}
    return _BENCH | {"n_prompt": n, "n_gen": 0, "n_depth": 0, "test_time": "2026-01-02T03:04:05Z"} | figures


def json_lines(rows: Rows) -> str:
    return "".join(json.dumps(record(*row)) + "\n" for row in rows)


def json_array(rows: Rows) -> str:
    return json.dumps([record(*row) for row in rows], indent=2) + "\n"


def csv(rows: Rows) -> str:
    lines = (",".join(f'"{value}"' for value in record(*row).values()) + "\n" for row in rows)
    return ",".join(record(1, 1)) + "\n" + "".join(lines)


def sql(rows: Rows) -> str:
    start = f"INSERT INTO llama_bench ({', '.join(record(1, 1))}) VALUES ("
    return "".join(start + ", ".join(f"'{value}'" for value in record(*row).values()) + ");\n" for row in rows)


def compared(rows: Rows) -> str:
    header = "| Model | Test | t/s master | t/s my/branch | Speedup |\n|:--|:--|--:|--:|--:|\n"
    return header + "".join(f"| llama 8B Q4_0 | pp{n} | {rate:.2f} | {2 * rate:.2f} | 2.00 |\n" for n, rate in rows)


def spreadsheet(rows: Rows) -> str:
    return "\tbefore\tafter\tspeedup\n" + "".join(f"pp{n}\t{rate:.2f}\t{2 * rate:.2f}\t100%\n" for n, rate in rows)


OF_KERNELS: list[Callable[[Rows], str]] = [console, operations_sql, logger]
OF_MODELS: list[Callable[[Rows], str]] = [markdown, json_lines, json_array, csv, sql]
OF_TWO_SIDES: list[Callable[[Rows], str]] = [compared, spreadsheet]
EVERY_FORMAT = OF_KERNELS + OF_MODELS + OF_TWO_SIDES
