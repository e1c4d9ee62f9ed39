"""The voices that a loaded model knows, and what it makes of a reference recording."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.frames import FRAME_S
from rhythmsplit.conversion.voice import Voice
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.models.abilities import Abilities
from rhythmsplit.models.bundle import Bundle
from rhythmsplit.models.decoders import Decoder
from rhythmsplit.models.records import blend_records
from rhythmsplit.rhythm.pitch_model import PitchProfile
from rhythmsplit.utils.vocabulary import Vocabulary

# How far a trained voice's recording may lie from its signature. That of one sentence is noisy.
KNOWN_VOICE_DISTANCE, SENTENCE_ALLOWANCE, SENTENCE_S = 1.0, 0.55, 3.0
# Seconds of speech in a reference: the least that gives timbre, and the least with no warning.
MIN_REFERENCE_S, SHORT_REFERENCE_S = 1.0, 6.0


class Voices:
    def __init__(self, bundle: Bundle, abilities: Abilities) -> None:
        self.abilities = abilities
        self.bundle, self.profile = bundle, bundle.profile
        self.decoder = cast(Decoder, bundle.model)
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
        timbre = (
            cast(Decoder, model).timbre(row, profile.prosody.pitch)
            if self.has_decoder and "timbre" in self.abilities.to_voice
            else None
        )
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
        return Voice(
            " + ".join(shares),
            None,
            blend_records([voice.prosody for voice in voices], shared),
            blend_records([voice.loudness_db for voice in voices], shared),
            self.decoder.blend([voice.timbre for voice in voices], shared),
        )

    def with_timbre(
        self, heard: Voice, reference: Analysis, named: str | Mapping[str, float] | None
    ) -> Voice:
        """The reference's voice, with a known voice's timbre if it is one, or else a new one."""
        speech_s, notes, warnings = reference.speech.sum() * FRAME_S, list(heard.notes), []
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
            heard.name, voice.row, heard.prosody, level_db, timbre, (*notes,), (*warnings,)
        )
