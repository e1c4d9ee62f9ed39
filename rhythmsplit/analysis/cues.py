"""What the labeller's probabilities say of tempo."""

import numpy as np

from rhythmsplit.analysis.labeller import MEMBERS, STEP_S, Probabilities
from rhythmsplit.audio.frames import FRAME_S, interpolate
from rhythmsplit.labels.tiers import Tier

LAG, LOCAL_LAG = 4, 3  # steps
SHARPNESS = 3  # An unsure labeller travels less far, and a soft or breathy voice is not slower.


def by_frame(steps: np.ndarray, num_frames: int) -> np.ndarray:
    return interpolate(steps, np.arange(num_frames) * FRAME_S / STEP_S)


def _sharpened(shares: np.ndarray) -> np.ndarray:
    return shares**SHARPNESS / (shares**SHARPNESS).sum(axis=1, keepdims=True)


def _travel(shares: np.ndarray, lag: int, num_frames: int) -> np.ndarray:
    """(frames,) the squared distance between the roots of probabilities `lag` steps apart."""
    roots = np.pad(np.sqrt(shares), ((lag // 2, lag - lag // 2), (0, 0)), "edge")
    distances = np.square(roots[lag:] - roots[:-lag]).sum(axis=1)
    return by_frame(distances, num_frames)


def tempo_cues(probabilities: Probabilities, syllables: Tier, speech: np.ndarray) -> np.ndarray:
    """(frames, 4): a frame's share of a syllable, and travel: sharp, sharp by class, and plain."""
    count, starts_s = len(speech), [one.start_s for one in syllables[1:]]
    owners = np.searchsorted(starts_s, np.arange(count) * FRAME_S, "right")
    phones = probabilities.phones
    travels = [_travel(_sharpened(shares), LAG, count) for shares in (phones, phones @ MEMBERS)]
    travels.append(_travel(phones, LOCAL_LAG, count))
    return np.c_[1 / np.bincount(owners, speech).clip(1)[owners], *travels] * speech[:, None]
