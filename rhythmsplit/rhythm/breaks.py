"""Where a pause may be inserted: between two words, as far as can be told with no transcript.

A pretrained teacher's codes shrink toward their mean, and change quickly, where a word begins. That
cue is noisy. A linear map fitted to it over a corpus, and to the frames that follow real pauses,
keeps what the cue has in common from word to word.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.analysis.units import unit_length
from rhythmsplit.audio.frames import FRAME_S, interpolate, runs, seconds_to_edges

CHANGE_WEIGHT, ONSET_WEIGHT, CUE_WEIGHT, CLUSTER_WEIGHT = 0.6, 0.3, 0.4, 0.15
RIDGE = 8.0  # over the number of channels
ONSET_FRAMES, MAX_FRAMES = 3, 30_000
GAP_DB, MIN_GAP_FRAMES = 30.0, 6  # A silence this deep and this long is more than a closure.


def _scores(values: np.ndarray, speech: np.ndarray) -> np.ndarray:
    return (values - values[speech].mean()) / (values[speech].std() + 1e-9)


def _cue(codes: np.ndarray, speech: np.ndarray) -> np.ndarray:
    size = ndimage.gaussian_filter1d(np.linalg.norm(codes, axis=1), 1.5)
    around = unit_length(ndimage.uniform_filter1d(unit_length(codes), 3, axis=0))
    around = np.pad(around, ((2, 2), (0, 0)), "edge")
    change = -np.einsum("tc,tc->t", around[4:], around[:-4])
    return CHANGE_WEIGHT * _scores(change, speech) - _scores(size, speech)


def fit_word_onsets(recordings: Sequence[Analysis]) -> np.ndarray:
    """(channels,) the direction in which codes lie where a word begins."""
    stride = sum(len(analysis.codes) for analysis in recordings) // MAX_FRAMES + 1
    inputs, targets = [], []
    for analysis in recordings:
        if (speech := analysis.speech).any():
            resumes = np.diff(speech, prepend=False) & speech
            onset = np.convolve(resumes, np.ones(ONSET_FRAMES))[: len(speech)]
            inputs.append(unit_length(analysis.codes)[speech][::stride])
            targets.append(np.c_[_cue(analysis.codes, speech), onset][speech][::stride])
    if not inputs:
        return np.zeros(0)
    codes = np.concatenate(inputs)
    codes -= codes.mean(axis=0)
    moments = codes.T @ codes / len(codes) + RIDGE / codes.shape[1] * np.eye(codes.shape[1])
    directions = np.linalg.solve(moments, codes.T @ np.concatenate(targets).astype(codes.dtype))
    return directions / ((codes @ directions).std(axis=0) + 1e-9) @ [1, ONSET_WEIGHT]


def word_breaks(analysis: Analysis, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frame edges at which a word may begin, and their scores in deviations above the usual."""
    speech, phones = analysis.speech, analysis.tiers["phones"]
    starts_s, nuclei_s = (
        np.array([one.start_s for one in analysis.tiers[name]]) for name in ("phones", "nuclei")
    )
    times_s, spoken = starts_s[1:], np.array([not phone.is_silence for phone in phones])
    following = np.searchsorted(nuclei_s, times_s)
    inside = (following > 0) & (following < len(nuclei_s)) & spoken[:-1] & spoken[1:]
    if not (inside.any() and speech.any()):
        return np.zeros(0), np.zeros(0)
    times_s, places = times_s[inside], times_s[inside] / FRAME_S
    onset = _scores(ndimage.gaussian_filter1d(unit_length(analysis.codes) @ direction, 1), speech)
    # Few words begin with many consonants.
    cluster = np.searchsorted(starts_s, nuclei_s[following[inside]]) - np.flatnonzero(inside) - 2
    scores = interpolate(onset, places + 1.5) - CLUSTER_WEIGHT * cluster
    scores += CUE_WEIGHT * interpolate(_cue(analysis.codes, speech), places + 0.5)
    return seconds_to_edges(times_s), scores


def silent_gaps(analysis: Analysis) -> np.ndarray:
    """The middles, as frame edges, of silences within speech that fall just short of a pause."""
    quiet = analysis.speech & (analysis.level < np.quantile(analysis.level, 0.98) - GAP_DB)
    edges = runs(quiet)
    is_gap = quiet[edges[:-1]] & (np.diff(edges) >= MIN_GAP_FRAMES)
    return ((edges[:-1] + edges[1:]) / 2)[is_gap]
