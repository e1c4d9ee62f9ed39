"""How loud a wave is, frame by frame and as a whole."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rhythmsplit.audio.frames import HOP, smooth, windows

SILENCE_DB = -90.0  # about one step of 16-bit audio
PEAK = 0.98
LIMITER_FRAMES = 5


def level_db(wave: np.ndarray) -> np.ndarray:
    """Each frame's power over 32 ms, without its DC offset, in dB of full scale."""
    return 10 * np.log10(windows(wave - wave.mean(), 2 * HOP).var(axis=1) + 1e-14)


def is_silent(wave: np.ndarray) -> bool:
    return bool(level_db(wave).max() < SILENCE_DB)


def loudness_db(level: np.ndarray) -> float:
    """The mean power of the frames within 30 dB of the loud ones, so that pauses do not count."""
    active = level[level >= np.quantile(level, 0.99) - 30].astype(np.float64)
    return float(10 * np.log10(np.mean(10 ** (active / 10))))


def set_loudness(wave: np.ndarray, wanted_db: float) -> np.ndarray:
    """Scale to a `loudness_db` of `wanted_db`, turning down only the moments that would clip."""
    wave = wave * np.float32(10 ** ((wanted_db - loudness_db(level_db(wave))) / 20))
    if np.abs(wave).max() <= PEAK:
        return wave
    allowed = np.minimum(1, PEAK / (np.abs(windows(wave, 2 * HOP)).max(axis=1) + 1e-9))
    held = sliding_window_view(np.pad(allowed, LIMITER_FRAMES // 2, "edge"), LIMITER_FRAMES)
    gain = smooth(held.min(axis=1), LIMITER_FRAMES)
    return wave * np.interp(np.arange(len(wave)) / HOP, np.arange(len(gain)), gain).astype(
        np.float32
    )
