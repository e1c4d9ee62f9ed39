"""The rhythm measures of phonetics, from labelled phones. docs/segmentation.md defines them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from rhythmsplit.labels.tiers import Interval


@dataclass(frozen=True)
class Durations:
    """What the measures need of one recording. All are in seconds."""

    vocalic: np.ndarray  # of each stretch of neighbouring vowels
    consonantal: np.ndarray
    pauses: np.ndarray  # between the first sound and the last
    num_syllables: int

    @classmethod
    def of(
        cls,
        phones: Sequence[Interval],
        syllables: Sequence[Interval] | None = None,
        vowels: Collection[str] = ("vowel",),
    ) -> "Durations":
        """Without `syllables`, each vowel counts as one. Time that has no label is a pause."""
        spoken = [phone for phone in phones if not phone.is_silence]

        gaps = np.array([b.start_s - a.end_s for a, b in pairwise(spoken)])
        phrases = np.r_[0, np.cumsum(gaps > 1e-3)]
        keys = [
            (phrase, phone.label in vowels) for phrase, phone in zip(phrases, spoken, strict=False)
        ]
        lengths: dict[bool, list[float]] = {True: [], False: []}
        for (_, is_vowel), same in groupby(zip(keys, spoken, strict=True), lambda pair: pair[0]):
            lengths[is_vowel].append(sum(phone.end_s - phone.start_s for _, phone in same))
        count = sum(is_vowel for _, is_vowel in keys)
        if syllables is not None:
            count = sum(not syllable.is_silence for syllable in syllables)
        return cls(np.array(lengths[True]), np.array(lengths[False]), gaps[gaps > 1e-3], count)


def rhythm_measures(recordings: Sequence[Durations]) -> dict[str, float | None]:
    """Of one recording, or of several pooled. A measure that they are too short for is None."""
    vocalic, consonantal, pauses = (
        np.concatenate([getattr(one, name) for one in recordings])
        for name in ("vocalic", "consonantal", "pauses")
    )
    syllables = sum(one.num_syllables for one in recordings)
    speech_s, pause_s = float(vocalic.sum() + consonantal.sum()), float(pauses.sum())
    normalised = [
        np.abs(np.diff(v)) / ((v[1:] + v[:-1]) / 2) for v in (one.vocalic for one in recordings)
    ]
    raw = [np.abs(np.diff(one.consonantal)) for one in recordings]

    def ratio(above: float, below: float) -> float | None:
        return float(above / below) if below else None

    def mean(parts: list[np.ndarray], scale: float) -> float | None:
        return ratio(scale * np.concatenate(parts).sum(), sum(map(len, parts)))

    def deviation(lengths: np.ndarray, relative: bool = False) -> float | None:
        if len(lengths) < 2:
            return None
        return float(lengths.std(ddof=1) * (100 / lengths.mean() if relative else 1000))

    return {
        "speech_rate": ratio(syllables, speech_s + pause_s),
        "articulation_rate": ratio(syllables, speech_s),
        "num_syllables": syllables,
        "speech_s": speech_s,
        "num_pauses": len(pauses),
        "pause_share": ratio(pause_s, speech_s + pause_s),
        "percent_v": ratio(100 * vocalic.sum(), speech_s),
        "delta_v_ms": deviation(vocalic),
        "delta_c_ms": deviation(consonantal),
        "varco_v": deviation(vocalic, relative=True),
        "varco_c": deviation(consonantal, relative=True),
        "npvi_v": mean(normalised, 100),
        "rpvi_c_ms": mean(raw, 1000),
    }
