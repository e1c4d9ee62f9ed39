"""Fitting speech into a given time: pauses give most, then vowels, and consonants least."""

import numpy as np

from rhythmsplit.audio.frames import FRAME_S
from rhythmsplit.conversion.analysis import Analysis
from rhythmsplit.rhythm.phones import PAUSE
from rhythmsplit.rhythm.timing import Timing

ELASTICITY = np.array([1.0, 0.6, 0.35, 2.0])  # vowel, sonorant, obstruent, pause
LOG_FACTORS = np.linspace(-6, 6, 2401)


def kinds_of(analysis: Analysis, timing: Timing) -> np.ndarray:
    """(output frames,) the kind of phone that each reads."""
    return np.where(timing.inserted, PAUSE, analysis.phones.kind_at(timing.positions * FRAME_S))


def count_kinds(kinds: np.ndarray) -> np.ndarray:
    return np.bincount(kinds, minlength=len(ELASTICITY))


def stretch_factors(frames_by_kind: np.ndarray, wanted_frames: float) -> np.ndarray:
    """(kinds,) the factors that bring so many frames of each kind to `wanted_frames` in all."""
    totals = np.exp(LOG_FACTORS[:, None] * ELASTICITY) @ frames_by_kind
    factors = np.exp(ELASTICITY * np.interp(wanted_frames, totals, LOG_FACTORS))
    return factors * max(1.0, wanted_frames) / (factors @ frames_by_kind)
