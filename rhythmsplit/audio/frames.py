"""The one time grid: 16 kHz samples, and frames centred on every 256th sample."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

SAMPLE_RATE = 16_000
HOP = 256
FRAME_S = HOP / SAMPLE_RATE


def count_frames(num_samples: int) -> int:
    return num_samples // HOP + 1


def seconds_to_frames(length_s: float) -> int:
    return round(length_s / FRAME_S)


def windows(wave: np.ndarray, width: int) -> np.ndarray:
    """A (frames, width) view of `wave` around each frame's centre, with zeros past its ends."""
    return sliding_window_view(np.pad(wave, width // 2), width)[::HOP]


def interpolate(frames: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Read (frames, ...) at fractional `positions`, linearly, holding the first and last frame."""
    positions = np.clip(positions, 0, len(frames) - 1)
    left = positions.astype(np.int64)
    right = np.minimum(left + 1, len(frames) - 1)
    share = (positions - left).astype(frames.dtype).reshape(-1, *[1] * (frames.ndim - 1))
    return frames[left] + share * (frames[right] - frames[left])


def nearest(frames: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Read (frames, ...) at the frame nearest to each position."""
    return frames[np.clip(np.floor(positions + 0.5).astype(np.int64), 0, len(frames) - 1)]


def smooth(values: np.ndarray, width: int) -> np.ndarray:
    """Centred moving average over an odd `width`, holding the end values."""
    padded = np.pad(values, width // 2, mode="edge")
    return sliding_window_view(padded, width).mean(axis=-1)


def runs(values: np.ndarray) -> np.ndarray:
    """The edges (runs + 1,) of the stretches over which `values` stays the same."""
    return np.r_[0, np.flatnonzero(values[1:] != values[:-1]) + 1, len(values)]
