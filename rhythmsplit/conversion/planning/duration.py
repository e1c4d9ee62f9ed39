"""Fitting speech into a given time: pauses give most, then vowels, and consonants least."""

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.frames import FRAME_S
from rhythmsplit.audio.reader import MIN_LENGTH_S
from rhythmsplit.config import SPEED_RANGE
from rhythmsplit.errors import AudioError
from rhythmsplit.labels.tiers import labels_at
from rhythmsplit.rhythm.timing import Timing

ELASTICITY = {"vowel": 1.0, "sonorant": 0.6, "obstruent": 0.35, "pause": 2.0}
EXPONENTS = np.array(list(ELASTICITY.values()))
# Past these the words drag. What is left of the time is then a pause at the end.
MAX_FACTORS = np.array([1.6, 1.35, 1.2, 6.0])
LOG_FACTORS = np.linspace(-6, 6, 2401)


def kinds_of(analysis: Analysis, timing: Timing) -> np.ndarray:
    """(output frames,) the kind of phone that each reads."""
    labels = labels_at(analysis.tiers["phones"], timing.positions * FRAME_S)
    return (np.where(timing.inserted, "pause", labels)[:, None] == list(ELASTICITY)).argmax(axis=1)


def count_kinds(kinds: np.ndarray) -> np.ndarray:
    return np.bincount(kinds, minlength=len(ELASTICITY))


def stretch_factors(frames_by_kind: np.ndarray, wanted_frames: float) -> np.ndarray:
    """(kinds,) the factors that bring so many frames of each kind nearest to `wanted_frames`."""
    if MAX_FACTORS @ frames_by_kind <= wanted_frames:
        return MAX_FACTORS
    choices = np.exp(LOG_FACTORS[:, None] * EXPONENTS).clip(max=MAX_FACTORS)
    factors = choices[np.abs(choices @ frames_by_kind - wanted_frames).argmin()]
    return factors * max(1.0, wanted_frames) / (factors @ frames_by_kind)


def check_duration(name: str, source_s: float, length_s: float) -> None:
    low_s, high_s = max(MIN_LENGTH_S, source_s / SPEED_RANGE.high), source_s / SPEED_RANGE.low
    if not low_s <= length_s <= high_s:
        raise AudioError(
            f"{name}: {source_s:.2f} s cannot become {length_s:g} s. Give a duration "
            f"from {np.ceil(100 * low_s) / 100:.2f} to {np.floor(100 * high_s) / 100:.2f} s."
        )
