"""Planning the output's timing and contour: toward a voice's habits, or after a reference."""

from dataclasses import dataclass, replace

import numpy as np

from rhythmsplit.audio.frames import SAMPLE_RATE, interpolate, nearest, runs
from rhythmsplit.audio.level import is_room_tone, is_silent, set_loudness
from rhythmsplit.audio.pitch import fill_unvoiced
from rhythmsplit.audio.world import retime_f0
from rhythmsplit.conversion.analysis import Analysis
from rhythmsplit.rhythm.alignment import Alignment
from rhythmsplit.rhythm.pitch_model import PitchProfile, convert_pitch
from rhythmsplit.rhythm.rhythm_models import RhythmModel, as_rhythm_model
from rhythmsplit.rhythm.tempo import TimingNorms
from rhythmsplit.rhythm.timing import Timing
from rhythmsplit.rhythm.units import LEAST_PAUSE_FRAMES
from rhythmsplit.rhythm.voices import Prosody

QUIET_BELOW_SPEECH_DB = 20.0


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
        segments = analysis.segments
        return cls.following(Timing.of_durations(segments, segments.frames), analysis.clip.f0)

    @classmethod
    def following(cls, timing: Timing, source_f0_hz: np.ndarray) -> "Plan":
        """A contour given on the source's frames, carried along with the timing."""
        return cls(timing, retime_f0(source_f0_hz, timing.positions) * ~timing.inserted)

    def adjusted(self, speed: float, semitones: float) -> "Plan":
        """Faster and higher, for a caller who has no analysis to give `retimed`."""
        timing = self.timing.faster(speed)
        f0_hz = retime_f0(self.f0_hz, (np.arange(len(timing)) + 0.5) * speed - 0.5)
        return replace(self, timing=timing, f0_hz=f0_hz * 2 ** (semitones / 12))

    def pitch_ratio(self, analysis: Analysis) -> np.ndarray:
        """(output frames,) the planned F0 over the source's there, with its gaps filled."""
        own_hz = retime_f0(analysis.clip.f0, self.timing.positions)
        return fill_unvoiced(
            np.divide(self.f0_hz, own_hz, np.zeros(len(own_hz)), where=own_hz > 0), 1.0
        )

    def retimed(self, timing: Timing, analysis: Analysis) -> "Plan":
        """Another timing, with the same change of pitch at each place of the source."""
        ratio = np.interp(timing.positions, self.timing.positions, self.pitch_ratio(analysis))
        return replace(
            self, timing=timing, f0_hz=ratio * Plan.following(timing, analysis.clip.f0).f0_hz
        )

    def with_edits(self, analysis: Analysis) -> "Plan":
        """The same changes, made to the analysis as it was edited."""
        segments, edited = analysis.segments, analysis.edit()
        stretch = segments.per_frame(edited.durations_s / segments.durations_s)
        timing = self.timing.stretched(nearest(stretch, self.timing.positions))
        ratio = np.interp(timing.positions, self.timing.positions, self.pitch_ratio(analysis))
        return replace(
            self, timing=timing, f0_hz=ratio * Plan.following(timing, edited.f0_hz).f0_hz
        )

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
        if is_room_tone(analysis.clip.level):
            return wave * np.float32(10 ** (self.gain_db / 20))
        return set_loudness(wave, analysis.loudness_db + self.gain_db, rate)

    def monotone(self) -> "Plan":
        voiced = self.f0_hz > 0
        return Plan(self.timing, np.median(self.f0_hz[voiced]) * voiced) if voiced.any() else self


def estimate_prosody(
    analysis: Analysis, norms: RhythmModel | TimingNorms, earlier: Prosody | None
) -> Prosody:
    """An unnamed speaker's habits, from this part of the recording and all before it."""
    pitch = PitchProfile.fit([analysis.clip.f0])
    rhythm = as_rhythm_model(norms).estimate(analysis.timed, earlier.rhythm if earlier else None)
    return Prosody(earlier.pitch.joined(pitch) if earlier else pitch, rhythm)


def plan_toward(
    analysis: Analysis,
    source: Prosody,
    target: Prosody,
    norms: RhythmModel | TimingNorms,
    aspects: frozenset[str],
) -> Plan:
    timing, f0_hz = (
        Timing.of_durations(analysis.segments, analysis.segments.frames),
        analysis.clip.f0,
    )
    if "rhythm" in aspects:
        rhythm_model = as_rhythm_model(norms)
        rhythm_model.check(analysis.timed, target.rhythm)
        timing = rhythm_model.retime(analysis.timed, source.rhythm, target.rhythm)
    if "pitch" in aspects and target.pitch.num_frames:
        wanted = target.pitch.leaning_on(source.pitch)
        f0_hz = convert_pitch(f0_hz, source.pitch.leaning_on(wanted), wanted)
    return Plan.following(timing, f0_hz)


def plan_after(
    analysis: Analysis,
    reference: Analysis,
    alignment: Alignment,
    aspects: frozenset[str],
    transposition: float = 1.0,
) -> Plan:
    """Copy the timing, the contour or both from a reading of the same sentence."""
    if "rhythm" in aspects:
        positions = alignment.first_for_second()
        timing, reference_frames = (
            Timing(positions, _missing_pauses(analysis, reference, positions)),
            np.arange(len(positions)),
        )
    else:
        timing = Timing.of_durations(analysis.segments, analysis.segments.frames)
        reference_frames = alignment.second_for_first()
    plan = Plan.following(timing, analysis.clip.f0)
    if "pitch" in aspects and reference.clip.f0.any():
        return Plan(
            timing,
            transposition
            * interpolate(fill_unvoiced(reference.clip.f0), reference_frames)
            * (plan.f0_hz > 0),
        )
    return plan


def _missing_pauses(analysis: Analysis, reference: Analysis, positions: np.ndarray) -> np.ndarray:
    """The reference's pauses that the alignment would fill with a held sound of the source."""
    sounding = nearest(
        analysis.timed.speech
        & (analysis.clip.level > analysis.loudness_db - QUIET_BELOW_SPEECH_DB),
        positions,
    )
    pause = ~reference.timed.speech
    edges = runs(pause)
    held = np.add.reduceat(sounding, edges[:-1], dtype=int) >= LEAST_PAUSE_FRAMES // 2
    return pause & np.repeat(held, np.diff(edges))
