"""Why one point takes the time that it does."""

from collections.abc import Sequence

from lab.results.cliffs import step_to
from lab.results.explanation import paragraph, passes_frame, waves_of
from lab.results.measurement import Measurement
from lab.views.exhibits.exhibit import Block, Exhibit, heading, prose, table
from lab.views.plots.facets import origin_of
from lab.views.plots.roofline import draw_rooflines
from lab.views.plots.work import draw_passes, draw_tile_map, draw_waves


def point_text(measurement: Measurement, among: Sequence[Measurement]) -> str:
    """`among` is its sweep, in which it may be the foot of a cliff."""
    return f"{paragraph(measurement)} {step_to(measurement, among)}".rstrip()


def point_exhibit(measurement: Measurement, among: Sequence[Measurement], live: bool) -> Exhibit:
    passes, waves = passes_frame(measurement), waves_of(measurement)
    roofline = draw_rooflines([([measurement], live)], small=True)
    blocks: list[Block] = [
        heading("{label}: {type}, m={m}, n={n}, k={k}".format(**measurement.problem | {"label": measurement.label})),
        prose(origin_of([measurement], live), "quiet"),
        prose(point_text(measurement, among)),
    ]
    blocks += [draw_tile_map(measurement)] if measurement.plan["tiling"] else []
    blocks += [draw_waves(waves, measurement.label)] if waves else []
    blocks += [draw_passes(measurement)] if measurement.pass_us and not passes.empty else []
    blocks += [roofline] if roofline else []
    if not passes.empty:
        unknown = {
            "how many cores it has, so the waves are not known": not waves,
            "how many registers a kernel takes": passes["registers"].isna().all(),
        }
        silent = ", nor ".join(what for what, missing in unknown.items() if missing)
        blocks += [table(passes), prose(f"This driver does not say {silent}." * bool(silent), "quiet")]
    if measurement.samples_us and not roofline:
        blocks.append(prose("This record has no ceilings of its device, so it has no roofline.", "quiet"))
    return Exhibit(blocks, [measurement])
