"""The ways to look at a set of measurements."""

from collections.abc import Sequence

from lab.analysis.axes import axis_of
from lab.analysis.grouping import any_logged
from lab.errors import InputError
from lab.spec import Record
from lab.views.plots.curves import draw
from lab.views.plots.errors import draw_errors, error_groups
from lab.views.plots.facets import ablation_facets, measured_facets
from lab.views.plots.heat_map import draw_heat_maps
from lab.views.plots.logs import draw_logs
from lab.views.plots.roofline import draw_rooflines
from lab.views.plots.style import Figure

VIEWS = ("curves", "heatmap", "types", "ablation", "roofline", "error")
_MAX_FACETS = 24  # of a view that has one for each n


def draw_view(
    records: Sequence[Record], live: bool, view: str = "curves", y: str = "tflops", x: str | None = None
) -> Figure:
    if x is not None and view != "curves":
        raise InputError(f"the {view} view has its own axes; leave x out, or choose the curves view")
    if any_logged(records):
        if view != "curves":
            raise InputError(f"the {view} view is for the lab's own measurements; a log has the default view only")
        return draw_logs(records, y, axis_of(records, x))
    if view == "heatmap":
        return draw_heat_maps(records, live, y)
    if view == "roofline":
        if figure := draw_rooflines([(records, live)]):
            return figure
        raise InputError("none of these results has a time and its device's ceilings; choose another view")
    if view == "error":
        groups = error_groups(records)
        require_few_plots(view, len(groups))
        return draw_errors(groups, live)
    if view == "curves":
        return draw(measured_facets(records, live, y=y, axis=x))
    facets = measured_facets(records, live, y=y, axis="type") if view == "types" else ablation_facets(records, live, y)
    require_few_plots(view, len(facets))
    return draw(facets)


def require_few_plots(view: str, count: int) -> None:
    if count > _MAX_FACETS:
        each = {"curves": "shape beside its axis", "heatmap": "type and k"}.get(view, "n and shape")
        raise InputError(
            f"the {view} view has a plot for each {each}, and here that makes {count:,}; "
            f"keep to {_MAX_FACETS}, or choose another {'axis' if view == 'curves' else 'view'}"
        )
