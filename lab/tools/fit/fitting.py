"""Fits the cost model to a device, and stores the fit if it chooses better on shapes that it has not seen."""

import math
import time
from collections.abc import Sequence
from typing import Any

import pandas as pd

from lab.analysis.grouping import grouped
from lab.errors import seconds
from lab.run.progress import Progress
from lab.run.session import Session
from lab.spec import DeviceFacts
from lab.spec.record import now
from lab.store.fits import Fit, fit_file, save_fit
from lab.store.tuning import prepare_file
from lab.tools.defaults import default_prompts
from lab.tools.fit.sampling import Contest, sample
from lab.tools.fit.solving import losses, mean_of, solve
from lab.tools.requests import parse_types

BUDGET_S = 180
_USUAL_TYPES = ("q4_K", "q6_K", "q4_0", "q8_0", "f16", "iq2_xxs")


def run_fit(session: Session, types: Any, budget_s: Any, progress: Progress) -> pd.DataFrame:
    """Gives a row for each kind of activations."""
    budget_s, types = seconds("the budget", budget_s), _USUAL_TYPES if types is None else parse_types(types)
    session.winners()  # which takes up any fit that is on file
    facts = session.facts
    prepare_file(file := fit_file(facts))
    with session.turn(progress):
        started, shrink = time.monotonic(), default_prompts(session)["shrink"]

        def goes_on() -> bool:
            spent_s, total = time.monotonic() - started, math.ceil(budget_s)
            progress.stage("Timing kernels, in seconds", min(int(spent_s), total), total)
            return bool(spent_s < budget_s)

        goes_on()
        contests = list(sample(session, types, shrink, progress, goes_on))
    progress.stage("Fitting", 0, 1)
    fitted = solve([contest for contest in contests if not contest.held_out], facts)
    held_out = [contest for contest in contests if contest.held_out]
    if stored := mean_of(losses(held_out, fitted)) < mean_of(losses(held_out, facts)):
        timings = sum(bool(one.time_us) for contest in contests for one in contest.samples)
        about = {"device": facts.name, "driver": facts.driver, "date": now()}
        save_fit(file, Fit(format=1, rates=dict(fitted.rates), timings=timings, **about))
        session.winners()
    by_kind = grouped(contests, lambda contest: contest.activations).items()
    return pd.DataFrame({"activations": kind, **_row(own, facts, fitted), "stored": stored} for kind, own in by_kind)


def _row(contests: Sequence[Contest], before: DeviceFacts, after: DeviceFacts) -> dict[str, object]:
    samples, held_out = [one for contest in contests for one in contest.samples], [c for c in contests if c.held_out]
    row: dict[str, object] = {"timings": sum(bool(one.time_us) for one in samples)}
    row |= {"wrong": sum(not one.time_us for one in samples), "held_out": len(held_out)}
    found = {"before": losses(held_out, before), "after": losses(held_out, after)}
    row |= {f"loss_{when}": mean_of(ratios) for when, ratios in found.items()}
    return row | {f"worst_{when}": max(ratios, default=math.nan) for when, ratios in found.items()}
