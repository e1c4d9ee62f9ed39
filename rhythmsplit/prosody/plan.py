"""A plan of the output's timing and F0, made toward a voice's habits or after a reference."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rhythmsplit.analysis.alignment import Alignment, align_readings, unlikeness
from rhythmsplit.analysis.analyser import Analyser
from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.files import Audio, Recording
from rhythmsplit.audio.frames import (
    SAMPLE_RATE,
    interpolate,
    is_room_tone,
    is_silent,
    nearest,
    runs,
    set_loudness,
)
from rhythmsplit.audio.pitch import fill_unvoiced
from rhythmsplit.audio.world import retime_f0
from rhythmsplit.corpus.inputs import is_corpus, joined_recordings
from rhythmsplit.errors import AudioError, check_finite
from rhythmsplit.prosody.pitch import convert_pitch
from rhythmsplit.prosody.rhythm_models import Prosody, RhythmModel
from rhythmsplit.prosody.time_map import TimeMap

QUIET_BELOW_SPEECH_DB, AUDIBLE_ABOVE_ROOM_DB = 20.0, 15.0
MIN_HELD_FRAMES = 4
MAX_REFERENCE_S = 120.0  # Aligning takes time and memory by the product of the two lengths.
MAX_LENGTH_RATIO = 3.0  # between two readings of one sentence
# For a model that can use only the same sentence, and so refuses the rest.
LENIENT_LIMIT = 0.93


@dataclass(frozen=True)
class Plan:
    timing: TimeMap
    f0_hz: np.ndarray  # (output frames,)
    alignment: Alignment | None = None  # to a reference that reads the same sentence
    note: str = ""  # what was decided on the way
    gain_db: float = 0.0  # against the source's loudness
    sample_rate: int = SAMPLE_RATE  # of the output. A renderer may return another.

    @classmethod
    def unchanged(cls, analysis: Analysis) -> "Plan":
        return cls.following(TimeMap.unchanged(analysis.num_frames), analysis.f0)

    @classmethod
    def following(cls, timing: TimeMap, source_f0_hz: np.ndarray) -> "Plan":
        """A contour given on the source's frames, carried along with the timing."""
        return cls(timing, retime_f0(source_f0_hz, timing.positions) * ~timing.inserted)

    def pitch_ratio(self, analysis: Analysis) -> np.ndarray:
        """(output frames,) the planned F0 over the source's there, with its gaps filled."""
        own_hz = retime_f0(analysis.f0, self.timing.positions)
        return fill_unvoiced(
            np.divide(self.f0_hz, own_hz, np.zeros(len(own_hz)), where=own_hz > 0), 1.0
        )

    def retimed(
        self, timing: TimeMap, analysis: Analysis, f0_hz: np.ndarray | None = None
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


def plan_toward(
    analysis: Analysis,
    source: Prosody,
    target: Prosody,
    rhythm_model: RhythmModel,
    aspects: frozenset[str],
) -> Plan:
    timing = TimeMap.unchanged(analysis.num_frames)
    f0_hz = analysis.f0
    if "rhythm" in aspects:
        rhythm_model.check(analysis, target.rhythm)
        timing = rhythm_model.retime(analysis, source.rhythm, target.rhythm)
        check_finite(timing.positions, rhythm_model, "timing")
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
        timing = TimeMap(positions, _missing_pauses(analysis, reference, positions))
        reference_frames = np.arange(len(positions))
    else:
        timing = TimeMap.unchanged(analysis.num_frames)
        reference_frames = alignment.second_for_first()
    plan = Plan.following(timing, analysis.f0)
    if "pitch" in aspects and reference.f0.any():
        f0_hz = transposition * interpolate(fill_unvoiced(reference.f0), reference_frames)
        return Plan(timing, f0_hz * (plan.f0_hz > 0))
    return plan


def _missing_pauses(analysis: Analysis, reference: Analysis, positions: np.ndarray) -> np.ndarray:
    """The reference's pauses that the alignment would fill with a held sound of the source."""
    audible_db = np.quantile(analysis.level, 0.05) + AUDIBLE_ABOVE_ROOM_DB  # A soft [s] is, too.
    is_loud = analysis.level > min(audible_db, analysis.loudness_db - QUIET_BELOW_SPEECH_DB)
    sounding = nearest(analysis.speech & is_loud, positions)
    pause = ~reference.speech
    edges = runs(pause)
    held = np.add.reduceat(sounding, edges[:-1], dtype=int) >= MIN_HELD_FRAMES
    return pause & np.repeat(held, np.diff(edges))


@dataclass(frozen=True)
class Reference:
    analysis: Analysis
    mode: str
    limit: float  # of the alignment's cost
    transposition: float = 1.0  # of its contour, into another voice's range
    keeps_register: bool = False  # or into the source's, if it reads the same sentence

    def may_align(self, name: str, length_s: float) -> bool:
        """Whether a source of this length is worth aligning. It is then converted in one piece."""
        shorter_s, longer_s = sorted((length_s, len(self.analysis.wave) / SAMPLE_RATE))
        if self.mode == "same" and longer_s >= MAX_REFERENCE_S:
            raise AudioError(
                f"{name}: only readings under {MAX_REFERENCE_S:.0f} s can be aligned. "
                "Cut both into matching parts."
            )
        is_plausible = longer_s < min(MAX_REFERENCE_S, MAX_LENGTH_RATIO * shorter_s)
        return self.mode == "same" or (self.mode == "auto" and is_plausible)

    def align(self, source: Analysis, may_align: bool) -> tuple[Alignment | None, str]:
        """The alignment if both read the same sentence, and a note of the decision."""
        is_forced = self.mode != "auto"
        why = "as asked" if is_forced else "their lengths rule out aligning them"
        if may_align and not is_forced:
            cost = unlikeness(source, self.analysis)
            may_align, why = cost < self.limit, f"alignment cost {cost:.2f}, limit {self.limit}"
        if may_align:
            note = f"The reference is the same sentence ({why}): following it closely."
            return align_readings(source, self.analysis), note
        return None, f"The reference is a different sentence ({why}): taking its overall style."


def read_reference(given: "Audio | Analysis", analyser: Analyser) -> tuple[Analysis, list[str]]:
    """A recording, a folder or a list, and a note if only a part of it is used."""
    if isinstance(given, Analysis):
        return analyser.adopted(given), []
    if isinstance(given, str | Path) and is_corpus(Path(given)):
        given = joined_recordings(Path(given), MAX_REFERENCE_S), SAMPLE_RATE
    is_cut = Recording(given).measured_length_s() > MAX_REFERENCE_S
    note = f"Only the first {MAX_REFERENCE_S:.0f} s of the reference are used."
    return analyser.reference(given, MAX_REFERENCE_S), [note] * is_cut
