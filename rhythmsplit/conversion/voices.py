"""The voices that a loaded model knows, what it makes of a reference, and enrolling a new voice."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.files import Audio
from rhythmsplit.audio.frames import FRAME_S, is_silent
from rhythmsplit.errors import AudioError, RhythmSplitError
from rhythmsplit.prosody.pitch import PitchProfile, blend_records
from rhythmsplit.prosody.rhythm_models import Prosody, RhythmModel, VoiceProfile
from rhythmsplit.prosody.tempo import TRUSTED_FRAMES
from rhythmsplit.registry import Abilities
from rhythmsplit.utils.parallel import map_with_progress
from rhythmsplit.utils.run_folder import RunFolder
from rhythmsplit.utils.vocabulary import Vocabulary

if TYPE_CHECKING:
    from rhythmsplit.models.bundle import Bundle
    from rhythmsplit.models.decoders import Decoder, Timbre

# How far a trained voice's recording may lie from its signature. That of one sentence is noisy.
KNOWN_VOICE_DISTANCE, SENTENCE_ALLOWANCE, SENTENCE_S = 1.0, 0.55, 3.0
# Seconds of speech in a reference: the least that gives timbre, and the least with no warning.
MIN_REFERENCE_S, SHORT_REFERENCE_S = 1.0, 6.0
log = logging.getLogger(__name__)
MIN_SPEECH_S, ADVISED_SPEECH_S, MAX_AUDIO_S = 3.0, 7.0, 900.0
WHISPER_SHARE = 0.1  # Less of the speech than this is voiced.


@dataclass(frozen=True)
class Voice:
    """An imported model's voices have only a row."""

    name: str
    row: int | None = None  # in the model's table of voices
    prosody: Prosody | None = None
    loudness_db: float | None = None
    timbre: "Timbre | None" = None  # for a model that follows a plan
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @classmethod
    def of_reference(
        cls, reference: Analysis, rhythm_model: RhythmModel | None, gives_tempo: bool
    ) -> "Voice":
        """Its prosody alone."""
        prosody, notes = Prosody.fit([reference], rhythm_model) if rhythm_model else None, []
        if gives_tempo and (frames := reference.speech.sum()) < TRUSTED_FRAMES:
            notes.append(
                f"The reference has {frames * FRAME_S:.1f} s of speech, too little to show a "
                "tempo, so that leans on the source's. Give 3 s or more."
            )
        warnings = ["The reference seems to be no speech. Give a voice."] * reference.is_music
        if prosody and (reference.f0 > 0).sum() < WHISPER_SHARE * reference.speech.sum():
            prosody = replace(prosody, pitch=PitchProfile.fit([np.zeros(1)]))
            warnings.append("The reference is whispered or creaky, so the pitch stays as it is.")
        return cls("the reference", None, prosody, notes=tuple(notes), warnings=tuple(warnings))


class Voices:
    def __init__(self, bundle: "Bundle", abilities: Abilities) -> None:
        self.abilities = abilities
        self.bundle, self.profile = bundle, bundle.profile
        self.decoder = cast("Decoder", bundle.model)
        self._owners = {
            name: (owner.model, row)
            for owner in (bundle, *bundle.enrolled)
            for row, name in enumerate(owner.voices)
        }
        self.has_decoder = abilities.follows_plan
        self.names = Vocabulary(self._owners, noun="voice")

    def styles(self, name: str) -> list[str]:
        name = self.names.spelling_of(name)
        return list(self.profile.voices[name].styles) if self.profile else []

    def known(self, name: str | Mapping[str, float], style: str | None = None) -> Voice:
        """One voice, or a blend: {"anna": 0.7, "ben": 0.3}, or the text "anna=0.7,ben=0.3"."""
        if isinstance(name, Mapping):
            return self._blend(name, style)
        if "=" in str(name) and name not in self.names:
            parts = [part.rpartition("=") for part in name.split(",")]
            return self._blend({voice.strip(): share for voice, _, share in parts}, style)
        name = self.names.spelling_of(str(name))
        styles = Vocabulary(self.styles(name), noun="style")
        model, row = self._owners[name]
        if style:
            style = styles.spelling_of(style)
        if not self.profile:
            return Voice(name, row)
        profile = self.profile.voices[name]
        timbre = None
        if self.has_decoder and "timbre" in self.abilities.to_voice:
            timbre = cast("Decoder", model).timbre(row, profile.prosody.pitch)
        prosody = profile.styles[style] if style else profile.prosody
        return Voice(name, row, prosody, profile.loudness_db, timbre)

    def without_timbre(self, voice: Voice) -> Voice:
        """A fitted voice has a decoder of its own, so only the trained one can leave it out."""
        assert voice.prosody, "a model that follows a plan has profiles"
        return replace(voice, timbre=self.decoder.timbre(0, voice.prosody.pitch))

    def _blend(self, shares: Mapping[str, Any], style: str | None) -> Voice:
        try:
            weights = np.array(list(shares.values()), float)
        except (TypeError, ValueError):
            weights = np.zeros(0)
        if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
            raise RhythmSplitError(
                "A blend gives each voice a share of 0 or more. Write it as anna=0.7,ben=0.3."
            )
        if not (self.has_decoder and self.profile):
            raise RhythmSplitError(f"The {self.bundle.name} model cannot blend voices. Name one.")
        voices = [self.known(name, style) for name in shares]
        weights /= weights.max()
        shared = (weights / weights.sum()).tolist()
        prosody = blend_records([voice.prosody for voice in voices], shared)
        level_db = blend_records([voice.loudness_db for voice in voices], shared)
        timbre = self.decoder.blend([voice.timbre for voice in voices], shared)
        return Voice(" + ".join(shares), None, prosody, level_db, timbre)

    def with_timbre(
        self, given: Voice, reference: Analysis, named: str | Mapping[str, float] | None
    ) -> Voice:
        """The reference's voice, with a known voice's timbre if it is one, or else a new one."""
        speech_s = reference.speech.sum() * FRAME_S
        notes, warnings = list(given.notes), list(given.warnings)
        if named is not None:
            voice, is_unseen = self.known(named), False
        elif not self.names:
            if speech_s < MIN_REFERENCE_S:
                raise RhythmSplitError(
                    f"The reference has {speech_s:.1f} s of speech, too little to take a voice "
                    "from. Give 5 s or more."
                )
            voice, is_unseen = Voice(""), True
        elif self.profile:
            name, distance = self.profile.nearest_voice(reference.signature)
            allowance = SENTENCE_ALLOWANCE * SENTENCE_S / max(SENTENCE_S, speech_s)
            voice, is_unseen = self.known(name), distance > KNOWN_VOICE_DISTANCE + allowance
        else:
            raise RhythmSplitError(
                "An imported model cannot recognise the reference's voice. "
                "Name it with --reference-voice."
            )
        timbre = voice.timbre
        if is_unseen and self.abilities.learns_voices:
            if speech_s < SHORT_REFERENCE_S:
                warnings.append(
                    f"The reference is too short for a good likeness: {speech_s:.1f} s of speech. "
                    f"Give 10 s or more."
                )
            if speech_s >= MIN_REFERENCE_S:
                pitch = PitchProfile.fit([reference.f0])
                steps = self.bundle.settings.conversion.reference_steps
                timbre = self.decoder.adapt([reference], pitch, steps).timbre(0, pitch)
                if self.names:
                    notes.append(
                        "The reference is not a trained voice, so a new one is fitted to it."
                    )
        if named is None and timbre is voice.timbre:
            notes.append(f"Timbre comes from the nearest trained voice, {voice.name}.")
        level_db = reference.loudness_db if is_unseen else voice.loudness_db
        return Voice(
            given.name, voice.row, given.prosody, level_db, timbre, (*notes,), (*warnings,)
        )


def enroll(
    converter: Any,
    audio: Sequence[Audio],
    name: str,
    out: str | Path,
    steps: int | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Write a new run that also has the voice `name`. Returns a line for each unusable recording.

    The voice gets its own copy of the decoder, so every other voice converts exactly as before.
    """
    from rhythmsplit.models.bundle import Bundle, save_bundle  # It imports torch.

    bundle, run = converter.bundle, RunFolder(out)
    if not converter.abilities.learns_voices or not (bundle.profile and converter.rhythm_model):
        raise RhythmSplitError(
            f"The {bundle.name} model cannot enrol a voice, as the default model can. "
            "Train it on the voice, with --warm-start."
        )
    if not name.strip() or name in converter.voices:
        raise RhythmSplitError(
            f"The voice name {name!r} is empty or taken. Choose one that is not in: "
            f"{', '.join(converter.voices)}."
        )
    run.require_new(overwrite)
    analyses, problems = _analyse(converter, audio)
    speech_s = sum(analysis.speech.sum() for analysis in analyses) * FRAME_S
    if speech_s < MIN_SPEECH_S:
        raise RhythmSplitError(
            problems[0]
            if problems
            else f"Only {speech_s:.1f} s of speech was found for {name}. Give 10 s or more."
        )
    if speech_s < ADVISED_SPEECH_S:
        advice = "The likeness is better with 30 s."
        log.warning("Only %.1f s of speech was found for %s. %s", speech_s, name, advice)

    voice = VoiceProfile.fit({"": analyses}, converter.rhythm_model)
    steps = bundle.settings.conversion.enrolment_steps if steps is None else steps
    decoder = cast("Decoder", bundle.model).adapt(analyses, voice.prosody.pitch, steps)
    profile = replace(bundle.profile, voices=bundle.profile.voices | {name: voice})
    minutes = sum(analysis.num_frames for analysis in analyses) * FRAME_S / 60
    about = {"minutes": {name: {"": minutes}}}
    enrolled = [*bundle.enrolled, Bundle(bundle.name, decoder, [name], about=about)]
    save_bundle(replace(bundle, profile=profile, enrolled=enrolled), run.model)
    return problems


def _analyse(converter: Any, audio: Sequence[Audio]) -> tuple[list[Analysis], list[str]]:
    clips, problems, total_s = [], [], 0.0
    for one in audio:
        try:
            for clip in converter.analyser.windows(one, None, 12.0, 0):
                if total_s < MAX_AUDIO_S and not is_silent(clip.wave):
                    clips.append(clip)
                    total_s += clip.num_frames * FRAME_S
        except AudioError as error:
            problems.append(str(error))
    if total_s >= MAX_AUDIO_S:
        minutes = MAX_AUDIO_S // 60
        log.info("Using the first %d minutes. With more speech than that, train on it.", minutes)

    # WORLD's frames are made now, while each thread has a core.
    map_with_progress(attrgetter("segments", "envelope", "aperiodicity"), clips, "Listening")
    return clips, problems
