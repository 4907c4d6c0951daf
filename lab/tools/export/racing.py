"""Finds where a build of ggml is quicker than the lab, so that a bundle can leave those matmuls to it."""

from collections.abc import Sequence
from dataclasses import replace

from lab.analysis.grouping import grouped
from lab.run.progress import Progress
from lab.run.session import Session
from lab.run.sweep import run_sweep
from lab.spec import Peer, Problem, Request, Variant
from lab.spec.estimates import SLOWER
from lab.tools.checkouts.settling import matchings_of
from lab.tools.prompts import cache_for

# Each stands for the n from itself to the next. ggml changes its kind of kernel after 8.
_RACED = (1, 2, 4, 9, 32, 128, 512)


def without_the_slower(
    session: Session, problems: Sequence[Problem], variant: Variant, peer: Peer, progress: Progress
) -> list[Problem]:
    by_raced = grouped(problems, lambda one: replace(one, n=max(n for n in _RACED if n <= one.n)))
    request = Request(tuple(by_raced), (peer, variant), (cache_for(problems),))
    (matching,) = matchings_of(request, run_sweep(session, request, progress))
    slower = {case.before[0].problem for case in matching.cases if case.verdict == SLOWER}
    return [problem for raced, alike in by_raced.items() if raced not in slower for problem in alike]
