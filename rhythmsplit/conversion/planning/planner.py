"""The planner: an analysis in; the output's timing, F0 and level out."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from rhythmsplit.analysis.alignment import Alignment
from rhythmsplit.analysis.analyser import CONTEXT_S
from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.frames import FRAME_S, HOP, SAMPLE_RATE
from rhythmsplit.audio.level import is_room_tone, level_db, loudness_db
from rhythmsplit.audio.reader import Recording
from rhythmsplit.conversion.planning.duration import (
    check_duration,
    count_kinds,
    kinds_of,
    stretch_factors,
)
from rhythmsplit.conversion.planning.plan import Plan
from rhythmsplit.conversion.planning.prosody import plan_after, plan_toward
from rhythmsplit.conversion.planning.time_map import TimeMap
from rhythmsplit.conversion.request import Request
from rhythmsplit.errors import AudioError, RhythmSplitError
from rhythmsplit.rhythm.pitch_model import PitchProfile
from rhythmsplit.rhythm.profiles import Prosody
from rhythmsplit.rhythm.rhythm_models import RhythmModel
from rhythmsplit.rhythm.timing import Timing

MIN_RHYTHM_S = 0.25  # A shorter recording has no rhythm to convert, and keeps its length.


@dataclass
class Planner:
    """Plans one recording, window after window."""

    request: Request
    rhythm_model: RhythmModel | None  # An imported model has none.
    recording: Recording
    is_edited: bool = False
    context_s = CONTEXT_S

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
        if self.length_s:
            check_duration(name, self.source_s, self.length_s)
        if request.time_map and request.options.strength_of("rhythm") == 1:
            self.length_s = request.time_map.output_length_s(name, self.source_s)
        # Where nothing else changes the timing, all windows follow one line, and none drifts.
        self.even_map: TimeMap | None = None
        is_retimed = "rhythm" in request.aspects or request.options.remove == "rhythm"
        is_even = request.abilities.follows_plan and not (is_retimed or self.is_edited)
        if is_even and request.options.applied_speed != 1:
            self.length_s = self.source_s / request.options.applied_speed
            self.even_map = TimeMap(np.r_[0, self.source_s], np.r_[0, self.length_s], Path(name))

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

    def followed(self, plan: Plan) -> Timing | None:
        """The timing that the output will have."""
        return plan.timing

    def _align(self, analysis: Analysis) -> tuple[Alignment | None, str]:
        reference = self.request.reference
        return reference.align(analysis, self.may_align) if reference else (None, "")

    def _plan(self, analysis: Analysis) -> Plan:
        request, options = self.request, self.request.options
        alignment, note = self._align(analysis)
        plan = self._prosody(analysis, alignment)
        if options.remove == "rhythm":
            even = np.full(len(analysis.segments), analysis.segments.frames.mean())
            plan = plan.retimed(Timing.of_durations(analysis.segments, even), analysis)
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

    def _mapped(self, time_map: TimeMap, analysis: Analysis) -> Timing:
        start_s = analysis.window.offset / SAMPLE_RATE
        end_s = None if analysis.window.is_last else start_s + len(analysis.wave) / SAMPLE_RATE
        output_s = time_map.output_length_s(self.recording.name, self.source_s)
        return time_map.timing(start_s, end_s, output_s)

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


class SelfTimedPlanner(Planner):
    """For a model that decides its own timing and pitch. It is given only a reference's place."""

    context_s = 0.0

    def followed(self, plan: Plan) -> None:
        return None

    def _plan(self, analysis: Analysis) -> Plan:
        alignment, note = self._align(analysis)
        if analysis.is_edited:
            raise RhythmSplitError(
                "This model decides its own timing and pitch. Edit with the default model."
            )
        if self.request.reference and not alignment:
            raise AudioError(
                f"{self.recording.name}: the reference seems to read another sentence, and this "
                "model needs the same one. Give that, or force it with --reference-mode same."
            )
        return replace(Plan.unchanged(analysis), alignment=alignment, note=note)
