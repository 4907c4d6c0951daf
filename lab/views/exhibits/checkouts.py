"""An account of work on a tree, as a notebook or a report shows it."""

from collections.abc import Iterable

from lab.analysis.compare import Matching
from lab.views.checkouts import Account
from lab.views.exhibits.exhibit import Block, Exhibit, prose, table
from lab.views.plots.dots import draw_speedups


def account_exhibit(account: Account, matchings: Iterable[Matching | None] = ()) -> Exhibit:
    blocks: list[Block] = [prose(part) if isinstance(part, str) else table(part) for part in account.parts]
    timed = [one for one in matchings if one and any(case.speedup for case in one.cases)]
    return Exhibit([*blocks, *(draw_speedups([one]) for one in timed)], account.records)
