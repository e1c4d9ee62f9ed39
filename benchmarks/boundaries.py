"""Phones and syllables against TIMIT's labels: python -m benchmarks.boundaries [RUN]"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import rhythmsplit
from benchmarks.judging import SHARED, SPEECH
from rhythmsplit.audio.reader import Recording

TIMIT = SPEECH / "timit"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", help="also score the methods that cut its codes")
    run = parser.parse_args().run
    paths = sorted(TIMIT.rglob("*.flac"))
    rhythmsplit.segment(paths[0])  # start-up
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        rhythmsplit.measure(TIMIT, out=scratch)
        elapsed_s = time.perf_counter() - started
        print(
            f"{sum(Recording(path).length_s for path in paths) / elapsed_s:.0f}x real time",
            flush=True,
        )
        scorer = [sys.executable, SHARED / "tools/boundaries.py", Path(scratch), "--labels", TIMIT]
        subprocess.run(scorer, check=True)
    for method in ("units", "segment_np") if run else ():
        row = rhythmsplit.measure(
            TIMIT, against=TIMIT, model=rhythmsplit.load(run), method=method
        ).overall
        print(f"{method}: F1 {row['f1']:.1f}, R-value {row['r_value']:.1f}")


if __name__ == "__main__":
    main()
