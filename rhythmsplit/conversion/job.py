"""One set of options, checked against a model and ready to apply to any number of recordings."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from rhythmsplit.audio import world
from rhythmsplit.audio.frames import HOP, SAMPLE_RATE, interpolate
from rhythmsplit.audio.level import is_silent, set_loudness
from rhythmsplit.audio.pauses import Window
from rhythmsplit.audio.reader import Audio, Recording
from rhythmsplit.config import ASPECTS
from rhythmsplit.conversion.analysis import Analysis
from rhythmsplit.conversion.aspects import choose_aspects
from rhythmsplit.conversion.options import Options
from rhythmsplit.conversion.prosody import Plan, estimate_prosody, plan_after, plan_toward
from rhythmsplit.conversion.reference import LENIENT_LIMIT, MOST_REFERENCE_S, Reference
from rhythmsplit.conversion.rendering import render
from rhythmsplit.conversion.result import Conversion, Speech
from rhythmsplit.conversion.timing import Timing
from rhythmsplit.conversion.windows import CONTEXT_S, WINDOW_S, Seams, clips_of, own_frames, trimmed
from rhythmsplit.errors import AudioError
from rhythmsplit.features.clip import Clip
from rhythmsplit.models.base import MelModel, MelRequest, MelResult
from rhythmsplit.rhythm.alignment import Alignment
from rhythmsplit.rhythm.pitch_model import PitchProfile
from rhythmsplit.rhythm.voices import Prosody

if TYPE_CHECKING:
    from rhythmsplit.conversion.converter import Converter


class Job:
    def __init__(self, converter: "Converter", options: Options) -> None:
        self.converter, self.options = converter, options
        self.model = model = converter.bundle.model
        voices = converter.known_voices
        self.source = (
            None
            if options.from_voice is None
            else voices.known(options.from_voice, options.from_style)
        )
        self.target = (
            None if options.target is None else voices.known(options.target, options.style)
        )
        self.aspects = choose_aspects(converter.bundle, options)
        self.reference: Reference | None = None  # if it has timing or a contour to give
        if (heard := options.reference) is not None:
            if not isinstance(heard, Analysis):
                heard = converter.analyse_reference(heard, MOST_REFERENCE_S)
            self.target = voices.of_reference(
                heard, options.reference_voice, "timbre" in self.aspects
            )
            if isinstance(model, MelModel):
                if self.aspects & model.ASPECTS_FROM_REFERENCE:
                    self.reference = Reference(heard, options.reference_mode, LENIENT_LIMIT)
            elif self.aspects & {"rhythm", "pitch"}:
                self.reference = Reference(heard, options.reference_mode)
        self.notes = list(self.target.notes if self.target else ())
        self.warnings = list(self.target.warnings if self.target else ())
        if self.target and options.aspects is None and self.aspects != set(ASPECTS):
            self.notes.append(
                f"This way, the model converts only {', '.join(sorted(self.aspects))}."
            )

    def convert(self, audio: Audio | Analysis, codes: np.ndarray | None = None) -> Conversion:
        parts = list(self.stream(audio, codes))
        speech = Speech.joined(parts)
        mels = [part.model_mel for part in parts if part.model_mel is not None]
        return Conversion(
            speech.wave,
            speech.segments,
            speech.f0_hz,
            source=Speech.joined([part.source for part in parts]),
            notes=(*self.notes, *parts[0].notes),
            warnings=(*self.warnings, *(warning for part in parts for warning in part.warnings)),
            reference_mode=parts[0].reference_mode,
            model_mel=np.concatenate(mels) if mels else None,
            elapsed_s=sum(part.elapsed_s for part in parts),
        )

    def stream(
        self, audio: Audio | Analysis, codes: np.ndarray | None = None
    ) -> Iterator[Conversion]:
        """Convert window by window, so that memory does not grow with the recording's length."""
        seams, heard, started = Seams(), None, time.perf_counter()
        for window, analysis, alignment, note in self._windows(audio, codes):
            start, end = own_frames(window)
            written = None
            if isinstance(self.model, MelModel):
                written = self._write_mel(self.model, analysis, alignment)
                speech = self._vocode(written.mel, analysis)
                first, last = 0, len(speech.f0_hz)
                written = replace(written, mel=written.mel + self.model.MEL_OFFSET)
            else:
                plan, heard = self._plan(analysis, alignment, heard)
                plan = plan.adjusted(self.options.speed, self.options.pitch_shift)
                speech = self.speak(analysis, plan)
                first, last = plan.timing.output_edges(np.array([start, end])).round().astype(int)
                first, last = first if window.lead else 0, last if window.tail else len(plan.timing)
            own = seams.join(speech, first, last)
            yield Conversion(
                own.wave,
                own.segments,
                own.f0_hz,
                source=trimmed(
                    Speech(analysis.wave, analysis.segments, analysis.clip.f0), start, end
                ),
                notes=(note,) if note else (),
                warnings=tuple(written.warnings if written else ()),
                reference_mode="same" if alignment else "style" if self.reference else "",
                model_mel=written.mel if written else None,
                elapsed_s=time.perf_counter() - started,
            )
            started = time.perf_counter()

    def speak(self, analysis: Analysis, plan: Plan) -> Speech:
        timbre = self.target.timbre if self.target and "timbre" in self.aspects else None
        speech = render(analysis, plan, timbre, self.options.remove)
        return replace(speech, wave=self._at_loudness(speech.wave, analysis))

    def _windows(
        self, audio: Audio | Analysis, codes: np.ndarray | None
    ) -> Iterator[tuple[Window, Analysis, Alignment | None, str]]:
        """Each window with its analysis, any alignment to the reference, and a note on that."""
        reference, is_mel = self.reference, isinstance(self.model, MelModel)
        recording = Recording((audio.wave, SAMPLE_RATE) if isinstance(audio, Analysis) else audio)
        may_align = reference is not None and reference.may_align(
            recording.name, recording.length_s or sum(map(len, recording.blocks())) / SAMPLE_RATE
        )
        if isinstance(audio, Analysis):
            analysed = iter([(Window(audio.wave, 0), audio)])
        else:
            window_s = 2 * MOST_REFERENCE_S if may_align else WINDOW_S
            clips = clips_of(
                recording,
                self.converter.own_codes(audio, codes),
                window_s,
                0 if is_mel else CONTEXT_S,
            )
            analysed = ((window, self.converter.analyse_clip(clip)) for window, clip in clips)
        for window, analysis in analysed:
            alignment, note = reference.align(analysis, may_align) if reference else (None, "")
            if is_mel and reference and not alignment:
                raise AudioError(
                    f"{recording.name}: the reference seems to read another sentence, and this "
                    "model needs the same one. Give that, or force it with --reference-mode same."
                )
            yield window, analysis, alignment, note

    def _plan(
        self, analysis: Analysis, alignment: Alignment | None, heard: Prosody | None
    ) -> tuple[Plan, Prosody | None]:
        """The plan, and what has now been heard of an unnamed speaker."""
        profile, frames = self.converter.bundle.profile, analysis.segments.frames
        if self.options.remove == "rhythm":
            frames = np.full(len(frames), frames.mean())
        elif alignment and self.reference:
            return plan_after(analysis, self.reference.analysis, alignment, self.aspects), heard
        elif profile and self.target and self.target.prosody:
            heard = estimate_prosody(analysis, profile.norms, heard)
            source = self.source.prosody if self.source and self.source.prosody else heard
            return plan_toward(
                analysis, source, self.target.prosody, profile.norms, self.aspects
            ), heard
        return Plan.following(
            Timing.of_durations(analysis.segments, frames), analysis.clip.f0
        ), heard

    def _write_mel(
        self, model: MelModel, analysis: Analysis, alignment: Alignment | None
    ) -> MelResult:
        options, clip = self.options, analysis.clip
        voice = self.target if "timbre" in self.aspects else self.source
        assert voice and voice.row is not None, "checked with the aspects"
        known = self.source and self.source.prosody
        source_pitch = known.pitch if known else PitchProfile.fit([clip.f0])
        request = MelRequest(
            clip, voice.row, self.aspects, source_pitch.median_hz, remove=options.remove
        )
        if self.reference and alignment:
            theirs = self.reference.analysis.clip
            request = replace(
                request,
                reference=theirs,
                reference_f0_hz=PitchProfile.fit([theirs.f0]).median_hz,
                reference_frames=alignment.second_for_first(),
            )
        result = MelResult(clip.mel) if is_silent(clip.wave) else model.convert(request)
        places = np.arange(max(2, round(len(result.mel) / options.speed))) * options.speed
        return replace(result, mel=interpolate(result.mel, places))

    def _vocode(self, mel: np.ndarray, analysis: Analysis) -> Speech:
        wave = self.converter.vocode(mel)
        if semitones := self.options.pitch_shift:
            frames = world.analyse(wave)
            wave = world.synthesise(replace(frames, f0_hz=frames.f0_hz * 2 ** (semitones / 12)))
        wave = wave[: len(mel) * HOP]
        # A removal may blank the output on purpose, so that is not turned up.
        wave = wave.clip(-1, 1) if self.options.remove else self._at_loudness(wave, analysis)
        output = self.converter.analyse_clip(Clip(wave[:-1]))
        return Speech(wave, output.segments, output.clip.f0)

    def _at_loudness(self, wave: np.ndarray, analysis: Analysis) -> np.ndarray:
        """The source's loudness. Between two known voices, it moves by their usual difference."""
        if is_silent(analysis.wave):
            return np.zeros_like(wave)
        wanted_db, mode = analysis.loudness_db, self.options.loudness
        target_db = self.target.loudness_db if self.target else None
        source_db = self.source.loudness_db if self.source else None
        is_moved = mode == "auto" and "timbre" in self.aspects
        if target_db is not None and mode == "target":
            wanted_db = target_db
        elif target_db is not None and source_db is not None and is_moved:
            wanted_db += target_db - source_db
        return set_loudness(wave, wanted_db)
