"""How long `lab.read` takes for long logs in each format. The target is 5 s for 100,000 lines, and then linear."""

import argparse
import random
import sys
import tempfile
import time
import warnings
from pathlib import Path

import pandas as pd

import lab
from benchmarks.made_up_logs import EVERY_FORMAT
from lab.views.tables import format_frame

TARGET_S, TARGET_LINES = 5, 100_000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, nargs="+", default=[TARGET_LINES, 10 * TARGET_LINES])
    lengths, chance, table = parser.parse_args().lines, random.Random(0), []
    warnings.simplefilter("ignore", lab.LabWarning)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "log"
        for write in EVERY_FORMAT:
            lines_a_row = write([(1, 1), (2, 1)]).count("\n") - write([(1, 1)]).count("\n")
            times: dict[str, float] = {}
            for lines in lengths:
                # No case comes twice, so that no cache helps.
                file.write_text(
                    write([(n + 1, chance.uniform(10, 9000)) for n in range(lines // lines_a_row)]), "utf-8"
                )
                started = time.perf_counter()
                lab.read(file)
                times[f"s for {lines:,}"] = time.perf_counter() - started
            table.append({"format": write.__name__} | times)
    frame = pd.DataFrame(table).round(1)
    print(format_frame(frame, "markdown"))
    return int(frame.iloc[:, 1].max() > TARGET_S * lengths[0] / TARGET_LINES)


if __name__ == "__main__":
    sys.exit(main())
