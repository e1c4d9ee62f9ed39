"""Peaks and their prominences. SciPy's own take longer to import than a sentence to convert."""

import numpy as np


def find_peaks(
    values: np.ndarray, prominence: float, distance: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """The places and prominences that `scipy.signal.find_peaks` gives, where no two values tie."""
    inner = values[1:-1]
    peaks = 1 + np.flatnonzero((inner > values[:-2]) & (inner >= values[2:]))
    if not len(peaks):
        return peaks, np.zeros(0)
    heights, dips = values[peaks], np.minimum.reduceat(values, np.r_[0, peaks])
    left, right = _bases(heights, dips[:-1]), _bases(heights[::-1], dips[:0:-1])[::-1]
    prominences = heights - np.maximum(left, right)
    is_free = np.ones(len(values), bool)
    for peak in peaks[np.argsort(-heights)] if distance > 1 else ():
        if is_free[peak]:
            is_free[max(0, peak - distance + 1) : peak] = is_free[peak + 1 : peak + distance] = (
                False
            )
    kept = is_free[peaks] & (prominences >= prominence)
    return peaks[kept], prominences[kept]


def _bases(heights: np.ndarray, dips_before: np.ndarray) -> np.ndarray:
    """The lowest value between each peak and the last one that was higher."""
    bases: list[float] = []
    higher: list[tuple[float, float]] = []
    for height, base in zip(heights.tolist(), dips_before.tolist(), strict=True):
        while higher and higher[-1][0] <= height:
            base = min(base, higher.pop()[1])
        higher.append((height, base))
        bases.append(base)
    return np.array(bases)
