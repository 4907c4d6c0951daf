"""The figures that llama.cpp's pull requests published for the four changes."""

from dataclasses import dataclass

import pandas as pd

from lab.files import DATA


@dataclass(frozen=True)
class Published:
    pull_request: int
    file: str
    device: str
    work: str

    def frame(self) -> pd.DataFrame:
        """Either before_us and after_us of one matmul, or before_tokens_per_s and after_tokens_per_s of a model."""
        return pd.read_csv(DATA / "published" / self.file)


_PHI_3 = "Phi-3-mini q4, whole model"

# By the optimization that each measured.
PUBLISHED = {
    "pair_decode": Published(11521, "pr11521-iq-decode.csv", "a card not stated", "m=4096, n=512, k=14336"),
    "pad_n": Published(12273, "pr12273-pad-n.csv", "RTX 4070", _PHI_3),
    "narrow_tiles": Published(12312, "pr12312-narrow-tiles.csv", "RTX 4070", _PHI_3),
    "paired_loads": Published(29254, "pr29254-paired-loads.csv", "Intel Arc Pro B60", "f32, m=4096, k=14336"),
}
