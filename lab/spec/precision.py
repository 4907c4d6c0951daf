"""The formats in which a kernel holds its numbers, and the error that those allow."""

from dataclasses import dataclass

ACCUMULATORS = ("f32", "f16")


@dataclass(frozen=True)
class Precision:
    """In a Variant these are the narrowest formats that are allowed, and in a Plan the ones that are used."""

    sums: str = "f32"
    weights: str = "f16"  # once decoded
    activations: str = "f16"

    @property
    def rounds_a(self) -> bool:
        return self.weights == "f16"

    @property
    def rounds_b(self) -> bool:
        return self.activations != "f32"

    @property
    def nmse_limit(self) -> float:
        """The looser limit is ggml's own."""
        return 1e-5 if self.sums == "f32" else 5e-4
