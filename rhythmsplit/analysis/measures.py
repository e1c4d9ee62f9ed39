"""The measures of phonetics: the rhythm of labelled phones, and the prosody of each word."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from rhythmsplit.audio.frames import FRAME_S
from rhythmsplit.labels.tiers import Interval, Tier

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
REFERENCE_HZ = 100.0  # 0 semitones
MIN_VOICED_FRAMES = 3
RANGE_QUANTILES = (0.05, 0.95)
BOUNDARY_TOLERANCE_S = 0.02


@dataclass(frozen=True)
class Durations:
    """What the measures need of one recording. All are in seconds."""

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
        return cls(moments)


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


def frames_in(span: Interval, count: int) -> np.ndarray:
    """Those whose centres lie in it, or else the nearest."""
    first, end = (min(count, int(np.ceil(time_s / FRAME_S))) for time_s in span[:2])
    return np.arange(min(first, count - 1), max(end, min(first + 1, count)))


def semitones_in(span: Interval, f0_hz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The times of its voiced frames, and their F0."""
    frames = frames_in(span, len(f0_hz))
    voiced = frames[f0_hz[frames] > 0]
    return voiced * FRAME_S, 12 * np.log2(f0_hz[voiced].astype(float) / REFERENCE_HZ)


def level_in(span: Interval, level: np.ndarray) -> float:
    return float(10 * np.log10(np.mean(10 ** (level[frames_in(span, len(level))] / 10.0))))


def measure_words(
    words: Tier, syllables: Tier, f0_hz: np.ndarray, level: np.ndarray
) -> list[dict[str, Any]]:
    """A row for each. What a word has too little voicing for, or no next word, is None."""
    middles_s = [(one.start_s + one.end_s) / 2 for one in syllables]
    rows = []
    for index, word in enumerate(words, start=1):
        times_s, semitones = semitones_in(word, f0_hz)
        pitch: list[float | None] = [None] * 3
        if len(times_s) >= MIN_VOICED_FRAMES:
            spread = np.ptp(np.quantile(semitones, RANGE_QUANTILES))
            pitch = list(
                map(float, (semitones.mean(), spread, np.polyfit(times_s, semitones, 1)[0]))
            )
        gap_s = round(words[index].start_s - word.end_s, 6) if index < len(words) else None
        rows.append(
            {
                "index": index,
                "word": word.label,
                "start_s": word.start_s,
                "end_s": word.end_s,
                "duration_s": round(word.end_s - word.start_s, 6),
                "syllables": int(np.ptp(np.searchsorted(middles_s, word[:2]))),
                **dict(zip(("f0_mean_st", "f0_range_st", "f0_slope_st_per_s"), pitch, strict=True)),
                "level_db": level_in(word, level),
                "pause_after_s": gap_s and max(0.0, gap_s),
            }
        )
    return rows


def count_hits(
    found_s: np.ndarray, true_s: np.ndarray, tolerance_s: float = BOUNDARY_TOLERANCE_S
) -> int:
    """Sorted boundaries that pair up within the tolerance, each at most once."""
    hits = position = 0
    for true in true_s:
        position = max(position, int(np.searchsorted(found_s, true - tolerance_s - 1e-9)))
        if position < len(found_s) and found_s[position] <= true + tolerance_s + 1e-9:
            hits, position = hits + 1, position + 1
    return hits


def boundary_scores(hits: float, num_found: float, num_true: float) -> dict[str, float]:
    """Precision, recall, F1, and the R-value, which also punishes cutting too often."""
    precision, recall = hits / max(1, num_found), hits / max(1, num_true)
    surplus = num_found / max(1, num_true) - 1
    r_value = 1 - (np.hypot(1 - recall, surplus) + abs(recall - 1 - surplus) / np.sqrt(2)) / 2
    return {
        "precision": precision,
        "recall": recall,
        "f1": 2 * hits / max(1, num_found + num_true),
        "r_value": float(r_value),
    }


def scores_of(counts: Sequence[int] | np.ndarray) -> dict[str, float]:
    """In %, from the hits and the numbers of boundaries found and true."""
    return {name: 100 * float(value) for name, value in boundary_scores(*counts).items()}
