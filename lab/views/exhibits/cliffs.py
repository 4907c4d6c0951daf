"""The table of a sweep's cliffs."""

from collections.abc import Sequence

import pandas as pd
from markupsafe import Markup

from lab.analysis.axes import axis_of
from lab.analysis.causes import differences
from lab.analysis.cliffs import cliffs_frame, least_step_seen, unseen_steps, without_cliffs
from lab.spec import Record
from lab.spec.problem import columns_of
from lab.views.exhibits.exhibit import folded, prose, table

_ROUGH = 0.1
_LEAST_SIZES = 3  # for "no cliff" to be worth saying
_MOST_UNSEEN = 3


def cliffs_block(
    records: Sequence[Record], title: str = "Cliffs", unfolded: bool = True, along: str | None = None
) -> Markup:
    along = axis_of(records, along)
    shown, least = short_cliffs_frame(records, along), least_step_seen(records, along)
    rough = f" Its roughest curve would hide a step of under {least:.0%}." if least > _ROUGH else ""
    if shown.empty:
        verdict = " ".join([f"{title}: {without_cliffs(records, along)}.{rough}", *unseen_sentences(records, along)])
        return prose(verdict if len({r.problem.size(along) for r in records}) >= _LEAST_SIZES else "", "quiet")
    return folded(f"{title} ({len(shown)})", table(shown) + prose(rough, "quiet"), unfolded)


def short_cliffs_frame(records: Sequence[Record], along: str) -> pd.DataFrame:
    frame = cliffs_frame(records, along)
    about: dict[str, Sequence[object]] = {
        "label": [r.label for r in records],
        "device": [r.device_name for r in records],
        **{
            name: [r.problem.columns.get(name) for r in records]
            for name in columns_of(r.problem for r in records)
            if name != along
        },
    }
    names, of_logs = [name for name in about if name == "label" or len(set(about[name])) > 1], "curve" in frame
    if of_logs:
        names = [name for name in names if name in ("label", "device")] + ["curve"]
    return pd.DataFrame(
        {name: frame[name] for name in names}
        | {
            along: [f"{size} → {next}" for size, next in zip(frame[along], frame[f"next_{along}"], strict=True)],
            "time": frame["change"].map("{:+.0%}".format),
            "cause": frame["cause"],
            "detail" if of_logs else "from the two plans": frame["detail"],
        }
    )


def unseen_sentences(records: Sequence[Record], along: str) -> list[str]:
    """An idle core can take a new tile for nothing, and noise can hide its cost. Either is worth knowing."""
    steps = [
        f"After {along}={step.sizes[0]}, {step.left.label} has a step in its plan: "
        f"{differences(step.left, step.right)[0].detail}. Its time goes {step.change:+.0%} there."
        for step in unseen_steps(records, along)[:_MOST_UNSEEN]
    ]
    why = "This run cannot tell that from its trend and noise: an idle core can take a new tile at no cost."
    return [*steps, why] if steps else []
