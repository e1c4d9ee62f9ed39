"""Fitting speech into a given time: pauses give most, then vowels, and consonants least."""

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.frames import FRAME_S
from rhythmsplit.labels.tiers import labels_at
from rhythmsplit.rhythm.timing import Timing

ELASTICITY = {"vowel": 1.0, "sonorant": 0.6, "obstruent": 0.35, "pause": 2.0}
EXPONENTS = np.array(list(ELASTICITY.values()))
LOG_FACTORS = np.linspace(-6, 6, 2401)


def kinds_of(analysis: Analysis, timing: Timing) -> np.ndarray:
    """(output frames,) the kind of phone that each reads."""
    labels = labels_at(analysis.tiers["phones"], timing.positions * FRAME_S)
    return (np.where(timing.inserted, "pause", labels)[:, None] == list(ELASTICITY)).argmax(axis=1)


def count_kinds(kinds: np.ndarray) -> np.ndarray:
    return np.bincount(kinds, minlength=len(ELASTICITY))


def stretch_factors(frames_by_kind: np.ndarray, wanted_frames: float) -> np.ndarray:
    """(kinds,) the factors that bring so many frames of each kind to `wanted_frames` in all."""
    totals = np.exp(LOG_FACTORS[:, None] * EXPONENTS) @ frames_by_kind
    factors = np.exp(EXPONENTS * np.interp(wanted_frames, totals, LOG_FACTORS))
    return factors * max(1.0, wanted_frames) / (factors @ frames_by_kind)
