"""The prosody of each word. docs/words.md defines the columns."""

from typing import Any

import numpy as np

from rhythmsplit.audio.frames import FRAME_S
from rhythmsplit.labels.tiers import Interval, Tier

REFERENCE_HZ = 100.0  # 0 semitones
MIN_VOICED_FRAMES = 3
RANGE_QUANTILES = (0.05, 0.95)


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
