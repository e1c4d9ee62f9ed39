"""One set of options, checked against a model and ready to apply to any number of recordings."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from rhythmsplit.audio import world
from rhythmsplit.audio.frames import HOP, SAMPLE_RATE, interpolate
from rhythmsplit.audio.level import is_silent, set_loudness
from rhythmsplit.audio.reader import Audio, Recording
from rhythmsplit.config import ASPECTS
from rhythmsplit.conversion.analysis import Analysis
from rhythmsplit.conversion.options import Options, parse_aspects
from rhythmsplit.conversion.prosody import Plan, estimate_prosody, plan_after, plan_toward
from rhythmsplit.conversion.rendering import render
from rhythmsplit.conversion.result import Conversion, Speech
from rhythmsplit.conversion.timing import Timing
from rhythmsplit.conversion.voices import Voice
from rhythmsplit.conversion.windows import CONTEXT_S, WINDOW_S, Seams, clips_of, own_frames, trimmed
from rhythmsplit.errors import AudioError, RhythmSplitError
from rhythmsplit.features.clip import Clip
from rhythmsplit.models.base import MelModel, MelRequest
from rhythmsplit.rhythm.alignment import SAME_SENTENCE, Alignment, align_readings
from rhythmsplit.rhythm.pitch_model import PitchProfile
from rhythmsplit.rhythm.voices import Prosody

if TYPE_CHECKING:
    from rhythmsplit.conversion.converter import Converter

MOST_REFERENCE_S = 120.0  # Aligning takes time and memory by the product of the two lengths.
MOST_LENGTH_RATIO = 3.0  # between two readings of one sentence


class Job:
    def __init__(self, converter: "Converter", options: Options) -> None:
        self.converter, self.options, self.model = converter, options, converter.bundle.model
        voices = converter.known_voices
        self.source = (
            None
            if options.from_voice is None
            else voices.known(options.from_voice, options.from_style)
        )
        self.target: Voice | None = (
            None if options.target is None else voices.known(options.target, options.style)
        )
        self.aspects = self._aspects()
        self.reference: Analysis | None = None
        if options.reference is not None:
            self.reference = converter.analyse_reference(options.reference, MOST_REFERENCE_S)
            self.target = voices.of_reference(
                self.reference, options.reference_voice, "timbre" in self.aspects
            )
        self.notes = list(self.target.notes if self.target else ())
        self.warnings = list(self.target.warnings if self.target else ())
        if (
            isinstance(self.model, MelModel)
            and options.aspects is None
            and self.aspects != set(ASPECTS)
        ):
            self.notes.append(
                f"The {converter.bundle.name} model converts only {', '.join(sorted(self.aspects))} this way."
            )

    def convert(self, audio: Audio, codes: np.ndarray | None = None) -> Conversion:
        parts = list(self.stream(audio, codes))
        speech, mels = (
            Speech.joined(parts),
            [part.model_mel for part in parts if part.model_mel is not None],
        )
        return Conversion(
            speech.wave,
            speech.segments,
            speech.f0_hz,
            source=Speech.joined([part.source for part in parts]),
            notes=tuple(
                dict.fromkeys([*self.notes, *(note for part in parts for note in part.notes)])
            ),
            warnings=(*self.warnings, *(warning for part in parts for warning in part.warnings)),
            reference_mode=parts[0].reference_mode,
            model_mel=np.concatenate(mels) if mels else None,
            elapsed_s=sum(part.elapsed_s for part in parts),
        )

    def stream(self, audio: Audio, codes: np.ndarray | None = None) -> Iterator[Conversion]:
        """Convert window by window, so that memory does not grow with the recording's length."""
        recording, seams, heard = Recording(audio), Seams(), None
        may_align = self._may_align(recording)
        window_s = 2 * MOST_REFERENCE_S if may_align else WINDOW_S
        context_s = 0.0 if isinstance(self.model, MelModel) else CONTEXT_S
        started = time.perf_counter()
        for window, clip in clips_of(
            recording, self.converter.own_codes(audio, codes), window_s, context_s
        ):
            analysis = self.converter.analyse_clip(clip)
            alignment, notes = self._align(analysis, may_align)
            start, end = own_frames(window)
            mel, warnings = None, []
            if isinstance(self.model, MelModel):
                speech, mel, warnings = self._by_mel(
                    self.model, analysis, alignment, recording.name
                )
                first, last = 0, len(speech.f0_hz)
            else:
                plan, heard = self._plan(analysis, alignment, heard)
                speech = self.speak(analysis, plan)
                first, last = plan.timing.output_edges(np.array([start, end])).round().astype(int)
                first, last = first if window.lead else 0, last if window.tail else len(plan.timing)
            own = seams.join(speech, first, last)
            source = trimmed(Speech(clip.wave, analysis.segments, clip.f0), start, end)
            mode = "same" if alignment else "style" if self.reference else ""
            yield Conversion(
                own.wave,
                own.segments,
                own.f0_hz,
                source,
                notes,
                tuple(warnings),
                mode,
                mel,
                time.perf_counter() - started,
            )
            started = time.perf_counter()

    def speak(self, analysis: Analysis, plan: Plan) -> Speech:
        """Apply the speed and the pitch shift to `plan`, and render it."""
        timbre = self.target.timbre if self.target and "timbre" in self.aspects else None
        speech = render(
            analysis,
            plan.adjusted(self.options.speed, self.options.pitch_shift),
            timbre,
            self.options.remove,
        )
        return replace(speech, wave=self._at_loudness(speech.wave, analysis))

    def _aspects(self) -> frozenset[str]:
        """What to convert, once it is known that the model can."""
        options, model, name = self.options, self.model, self.converter.bundle.name
        has_target = options.target is not None or options.reference is not None
        possible = frozenset(ASPECTS) if has_target else frozenset()
        removable: tuple[str, ...] = ("content", *ASPECTS)
        if isinstance(model, MelModel):
            possible &= model.ASPECTS_TO_VOICE | (
                model.ASPECTS_FROM_REFERENCE if options.reference is not None else frozenset()
            )
            removable = model.REMOVABLE
        aspects = possible if options.aspects is None else parse_aspects(options.aspects)
        if aspects and not has_target:
            raise RhythmSplitError("Aspects were named, but no target. Add --to or --reference.")
        if aspects - possible:
            cure = (
                "Give --reference with a reading of the same sentence."
                if isinstance(model, MelModel) and model.ASPECTS_FROM_REFERENCE
                else "Use the default model."
            )
            raise RhythmSplitError(
                f"The {name} model cannot convert {' and '.join(sorted(aspects - possible))} toward a voice alone. {cure}"
            )
        if options.remove and options.remove not in removable:
            raise RhythmSplitError(
                f"The {name} model has no {options.remove} input to remove. Its inputs: {', '.join(removable) or 'none'}."
            )
        if (
            options.remove in ("content", "timbre")
            and "timbre" not in aspects
            and not isinstance(model, MelModel)
        ):
            raise RhythmSplitError(
                f"Removing {options.remove} needs the decoder. Add --to, with timbre among the aspects."
            )
        if isinstance(model, MelModel):
            if len(model.ASPECTS_TO_VOICE) > 1 and aspects != model.ASPECTS_TO_VOICE:
                raise RhythmSplitError(
                    f"The {name} model changes rhythm, pitch and timbre together. Give --to, and leave out --aspects."
                )
            if "timbre" not in aspects and self.source is None:
                raise RhythmSplitError(
                    f"The {name} model can keep only a timbre that it knows. Name the source's voice with --from."
                )
            if options.style:
                raise RhythmSplitError(
                    f"The {name} model has no styles. Leave out --style, or use the default model."
                )
        return aspects

    def _wants_alignment(self) -> bool:
        copied = (
            self.model.ASPECTS_FROM_REFERENCE
            if isinstance(self.model, MelModel)
            else {"rhythm", "pitch"}
        )
        return self.reference is not None and bool(self.aspects & copied)

    def _may_align(self, recording: Recording) -> bool:
        mode = self.options.reference_mode
        if self.reference is None or mode == "style" or not self._wants_alignment():
            return False
        reference_s = len(self.reference.wave) / SAMPLE_RATE
        lengths_s = (
            recording.length_s or sum(map(len, recording.blocks())) / SAMPLE_RATE,
            reference_s,
        )
        if mode == "same" and max(lengths_s) >= MOST_REFERENCE_S:
            raise AudioError(
                f"{recording.name}: only readings under {MOST_REFERENCE_S:.0f} s can be aligned. Cut both into matching parts."
            )
        return mode == "same" or max(lengths_s) < min(
            MOST_REFERENCE_S, MOST_LENGTH_RATIO * min(lengths_s)
        )

    def _align(
        self, analysis: Analysis, may_align: bool
    ) -> tuple[Alignment | None, tuple[str, ...]]:
        """The alignment if the reference reads the same sentence, and a note of the decision."""
        if self.reference is None or not self._wants_alignment():
            return None, ()
        forced = self.options.reference_mode != "auto"
        why = "as asked" if forced else "their lengths rule out aligning them"
        if may_align:
            embed = analysis.codebook.embed
            alignment, cost = align_readings(embed(analysis.codes), embed(self.reference.codes))
            why = why if forced else f"alignment cost {cost:.2f}, limit {SAME_SENTENCE}"
            if forced or cost < SAME_SENTENCE:
                return alignment, (
                    f"Reference taken as the same sentence ({why}): copying its timing and contour.",
                )
        return None, (
            f"Reference taken as a different sentence ({why}): following its overall style.",
        )

    def _plan(
        self, analysis: Analysis, alignment: Alignment | None, heard: Prosody | None
    ) -> tuple[Plan, Prosody | None]:
        """The plan, and what has now been heard of an unnamed speaker."""
        profile, segments = self.converter.bundle.profile, analysis.segments
        if self.options.remove == "rhythm":
            return Plan.following(
                Timing.of_durations(segments, np.full(len(segments), segments.frames.mean())),
                analysis.clip.f0,
            ), heard
        if alignment and self.reference:
            return plan_after(analysis, self.reference, alignment, self.aspects), heard
        if not (profile and self.target and self.target.prosody):
            return Plan.following(
                Timing.of_durations(segments, segments.frames), analysis.clip.f0
            ), heard
        heard = estimate_prosody(analysis, profile.norms, heard)
        source = self.source.prosody if self.source and self.source.prosody else heard
        return plan_toward(
            analysis, source, self.target.prosody, profile.norms, self.aspects
        ), heard

    def _by_mel(
        self, model: MelModel, analysis: Analysis, alignment: Alignment | None, name: str
    ) -> tuple[Speech, np.ndarray, list[str]]:
        options, clip, reference = self.options, analysis.clip, self.reference
        if self._wants_alignment() and not alignment:
            raise AudioError(
                f"{name}: the reference seems to read another sentence, and this model needs the same one. "
                "Give that, or force it with --reference-mode same."
            )
        voice = self.target if "timbre" in self.aspects else self.source
        assert voice and voice.row is not None, "checked with the aspects"
        source_pitch = (
            self.source.prosody.pitch
            if self.source and self.source.prosody
            else PitchProfile.fit([clip.f0])
        )
        request = MelRequest(
            clip, voice.row, self.aspects, source_pitch.median_hz, remove=options.remove
        )
        if reference and alignment:
            reference_hz = PitchProfile.fit([reference.clip.f0]).median_hz
            request = replace(
                request,
                reference=reference.clip,
                reference_f0_hz=reference_hz,
                reference_frames=alignment.second_for_first(),
            )
        mel, warnings = clip.mel, []
        if not is_silent(clip.wave):
            result = model.convert(request)
            mel, warnings = result.mel, result.warnings
        mel = interpolate(mel, np.arange(max(1, round(len(mel) / options.speed))) * options.speed)
        wave = self.converter.vocode(mel)
        if options.pitch_shift:
            frames = world.analyse(wave)
            wave = world.synthesise(
                replace(frames, f0_hz=frames.f0_hz * 2 ** (options.pitch_shift / 12))
            )
        wave = np.pad(wave, (0, 2 * HOP))[: max(2, len(mel)) * HOP]
        wave = self._at_loudness(wave, analysis) if not options.remove else wave.clip(-1, 1)
        output = self.converter.analyse_clip(Clip(wave[:-1]))
        return Speech(wave, output.segments, output.clip.f0), mel + model.MEL_OFFSET, warnings

    def _at_loudness(self, wave: np.ndarray, analysis: Analysis) -> np.ndarray:
        """As loud as the source. Between two known voices, as loud for one as it was for the other."""
        if is_silent(analysis.wave):
            return np.zeros_like(wave)
        wanted_db, mode = analysis.loudness_db, self.options.loudness
        target_db = self.target.loudness_db if self.target else None
        source_db = self.source.loudness_db if self.source else None
        if target_db is not None and mode == "target":
            wanted_db = target_db
        elif (
            mode == "auto"
            and "timbre" in self.aspects
            and self.reference is None
            and target_db is not None
            and source_db is not None
        ):
            wanted_db += target_db - source_db
        return set_loudness(wave, wanted_db)
