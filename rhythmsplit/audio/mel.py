"""The mel spectrogram of SpeechSplit and AutoPST, and Griffin-Lim's way back from it to sound."""

from functools import cache
from importlib.metadata import version
from typing import Any

import librosa
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from rhythmsplit.audio.frames import HOP, SAMPLE_RATE
from rhythmsplit.utils.native import with_numba_cache

FFT_SIZE = 1024
NUM_BANDS = 80
BAND_HZ = (90.0, 7600.0)
GAIN = 0.96
# SpeechSplit's mel is (dB + 84) / 100; AutoPST's and ours, (dB + 80) / 100.
SPEECHSPLIT_OFFSET = 0.04
ITERATIONS = 32
UNMIXING_STEPS = 20
MIN_FRAMES = 8


@cache
def mel_filters() -> np.ndarray:
    """Slaney filters, (bands, FFT bins)."""
    low, high = BAND_HZ
    return with_numba_cache(lambda: librosa.filters.mel)(
        sr=SAMPLE_RATE, n_fft=FFT_SIZE, n_mels=NUM_BANDS, fmin=low, fmax=high
    )


@cache
def band_centres_hz() -> np.ndarray:
    centres = with_numba_cache(lambda: librosa.mel_frequencies)
    return centres(NUM_BANDS + 2, fmin=BAND_HZ[0], fmax=BAND_HZ[1])[1:-1]


def magnitudes(wave: np.ndarray) -> np.ndarray:
    """The front end's linear spectrogram of a 16 kHz wave, (frames, FFT bins)."""
    from scipy import signal  # slow to import

    filtered = GAIN * signal.filtfilt(*signal.butter(5, 30, "high", fs=SAMPLE_RATE), wave)
    frames = sliding_window_view(np.pad(filtered, FFT_SIZE // 2, mode="reflect"), FFT_SIZE)[::HOP]
    return np.abs(fft.rfft(frames * signal.get_window("hann", FFT_SIZE))).astype(np.float32)


def magnitudes_to_mel(spectrogram: np.ndarray) -> np.ndarray:
    return (20 * np.log10(np.maximum(1e-5, spectrogram @ mel_filters().T)) + 80) / 100


def mel_to_amplitude(mel: np.ndarray) -> np.ndarray:
    return 10 ** ((100 * mel - 80) / 20)


def mel_spectrogram(wave: np.ndarray) -> np.ndarray:
    """(frames, 80) float32, as (dB + 80) / 100 and not clipped."""
    return magnitudes_to_mel(magnitudes(wave))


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
