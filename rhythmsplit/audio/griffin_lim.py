"""Sound from a mel with nothing learned: the fast Griffin-Lim algorithm."""

from importlib.metadata import version
from typing import Any

import librosa
import numpy as np

from rhythmsplit.audio.frames import HOP
from rhythmsplit.audio.mel import FFT_SIZE, GAIN, mel_filters, mel_to_amplitude
from rhythmsplit.utils.compiling import with_numba_cache

ITERATIONS = 32
UNMIXING_STEPS = 20
MIN_FRAMES = 8


def griffin_lim(mel: np.ndarray) -> np.ndarray:
    """A (frames, 80) mel as a 16 kHz wave, 256 samples a frame."""
    padded = np.pad(np.clip(mel, -0.2, 1.2), ((0, max(1, MIN_FRAMES - len(mel))), (0, 0)), "edge")
    bands, filters = mel_to_amplitude(padded), mel_filters()
    # Multiplicative updates find a non-negative spectrum with these bands, far sooner than NNLS.
    spectrum, coverage = bands @ filters, filters.sum(axis=0) + 1e-12
    for _ in range(UNMIXING_STEPS):
        spectrum *= (bands / (spectrum @ filters.T + 1e-12)) @ filters / coverage
    seed: dict[str, Any] = {"random_state" if version("librosa").startswith("0.") else "rng": 0}
    invert = with_numba_cache(lambda: librosa.griffinlim)
    wave = invert(spectrum.T, n_iter=ITERATIONS, hop_length=HOP, n_fft=FFT_SIZE, **seed)
    return (wave[: len(mel) * HOP] / GAIN).astype(np.float32)
