"""Phones and syllables from the signal alone: no model, no download and no language.

docs/segmentation.md says how the constants were chosen.
"""

from functools import cache
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from rhythmsplit.analysis.peaks import find_peaks
from rhythmsplit.analysis.segments import CLASSES, OBSTRUENT, PAUSE, SONORANT
from rhythmsplit.audio.frames import HOP, SAMPLE_RATE, interpolate, nearest, runs
from rhythmsplit.labels.tiers import Interval, Tiers, tier_of

LABELS, VOWEL = (*CLASSES, "vowel"), len(CLASSES)

STEP = 80  # samples: 5 ms
STEP_S = STEP / SAMPLE_RATE
# The second is long enough that single glottal pulses make no ripple in it.
BOUNDARY_WINDOW, SONORITY_WINDOW = 200, 512
BANDS, CEPSTRA = 40, 20
# Boundaries
FLOOR_DB, LOUDNESS_EXPONENT, WHITENING = 48.0, 0.1, 0.3
CHANGE_STEPS, MIN_PROMINENCE = 4, 0.1
BOUNDARY_PRICE, SPREAD_WEIGHT, SPREAD_EXPONENT = 0.92, 0.03, 0.7
MAX_SKIPPED_CANDIDATES = 40
LAG_S = 0.003  # Labellers mark a boundary a little after the quickest change.
# Syllables
SONORITY_HZ, HISS_HZ, LOW_HZ = (150, 2800), (3500, 8000), (60, 1000)
SONORITY_SMOOTHING = 1.8  # steps
NUCLEUS_PROMINENCE_DB, NUCLEUS_STEPS, NUCLEUS_BELOW_NEAR_DB = 0.5, 10, 14.0
VOWEL_BELOW_NUCLEUS_DB, SONORANT_BELOW_NUCLEUS_DB = 5.0, 22.0
# Pauses
SPEECH_HZ = (250, 8000)  # Rumble and hum lie under this.
MIN_PAUSE_S = 0.15  # Shorter silences are the closures of stops.
QUIET_BELOW_LOUD_DB, ABOVE_NOISE_DB, NEVER_QUIET_DB = 38.0, 7.0, 16.0
SILENCE_DB, QUIET_DB, STEADY_DB = -85.0, -35.0, 8.0  # Quiet and steady sound is a room's.
MAX_CLUSTER_S, MAX_GAP_S = 0.4, 0.11  # How far consonants reach from voicing, and over what gap.


def find_phones(wave: np.ndarray, f0_hz: np.ndarray) -> Tiers:
    """The `phones`, `syllables` and `nuclei` of a 16 kHz wave, given its (frames,) F0."""
    power = _power(wave, BOUNDARY_WINDOW)
    voiced = nearest(f0_hz > 0, np.arange(len(power)) * STEP / HOP)
    sonority, hiss, level = _loudness(wave, len(power))
    sounding = _sounding(level)
    voiced &= sounding
    nuclei = _nuclei(sonority, hiss, voiced, sounding)
    is_speech = _speech(sounding, voiced, nuclei)
    nuclei = nuclei[is_speech[nuclei]]
    valleys = np.array([a + sonority[a:b].argmin() for a, b in pairwise(nuclei)], int)

    edges = _with_pauses(_boundaries(power), is_speech, nuclei)
    # No phone holds two nuclei.
    shared = np.diff(np.searchsorted(edges, nuclei, "right")) == 0
    edges = np.union1d(edges, valleys[shared])
    kinds = _kinds(edges, sonority, hiss, voiced, is_speech, nuclei, valleys)

    length_s = len(wave) / SAMPLE_RATE
    edges_s = np.r_[0, edges[1:-1] * STEP_S + LAG_S, length_s]
    syllables = list(
        enumerate(_syllables(edges, edges_s, kinds, nuclei, level).round(6).tolist(), 1)
    )
    return {
        "phones": tier_of(edges_s, (LABELS[kind] for kind in kinds)),
        "syllables": [Interval(start_s, end_s, str(n)) for n, (start_s, _, end_s) in syllables],
        "nuclei": [Interval(at_s, at_s, str(n)) for n, (_, at_s, _) in syllables],
    }


def _power(wave: np.ndarray, window: int, step: int = STEP) -> np.ndarray:
    """(steps, bins), where a full-scale noise has 1."""
    taper = np.hanning(window).astype(np.float32)
    padded = np.pad((wave - wave.mean()).astype(np.float32), window // 2)
    pieces = sliding_window_view(padded, window)[: len(wave) : step] * (
        taper / np.linalg.norm(taper)
    )
    return np.square(np.abs(fft.rfft(pieces, 1 << (window - 1).bit_length())))


def _band_db(power: np.ndarray, band_hz: tuple[int, int], root: float = 1.0) -> np.ndarray:
    low, high = (round(2 * hz * (power.shape[1] - 1) / SAMPLE_RATE) for hz in band_hz)
    return 10 / root * np.log10((power[:, low:high] ** root).mean(axis=1) + 1e-14**root)


@cache
def _bands(bins: int) -> np.ndarray:
    mels = np.log1p(np.linspace(0, SAMPLE_RATE / 2, bins) / 700) - np.log1p(60 / 700)
    place = mels / mels[-1] * (BANDS + 1)
    return np.maximum(0, 1 - np.abs(place[:, None] - np.arange(1, BANDS + 1))).astype(np.float32)


def _boundaries(power: np.ndarray) -> np.ndarray:
    """The peaks of spectral change that pay their price, by prominence and by what they divide."""
    bands = power @ _bands(power.shape[1])
    loudness = (
        bands / (np.quantile(bands, 0.99) + 1e-14) + 10 ** (-FLOOR_DB / 10)
    ) ** LOUDNESS_EXPONENT
    cepstra = fft.dct(loudness.astype(np.float64), norm="ortho")[:, :CEPSTRA]
    cepstra *= 10 / np.log(10) / LOUDNESS_EXPONENT / np.sqrt(BANDS)  # dB, where it is loud
    # Level would drown the formants, so directions are partly evened out by how much they move.
    steps = cepstra[2:] - cepstra[:-2]
    variances, directions = np.linalg.eigh(steps.T @ steps)
    scales = (variances.clip(0) + 1e-9) ** (-WHITENING / 2)
    scales /= np.sqrt(np.average(scales**2, weights=variances.clip(0) + 1e-9))
    cepstra = cepstra @ (directions * scales)

    side = np.ones(CHANGE_STEPS) / CHANGE_STEPS
    change = ndimage.correlate1d(cepstra, np.r_[-side, 0, side], axis=0, mode="nearest")
    change = ndimage.gaussian_filter1d(np.linalg.norm(change, axis=1), 0.7)
    peaks, prominences = find_peaks(change, MIN_PROMINENCE)
    prices = np.r_[0, BOUNDARY_PRICE - np.sqrt(prominences), 0]
    return _cheapest_cuts(cepstra, np.r_[0, peaks, len(cepstra)], prices)


def _cheapest_cuts(features: np.ndarray, places: np.ndarray, prices: np.ndarray) -> np.ndarray:
    """Those of `places` that minimise their prices and the spread within each segment."""
    sums = np.r_[0 * features[:1], features.cumsum(axis=0)][places]
    squares = np.r_[0, np.square(features).sum(axis=1).cumsum()][places]
    starts = (np.arange(len(places))[:, None] - 1 - np.arange(MAX_SKIPPED_CANDIDATES)).clip(0)
    spread = squares[:, None] - squares[starts]
    spread -= np.square(sums[:, None] - sums[starts]).sum(axis=2) / (
        places[:, None] - places[starts]
    ).clip(1)
    costs = SPREAD_WEIGHT * spread.clip(0) ** SPREAD_EXPONENT + prices[:, None]
    totals, previous = np.zeros(len(places)), np.zeros(len(places), int)
    for end in range(1, len(places)):
        options = totals[starts[end]] + costs[end]
        best = options.argmin()
        totals[end], previous[end] = options[best], starts[end, best]
    chosen = [len(places) - 1]
    while chosen[-1]:
        chosen.append(previous[chosen[-1]])
    return places[chosen[::-1]]


def _loudness(wave: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(steps,) in dB: the formants' loudness less any hiss; hiss against the low band; level."""
    power = _power(wave, SONORITY_WINDOW, 2 * STEP)
    hiss = _band_db(power, HISS_HZ) - _band_db(power, LOW_HZ)
    sonority = _band_db(power, SONORITY_HZ, 0.5) - 0.3 * (hiss + 15).clip(0)
    curves = np.column_stack([sonority, hiss, _band_db(power, SPEECH_HZ)])
    sonority, hiss, level = interpolate(curves, np.arange(steps) / 2).T
    return ndimage.gaussian_filter1d(sonority, SONORITY_SMOOTHING), hiss, level


def _sounding(level_db: np.ndarray) -> np.ndarray:
    noise_db, loud_db = np.quantile(level_db, [0.05, 0.98])
    # A soft passage is judged by its own peaks.
    near_db = np.minimum(loud_db, ndimage.maximum_filter1d(level_db, round(0.6 / STEP_S)) + 6)
    if loud_db < min(QUIET_DB, noise_db + STEADY_DB):
        return np.zeros(len(level_db), bool)
    above_noise_db = min(noise_db + ABOVE_NOISE_DB, loud_db - NEVER_QUIET_DB)
    return level_db > np.maximum(near_db - QUIET_BELOW_LOUD_DB, max(above_noise_db, SILENCE_DB))


def _nuclei(
    sonority: np.ndarray, hiss: np.ndarray, voiced: np.ndarray, sounding: np.ndarray
) -> np.ndarray:
    peaks, _ = find_peaks(sonority, NUCLEUS_PROMINENCE_DB, NUCLEUS_STEPS)
    is_strong = sonority > ndimage.maximum_filter1d(sonority, 41) - NUCLEUS_BELOW_NEAR_DB
    is_whisper = voiced.sum() < 0.1 * sounding.sum()
    may_be_vowel = sounding & (is_whisper | ndimage.maximum_filter1d(voiced, 13)) & (hiss < 0)
    return peaks[(is_strong & may_be_vowel)[peaks]]


def _speech(sounding: np.ndarray, voiced: np.ndarray, nuclei: np.ndarray) -> np.ndarray:
    """(steps,) False in pauses. Sound that hangs on no syllable is a breath or a click."""
    edges = runs(sounding)
    is_closure = ~sounding[edges[:-1]] & (np.diff(edges) * STEP_S <= MAX_GAP_S)
    joined = runs(sounding | np.repeat(is_closure, np.diff(edges)))
    has_nucleus = np.diff(np.searchsorted(nuclei, joined)) > 0
    anchors = voiced.copy()
    anchors[nuclei] = True
    is_speech = np.repeat(has_nucleus, np.diff(joined))
    is_speech &= ndimage.maximum_filter1d(anchors, 2 * round(MAX_CLUSTER_S / STEP_S) + 1)
    spoken = np.flatnonzero(is_speech & sounding)
    is_speech = np.zeros_like(is_speech)
    for phrase in np.split(spoken, 1 + np.flatnonzero(np.diff(spoken) * STEP_S > MIN_PAUSE_S)):
        if len(phrase):
            is_speech[phrase[0] : phrase[-1] + 1] = True
    return is_speech


def _with_pauses(edges: np.ndarray, is_speech: np.ndarray, nuclei: np.ndarray) -> np.ndarray:
    """A pause is one segment. It takes a boundary that lies near its edge, where there is one."""
    limits = runs(is_speech)
    closest = edges[np.abs(edges[:, None] - limits).argmin(axis=0)]
    limits = np.where(np.abs(closest - limits) <= 8, closest, limits)
    inside = np.searchsorted(limits, edges[:-1], "right") - 1
    is_spoken = is_speech[runs(is_speech)[:-1]][inside]
    return np.unique(np.r_[0, edges[:-1][is_spoken], limits, len(is_speech)])


def _kinds(
    edges: np.ndarray,
    sonority: np.ndarray,
    hiss: np.ndarray,
    voiced: np.ndarray,
    is_speech: np.ndarray,
    nuclei: np.ndarray,
    valleys: np.ndarray,
) -> np.ndarray:
    def mean(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values.astype(np.float64), edges[:-1]) / np.diff(edges)

    kinds = np.where(mean(is_speech) > 0.5, OBSTRUENT, PAUSE)
    if not len(nuclei):
        return kinds
    own = nuclei[np.searchsorted(valleys, (edges[:-1] + edges[1:]) / 2)]
    below_db = sonority[own] - mean(sonority)
    is_voiced = (kinds != PAUSE) & (mean(voiced) > 0.4)
    kinds[is_voiced & (below_db < SONORANT_BELOW_NUCLEUS_DB) & (mean(hiss) < -18)] = SONORANT
    kinds[is_voiced & (below_db < VOWEL_BELOW_NUCLEUS_DB)] = VOWEL
    holders = np.searchsorted(edges, nuclei, "right") - 1
    kinds[holders[kinds[holders] != PAUSE]] = VOWEL
    return kinds


def _syllables(
    edges: np.ndarray,
    edges_s: np.ndarray,
    kinds: np.ndarray,
    nuclei: np.ndarray,
    level_db: np.ndarray,
) -> np.ndarray:
    """A syllable ends at a pause, or at the boundary nearest the quietest moment between two."""
    holders = np.searchsorted(edges, nuclei, "right") - 1
    valleys = [a + level_db[a:b].argmin() for a, b in pairwise(nuclei)]
    cuts = [
        a + 1 + np.abs(edges[a + 1 : b + 1] - valley).argmin()
        for (a, b), valley in zip(pairwise(holders), valleys, strict=True)
        if not (kinds[a:b] == PAUSE).any()
    ]
    limits = np.union1d(runs(kinds == PAUSE), cuts).astype(int)
    spoken = kinds[holders] != PAUSE
    first = np.searchsorted(limits, holders[spoken], "right") - 1
    start_s, end_s = edges_s[limits[first]], edges_s[limits[first + 1]]
    return np.column_stack([start_s, (nuclei[spoken] * STEP_S).clip(start_s, end_s), end_s])
