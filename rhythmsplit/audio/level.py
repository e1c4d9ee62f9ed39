"""How loud a wave is, frame by frame and as a whole."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rhythmsplit.audio.frames import FRAME_S, SAMPLE_RATE, frames_to_samples, smooth, windows

SILENCE_DB = -90.0  # about one step of 16-bit audio
QUIET_DB, STEADY_DB = -45.0, 8.0
PEAK = 0.98
LIMITER_FRAMES = 5
MAX_CLICK_SHARE = 1e-3  # of the samples


def level_db(wave: np.ndarray, rate: int = SAMPLE_RATE) -> np.ndarray:
    """Each frame's power over 32 ms, without its DC offset, in dB of full scale."""
    return 10 * np.log10(
        windows(wave - wave.mean(), 2 * frames_to_samples(1, rate), rate).var(axis=1) + 1e-14
    )


def is_silent(wave: np.ndarray) -> bool:
    return bool(level_db(wave).max() < SILENCE_DB)


def is_room_tone(level: np.ndarray) -> bool:
    """Whether (frames,) levels are too quiet and too steady to hold speech."""
    return bool(loudness_db(level) < min(QUIET_DB, np.quantile(level, 0.05) + STEADY_DB))


def loudness_db(level: np.ndarray) -> float:
    """The mean power of the frames within 30 dB of the loud ones, so that pauses do not count."""
    active = level[level >= np.quantile(level, 0.99) - 30].astype(np.float64)
    return float(10 * np.log10(np.mean(10 ** (active / 10))))


def apply_gain(wave: np.ndarray, gain: np.ndarray, rate: int = SAMPLE_RATE) -> np.ndarray:
    """Scale by a (frames,) factor, which moves evenly from one frame to the next."""
    places = np.arange(len(wave)) / (rate * FRAME_S)
    return wave * np.interp(places, np.arange(len(gain)), gain).astype(np.float32)


def limit_peaks(wave: np.ndarray, rate: int = SAMPLE_RATE, peak: float = PEAK) -> np.ndarray:
    """Turn down only the moments that would pass `peak`."""
    if np.abs(wave).max() <= peak:
        return wave
    peaks = np.abs(windows(wave, 2 * frames_to_samples(1, rate), rate)).max(axis=1)
    allowed = np.minimum(1, peak / (peaks + 1e-9))
    held = sliding_window_view(np.pad(allowed, LIMITER_FRAMES // 2, "edge"), LIMITER_FRAMES)
    return apply_gain(wave, smooth(held.min(axis=1), LIMITER_FRAMES), rate)


def set_loudness(wave: np.ndarray, wanted_db: float, rate: int = SAMPLE_RATE) -> np.ndarray:
    """Scale to a `loudness_db` of `wanted_db`, without clipping."""
    gain = 10 ** ((wanted_db - loudness_db(level_db(wave, rate))) / 20)
    return limit_peaks(wave * np.float32(gain), rate)


def within_full_scale(wave: np.ndarray) -> np.ndarray:
    """A float recording that is too loud is turned down. A click alone is cut off."""
    magnitudes = np.abs(wave)
    if (peak := float(magnitudes.max())) <= 1:
        return wave
    usual = float(np.quantile(magnitudes, 1 - MAX_CLICK_SHARE))
    return (wave / (min(peak, 4 * usual) if usual > 1 else 1)).clip(-1, 1)
