"""The formats in which a kernel holds its numbers, and the error that those allow."""

from dataclasses import dataclass

ACCUMULATORS = ("f32", "f16")
ACTIVATIONS = HALVES, Q8_1 = "f16", "q8_1"


@dataclass(frozen=True)
class Precision:
    """In a Variant these are the narrowest formats that are allowed, and in a Plan the ones that are used.

    q8_1 is more than allowed: B is quantised wherever A is.
    """

    sums: str = "f32"
    weights: str = "f16"  # once decoded
    activations: str = HALVES

    @property
    def rounds_a(self) -> bool:
        return self.weights == "f16"

    @property
    def rounds_b(self) -> bool:
        return self.activations != "f32"

    @property
    def quantises_b(self) -> bool:
        return self.activations == Q8_1

    def labelled(self, label: str) -> str:
        """A time with a quantised B must never pass for one without."""
        return f"{label} {Q8_1}" if self.quantises_b else label

    @property
    def nmse_limit(self) -> float:
        """The looser limit is ggml's own."""
        return 1e-5 if self.sums == "f32" and not self.quantises_b else 5e-4


def without_precision(label: str) -> str:
    return label.removesuffix(f" {Q8_1}")
