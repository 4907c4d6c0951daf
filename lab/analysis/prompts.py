"""A prompt's matmul time, added up from measurements of a model's shapes."""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from lab.analysis.grouping import grouped, told_apart
from lab.analysis.means import pooled_time_us
from lab.analysis.sides import labels_in_order
from lab.errors import InputError
from lab.quants.models import MICRO_BATCH, Matmul, Model
from lab.spec import AUTO, Estimate, Experts, Heads, Problem, Record
from lab.spec.precision import without_precision
from lab.spec.record import cautions_of
from lab.spec.stacks import UNIFORM

_COUNTS = "matmuls only"


@dataclass(frozen=True)
class Prompts:
    model: Model
    lengths: tuple[int, ...]
    micro_batch: int = MICRO_BATCH
    routing: str = UNIFORM

    def problem(self, matmul: Matmul, n: int) -> Problem:
        experts = Experts(*matmul.experts, self.routing, matmul.separate_b) if matmul.experts else None
        heads = Heads(matmul.heads, 1) if matmul.heads else None
        return Problem(matmul.type, matmul.m, n, matmul.k, experts=experts, heads=heads)

    def runs(self, length: int) -> Iterator[tuple[Matmul, Problem, int]]:
        """Lists each matmul at each n that it meets, and how often. 513 tokens are n=512 and then n=1."""
        whole, rest = divmod(length, self.micro_batch)
        batches = +Counter({self.micro_batch: whole}) + Counter({rest: int(rest > 0)})
        for one in self.model.matmuls:
            for n, times in ({1: 1} if one.outputs_only else batches).items():
                yield one, self.problem(one, n), times * one.count

    def problems(self) -> list[Problem]:
        """Those of one A stand together, so that it is uploaded once."""
        found = {problem for length in self.lengths for _, problem, _ in self.runs(length)}
        return sorted(found, key=lambda problem: problem.order)

    def with_stacks_of(self, records: Sequence[Record]) -> "Prompts":
        """Results from before the lab had experts and heads are added up without them, as they were."""
        has_any = any(record.problem.stack for record in records)
        return self if has_any else dataclasses.replace(self, model=self.model.without_stacks())

    def as_measured(self, records: Sequence[Record]) -> "Prompts":
        """Results from before the last layer was cropped lack its matmuls at n=1, and are added up as they were."""
        measured = {record.problem for record in records}
        cropped = {self.problem(one, 1) for one in self.model.matmuls if one.outputs_only}
        return self if cropped <= measured else dataclasses.replace(self, model=self.model.uncropped())

    def covered_by(self, records: Sequence[Record]) -> "Prompts":
        """Takes every length of one micro-batch that was measured, if there is any."""
        measured = {record.problem for record in records}
        lengths = [n for n in sorted({p.n for p in measured}) if {p for _, p, _ in self.runs(n)} <= measured]
        return dataclasses.replace(self, lengths=tuple(lengths) or self.lengths)


class PromptTimes:
    def __init__(self, prompts: Prompts, records: Sequence[Record]) -> None:
        wanted = set(prompts.problems())
        self.prompts, self.records = prompts, told_apart([r for r in records if r.problem in wanted])
        self.labels = sorted(
            labels_in_order(self.records),
            key=lambda label: (without_precision(label) != label, without_precision(label) == AUTO),
        )
        self._runs = grouped(self.records, lambda r: (r.label, r.problem))
        for label in self.labels or ["any label"]:
            if missing := [problem for problem in prompts.problems() if (label, problem) not in self._runs]:
                raise InputError(
                    f"these results lack {missing[0]} for {label}, which {prompts.model.name} needs; "
                    "name the model, shrink, routing and lengths that were measured"
                )
        sides = {(r.label, r.device_name, *r.settings.values()) for r in self.records}
        cards = {r.device_name for r in self.records if r.device.kind != "cpu"}  # ggml's CPU may race a card
        if len(sides) > len(self.labels) or len(cards) > 1:
            raise InputError("these results mix devices or settings under one label; select one of each first")

    @property
    def counts(self) -> str:
        return f"some {_COUNTS}" if self.prompts.model.not_counted else _COUNTS

    @property
    def title(self) -> str:
        return f"{self.prompts.model.name}, {self.counts}"

    @property
    def scope(self) -> str:
        routed = f" Tokens go to the experts by {self.prompts.routing} routing." * self.prompts.model.has_experts
        return (
            f"These are the weights' matmuls only, in micro-batches of {self.prompts.micro_batch}, with the output "
            "tensor and the last layer's feed-forward run for the last token. Attention, norms and all else are left "
            f"out, so a real model is slower, and gains less from a faster matmul.{routed}"
        )

    def tensor_us(self, label: str, length: int) -> dict[str, Estimate] | None:
        """Gives None if a kernel was wrong. An interval is the sum of its parts', which errs on the wide side."""
        totals: dict[str, Estimate] = {}
        for one, problem, times in self.prompts.runs(length):
            if not (time_us := pooled_time_us(self._runs[label, problem])):
                return None
            so_far = totals.get(one.tensor, (0, 0, 0))
            totals[one.tensor] = Estimate(*(total + times * us for total, us in zip(so_far, time_us, strict=True)))
        return totals

    def total_us(self, label: str, length: int) -> Estimate | None:
        parts = self.tensor_us(label, length)
        return Estimate(*map(sum, zip(*parts.values(), strict=True))) if parts else None

    def tokens_per_s(self, label: str, length: int) -> Estimate | None:
        time_us = self.total_us(label, length)
        return time_us and Estimate(*(1e6 * length / us for us in (time_us.value, time_us.high, time_us.low)))

    def speedup(self, before: str, after: str, length: int) -> Estimate | None:
        old, new = self.total_us(before, length), self.total_us(after, length)
        return old and new and Estimate(old.value / new.value, old.low / new.high, old.high / new.low)

    def to_frame(self) -> pd.DataFrame:
        rows = []
        for length, label in itertools.product(self.prompts.lengths, self.labels):
            time_ms, low_ms, high_ms = (us / 1000 for us in self.total_us(label, length) or (math.nan,) * 3)
            speedup = self.speedup(self.labels[0], label, length)
            row = {"label": label, "n": length, "time_ms": time_ms, "low_ms": low_ms, "high_ms": high_ms}
            rows.append(row | {"tokens_per_s": 1000 * length / time_ms, "speedup": speedup[0] if speedup else math.nan})
        return self._described(rows)

    def by_tensor(self) -> pd.DataFrame:
        rows = []
        for length, label in itertools.product(self.prompts.lengths, self.labels):
            parts = self.tensor_us(label, length) or {}
            total_us = sum(us.value for us in parts.values())
            for name, (us, _, _) in parts.items():
                rows.append({"label": label, "n": length, "tensor": name, "time_ms": us / 1000, "share": us / total_us})
        return self._described(rows)

    def _described(self, rows: Sequence[dict[str, object]]) -> pd.DataFrame:
        cautions = {"caution": "; ".join(texts)} if (texts := cautions_of(self.records)) else {}
        devices = {record.label: record.device_name for record in self.records}
        return pd.DataFrame(rows).assign(
            model=self.prompts.model.name,
            device=[devices[str(row["label"])] for row in rows],
            counts=self.counts,
            **cautions,
        )


def whole_speedup(whole_us: float, matmuls_us: float, quicker_us: float) -> float:
    """Predicts it if all else takes what it did. Alone, the matmuls can take longer than the whole."""
    share = min(matmuls_us / whole_us, 1)
    return 1 / (1 - share + share * quicker_us / matmuls_us)
