"""The planner: an analysis in; the output's timing and F0 out."""

from dataclasses import dataclass, replace

import numpy as np

from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.audio.level import level_db, loudness_db
from rhythmsplit.audio.reader import Recording
from rhythmsplit.conversion.analysis import Analysis
from rhythmsplit.conversion.prosody import Plan, estimate_prosody, plan_after, plan_toward
from rhythmsplit.conversion.request import Request
from rhythmsplit.errors import AudioError
from rhythmsplit.rhythm.alignment import Alignment
from rhythmsplit.rhythm.rhythm_models import RhythmModel
from rhythmsplit.rhythm.timing import Timing
from rhythmsplit.rhythm.voices import Prosody


@dataclass
class Planner:
    """Plans one recording, window after window."""

    request: Request
    rhythm_model: RhythmModel | None  # An imported model has measured no voice's rhythm.
    recording: Recording

    def __post_init__(self) -> None:
        self.estimate: Prosody | None = None  # of an unnamed speaker, from the windows so far
        self.may_align, self.gain_db = False, self._gain_db()
        if reference := self.request.reference:
            recording = self.recording
            length_s = recording.length_s or sum(map(len, recording.blocks())) / SAMPLE_RATE
            self.may_align = reference.may_align(recording.name, length_s)

    def plan(self, analysis: Analysis) -> Plan:
        request, options = self.request, self.request.options
        alignment, note = None, ""
        if request.reference:
            alignment, note = request.reference.align(analysis, self.may_align)
        if request.abilities.follows_plan:
            plan = self._prosody(analysis, alignment).adjusted(options.speed, options.pitch_shift)
            if options.remove == "pitch":
                plan = plan.monotone()
        elif request.reference and not alignment:
            raise AudioError(
                f"{self.recording.name}: the reference seems to read another sentence, and this "
                "model needs the same one. Give that, or force it with --reference-mode same."
            )
        else:
            plan = Plan.unchanged(analysis)
        return replace(plan, alignment=alignment, note=note, gain_db=self.gain_db)

    def _gain_db(self) -> float:
        """One gain for the whole recording, so that its windows keep their dynamics."""
        request, mode = self.request, self.request.options.loudness
        source_db, target_db = (
            voice.loudness_db if voice else None for voice in (request.source, request.target)
        )
        if target_db is not None and mode == "target":
            level = np.concatenate(
                [level_db(block) for block in self.recording.blocks() if len(block)]
            )
            own_db = loudness_db(level)
            is_room_tone = own_db < min(QUIET_DB, np.quantile(level, 0.05) + STEADY_DB)
            return 0.0 if is_room_tone else target_db - own_db
        if (
            target_db is not None
            and source_db is not None
            and mode == "auto"
            and "timbre" in request.aspects
        ):
            return target_db - source_db
        return 0.0

    def _prosody(self, analysis: Analysis, alignment: Alignment | None) -> Plan:
        request, segments = self.request, analysis.segments
        source, target = request.source, request.target
        if request.options.remove == "rhythm":
            even = np.full(len(segments), segments.frames.mean())
            return Plan.following(Timing.of_durations(segments, even), analysis.clip.f0)
        if alignment and request.reference:
            return plan_after(analysis, request.reference.analysis, alignment, request.aspects)
        if not (self.rhythm_model and target and target.prosody):
            return Plan.unchanged(analysis)
        if source and source.prosody:
            habits = source.prosody
        else:
            habits = self.estimate = estimate_prosody(analysis, self.rhythm_model, self.estimate)
        wanted = target.prosody
        if request.options.reference is not None:
            wanted = replace(wanted, rhythm=wanted.rhythm.leaning_on(habits.rhythm))
        return plan_toward(analysis, habits, wanted, self.rhythm_model, request.aspects)
