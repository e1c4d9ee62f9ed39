"""The labeller in NumPy and in torch, each in a fresh process: python -m benchmarks.labeller"""

import subprocess
import sys

from benchmarks.data import SPEECH

PROGRAM = """
import sys, time
from pathlib import Path
started = time.perf_counter()
import numpy as np
from rhythmsplit.analysis import labeller
from rhythmsplit.audio.reader import load_audio

if sys.argv[1] == "torch":
    import torch
    from rhythmsplit.models.bundle import load_part
    model = load_part("labeller", "labeller").model

    @torch.inference_mode()
    def label(wave):
        powers = labeller.band_powers(wave, np.arange(len(wave) // 160 * 2) * 80)
        return model.logits(model.tensor(labeller.inputs_of(powers)))[..., 2:].softmax(-1)
else:
    label = labeller.load_labeller("labeller")
start_up_s = time.perf_counter() - started
waves = [load_audio(path) for path in Path(sys.argv[2]).rglob("*.flac")]
started = time.perf_counter()
for wave in waves:
    label(wave)
speed = sum(map(len, waves)) / 16_000 / (time.perf_counter() - started)
print(f"{sys.argv[1]}: {start_up_s:.2f} s to start, then {speed:.0f}x real time")
"""

if __name__ == "__main__":
    for library in ("numpy", "torch") * 2:
        subprocess.run([sys.executable, "-c", PROGRAM, library, SPEECH / "timit"], check=True)
