"""The figures that llama.cpp's pull requests published for the four changes."""

import dataclasses
from dataclasses import dataclass

import pandas as pd

from lab.files import DATA


@dataclass(frozen=True)
class Published:
    pull_request: int
    file: str
    device: str
    work: str
    variants: tuple[str, str]  # the lab's own that match its two sides
    columns: tuple[str, str] = ("before", "after")

    @property
    def whole_model(self) -> bool:
        return self.work == _PHI_3

    @property
    def origin(self) -> str:
        return f"published in llama.cpp PR {self.pull_request}, on {self.device}"

    def frame(self) -> pd.DataFrame:
        """Each side has a column of µs for one matmul, such as before_us, or of tokens_per_s for a whole model."""
        return pd.read_csv(DATA / "published" / self.file)

    def speedups(self) -> list[float]:
        frame = self.frame()
        if self.whole_model:
            before, after = (frame[f"{side}_tokens_per_s"] for side in self.columns)
            return (after / before).tolist()
        return (frame["before_us"] / frame["after_us"]).tolist()


_PHI_3 = "Phi-3-mini q4, whole model"
PHI_3_PRESET = "phi-3-mini"
PHI_3_VARIANTS = ("bare", "before", "before+pad_n", "before+pad_n+narrow_tiles")
_BARE, _TILE_BY_N, _PAD_N, _NARROW_TILES = PHI_3_VARIANTS

# By the optimization that each measured.
PUBLISHED = {
    "pair_decode": Published(
        11521, "pr11521-iq-decode.csv", "a card not stated", "m=4096, n=512, k=14336", ("before", "before+pair_decode")
    ),
    "pad_n": Published(12273, "pr12273-pad-n.csv", "RTX 4070", _PHI_3, (_TILE_BY_N, _PAD_N)),
    "narrow_tiles": Published(12312, "pr12312-narrow-tiles.csv", "RTX 4070", _PHI_3, (_PAD_N, _NARROW_TILES)),
    "paired_loads": Published(
        29254,
        "pr29254-paired-loads.csv",
        "Intel Arc Pro B60",
        "f32, m=4096, k=14336",
        ("before", "before+paired_loads"),
    ),
}
PHI_3_STEPS = {
    # The table for pad_n has a column from before the change of tiles too.
    "tile_by_n": dataclasses.replace(PUBLISHED["pad_n"], variants=(_BARE, _TILE_BY_N), columns=("master", "before")),
    "pad_n": PUBLISHED["pad_n"],
    "narrow_tiles": PUBLISHED["narrow_tiles"],
}


def phi_3_lengths() -> tuple[int, ...]:
    """Gives the 50 of both tables."""
    return tuple(PUBLISHED["pad_n"].frame()["n"].tolist())
