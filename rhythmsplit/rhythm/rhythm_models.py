"""Rhythm models: each gives one voice's speech the timing that another voice would."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from rhythmsplit.config import RhythmSettings
from rhythmsplit.rhythm.durations import RhythmProfile, retime
from rhythmsplit.rhythm.tempo import Timed, TimingNorms
from rhythmsplit.rhythm.timing import Timing


class RhythmModel(ABC):
    def __init__(self, settings: RhythmSettings, norms: TimingNorms) -> None:
        self.settings, self.norms = settings, norms

    def measure(self, recordings: Sequence[Timed]) -> dict[str, float]:
        """Figures of its own about one voice or style, kept as its profile's `measures`."""
        return {}

    def fit(self, recordings: Sequence[Timed]) -> RhythmProfile:
        return replace(RhythmProfile.fit(recordings, self.norms), measures=self.measure(recordings))

    def estimate(self, timed: Timed, earlier: RhythmProfile | None) -> RhythmProfile:
        """An unnamed speaker's profile, from one window of a recording and those before it."""
        profile = RhythmProfile.estimate(timed, self.norms, earlier)
        measures = self.measure([timed])
        if earlier:
            share = 1 - earlier.num_frames / profile.num_frames
            before = earlier.measures
            measures = {key: before[key] + share * (measures[key] - before[key]) for key in before}
        return replace(profile, measures=measures)

    @abstractmethod
    def retime(self, timed: Timed, source: RhythmProfile, target: RhythmProfile) -> Timing:
        """Where each output frame reads `timed`, which `source` spoke."""


class SegmentRhythm(RhythmModel):
    """Each segment's length follows the voices' tempi, its class and their habits."""

    def retime(self, timed: Timed, source: RhythmProfile, target: RhythmProfile) -> Timing:
        frames = retime(timed, source, target, self.norms, self.settings)
        return Timing.of_durations(timed.segments, frames)
