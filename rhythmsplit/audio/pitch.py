"""An F0 tracker that holds up in noise: autocorrelation peaks, joined by a Viterbi search.

The candidates and path costs follow Boersma (1993). A second search pulls the path toward the
recording's own median, which removes most octave jumps without a range per gender.
"""

import numpy as np

from rhythmsplit.audio.frames import SAMPLE_RATE, windows
from rhythmsplit.config import F0_RANGE_HZ

F0_MIN_HZ, F0_MAX_HZ = F0_RANGE_HZ
WINDOW = 720  # 45 ms: two and a half periods of the lowest F0
FFT_SIZE = 1024
BAND_HZ = (50.0, 1500.0)  # Voicing shows below this band's top, hum and rumble below its bottom.
CANDIDATES = 5
VOICING_THRESHOLD = 0.42
SILENCE_LEVEL = 0.03  # relative to the loud frames
OCTAVE_COST = 0.015
JUMP_COST = 0.4
VOICING_CHANGE_COST = 0.15
FAR_FROM_MEDIAN_OCTAVES, FAR_FROM_MEDIAN_COST = 0.6, 0.9


def track_f0(wave: np.ndarray, range_hz: tuple[float, float] = F0_RANGE_HZ) -> np.ndarray:
    """F0 in Hz for each frame of a 16 kHz wave, (frames,), with 0 where it is unvoiced."""
    f0_hz, strength, level = _candidates(wave, range_hz)
    quiet = np.maximum(0, 1 - level / (SILENCE_LEVEL * np.quantile(level, 0.98) + 1e-9))
    unvoiced = VOICING_THRESHOLD + 1.2 * quiet
    octaves = np.log2(f0_hz)
    strength = strength + OCTAVE_COST * (octaves - np.log2(range_hz[1]))
    first = _best_path(f0_hz, strength, unvoiced)
    if not first.any():
        return first
    order = np.argsort(first)
    weight = np.cumsum((level * (first > 0))[order])
    median = np.log2(first[order][np.searchsorted(weight, weight[-1] / 2)])
    far = np.maximum(0, np.abs(octaves - median) - FAR_FROM_MEDIAN_OCTAVES)
    return _best_path(f0_hz, strength - FAR_FROM_MEDIAN_COST * far, unvoiced)


def _candidates(
    wave: np.ndarray, range_hz: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each frame's strongest periodicities: F0 and strength (frames, candidates), and its level."""
    taper = np.hanning(WINDOW).astype(np.float32)
    frames = windows(wave.astype(np.float32), WINDOW)
    spectrum = np.fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * taper, FFT_SIZE)
    hz = np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE)
    band = 1 / (1 + (hz / BAND_HZ[1]) ** 4) * (1 - 1 / (1 + (hz / BAND_HZ[0]) ** 8))
    longest, shortest = (int(SAMPLE_RATE / hz) for hz in range_hz)
    power = (spectrum.real**2 + spectrum.imag**2) * band.astype(np.float32)
    products = np.fft.irfft(power)[:, : longest + 2]
    of_taper = np.fft.irfft(np.abs(np.fft.rfft(taper, FFT_SIZE)) ** 2)[: longest + 2]
    correlation = products / (products[:, :1] + 1e-20) / (of_taper / of_taper[0])

    before, at, after = (correlation[:, shortest + k : longest + 1 + k] for k in (-1, 0, 1))
    is_peak = (at > before) & (at >= after)
    shift = np.clip(0.5 * (before - after) / np.minimum(before - 2 * at + after, -1e-9), -0.5, 0.5)
    height = at - 0.25 * (before - after) * shift
    height = np.where(is_peak, np.where(height > 1, 1 / np.maximum(height, 1), height), -1.0)
    lags = np.arange(shortest, longest + 1) + shift
    ranked = height - OCTAVE_COST * np.log2(lags)
    best = np.argpartition(-ranked, CANDIDATES, axis=1)[:, :CANDIDATES]
    return (
        SAMPLE_RATE / np.take_along_axis(lags, best, axis=1),
        np.take_along_axis(height, best, axis=1),
        np.sqrt(np.maximum(products[:, 0], 0)),
    )


def _best_path(f0_hz: np.ndarray, strength: np.ndarray, unvoiced: np.ndarray) -> np.ndarray:
    """State 0 is unvoiced; the others are the candidates."""
    gains = np.column_stack([unvoiced, strength])
    octaves = np.log2(f0_hz)
    costs = np.full((len(gains) - 1, CANDIDATES + 1, CANDIDATES + 1), VOICING_CHANGE_COST)
    costs[:, 0, 0] = 0
    costs[:, 1:, 1:] = JUMP_COST * np.abs(octaves[1:, :, None] - octaves[:-1, None, :])
    for frame, cost in enumerate(costs):
        gains[frame + 1] += (gains[frame] - cost).max(axis=1)
    came_from = (gains[:-1, None, :] - costs).argmax(axis=2).tolist()
    path = [int(gains[-1].argmax())]
    for choices in reversed(came_from):
        path.append(choices[path[-1]])
    states = np.column_stack([np.zeros(len(gains)), f0_hz])
    return states[np.arange(len(gains)), path[::-1]]


def fill_unvoiced(f0_hz: np.ndarray, default_hz: float = 150.0) -> np.ndarray:
    """Bridge the unvoiced frames in log F0, so that the contour can be retimed or smoothed."""
    voiced = np.flatnonzero(f0_hz > 0)
    if not len(voiced):
        return np.full(len(f0_hz), default_hz)
    return np.exp(np.interp(np.arange(len(f0_hz)), voiced, np.log(f0_hz[voiced])))
