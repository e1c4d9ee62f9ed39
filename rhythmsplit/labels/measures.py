"""The rhythm measures of phonetics, from labelled phones. docs/segmentation.md defines them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from scipy import special

from rhythmsplit.labels.tiers import Interval

MIN_GAP_S = 1e-3
STRETCH_S = 5.0  # A long recording counts as several samples of its speaker, of about this length.
MIN_SAMPLES = 3  # for an interval
# Those that have an interval. The other columns are counts.
MEASURES = (
    "speech_rate",
    "articulation_rate",
    "pause_share",
    "percent_v",
    "delta_v_ms",
    "delta_c_ms",
    "varco_v",
    "varco_c",
    "npvi_v",
    "rpvi_c_ms",
)
# Every measure follows from the count, sum and sum of squares of these.
QUANTITIES = ("vocalic", "consonantal", "pauses", "syllables", "npvi", "rpvi")


@dataclass(frozen=True)
class Durations:
    """What the measures need of one recording. All are in seconds."""

    vocalic: np.ndarray  # of each stretch of neighbouring vowels
    consonantal: np.ndarray
    pauses: np.ndarray  # between the first sound and the last
    num_syllables: int
    moments: np.ndarray = field(repr=False)  # (stretches, QUANTITIES, 3)

    @classmethod
    def of(
        cls,
        phones: Sequence[Interval],
        syllables: Sequence[Interval] | None = None,
        vowels: Collection[str] = ("vowel",),
    ) -> "Durations":
        """Without `syllables`, each vowel counts as one. Time that has no label is a pause."""
        spoken = [phone for phone in phones if not phone.is_silence]
        if syllables is None:
            syllables = [phone for phone in spoken if phone.label in vowels]
        # Each quantity as rows of its time and its value
        found: dict[str, list[list[float]]] = {name: [] for name in QUANTITIES}
        found["syllables"] = [[one.start_s, 1] for one in syllables if not one.is_silence]
        kind_before, reached_s = "", spoken[0].start_s if spoken else 0.0
        for start_s, end_s, label in spoken:
            kind = "vocalic" if label in vowels else "consonantal"
            if start_s - reached_s > MIN_GAP_S:
                found["pauses"].append([reached_s, start_s - reached_s])
                kind_before = "pauses"
            if kind != kind_before:
                found[kind].append([start_s, 0.0])
            found[kind][-1][1] += end_s - start_s
            kind_before, reached_s = kind, end_s
        for (_, a), (at_s, b) in pairwise(found["vocalic"]):
            found["npvi"].append([at_s, 2 * abs(a - b) / (a + b) if a + b else 0.0])
        found["rpvi"] = [[at_s, abs(a - b)] for (_, a), (at_s, b) in pairwise(found["consonantal"])]

        rows = [np.reshape(found[name], (-1, 2)) for name in QUANTITIES]
        first_s = spoken[0].start_s if spoken else 0.0
        count = max(1, round((reached_s - first_s) / STRETCH_S))
        cuts_s = np.linspace(first_s, reached_s, count + 1)[1:-1]
        moments = np.zeros((count, len(QUANTITIES), 3))
        for number, own in enumerate(rows):
            powers = own[:, 1:] ** np.arange(3)
            np.add.at(moments[:, number], np.searchsorted(cuts_s, own[:, 0]), powers)
        return cls(rows[0][:, 1], rows[1][:, 1], rows[2][:, 1], len(rows[3]), moments)


def _measures(moments: np.ndarray) -> dict[str, np.ndarray]:
    """From (..., QUANTITIES, 3). What there is too little speech for is not finite."""
    counts, sums, squares = (
        dict(zip(QUANTITIES, part, strict=True)) for part in np.moveaxis(moments, (-1, -2), (0, 1))
    )
    speech_s = sums["vocalic"] + sums["consonantal"]
    with np.errstate(all="ignore"):
        means = {name: sums[name] / counts[name] for name in QUANTITIES}
        delta_v, delta_c = (
            np.sqrt(np.abs(squares[name] - sums[name] * means[name]) / (counts[name] - 1))
            for name in ("vocalic", "consonantal")
        )
        return {
            "speech_rate": counts["syllables"] / (speech_s + sums["pauses"]),
            "articulation_rate": counts["syllables"] / speech_s,
            "num_syllables": counts["syllables"].astype(int),
            "speech_s": speech_s,
            "num_pauses": counts["pauses"].astype(int),
            "pause_share": sums["pauses"] / (speech_s + sums["pauses"]),
            "percent_v": 100 * sums["vocalic"] / speech_s,
            "delta_v_ms": 1000 * delta_v,
            "delta_c_ms": 1000 * delta_c,
            "varco_v": 100 * delta_v / means["vocalic"],
            "varco_c": 100 * delta_c / means["consonantal"],
            "npvi_v": 100 * means["npvi"],
            "rpvi_c_ms": 1000 * means["rpvi"],
        }


def rhythm_measures(recordings: Sequence[Durations]) -> dict[str, float | None]:
    """Of one recording, or of several pooled. A measure that they are too short for is None."""
    measures = _measures(np.concatenate([one.moments for one in recordings]).sum(axis=0))
    return {name: value.item() if np.isfinite(value) else None for name, value in measures.items()}


def pooled_intervals(recordings: Sequence[Durations]) -> dict[str, float | None]:
    """95 % intervals of the pooled measures, by leaving out each stretch of speech in turn."""
    stretches = np.concatenate([one.moments for one in recordings])
    stretches = stretches[stretches.any(axis=(1, 2))]
    whole, count = stretches.sum(axis=0), len(stretches)
    values, without = _measures(whole), _measures(whole - stretches)
    intervals: dict[str, float | None] = {}
    for name in MEASURES:
        is_known = count >= MIN_SAMPLES and np.isfinite(without[name]).all()
        error = np.sqrt((count - 1) * without[name].var()) if is_known else np.nan
        intervals |= interval(name, float(values[name]), error, count)
    return intervals


def interval(name: str, value: float, standard_error: float, count: int) -> dict[str, float | None]:
    """Student's at 95 %, as the columns `<name>_low` and `<name>_high`. No measure is negative."""
    half = special.stdtrit(count - 1, 0.975) * standard_error
    ends = (
        (max(0.0, float(value - half)), float(value + half)) if np.isfinite(half) else (None, None)
    )
    return {f"{name}_low": ends[0], f"{name}_high": ends[1]}
