"""Kill training at random moments and compare the weights: python -m benchmarks.kills"""

import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from rhythmsplit.corpus.generated import generate_corpus

KILLS = 20
SETTINGS = (
    "features.teacher=cepstrum device=cpu model.width=32 model.blocks=2 train.batch_size=8 "
    "train.steps=120 train.validate_every=40 checkpoints.every=2 report_clips=1"
)


def start(data: Path, out: Path, workers: int) -> subprocess.Popen[bytes]:
    """Returns once the program has begun to write."""
    command = [sys.executable, "main.py", f"--data={data}", f"--out={out}", *SETTINGS.split()]
    process = subprocess.Popen(
        [*command, f"num_workers={workers}"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while not (out / "features").exists() and process.poll() is None:
        time.sleep(0.01)
    return process


def main() -> None:
    rng, survived, moments = random.Random(0), 0, Counter[str]()
    with tempfile.TemporaryDirectory() as scratch:
        generate_corpus(data := Path(scratch, "data"), range(16))
        process, started = start(data, whole := Path(scratch, "whole"), 0), time.time()
        assert process.wait() == 0
        weights = whole / "model/model.safetensors"
        span_s = weights.stat().st_mtime - started
        while moments.total() < KILLS:
            out = Path(tempfile.mkdtemp(dir=scratch))
            with start(data, out, rng.randrange(3)) as process:
                time.sleep(rng.uniform(0, span_s))
                process.kill()
            if (out / "model").exists():
                continue  # too late to count
            moments["training" if (out / "manifest.jsonl").exists() else "extraction"] += 1
            finished = start(data, out, rng.randrange(3)).wait() == 0
            exported = out / weights.relative_to(whole)
            survived += finished and exported.read_bytes() == weights.read_bytes()
    print(f"{survived} of {KILLS} kills ended in identical weights; killed in {dict(moments)}")


if __name__ == "__main__":
    main()
