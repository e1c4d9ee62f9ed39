"""From the labeller's probabilities to its tiers: phones, syllables and their nuclei."""

from collections.abc import Collection
from itertools import pairwise

import numpy as np
from scipy import ndimage

from rhythmsplit.analysis.labeller import MEMBERS, SOUNDS, STEP_S, Probabilities
from rhythmsplit.audio.frames import runs
from rhythmsplit.labels.alphabets import plain_label
from rhythmsplit.labels.tiers import Interval, Tier, Tiers, cut, tier_of

CLASSES = np.array(list(SOUNDS))
CLASS_OF_PHONE = {phone: kind for kind, phones in SOUNDS.items() for phone in phones.split()}
# A hump of either density holds about 1. A fainter boundary will do where the class changes.
MIN_BOUNDARY, MIN_CHANGE_OF_CLASS, MIN_NUCLEUS = 0.45, 0.15, 0.33
BOUNDARY_SMOOTHING, NUCLEUS_SMOOTHING = 0.3, 1.0  # in steps
MIN_PAUSE_S = 0.12  # A shorter silence is a stop's closure.
MIN_SILENCE = 0.3  # Closures that long are rare, so this probability makes one a pause.


def find_phones(probabilities: Probabilities, length_s: float) -> Tiers:
    nuclei_s, masses = _humps(probabilities.nucleus, NUCLEUS_SMOOTHING)
    nuclei_s = nuclei_s[masses > MIN_NUCLEUS].clip(0, length_s - 1e-3)
    edges_s = _find_edges(probabilities, nuclei_s, length_s)
    shares = _shares_between(probabilities, edges_s)
    classes, is_long = CLASSES[shares.argmax(axis=1)], np.diff(edges_s) >= MIN_PAUSE_S
    classes[(classes == "obstruent") & is_long & (shares[:, -1] > MIN_SILENCE)] = "pause"
    classes[1:-1][((classes == "pause") & ~is_long)[1:-1]] = "obstruent"
    holders, first = np.unique(np.searchsorted(edges_s[1:-1], nuclei_s), return_index=True)
    is_spoken = classes[holders] != "pause"
    holders, nuclei_s = holders[is_spoken], nuclei_s[first][is_spoken]
    for start, end in pairwise(runs(classes == "pause")):
        if np.searchsorted(holders, start) == np.searchsorted(holders, end):  # a breath or a click
            classes[start:end] = "pause"
    limits = _syllable_limits(classes, holders)
    vowels_before = np.r_[0, np.cumsum(classes == "vowel")][limits]
    classes[holders[vowels_before[0] == vowels_before[1]]] = "vowel"  # a syllabic consonant
    starts_s, ends_s = edges_s[limits].round(6).tolist()
    numbers = [str(n + 1) for n in range(len(holders))]
    nuclei_s = nuclei_s.round(6).tolist()
    is_first = np.r_[True, (classes[1:] != "pause") | (classes[:-1] != "pause")]
    return {
        "phones": tier_of(np.r_[edges_s[:-1][is_first], length_s], classes[is_first].tolist()),
        "syllables": list(map(Interval, starts_s, ends_s, numbers)),
        "nuclei": list(map(Interval, nuclei_s, nuclei_s, numbers)),
    }


def syllables_of(phones: Tier, vowels: Collection[str], words: Tier) -> Tier:
    """One for each vowel of named phones. None crosses the edge of a word."""
    syllables: Tier = []
    for word in words:
        own = [one for one in cut(phones, *word[:2]) if one.end_s - one.start_s > STEP_S / 2]
        classes = np.array(
            [
                "vowel"
                if one.label in vowels
                else CLASS_OF_PHONE.get(plain_label(one.label).upper(), "obstruent")
                for one in own
            ]
        )
        for start, end in _syllable_limits(classes, np.flatnonzero(classes == "vowel")).T:
            number = str(len(syllables) + 1)
            syllables.append(Interval(own[start].start_s, own[end - 1].end_s, number))
    return syllables


def _humps(density: np.ndarray, smoothing: float) -> tuple[np.ndarray, np.ndarray]:
    """When each hump between two dips has its middle, and how much it holds."""
    smooth = ndimage.gaussian_filter1d(density, smoothing)
    is_dip = (smooth[1:-1] < smooth[:-2]) & (smooth[1:-1] <= smooth[2:])
    starts = np.r_[0, 1 + np.flatnonzero(is_dip)]
    weights = density.astype(float) ** 3 + 1e-30
    moments = np.add.reduceat(weights * np.arange(len(density)), starts)
    return STEP_S * moments / np.add.reduceat(weights, starts), np.add.reduceat(density, starts)


def _shares_between(probabilities: Probabilities, edges_s: np.ndarray) -> np.ndarray:
    """(phones, classes): each class's mean probability."""
    summed = (probabilities.phones @ MEMBERS).cumsum(axis=0, dtype=float)
    times_s = (np.arange(len(summed) + 1) - 0.5) * STEP_S
    held = np.diff([np.interp(edges_s, times_s, np.r_[0, own]) for own in summed.T])
    return (held / (held.sum(axis=0) + 1e-9)).T


def _find_edges(probabilities: Probabilities, nuclei_s: np.ndarray, length_s: float) -> np.ndarray:
    cuts_s, masses = _humps(probabilities.boundary, BOUNDARY_SMOOTHING)
    is_candidate = (masses > MIN_CHANGE_OF_CLASS) & (cuts_s > STEP_S) & (cuts_s < length_s - STEP_S)
    cuts_s, masses = cuts_s[is_candidate], masses[is_candidate]
    classes = CLASSES[_shares_between(probabilities, np.r_[0, cuts_s, length_s]).argmax(axis=1)]
    is_kept = (classes[:-1] != classes[1:]) | ((masses > MIN_BOUNDARY) & (classes[1:] != "pause"))
    for first, end in pairwise(np.searchsorted(cuts_s, nuclei_s)):
        if first < end and not is_kept[first:end].any():  # No phone holds two nuclei.
            is_kept[first + masses[first:end].argmax()] = True
    return np.r_[0, cuts_s[is_kept], length_s]


def _syllable_limits(classes: np.ndarray, holders: np.ndarray) -> np.ndarray:
    """(2, syllables): each one's first phone and its end, from the phones that hold the nuclei.

    The next syllable begins with the middle obstruent between them, or else the middle sonorant.
    """
    limits = list(runs(classes == "pause"))
    for before, after in pairwise(holders):
        between = classes[before + 1 : after]
        obstruents = np.flatnonzero(between == "obstruent")
        sonorants = np.flatnonzero(between == "sonorant")
        if "pause" in between:
            continue
        if len(obstruents):  # A closure stays with its burst.
            limits.append(before + 1 + obstruents[(len(obstruents) - 1) // 2])
        else:
            limits.append(before + 1 + sonorants[len(sonorants) // 2] if len(sonorants) else after)
    ordered = np.unique(limits)
    following = np.searchsorted(ordered, holders, "right")
    return ordered[[following - 1, following]]
