"""Whole commands against another checkout's: python -m benchmarks.release CHECKOUT TASK

demo, train: the command's time and memory, after installs and downloads.
features: those of arctic/train, as the default config makes them.
segment, align: arctic/train with no model; arctic/test with its transcripts.
reference: one clip toward a folder of another speaker, with the base model.
folder, file: converting arctic/test, or its first clip, with --runs THEIRS OURS.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.data import TEST, TRAIN
from benchmarks.processes import timed_run

TASKS = ("demo", "train", "features", "segment", "align", "reference", "folder", "file")


def measure(task: str, checkout: Path, run: Path) -> tuple[float, float]:
    data = ["--config", "hparams.yaml", "--data", TRAIN.absolute()]
    target = ["--model", run.absolute(), "--to", "slt"]
    clip = min(TEST.absolute().rglob("*.flac"))
    command = {
        "demo": ["--config", "hparams.yaml"],
        "train": data,
        "features": ["features", *data],
        "segment": ["segment", TRAIN.absolute()],
        "align": ["segment", TEST.absolute(), "--align"],
        "reference": ["convert", clip, "--reference", TEST.absolute() / "slt"],
        "folder": ["convert", TEST.absolute(), *target],
        "file": ["convert", clip, *target],
    }[task]
    with tempfile.TemporaryDirectory() as scratch:
        return timed_run(*command, "--out", scratch, checkout=checkout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--runs", nargs=2, type=Path, default=[Path(), Path()])
    parser.add_argument("--repeats", type=int, default=1, help="take the quickest of so many")
    args = parser.parse_args()
    sides = list(zip((args.checkout, Path()), args.runs, strict=True))
    rounds = [[measure(args.task, *side) for side in sides] for _ in range(args.repeats)]
    theirs, ours = map(min, zip(*rounds, strict=True))
    for (checkout, _), (elapsed_s, memory_gb) in zip(sides, (theirs, ours), strict=True):
        print(f"{checkout}: {elapsed_s:.2f} s, {memory_gb:.2f} GB")
    print(f"{ours[0] / theirs[0]:.2f} times as long")


if __name__ == "__main__":
    main()
