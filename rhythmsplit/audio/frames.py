"""The one time grid: 16 kHz samples, and frames centred on every 256th sample."""

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

SAMPLE_RATE = 16_000
HOP = 256
FRAME_S = HOP / SAMPLE_RATE


def count_frames(num_samples: int) -> int:
    return num_samples // HOP + 1


def frames_to_samples(frames: float, rate: int) -> int:
    return round(frames * HOP * rate / SAMPLE_RATE)


def resample(wave: np.ndarray, rate: int, new_rate: int) -> np.ndarray:
    return wave if rate == new_rate else soxr.resample(wave, rate, new_rate)


def seconds_to_frames(length_s: float) -> int:
    return round(length_s / FRAME_S)


def edges_to_seconds(edges: np.ndarray) -> np.ndarray:
    """A frame is centred on its time, so the edge before it lies half a frame earlier."""
    return (edges - 0.5) * FRAME_S


def seconds_to_edges(times_s: np.ndarray) -> np.ndarray:
    return times_s / FRAME_S + 0.5


def windows(wave: np.ndarray, width: int, rate: int = SAMPLE_RATE) -> np.ndarray:
    """A (frames, width) view of `wave` around each frame's centre, with zeros past its ends."""
    view, hop = sliding_window_view(np.pad(wave, width // 2), width), HOP * rate / SAMPLE_RATE
    return view[:: int(hop)] if hop.is_integer() else view[np.arange(0, len(view), hop).astype(int)]


def interpolate(frames: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Read (frames, ...) at fractional `positions`, linearly, holding the first and last frame."""
    positions = np.clip(positions, 0, len(frames) - 1)
    left = positions.astype(np.int64)
    right = np.minimum(left + 1, len(frames) - 1)
    share = (positions - left).astype(frames.dtype).reshape(-1, *[1] * (frames.ndim - 1))
    return frames[left] + share * (frames[right] - frames[left])


def interpolate_cubic(frames: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """As `interpolate`, along a Catmull-Rom spline, which blurs quick changes less."""
    before, left, right, after = (nearest(frames, np.floor(positions) + n) for n in (-1, 0, 1, 2))
    share = (positions % 1).astype(frames.dtype).reshape(-1, *[1] * (frames.ndim - 1))
    bend = (1 - share) * (before - 2 * left + right) + share * (left - 2 * right + after)
    return left + share * (right - left - (1 - share) * bend / 2)


def sharpen(frames: np.ndarray, amount: float) -> np.ndarray:
    """Move each frame away from its neighbours' mean, by `amount` of its distance from it."""
    padded = np.concatenate([frames[:1], frames, frames[-1:]])
    return frames + amount * (frames - (padded[:-2] + padded[2:]) / 2)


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
