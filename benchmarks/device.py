"""Every model on an accelerator against the CPU: python -m benchmarks.device [--device cuda]

It needs no data. Each model takes a few steps on generated voices; then one batch's loss and
gradients, and one conversion, are compared. It exits with 1 if any differ by more than rounding.
"""

import argparse
import copy
import logging
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import rhythmsplit
from rhythmsplit.audio.mel import mel_spectrogram
from rhythmsplit.config_file import load_config
from rhythmsplit.corpus.generated import generate_corpus
from rhythmsplit.data.batches import Batch
from rhythmsplit.data.loader import get_loader
from rhythmsplit.models.base import Model, abilities_of
from rhythmsplit.models.bundle import load_part
from rhythmsplit.training.pipeline import open_run
from rhythmsplit.training.solver import Solver
from rhythmsplit.utils.devices import choose_device, choose_dtype, to_device

CONFIGS = (
    "hparams",
    "sea-small",
    "autopst-small",
    "speechsplit-small",
    "speechsplit2-small",
    "vocoder",
    "labeller-tune",
)
QUICK = ["features.teacher=cepstrum", "train.steps=20", "segmentation.units=16"]
# Random draws differ between devices, so the comparison does without them.
UNRANDOM = {"autopst-small": ["model.frame_dropout=0", "model.code_noise=0"]}
TIMED_STEPS = 5
# 16 bits keep two or three digits, and a layer's gradient adds up many such numbers.
MAX_LOSS_GAP, MIN_COSINE, MAX_MEL_GAP_DB = 0.05, 0.9, 2.0


def step(
    model: Model, batch: Batch, stage: str, device: torch.device, dtype: torch.dtype
) -> tuple[float, dict[str, torch.Tensor], float]:
    """The loss, each part's gradient, and the seconds that a step takes."""
    model, batch = copy.deepcopy(model).to(device).train(), to_device(batch, device)
    model.requires_grad_(True)
    scale, seconds = 256.0 if dtype == torch.float16 else 1.0, []
    for _ in range(1 + TIMED_STEPS):
        started = time.perf_counter()
        model.zero_grad()
        with torch.autocast(device.type, dtype, dtype != torch.float32):
            loss = model(batch, stage)["loss"]
        (scale * loss).backward()
        value = loss.item()  # This waits for the device.
        seconds.append(time.perf_counter() - started)
    parts: dict[str, list[torch.Tensor]] = {}
    for name, weight in model.named_parameters():
        if weight.grad is not None:
            owner = ".".join(name.split(".")[:-1][:2]) or name
            parts.setdefault(owner, []).append(weight.grad.flatten().cpu().double())
    return value, {name: torch.cat(own) for name, own in parts.items()}, min(seconds[1:])


def check(name: str, scratch: Path, device: torch.device, dtype: torch.dtype) -> bool:
    places = [f"data.corpora={scratch / 'data'}", f"out={scratch / name}", f"device={device}"]
    config = load_config(name, [*places, *QUICK, *UNRANDOM.get(name, [])])
    with open_run(config) as pipeline:
        pipeline.train()
    solver, verdicts = Solver(config), []
    batch = next(iter(get_loader(solver.config, solver.data)))
    for stage in solver.model.stages():
        exact, wanted, cpu_s = step(solver.model, batch, stage, torch.device("cpu"), torch.float32)
        loss, found, device_s = step(solver.model, batch, stage, device, dtype)
        cosine, worst = min(
            (float(torch.cosine_similarity(wanted[part], found[part], 0, 1e-30)), part)
            for part in wanted
            if wanted[part].any()
        )
        verdicts.append(abs(loss / exact - 1) < MAX_LOSS_GAP and cosine > MIN_COSINE)
        print(
            f"{name}, {stage}: loss {loss:.4g} against {exact:.4g}; worst gradient's cosine "
            f"{cosine:.3f} ({worst}); {1000 * device_s:.0f} ms against {1000 * cpu_s:.0f}"
        )
    if not abilities_of(config):
        return all(verdicts)
    ours, theirs = (
        rhythmsplit.load(scratch / name, device=where).convert(scratch / "data/mid/000.wav", "low")
        for where in (str(device), "cpu")
    )
    frames = min(len(ours.mel), len(theirs.mel))
    gap_db = 100 * np.abs(ours.mel[:frames] - theirs.mel[:frames]).mean()
    print(
        f"{name}, converting: mels {gap_db:.2f} dB apart; "
        f"{ours.elapsed_s:.2f} s against {theirs.elapsed_s:.2f}",
        flush=True,
    )
    return all(verdicts) and bool(gap_db < MAX_MEL_GAP_DB)


def check_shipped(scratch: Path, device: torch.device) -> bool:
    """Whisper's codes, the base model with its fit to a reference, and the vocoder."""
    source, voice, mels, codes = scratch / "data/mid/000.wav", scratch / "data/low", [], []
    for where in (str(device), "cpu"):
        converter = rhythmsplit.load("base", device=where)
        codes.append(torch.tensor(converter.analyse(source).codes).flatten())
        vocoder = load_part("vocoder", "mel_vocoder").model.to(where)
        vocoded = mel_spectrogram(vocoder.vocode(converter.analyse(source).mel))
        mels.append(np.r_[converter.convert(source, reference=voice).mel, vocoded])
    cosine, gap_db = (
        float(torch.cosine_similarity(*codes, 0)),
        100 * np.abs(np.subtract(*mels)).mean(),
    )
    print(f"Shipped models: the teacher's cosine {cosine:.3f}; mels {gap_db:.2f} dB apart")
    return bool(cosine > MIN_COSINE and gap_db < MAX_MEL_GAP_DB)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    device = choose_device(parser.parse_args().device)
    dtype = choose_dtype(device)
    logging.getLogger("rhythmsplit").setLevel(logging.WARNING)
    print(f"{device} in {dtype}, against the CPU in float32")
    with tempfile.TemporaryDirectory() as scratch:
        generate_corpus(Path(scratch, "data"), range(6))
        failed = [name for name in CONFIGS if not check(name, Path(scratch), device, dtype)]
        failed += [] if check_shipped(Path(scratch), device) else ["the shipped models"]
    print(f"These differ: {', '.join(failed)}" if failed else "All agree.")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
