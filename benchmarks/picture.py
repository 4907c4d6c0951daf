"""Draws the README's plot from the recorded sweep. It needs no GPU."""

import lab
from benchmarks.tables import DOCS, RECORDING

if __name__ == "__main__":
    lab.report(lab.read(RECORDING / "cliffs.jsonl").plot(), out=DOCS / "cliffs.png")
