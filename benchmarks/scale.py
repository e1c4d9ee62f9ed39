"""Starting on a VCTK-sized corpus, and waiting for data: python -m benchmarks.scale

A few generated clips with 768-channel codes are extracted, then hard-linked under many names.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
import soundfile

from rhythmsplit.config import Config
from rhythmsplit.config_file import load_config
from rhythmsplit.corpus.generated import generate_corpus
from rhythmsplit.data.store import FeatureStore
from rhythmsplit.training.optimiser import Optimiser
from rhythmsplit.training.pipeline import open_run
from rhythmsplit.training.solver import Solver

VOICES, STEPS = 110, 150


def config_in(folder: Path, *overrides: str) -> Config:
    places = [f"data.corpora={folder / 'data'}", f"out={folder / 'run'}"]
    return load_config(
        None,
        [
            *places,
            "features.teacher=npy",
            "train.log_every=1000",
            "model.synthesiser=world",
            *overrides,
        ],
    )


def prepare(folder: Path) -> FeatureStore:
    with open_run(config_in(folder)) as pipeline:
        pipeline.prepare()
    return pipeline.preparation.store


def multiply(seed: Path, folder: Path, count: int) -> None:
    old, new = prepare(seed), FeatureStore(folder / "run/features")
    new.root.mkdir(parents=True)
    for number, record in zip(range(count), cycle(old.records().values())):
        speaker, name = f"p{number % VOICES}", str(number)
        links = {
            seed / f"data/{record['id']}{end}": folder / f"data/{speaker}/{name}{end}"
            for end in (".wav", ".npy")
        }
        for kind in record["kinds"]:
            links[old.path(kind, *record["id"].split("/"))] = Path(new.path(kind, speaker, name))
        for original, link in links.items():
            link.parent.mkdir(parents=True, exist_ok=True)
            os.link(original, link)
        piece = record["pieces"][0] | {"name": name, "digest": f"{number:016x}"}
        new.append(record | {"id": f"{speaker}/{name}", "pieces": [piece]})
    prepare(folder)


def train_briefly(folder: Path, *overrides: str) -> None:
    """In a process of its own: print when the first step ended, the memory and the timers."""
    update, times = Optimiser.step, []

    def noted(optimiser: Optimiser, rate: float) -> object:
        times.append(time.time() - psutil.Process().create_time())
        if len(times) == 10:
            solver.timer.reset()
        if len(times) == STEPS:
            memory, means = psutil.Process().memory_info(), solver.timer.means()
            waiting = means["data"] / sum(means.values())
            print(json.dumps([times[0], (memory.rss - memory.shared) / 1e6, waiting]))
            sys.exit()
        return update(optimiser, rate)

    with (
        open_run(config_in(folder, *overrides)) as pipeline,
        patch.object(Optimiser, "step", noted),
    ):
        solver = Solver(pipeline.config, pipeline.prepare())
        solver.train()


def measure(folder: Path, *overrides: str) -> list[float]:
    command = [sys.executable, "-m", "benchmarks.scale", str(folder), *overrides]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        seed, rng = Path(scratch, "seed"), np.random.default_rng(0)
        generate_corpus(seed / "data", range(12))
        for path in (seed / "data").rglob("*.wav"):
            codes = rng.standard_normal((soundfile.info(path).frames // 1024, 768))
            np.save(path.with_suffix(".npy"), codes)
        print(f"Waiting for data, features in memory: {measure(seed)[2]:.1%} of a step")
        for count in (4_000, 40_000):
            multiply(seed, folder := Path(scratch, str(count)), count)
            first_s, private_mb, waiting = measure(folder, "loader.memory_budget_gb=0")
            print(
                f"{count} utterances from disk: first step after {first_s:.1f} s, "
                f"{private_mb:.0f} MB private, {waiting:.1%} waiting for data"
            )


if __name__ == "__main__":
    logging.getLogger("rhythmsplit").setLevel(logging.WARNING)
    train_briefly(Path(sys.argv[1]), *sys.argv[2:]) if sys.argv[1:] else main()
