"""A voice's pitch: the level, range and shape of its F0 distribution, kept as quantiles."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rhythmsplit.audio.frames import smooth
from rhythmsplit.audio.pitch import fill_unvoiced

LEVELS = np.linspace(0.05, 0.95, 19)  # The tails beyond hold mostly creak and tracking errors.
# A voice with no voiced speech: 150 Hz, and a usual range.
DEFAULT_QUANTILES = np.log(150) + 0.1 * np.log(LEVELS / (1 - LEVELS))
# A shape measured on this many voiced frames counts as much as the prior.
TRUSTED_VOICED_FRAMES = 300
MIN_STEP = 0.002
MAX_SLOPE = 2.5


@dataclass(frozen=True)
class PitchProfile:
    quantiles: np.ndarray  # of the natural log of F0, at LEVELS
    num_frames: int  # voiced frames behind them

    @classmethod
    def fit(cls, contours_hz: Sequence[np.ndarray]) -> "PitchProfile":
        f0_hz = np.concatenate(contours_hz).astype(np.float64)
        voiced = np.log(f0_hz[f0_hz > 0])
        return cls(np.quantile(voiced, LEVELS) if len(voiced) else DEFAULT_QUANTILES, len(voiced))

    @property
    def level(self) -> float:
        return float(self.quantiles[len(LEVELS) // 2])

    @property
    def median_hz(self) -> float:
        return float(np.exp(self.level))

    @property
    def deviation(self) -> float:
        return max(0.03, (self.quantiles[-3] - self.quantiles[2]) / 2)

    def leaning_on(self, prior: "PitchProfile") -> "PitchProfile":
        """Keep the level, but borrow range and shape from `prior` where little speech was heard."""
        trust = self.num_frames / (self.num_frames + TRUSTED_VOICED_FRAMES)
        shape = trust * (self.quantiles - self.level) + (1 - trust) * (
            prior.quantiles - prior.level
        )
        return PitchProfile(self.level + shape, self.num_frames)

    def at_level_of(self, other: "PitchProfile") -> "PitchProfile":
        return PitchProfile(self.quantiles + other.level - self.level, self.num_frames)

    def joined(self, other: "PitchProfile") -> "PitchProfile":
        total = self.num_frames + other.num_frames
        share = other.num_frames / max(1, total)
        return PitchProfile(self.quantiles + share * (other.quantiles - self.quantiles), total)

    def decoder_input(self, f0_hz: np.ndarray) -> np.ndarray:
        """(frames, 2): log F0 as a score within this voice, and the voicing flag."""
        score = (np.log(fill_unvoiced(f0_hz, self.median_hz)) - self.level) / self.deviation
        # A contour far from the voice's own, as in timbre-only conversion, is judged by its shape.
        offset = float(score.mean())
        score += min(1.5, max(-1.5, offset)) - offset
        return np.array([score.clip(-4, 4), f0_hz > 0], np.float32).T


def convert_pitch(f0_hz: np.ndarray, source: PitchProfile, target: PitchProfile) -> np.ndarray:
    """Move each F0 from its quantile in `source` to the same one in `target`."""
    # Smoothing the steps between quantiles keeps a lumpy estimate from roughening the contour.
    steps_in, steps_out = (
        smooth(np.diff(one.quantiles), 3).clip(MIN_STEP) for one in (source, target)
    )
    steps_out = steps_out.clip(steps_in / MAX_SLOPE, steps_in * MAX_SLOPE)
    knots_in, knots_out = (
        profile.level + (knots := np.r_[0, steps.cumsum()]) - knots[len(LEVELS) // 2]
        for profile, steps in ((source, steps_in), (target, steps_out))
    )
    log_f0 = np.log(fill_unvoiced(f0_hz))
    beyond = log_f0 - log_f0.clip(knots_in[0], knots_in[-1])
    slope = min(1.0, steps_out.sum() / steps_in.sum())
    return np.exp(np.interp(log_f0, knots_in, knots_out) + slope * beyond) * (f0_hz > 0)


def blend_records(values: Sequence[Any], weights: Sequence[float]) -> Any:
    """The weighted mean of like dataclasses, field by field."""
    first: Any = values[0]
    if dataclasses.is_dataclass(first):
        return type(values[0])(**blend_records([vars(value) for value in values], weights))
    if isinstance(first, dict):
        shared = [key for key in first if all(key in value for value in values)]
        return {key: blend_records([value[key] for value in values], weights) for key in shared}
    mean = np.average(values, axis=0, weights=weights)
    return round(float(mean)) if isinstance(first, int) else mean
