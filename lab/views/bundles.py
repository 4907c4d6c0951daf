"""What a bundle holds and needs, in words and a table."""

import pandas as pd

from lab.analysis.grouping import grouped
from lab.plurals import counted
from lab.spec.plan import Form
from lab.spec.problem import columns_of
from lab.store.bundles import Stored
from lab.tools.values import sizes_text
from lab.views.checkouts import Account


def bundle_account(bundle: Stored) -> Account:
    header, pipelines = bundle.header, {one for entry in bundle.entries for one in entry.pipelines}
    opening = (
        f"A bundle for {header.made_for}, with {counted(len(pipelines), 'pipeline')} and {header.precision}. "
        f"It runs on {header.device} with the driver {header.driver}, and on nothing else."
    )
    return Account([opening, shapes_frame(bundle), f"Values: {header.values}"], [], [])


def shapes_frame(bundle: Stored) -> pd.DataFrame:
    by_shape = grouped(bundle.entries, lambda entry: entry.problem.without("n"))
    columns = [name for name in columns_of(by_shape) if name not in ("n", "routing")]
    return pd.DataFrame(
        {name: shape.columns.get(name) for name in columns}
        | {
            "n": sizes_text(entry.problem.n for entry in entries if entry.form == Form.PLAIN),
            "fused_n": sizes_text(entry.problem.n for entry in entries if Form.FUSED in entry.form) or None,
            "paths": ", ".join(dict.fromkeys(entry.path for entry in entries)),
            "pipelines": len({one for entry in entries for one in entry.pipelines}),
        }
        for shape, entries in by_shape.items()
    )
