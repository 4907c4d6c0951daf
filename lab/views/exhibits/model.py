"""What a model's prompts cost, and what of them is not counted."""

from markupsafe import Markup

from lab.analysis.prompts import PromptTimes
from lab.plurals import counted
from lab.views.exhibits.exhibit import Block, Exhibit, folded, notices, prose, table
from lab.views.plots.marks import marked
from lab.views.plots.prompts import draw_prompts, draw_tensors

_USUAL_LENGTH = 129


def model_exhibit(times: PromptTimes, live: bool, length: int | None = None) -> Exhibit:
    """`length` is the prompt to break down by tensor."""
    nearest = chosen_length(times, length)
    blocks: list[Block] = [
        *(prose(sentence, "caution") for sentence in times.prompts.model.not_counted),
        *notices(times.records),
        marked(draw_prompts(times, live), {str(nearest)}),
        Markup('<div class="lab-point">{}</div>').format(prose(total_sentence(times, nearest))),
        draw_tensors(times, live, nearest),
        totals_block(times, "Every prompt's total time"),
        prose(" ".join([times.scope, *times.prompts.model.notes]), "quiet"),
    ]
    return Exhibit(blocks, times.records)


def chosen_length(times: PromptTimes, length: int | None) -> int:
    return min(times.prompts.lengths, key=lambda n: (n != length, abs(n - _USUAL_LENGTH)))


def total_sentence(times: PromptTimes, length: int) -> str:
    totals = {label: times.total_us(label, length) for label in times.labels}
    parts = [f"{us.value / 1000:,.2f} ms for {label}" if us else f"no time for {label}" for label, us in totals.items()]
    return f"A prompt of {counted(length, 'token')} takes in all, counting {times.counts}: {'; '.join(parts)}."


def totals_block(times: PromptTimes, title: str) -> Markup:
    frame = times.to_frame().drop(columns=["model", "device", "counts", "caution"], errors="ignore")
    return folded(f"{title} ({len(times.prompts.lengths)})", table(frame), unfolded=True)
