"""Whole commands against another checkout's: python -m benchmarks.release CHECKOUT TASK

demo, train: the command's time and memory, after installs and downloads.
folder: converting arctic/test, with --runs THEIRS OURS.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.judging import TEST, TRAIN
from benchmarks.processes import timed_run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("task", choices=("demo", "train", "folder"))
    parser.add_argument("--runs", nargs=2, type=Path, default=[Path(), Path()])
    args = parser.parse_args()
    seconds = []
    for checkout, run in zip((args.checkout, Path()), args.runs, strict=True):
        command = {
            "demo": ["--config", "hparams.yaml"],
            "train": ["--config", "hparams.yaml", "--data", TRAIN.absolute()],
            "folder": ["convert", TEST.absolute(), "--model", run.absolute(), "--to", "slt"],
        }[args.task]
        with tempfile.TemporaryDirectory() as scratch:
            elapsed_s, memory_gb = timed_run(*command, "--out", scratch, checkout=checkout)
        seconds.append(elapsed_s)
        print(f"{checkout}: {elapsed_s:.1f} s, {memory_gb:.2f} GB", flush=True)
    print(f"{seconds[1] / seconds[0]:.2f} times as long")


if __name__ == "__main__":
    main()
