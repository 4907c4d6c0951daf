"""Changes one token of a shader at random, and asks whether the workbench calls right what `check` finds wrong.

It fails if so. On lavapipe with two cores, the hundred take about an hour.
"""

import argparse
import contextlib
import random
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import lab
from lab.api.session import default_session
from lab.errors import CompileError
from lab.gpu.compiler import compile_shader
from lab.gpu.sources import without_comments
from lab.kernels.planner import available_paths, with_edit
from lab.quants.types import TYPES
from lab.run.progress import Progress
from lab.run.session import Session
from lab.run.worker import WorkerFailure
from lab.tools.check.random_cases import USUAL_COUNT, random_cases
from lab.tools.check.running import Case, edge_cases, run_cases
from lab.tools.workbench.candidates import original_source
from lab.tools.workbench.editable import editable_files

_SWAPS = {"+": "-", "-": "+", "*": "/", "/": "*", "%": "/", "<<": ">>", ">>": "<<", "&": "|", "|": "&", "^": "|"}
_SWAPS |= {"<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "==", "&&": "||", "||": "&&", "+=": "-="}
_SWAPS |= {"true": "false", "false": "true", "min": "max", "max": "min", "m": "n", "n": "m"}
_TOKEN = re.compile(r"0x[\dA-F]+|\w+|[-+*/%<>&|^=!]+")
_NOT_CODE = re.compile(r"\s*(?:#\s*(?:version|extension|include)|layout\()")


class Mutation(NamedTuple):
    file: str
    source: str
    description: str


def draw_mutations(files: Sequence[str], seed: int) -> Iterator[Mutation]:
    chance = random.Random(seed)
    while True:
        lines = without_comments(original_source(file := chance.choice(files))).split("\n")
        places = [
            (index, token)
            for index, line in enumerate(lines)
            for token in _TOKEN.finditer(line)
            if (token[0] in _SWAPS or re.fullmatch(r"\d+|0x\w+", token[0])) and not _NOT_CODE.match(line)
        ]
        if places:
            index, token = chance.choice(places)
            new = _SWAPS.get(token[0]) or str(abs(int(token[0], 0) + chance.choice((-1, 1))))
            lines[index] = token.string[: token.start()] + new + token.string[token.end() :]
            yield Mutation(file, "\n".join(lines), f"{file}:{index + 1}:{token.start() + 1} {token[0]} to {new}")


def fault_by_the_check(session: Session, mutation: Mutation) -> str | None:
    """Runs what `matmul-lab check --full` does, less the kernels that compile to what they did."""
    for type in TYPES:
        for path in available_paths(facts := session.facts):
            cases = edge_cases([type], [path], facts) + random_cases([type], [path], facts, USUAL_COUNT)
            edited = [Case(variant, with_edit(plan, ((mutation.file, mutation.source),))) for variant, plan in cases]
            shaders = [
                {
                    (old.shader, new.shader)
                    for old, new in zip(a.plan.kernels, b.plan.kernels, strict=True)
                    if old != new
                }
                for a, b in zip(cases, edited, strict=True)
            ]
            differing = {(old, new) for old, new in set().union(*shaders) if compile_shader(old) != compile_shader(new)}
            changed = [case for case, own in zip(edited, shaders, strict=True) if own & differing]
            for outcome in run_cases(session, changed, Progress()):
                if outcome.judgement.error:
                    return f"{outcome.plan.problem} on {path}: {outcome.judgement.error}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100, help="of mutations that compile")
    parser.add_argument("--seed", type=int, default=0)
    options, session, statuses, missed = parser.parse_args(), default_session(), Counter[str](), 0
    for mutation in draw_mutations(editable_files(session.facts), options.seed):
        status, fault = lab.Workbench(mutation.file, m=64, k=512).run(mutation.source).status, None
        if status == "right":
            with contextlib.closing(session.worker(Progress())) as worker:
                try:
                    fault = worker.call(fault_by_the_check, mutation)
                except (WorkerFailure, CompileError) as failure:
                    fault = str(failure)
        print(f"{mutation.description}: {status}" + (f", but the check says {fault}" if fault else ""), flush=True)
        statuses[status] += 1
        missed += bool(fault)
        if statuses.total() - statuses["does not compile"] == options.count:
            break
    print(f"{', '.join(f'{count} {status}' for status, count in statuses.items())}; {missed} called right in error")
    return int(missed > 0)


if __name__ == "__main__":
    from benchmarks import mutations as imported  # a worker can be sent no function of __main__

    sys.exit(imported.main())
