"""An account of work on a tree, as a notebook or a report shows it."""

from collections.abc import Iterable

from lab.analysis.compare import Matching
from lab.tools.checkouts.whole_model import ModelRace
from lab.views.checkouts import Account
from lab.views.exhibits.exhibit import Block, Exhibit, prose, table
from lab.views.plots.dots import draw_speedups
from lab.views.plots.logs import draw_logs, has_a_sweep


def account_exhibit(account: Account, matchings: Iterable[Matching | None] = ()) -> Exhibit:
    blocks: list[Block] = [prose(part) if isinstance(part, str) else table(part) for part in account.parts]
    timed = [one for one in matchings if one and any(case.speedup for case in one.cases)]
    return Exhibit([*blocks, *(draw_speedups([one]) for one in timed)], account.records)


def bench_exhibit(account: Account, race: ModelRace) -> Exhibit:
    """With enough lengths of prompt, their curves come first."""
    prompts = [record for side in race.program.sides for record in side if record.problem.test.startswith("pp")]
    if not (prompts and has_a_sweep(prompts)):
        return account_exhibit(account, [race.program, race.kernels])
    return Exhibit([draw_logs(prompts, "tflops", "n")]) + account_exhibit(account, [race.kernels])
