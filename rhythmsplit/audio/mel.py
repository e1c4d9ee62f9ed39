"""The front end of SpeechSplit and AutoPST: high-pass filter, mel spectrogram and cepstrum."""

from functools import cache

import librosa
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, signal

from rhythmsplit.audio.frames import HOP, SAMPLE_RATE
from rhythmsplit.utils.compiling import with_numba_cache

FFT_SIZE = 1024
NUM_BANDS = 80
BAND_HZ = (90.0, 7600.0)
GAIN = 0.96
# SpeechSplit's mel is (dB + 84) / 100; AutoPST's and ours, (dB + 80) / 100.
SPEECHSPLIT_OFFSET = 0.04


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
