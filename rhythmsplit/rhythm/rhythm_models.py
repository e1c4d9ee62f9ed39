"""Rhythm models: each gives one voice's speech the timing that another voice would."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.frames import FRAME_S
from rhythmsplit.config import RhythmSettings
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.labels.tiers import merged
from rhythmsplit.rhythm.breaks import silent_gaps, word_breaks
from rhythmsplit.rhythm.durations import FACTOR_RANGE, RhythmProfile, retime, speech_factors
from rhythmsplit.rhythm.norms import TimingNorms
from rhythmsplit.rhythm.pausing import Pausing, measure_pausing, plan_pauses, spaced_apart
from rhythmsplit.rhythm.timing import Timing

# How far the log tempo of one sentence, of so many frames of speech, strays from its speaker's.
SENTENCE_NOISE, SENTENCE_FRAMES = 0.1, 150
TRUSTED_CODES = 0.9


class RhythmModel(ABC):
    def __init__(self, settings: RhythmSettings, norms: TimingNorms) -> None:
        self.settings, self.norms = settings, norms

    def measure(self, recordings: Sequence[Analysis]) -> dict[str, float]:
        """Figures of its own about one voice or style, kept as its profile's `measures`."""
        return {}

    def fit(self, recordings: Sequence[Analysis]) -> RhythmProfile:
        return replace(RhythmProfile.fit(recordings, self.norms), measures=self.measure(recordings))

    def estimate(self, analysis: Analysis, earlier: RhythmProfile | None) -> RhythmProfile:
        """An unnamed speaker's profile, from one window of a recording and those before it."""
        profile = RhythmProfile.estimate(analysis, self.norms, earlier)
        measures = self.measure([analysis])
        if earlier:
            share = 1 - earlier.num_frames / profile.num_frames
            before = earlier.measures
            measures = {key: before[key] + share * (measures[key] - before[key]) for key in before}
        return replace(profile, measures=measures)

    def check(self, analysis: Analysis, voice: RhythmProfile) -> None:
        """Refuse a stored voice that lacks a figure which this model measures."""
        if missing := self.measure([analysis]).keys() - voice.measures.keys():
            raise RhythmSplitError(
                f"This rhythm model needs each voice's {min(missing)}, which training did not "
                "measure. Run the training command again with it as rhythm.model."
            )

    @abstractmethod
    def retime(self, analysis: Analysis, source: RhythmProfile, target: RhythmProfile) -> Timing:
        """Where each output frame reads `timed`, which `source` spoke."""


class MeasuredRhythm(RhythmModel):
    """The built-in models measure alike, so that a run may be loaded with any of them."""

    def measure(self, recordings: Sequence[Analysis]) -> dict[str, float]:
        paces = np.concatenate([analysis.pace[analysis.speech] for analysis in recordings])
        phones = [phone for one in recordings for phone in merged(one.tiers["phones"])]
        speech_s = len(paces) * FRAME_S + 1e-9
        return {
            "syllable_rate": sum(len(one.tiers["syllables"]) for one in recordings) / speech_s,
            "vowel_rate": sum(phone.label == "vowel" for phone in phones) / speech_s,
            "code_speed": float(paces.clip(0).sum() / max(1, len(paces))),
            "recording_s": speech_s / max(1, len(recordings)),
            **measure_pausing([analysis.segments for analysis in recordings]),
        }

    def check(self, analysis: Analysis, voice: RhythmProfile) -> None:
        """Each makes do with what an earlier release measured, or says that it cannot."""

    def tempo(self, source: RhythmProfile, target: RhythmProfile) -> float:
        """The log of how much longer `target`'s speech lasts, shrunk where that may be chance."""
        if not self.knows(source, target):  # a model stored before these were measured
            difference = target.slowness - source.slowness
        else:
            ratios = {
                key: (source.measures[key] + 1e-6) / (target.measures[key] + 1e-6)
                for key in ("code_speed", "vowel_rate")
            }
            difference = np.log(ratios["code_speed"]) / self.norms.response[0]
            if source.measures["vowel_rate"] and target.measures["vowel_rate"]:
                # Noisy codes move with the voice as well as with its tempo, and so count for less.
                weight = 1 - self.norms.trust * (1 - self.settings.vowel_weight)
                difference += weight * (np.log(ratios["vowel_rate"]) - difference)
        sampling = sum(
            SENTENCE_NOISE**2 * SENTENCE_FRAMES / max(1, p.num_frames) for p in (source, target)
        )
        difference = float(np.clip(difference, *np.log(FACTOR_RANGE)))
        # Fourth powers leave a clear difference whole, where squares would take a tenth off it.
        return difference**5 / (difference**4 + (self.settings.tempo_noise**2 + sampling) ** 2)

    def knows(self, *profiles: RhythmProfile) -> bool:
        return all("code_speed" in profile.measures for profile in profiles)


class NoRhythm(MeasuredRhythm):
    """A baseline: the source's own timing."""

    def retime(self, analysis: Analysis, source: RhythmProfile, target: RhythmProfile) -> Timing:
        return Timing.unchanged(analysis.num_frames)


class UniformRhythm(MeasuredRhythm):
    """A baseline: one stretch for everything, by the voices' tempi."""

    def retime(self, analysis: Analysis, source: RhythmProfile, target: RhythmProfile) -> Timing:
        return Timing.of_durations(
            analysis.segments, np.exp(self.tempo(source, target)) * analysis.segments.frames
        )


class SegmentRhythm(MeasuredRhythm):
    """Each segment's length follows the voices' tempi, its class and their habits."""

    def retime(self, analysis: Analysis, source: RhythmProfile, target: RhythmProfile) -> Timing:
        frames = retime(analysis, source, target, self.norms, self.settings)
        return Timing.of_durations(analysis.segments, frames)


class PhraseRhythm(MeasuredRhythm):
    """As `SegmentRhythm`, with a tempo that needs no gain, and pauses added and removed."""

    def retime(self, analysis: Analysis, source: RhythmProfile, target: RhythmProfile) -> Timing:
        if not self.knows(source, target):
            raise RhythmSplitError(
                "This model was trained before pauses were measured. Run its training command "
                "again to measure them, or set rhythm.model=segments."
            )
        segments, tempo = analysis.segments, self.tempo(source, target)
        # Evidence adds up over frames, and a slow speaker's ordinary vowel has more of them.
        evidence = self.settings.repair_evidence * np.exp(source.slowness)
        settings = replace(self.settings, repair_evidence=evidence)
        if not source.unit_habits.any():
            # An unnamed speaker's habits cannot be told from quirks, and undoing them blurs words.
            settings = replace(settings, habit_weight=0, speech_regression=0)
        factors = speech_factors(analysis, tempo, source, target, self.norms, settings)
        frames = segments.frames * np.where(
            segments.is_speech, factors.clip(*FACTOR_RANGE), np.exp(tempo)
        )
        inner, places = segments.is_inner_pause, self._places_to_pause(analysis)
        frames[inner], inserted = plan_pauses(
            segments.frames[inner],
            float(segments.durations_s[segments.is_speech].sum()),
            np.exp(tempo),
            Pausing.of(source.measures, source.num_frames),
            Pausing.of(target.measures, target.num_frames),
            len(places),
        )
        return Timing.with_pauses(segments, frames, places[: len(inserted)], inserted)

    def _places_to_pause(self, analysis: Analysis) -> list[float]:
        """The likeliest first. Noisy codes say nothing of words, so only gaps are lengthened."""

        if self.norms.trust < TRUSTED_CODES or not len(self.norms.word_onsets):
            return spaced_apart(silent_gaps(analysis), analysis.segments)
        edges, scores = word_breaks(analysis, self.norms.word_onsets)
        best_first = np.argsort(-scores)[: np.sum(scores > self.settings.break_threshold)]
        return spaced_apart(edges[best_first], analysis.segments)
