"""How slowly speech goes, frame by frame, read from how far its codes travel.

Counting segments understates tempo, because slow speech breaks into more of them. The distance
between codes a few frames apart does not, once it is calibrated on known changes of tempo.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.analysis.segments import Segments

PRIOR_FRAMES = 10  # A unit's statistics shrink toward zero as if by this many more frames.
RESPONSE_RANGE = (0.3, 1.2)
USUAL_PAUSE_FRAMES = 16
# In normal speech, local slowness varies by less than this with wav2vec2's codes. Spectral codes
# stand still in every vowel, so what they show beyond it is noise.
TRUSTED_SPREAD = 0.55


def shrunk_means(keys: np.ndarray, values: np.ndarray, size: int, prior_count: float) -> np.ndarray:
    return np.bincount(keys, values, size) / (np.bincount(keys, minlength=size) + prior_count)


def mean_pace(recordings: Sequence[Analysis]) -> float:
    paces = np.concatenate([analysis.pace[analysis.speech] for analysis in recordings])
    return max(1e-6, float(paces.mean())) if len(paces) else 1.0


def measure_response(fast: Sequence[Analysis], slow: Sequence[Analysis], stretch: float) -> float:
    """By how much log pace falls per unit of log duration, from the same speech at two tempi."""
    return float(
        np.clip(np.log(mean_pace(fast) / mean_pace(slow)) / np.log(stretch), *RESPONSE_RANGE)
    )


@dataclass(frozen=True)
class TimingNorms:
    """What is usual in the corpus, whoever speaks."""

    pace: np.ndarray  # (units,) the pace expected within each unit
    log_frames: np.ndarray  # (units,) the log length expected of each unit's segments
    log_pause_frames: np.ndarray  # (1,)
    response: np.ndarray  # (1,) from `measure_response`
    trust: float = 1.0  # the share of local slowness to believe
    word_onsets: np.ndarray = field(default_factory=lambda: np.zeros(0))  # see `breaks`

    @classmethod
    def fit(
        cls, voices: Sequence[Sequence[Analysis]], num_units: int, response: float
    ) -> "TimingNorms":
        everyone = [analysis for own in voices for analysis in own]
        # Relative to its own voice, so that a unit which only slow voices use does not seem slow.
        paces = [
            np.concatenate([one.pace[one.speech] for one in own]) / mean_pace(own) for own in voices
        ]
        relative = np.concatenate(paces) - 1
        frame_units = np.concatenate([analysis.units[analysis.speech] for analysis in everyone])
        pace = mean_pace(everyone) * (
            1 + shrunk_means(frame_units, relative, num_units, PRIOR_FRAMES)
        )

        units, _, lengths = spoken_segments(everyone)
        usual = lengths.mean() if len(lengths) else 0.0
        log_frames = usual + shrunk_means(units, lengths - usual, num_units, 2)
        pause = np.r_[log_pauses(everyone), np.log(USUAL_PAUSE_FRAMES)].mean()
        norms = cls(pace, log_frames, np.array([pause]), np.array([response]))
        local = [
            norms.local_slowness(analysis, slowness)[analysis.speech]
            for own in voices
            for slowness, _ in [norms.slowness(own)]
            for analysis in own
        ]
        spread = float(np.concatenate([*local, [0]]).std())
        return replace(norms, trust=(TRUSTED_SPREAD / max(TRUSTED_SPREAD, spread)) ** 2)

    def slowness(
        self, recordings: Sequence[Analysis], counted: Sequence[np.ndarray] | None = None
    ) -> tuple[float, int]:
        """The log of how much longer than usual this speech lasts, and the frames behind that."""
        masks = counted or [analysis.speech for analysis in recordings]
        found, expected = (
            sum(
                float(values(analysis)[mask].sum())
                for analysis, mask in zip(recordings, masks, strict=True)
            )
            for values in (
                lambda analysis: analysis.pace,
                lambda analysis: self.pace[analysis.units],
            )
        )
        ratio = (max(0.0, found) + 1e-6) / (expected + 1e-6)
        return float(np.clip(-np.log(ratio) / self.response[0], -1, 1)), int(
            sum(map(np.sum, masks))
        )

    def local_slowness(self, analysis: Analysis, slowness: float) -> np.ndarray:
        """(frames,) the same for each frame, beyond the speaker's `slowness`. Zero in pauses."""
        found = analysis.pace * np.exp(slowness * self.response[0])
        local = (self.pace[analysis.units] - found) / (self.pace.mean() * self.response[0])
        return self.trust * local * analysis.speech


def spoken_segments(recordings: Sequence[Analysis]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The unit, class and log length of every segment that is not a pause."""
    segments = Segments.joined([analysis.segments for analysis in recordings])
    spoken = segments.is_speech
    return segments.units[spoken], segments.classes[spoken], np.log(segments.frames[spoken])


def log_pauses(recordings: Sequence[Analysis]) -> np.ndarray:
    return np.log(
        np.concatenate(
            [analysis.segments.frames[analysis.segments.is_inner_pause] for analysis in recordings]
        )
    )
