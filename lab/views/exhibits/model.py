"""What a model's prompts cost, and what of them is not counted."""

from lab.analysis.prompts import PromptTimes
from lab.views.exhibits.exhibit import Block, Exhibit, folded, notices, prose, table
from lab.views.plots.prompts import draw_prompts, draw_tensors

_USUAL_LENGTH = 129


def model_exhibit(times: PromptTimes, live: bool, length: int | None = None) -> Exhibit:
    """`length` is the prompt to break down by tensor."""
    frame = times.to_frame().drop(columns=["model", "device", "counts", "caution"], errors="ignore")
    nearest = min(times.prompts.lengths, key=lambda n: (n != length, abs(n - _USUAL_LENGTH)))
    blocks: list[Block] = [
        *(prose(sentence, "caution") for sentence in times.prompts.model.not_counted),
        *notices(times.records),
        draw_prompts(times, live),
        prose(" ".join([times.scope, *times.prompts.model.notes]), "quiet"),
        draw_tensors(times, live, nearest),
        folded(f"Every prompt length ({len(times.prompts.lengths)})", table(frame)),
    ]
    return Exhibit(blocks, times.records)
