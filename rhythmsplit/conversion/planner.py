"""The planner turns each analysis of a recording into a plan of its timing, F0 and level."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rhythmsplit.analysis.alignment import Alignment
from rhythmsplit.analysis.analyser import CONTEXT_S
from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.files import Recording
from rhythmsplit.audio.frames import FRAME_S, HOP, SAMPLE_RATE, is_room_tone, level_db, loudness_db
from rhythmsplit.config import MIN_LENGTH_S, SPEED_RANGE
from rhythmsplit.conversion.request import Request
from rhythmsplit.errors import AudioError, RhythmSplitError
from rhythmsplit.labels.tiers import labels_at
from rhythmsplit.prosody.pitch import PitchProfile
from rhythmsplit.prosody.plan import Plan, plan_after, plan_toward
from rhythmsplit.prosody.rhythm_models import Prosody, RhythmModel
from rhythmsplit.prosody.time_map import TimeMap

MIN_RHYTHM_S = 0.25  # A shorter recording has no rhythm to convert, and keeps its length.
ELASTICITY = {"vowel": 1.0, "sonorant": 0.6, "obstruent": 0.35, "pause": 2.0}
EXPONENTS = np.array(list(ELASTICITY.values()))
# Past these the words drag. What is left of the time is then a pause at the end.
MAX_FACTORS = np.array([1.6, 1.35, 1.2, 6.0])
LOG_FACTORS = np.linspace(-6, 6, 2401)
CANNOT_EDIT = "This model decides its own timing and pitch. Edit with the default model."


@dataclass
class Planner:
    """Plans one recording, window after window."""

    request: Request
    rhythm_model: RhythmModel | None  # An imported model has none.
    recording: Recording
    is_edited: bool = False

    def __post_init__(self) -> None:
        request, name = self.request, self.recording.name
        self.estimate: Prosody | None = None  # of an unnamed speaker, from the windows so far
        self.gain_db, self.sample_rate = self._gain_db(), request.output_rate(self.recording)
        self.may_align = bool(
            request.reference and request.reference.may_align(name, self.source_s)
        )
        self.length_s = request.options.duration  # of the whole output, where that is fixed
        self.still_to_plan: list[np.ndarray] = []  # for a duration: each window's frames by kind
        self.frames_planned = 0
        self.context_s = CONTEXT_S if request.abilities.follows_plan else 0.0
        if self.length_s:
            check_duration(name, self.source_s, self.length_s)
        if time_map := request.time_map:
            if (labelled_s := FRAME_S * time_map.positions[-1]) > self.source_s + 2 * FRAME_S:
                raise RhythmSplitError(
                    f"{request.options.timing_from}: its labels run to {labelled_s:.2f} s, and "
                    f"{name} ends at {self.source_s:.2f} s. Give that recording's own labels as "
                    "--timing-from."
                )
            if request.options.strength_of("rhythm") == 1:
                self.length_s = time_map.output_s(max(labelled_s, self.source_s))
        # Where nothing else changes the timing, all windows follow one line, and none drifts.
        self.even_map: TimeMap | None = None
        is_retimed = "rhythm" in request.aspects or request.options.remove == "rhythm"
        is_even = request.abilities.follows_plan and not (is_retimed or self.is_edited)
        if is_even and request.options.applied_speed != 1:
            self.length_s = self.source_s / request.options.applied_speed
            self.even_map = TimeMap.of_knots(np.r_[0, self.source_s], np.r_[0, self.length_s])

    @cached_property
    def source_s(self) -> float:
        return self.recording.measured_length_s()

    def survey(self, analyses: Iterable[Analysis]) -> None:
        """Look through the whole recording first, as sharing out a duration needs."""
        for analysis in analyses:
            timing = self._plan(analysis).timing
            own = slice(*timing.own_frames(analysis.window))
            self.still_to_plan.append(count_kinds(kinds_of(analysis, timing)[own]))
        self.estimate = None

    def plan(self, analysis: Analysis) -> Plan:
        plan = self._plan(analysis)
        if self.still_to_plan:
            plan = self._within_duration(plan, analysis)
        return replace(plan, gain_db=self.gain_db, sample_rate=self.sample_rate)

    def _plan(self, analysis: Analysis) -> Plan:
        request, options = self.request, self.request.options
        reference = request.reference
        alignment, note = reference.align(analysis, self.may_align) if reference else (None, "")
        if not request.abilities.follows_plan:  # Such a model is given only the reference's place.
            if analysis.is_edited:
                raise RhythmSplitError(CANNOT_EDIT)
            if reference and not alignment:
                raise AudioError(
                    f"{self.recording.name}: the reference seems to read another sentence, and "
                    "this model needs the same one. Give that, or add --reference-mode same."
                )
            return replace(Plan.unchanged(analysis), alignment=alignment, note=note)
        plan = self._prosody(analysis, alignment)
        if options.remove == "rhythm":
            even = np.full(len(analysis.segments), analysis.segments.frames.mean())
            plan = plan.retimed(TimeMap.of_durations(analysis.segments, even), analysis)
        if analysis.is_edited:
            plan = plan.with_edits(analysis)
        if request.time_map:
            plan = plan.retimed(self._mapped(request.time_map, analysis), analysis)
        plan = replace(plan, f0_hz=plan.f0_hz * 2 ** (options.pitch_shift / 12))
        plan = plan.at_strength(
            analysis, options.strength_of("rhythm"), options.strength_of("pitch")
        )
        if self.even_map:
            plan = plan.retimed(self._mapped(self.even_map, analysis), analysis)
        elif options.applied_speed != 1:
            plan = plan.retimed(plan.timing.faster(options.applied_speed), analysis)
        if options.remove == "pitch":
            plan = plan.monotone()
        return replace(plan, alignment=alignment, note=note)

    def _mapped(self, time_map: TimeMap, analysis: Analysis) -> TimeMap:
        start_s = analysis.window.offset / SAMPLE_RATE
        end_s = start_s + len(analysis.wave) / SAMPLE_RATE
        if analysis.window.is_last:
            end_s = max(self.source_s, FRAME_S * time_map.positions[-1])
        return time_map.on_frames(start_s, end_s)

    def _prosody(self, analysis: Analysis, alignment: Alignment | None) -> Plan:
        request = self.request
        source, target, aspects = request.source, request.target, request.aspects
        is_tiny = analysis.num_frames * FRAME_S < MIN_RHYTHM_S
        if request.time_map or request.options.remove == "rhythm" or is_tiny:
            aspects -= {"rhythm"}
        if alignment and request.reference:
            reference = request.reference
            transposition = reference.transposition
            if reference.keeps_register:
                own, other = (PitchProfile.fit([one.f0]) for one in (analysis, reference.analysis))
                transposition = own.median_hz / other.median_hz
            return plan_after(analysis, reference.analysis, alignment, aspects, transposition)
        if not (self.rhythm_model and target and target.prosody):
            return Plan.unchanged(analysis)
        if source and source.prosody:
            habits = source.prosody
        else:
            habits = self.estimate = Prosody.estimate(analysis, self.rhythm_model, self.estimate)
        wanted = target.prosody
        if request.options.reference is not None:
            wanted = replace(wanted, rhythm=wanted.rhythm.leaning_on(habits.rhythm))
        if request.options.register == "source":
            wanted = replace(wanted, pitch=wanted.pitch.at_level_of(habits.pitch))
        return plan_toward(analysis, habits, wanted, self.rhythm_model, aspects)

    def _within_duration(self, plan: Plan, analysis: Analysis) -> Plan:
        """Share what time is left among the windows that are left, so that no error builds up."""
        assert self.length_s, "only a duration is surveyed"
        # A recording ends within its last frame, and so does its conversion.
        frames_left = (
            self.length_s / FRAME_S + 1 - len(analysis.wave) % HOP / HOP - self.frames_planned
        )
        factors = stretch_factors(np.sum(self.still_to_plan, axis=0), frames_left)
        self.still_to_plan.pop(0)
        frames = factors[kinds_of(analysis, plan.timing)]
        timing = plan.timing.stretched(frames, int(np.ceil(frames.sum())))
        first, last = timing.own_frames(analysis.window)
        if analysis.window.is_last:
            timing = timing.then_pause(int(frames_left) - (last - first))
        self.frames_planned += last - first
        return plan.retimed(timing, analysis)

    def _gain_db(self) -> float:
        """One gain for the whole recording, so that its windows keep their dynamics."""
        request, mode, aspects = self.request, self.request.options.loudness, self.request.aspects
        source_db, target_db = (
            voice.loudness_db if voice else None for voice in (request.source, request.target)
        )
        if target_db is not None and mode == "target":
            level = np.concatenate(
                [level_db(block) for block in self.recording.blocks() if len(block)]
            )
            return 0.0 if is_room_tone(level) else target_db - loudness_db(level)
        if target_db is None or source_db is None or mode != "auto" or "timbre" not in aspects:
            return 0.0
        return (target_db - source_db) * request.options.strength_of("timbre")


def kinds_of(analysis: Analysis, timing: TimeMap) -> np.ndarray:
    """(output frames,) the kind of phone that each reads."""
    labels = labels_at(analysis.tiers["phones"], timing.positions * FRAME_S)
    return (np.where(timing.inserted, "pause", labels)[:, None] == list(ELASTICITY)).argmax(axis=1)


def count_kinds(kinds: np.ndarray) -> np.ndarray:
    return np.bincount(kinds, minlength=len(ELASTICITY))


def stretch_factors(frames_by_kind: np.ndarray, wanted_frames: float) -> np.ndarray:
    """(kinds,) the factors that bring so many frames of each kind nearest to `wanted_frames`."""
    if MAX_FACTORS @ frames_by_kind <= wanted_frames:
        return MAX_FACTORS
    choices = np.exp(LOG_FACTORS[:, None] * EXPONENTS).clip(max=MAX_FACTORS)
    factors = choices[np.abs(choices @ frames_by_kind - wanted_frames).argmin()]
    return factors * max(1.0, wanted_frames) / (factors @ frames_by_kind)


def check_duration(name: str, source_s: float, length_s: float) -> None:
    low_s, high_s = max(MIN_LENGTH_S, source_s / SPEED_RANGE.high), source_s / SPEED_RANGE.low
    if not low_s <= length_s <= high_s:
        raise AudioError(
            f"{name}: {source_s:.2f} s cannot become {length_s:g} s. Give a duration "
            f"from {np.ceil(100 * low_s) / 100:.2f} to {np.floor(100 * high_s) / 100:.2f} s."
        )
