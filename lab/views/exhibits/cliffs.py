"""The table of a sweep's cliffs."""

from collections.abc import Sequence

import pandas as pd
from markupsafe import Markup

from lab.analysis.cliffs import cliffs_frame, find_cliffs, least_step_seen, without_cliffs
from lab.spec import COLUMNS, Record
from lab.views.exhibits.exhibit import folded, prose, table

_ROUGH = 0.1
_LEAST_N = 3  # for "no cliff" to be worth saying


def cliffs_block(records: Sequence[Record], title: str = "Cliffs", unfolded: bool = True) -> Markup:
    frame = cliffs_frame(find_cliffs(records), records)
    least = least_step_seen(records)
    rough = f" Its roughest curve would hide a step of under {least:.0%}." if least > _ROUGH else ""
    if frame.empty:
        along_n = len({r.problem.n for r in records}) >= _LEAST_N
        verdict = f"{title}: {without_cliffs(records)}.{rough}"
        return prose(verdict if along_n else "", "quiet")
    about: dict[str, Sequence[object]] = {
        "label": [r.label for r in records],
        "device": [r.device_name for r in records],
        **{name: [r.problem.columns[name] for r in records] for name in COLUMNS if name != "n"},
    }
    names, of_logs = [name for name in about if name == "label" or len(set(about[name])) > 1], "curve" in frame
    if of_logs:
        names = [name for name in names if name in ("label", "device")] + ["curve"]
    shown = pd.DataFrame(
        {name: frame[name] for name in names}
        | {
            "n": [f"{n} → {next_n}" for n, next_n in zip(frame["n"], frame["next_n"], strict=True)],
            "time": frame["change"].map("{:+.0%}".format),
            "cause": frame["cause"],
            "detail" if of_logs else "from the two plans": frame["detail"],
        }
    )
    return folded(f"{title} ({len(shown)})", table(shown) + prose(rough, "quiet"), unfolded)
