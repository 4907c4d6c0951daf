"""Why one point takes the time that it does."""

from collections.abc import Sequence

from markupsafe import Markup

from lab.analysis.cliffs import step_to
from lab.analysis.explanation import sentences, waves_of
from lab.analysis.passes import passes_frame
from lab.spec import Record
from lab.text import printable
from lab.views.exhibits.exhibit import Block, Exhibit, heading, prose, table
from lab.views.plots.facets import origin_of
from lab.views.plots.roofline import draw_rooflines
from lab.views.plots.stacks import draw_loads
from lab.views.plots.work import draw_passes, draw_tile_map, draw_waves


def point_text(record: Record, among: Sequence[Record], along: str) -> str:
    """`among` is its sweep, in which it may be the foot of a cliff."""
    cautions = (f"Caution: {caution}." for caution in record.cautions)
    return printable(" ".join(filter(None, [*sentences(record, along), step_to(record, among, along), *cautions])))


def point_exhibit(record: Record, among: Sequence[Record], live: bool, along: str) -> Exhibit:
    passes, waves = passes_frame(record), waves_of(record)
    roofline = draw_rooflines([([record], live)], small=True)
    name, origin = f"{record.label}: {', '.join(record.problem.terms())}", origin_of([record], live)
    title = heading(name, aside=origin)
    blocks: list[Block] = [
        Markup('<div class="lab-point">{}{}</div>').format(title, prose(point_text(record, among, along)))
    ]
    if record.problem.stack:
        blocks.append(draw_loads(record))
    elif record.plan.tiling:
        blocks.append(draw_tile_map(record, record.plan.tiling))
    blocks += [draw_waves(waves, record.label)] if waves else []
    blocks += [draw_passes(record)] if record.pass_us and not passes.empty else []
    blocks += [roofline] if roofline else []
    if not passes.empty:
        unknown = {
            "how many cores it has, so the waves are not known": not waves,
            "how many registers a kernel takes": passes["registers"].isna().all(),
        }
        silent = ", nor ".join(what for what, missing in unknown.items() if missing)
        blocks += [table(passes), prose(f"This driver does not say {silent}." if silent else "", "quiet")]
    if record.samples_us and not roofline:
        blocks.append(prose("This record has no ceilings of its device, so it has no roofline.", "quiet"))
    exhibit = Exhibit(blocks, [record])
    for first in exhibit.figures[:1]:  # a picture has no text around it
        first["layout"]["meta"]["caption"] = f"{name}, {origin}"
    return exhibit
