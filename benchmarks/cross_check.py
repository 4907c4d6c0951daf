"""Holds the race's times for ggml against those of any other program that can time it."""

import re
import shlex
import subprocess
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

import lab
from lab.spec import GGML

HELP = "another program that times ggml's Vulkan: given TYPES and NS, it prints `TYPE N:REUSED/FRESH ...` in µs"


def time_by_command(command: str, types: Iterable[str], ns: Iterable[int]) -> dict[str, dict[str, float]]:
    """Gives µs by type and n. FRESH is kept: the time when each operation converts its own B, as the lab's do."""
    arguments = [*shlex.split(command), ",".join(types), ",".join(map(str, ns))]
    printed = subprocess.run(arguments, stdout=subprocess.PIPE, text=True, check=True).stdout
    lines = re.findall(r"^(\w+)((?: \d+:[\d.]+/[\d.]+)+)$", printed, re.MULTILINE)
    return {type: {n: float(us) for n, us in re.findall(r"(\d+):[\d.]+/([\d.]+)", cells)} for type, cells in lines}


def cross_check(command: str, file: Path, type: str = "q4_K") -> pd.DataFrame:
    raced = lab.read(file).select(label=GGML, type=type).to_frame()
    alone = raced["n"].astype(str).map(time_by_command(command, [type], raced["n"]).get(type, {}))
    return pd.DataFrame({"type": type, "n": raced["n"], "in the race": raced["time_us"], "alone": alone})
