"""A plan: where each output frame reads the source, and at what F0."""

from dataclasses import dataclass, replace

import numpy as np

from rhythmsplit.analysis.alignment import Alignment
from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.frames import SAMPLE_RATE, nearest
from rhythmsplit.audio.level import is_room_tone, is_silent, set_loudness
from rhythmsplit.audio.pitch import fill_unvoiced
from rhythmsplit.audio.world import retime_f0
from rhythmsplit.rhythm.timing import Timing


@dataclass(frozen=True)
class Plan:
    timing: Timing
    f0_hz: np.ndarray  # (output frames,)
    alignment: Alignment | None = None  # to a reference that reads the same sentence
    note: str = ""  # what was decided on the way
    gain_db: float = 0.0  # against the source's loudness
    sample_rate: int = SAMPLE_RATE  # of the output. A renderer may return another.

    @classmethod
    def unchanged(cls, analysis: Analysis) -> "Plan":
        return cls.following(Timing.unchanged(analysis.num_frames), analysis.f0)

    @classmethod
    def following(cls, timing: Timing, source_f0_hz: np.ndarray) -> "Plan":
        """A contour given on the source's frames, carried along with the timing."""
        return cls(timing, retime_f0(source_f0_hz, timing.positions) * ~timing.inserted)

    def pitch_ratio(self, analysis: Analysis) -> np.ndarray:
        """(output frames,) the planned F0 over the source's there, with its gaps filled."""
        own_hz = retime_f0(analysis.f0, self.timing.positions)
        return fill_unvoiced(
            np.divide(self.f0_hz, own_hz, np.zeros(len(own_hz)), where=own_hz > 0), 1.0
        )

    def retimed(
        self, timing: Timing, analysis: Analysis, f0_hz: np.ndarray | None = None
    ) -> "Plan":
        """Another timing, with the same change of pitch at each place of its contour `f0_hz`."""
        moved = Plan.following(timing, analysis.f0 if f0_hz is None else f0_hz)
        ratio = np.interp(timing.positions, self.timing.positions, self.pitch_ratio(analysis))
        return replace(self, timing=timing, f0_hz=ratio * moved.f0_hz)

    def with_edits(self, analysis: Analysis) -> "Plan":
        """The same changes, made to the analysis as it was edited."""
        segments, edited = analysis.segments, analysis.edit()
        stretch = segments.per_frame(edited.durations_s / segments.durations_s)
        timing = self.timing.stretched(nearest(stretch, self.timing.positions))
        return self.retimed(timing, analysis, edited.f0_hz)

    def at_strength(self, analysis: Analysis, rhythm: float, pitch: float) -> "Plan":
        plan = self
        if pitch != 1:
            plan = replace(plan, f0_hz=plan.f0_hz * plan.pitch_ratio(analysis) ** (pitch - 1))
        if rhythm != 1:
            timing = plan.timing.at_strength(rhythm) if rhythm else Plan.unchanged(analysis).timing
            plan = plan.retimed(timing, analysis)
        return plan

    def at_loudness(
        self, wave: np.ndarray, analysis: Analysis, rate: int = SAMPLE_RATE
    ) -> np.ndarray:
        if is_silent(analysis.wave):
            return np.zeros_like(wave)
        if is_room_tone(analysis.level):
            return wave * np.float32(10 ** (self.gain_db / 20))
        return set_loudness(wave, analysis.loudness_db + self.gain_db, rate)

    def monotone(self) -> "Plan":
        voiced = self.f0_hz > 0
        return Plan(self.timing, np.median(self.f0_hz[voiced]) * voiced) if voiced.any() else self
