"""Moving an aligner's boundaries to where the sounds change, and parting stops in two.

An aligner's models hear each phone in its context, so nothing holds their edges in place. Here
each sound has one Gaussian, whatever surrounds it, over spectra 5 ms apart.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage

from rhythmsplit.analysis.labeller import BANDS, STEP, STEP_S, band_powers, inputs_of
from rhythmsplit.labels.tiers import Tier, merged, tier_of

FINE_S = STEP_S / 2
CEPSTRA = 16
STOPS, AFFRICATES = {"B", "D", "G", "K", "P", "T"}, {"CH", "JH"}
ALIGNER_LAG_S = 0.008  # Its frames are named by their starts.
EARLY_SILENCE_S = 0.035  # It lets a sound run on into the silence after it.
# In fine steps. An edge moves this far, or twice as far at a closure or a silence.
REACH, MIN_SOUND, MIN_PART_OF_STOP, CHANGE_SPAN = 7, 6, 3, 3
# An edge's score: the Gaussians' fit, spectral change, squared distance moved, a part left out.
FIT_WEIGHT, CHANGE_WEIGHT, MOVE_WEIGHT, OMISSION_SCORE = 0.06, 6.0, 0.025, 3.0


@dataclass(frozen=True)
class Aligned:
    cepstra: np.ndarray  # (fine steps, CEPSTRA)
    sounds: list[str]  # A stop is two: `T-`, its closure, and `T`.
    rough: np.ndarray  # (sounds + 1,) the aligner's edges, in fine steps
    edges: np.ndarray  # the same, as far as they are refined. Either part of a stop may be empty.

    @classmethod
    def of(cls, wave: np.ndarray, phones: Tier) -> "Aligned":
        centres = np.arange(len(wave) // STEP * 2) * (STEP // 2) + STEP // 4
        bands = inputs_of(band_powers(wave, centres)).reshape(-1, BANDS)
        cepstra = fft.dct(np.logaddexp(4 * bands, -4.5), norm="ortho")[:, :CEPSTRA]
        cepstra[:, 1:] -= cepstra[cepstra[:, 0] > np.median(cepstra[:, 0]), 1:].mean(axis=0)
        sounds, starts_s = [], []
        for start_s, end_s, label in phones:
            if label in STOPS | AFFRICATES:
                sounds.append(f"{label}-")
                starts_s.append(start_s)
                start_s += (end_s - start_s) * (0.7 if label in "BDG" else 0.5)
            if label != "SIL" or sounds[-1:] != ["SIL"]:
                sounds.append(label)
                starts_s.append(start_s - EARLY_SILENCE_S * (label == "SIL"))
        edges = np.r_[0, (np.array(starts_s[1:]) + ALIGNER_LAG_S) / FINE_S, len(cepstra)]
        edges = np.maximum.accumulate(edges.round().astype(int).clip(0, len(cepstra)))
        return cls(cepstra, sounds, edges, edges)

    def tier(self) -> Tier:
        """Closures are `CL`, and those that meet are one."""
        labels = ["CL" if sound.endswith("-") else sound for sound in self.sounds]
        phones: Tier = []
        for one in tier_of(self.edges * FINE_S, labels):
            if one.end_s > one.start_s:
                phones[-1:] = merged([*phones[-1:], one])
        return phones


Gaussians = dict[str, tuple[np.ndarray, np.ndarray]]  # each sound's mean and whitening


def fit_gaussians(clips: Sequence[Aligned]) -> Gaussians:
    frames = defaultdict(list)
    for clip in clips:
        for sound, start, end in zip(clip.sounds, clip.edges, clip.edges[1:], strict=False):
            frames[sound].append(clip.cepstra[start:end])
    pooled = {sound: np.concatenate(own) for sound, own in frames.items()}
    return {
        sound: (own.mean(axis=0), np.linalg.cholesky(np.linalg.inv(np.cov(own.T))).astype("f"))
        for sound, own in pooled.items()
    }


def _spectral_change(cepstra: np.ndarray) -> np.ndarray:
    """(fine steps + 1,) at each edge, against the most nearby."""
    side = np.ones(CHANGE_SPAN)
    padded = np.pad(cepstra, ((0, 1), (0, 0)), "edge")
    change = np.linalg.norm(ndimage.correlate1d(padded, np.r_[-side, side], axis=0), axis=1)
    return change / (np.quantile(change, 0.9) + 1e-9)


def realigned(clip: Aligned, gaussians: Gaussians) -> Aligned:
    """The edges near the aligner's that best fit the Gaussians and the spectral change."""
    count, change = len(clip.cepstra), CHANGE_WEIGHT * _spectral_change(clip.cepstra)
    is_part = [one.rstrip("-") in STOPS or one.endswith("-") for one in clip.sounds]
    places, totals, steps = np.zeros(1, int), np.zeros(1), []
    for n, sound in enumerate(clip.sounds):
        rough = clip.rough[n + 1]
        reach = REACH * (2 if sound.endswith("-") or "SIL" in clip.sounds[n : n + 2] else 1)
        ends = np.arange(max(0, rough - reach), min(count, rough + reach) + 1)
        ends = ends[-1:] if n == len(clip.sounds) - 1 else ends
        first = min(places[0], ends[0])
        mean, whitening = gaussians[sound]
        distances = np.square((clip.cepstra[first : max(ends[-1], places[-1])] - mean) @ whitening)
        fit = np.log(np.diag(whitening)).sum() - distances.sum(axis=1).clip(max=4 * CEPSTRA) / 2
        summed = FIT_WEIGHT * np.r_[0, fit.cumsum()]
        lengths = ends[:, None] - places
        scores = summed[ends - first, None] - summed[places - first] + change[ends, None]
        scores[lengths < (MIN_PART_OF_STOP if is_part[n] else MIN_SOUND)] = -1e4
        if is_part[n] or sound == "SIL":
            scores[lengths == 0] = OMISSION_SCORE
        scores[lengths < 0] = -1e8
        scores += totals - MOVE_WEIGHT * (ends[:, None] - rough) ** 2 * (not sound.endswith("-"))
        steps.append((places, scores.argmax(axis=1)))
        places, totals = ends, scores.max(axis=1)
    edges, chosen = [count], 0
    for starts, best in reversed(steps):
        chosen = best[chosen]
        edges.append(starts[chosen])
    return replace(clip, edges=np.array(edges[::-1]))
