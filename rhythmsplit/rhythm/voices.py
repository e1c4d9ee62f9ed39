"""What is measured of each voice, beside the weights: prosody, loudness and a signature."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rhythmsplit.rhythm.durations import RhythmProfile
from rhythmsplit.rhythm.pitch_model import PitchProfile
from rhythmsplit.rhythm.rhythm_models import RhythmModel, as_rhythm_model
from rhythmsplit.rhythm.segments import SONORANT, Segments
from rhythmsplit.rhythm.tempo import Timed, TimingNorms
from rhythmsplit.rhythm.units import Codebook

SIGNATURE_CEPSTRA = slice(1, 25)


@dataclass(frozen=True)
class Heard:
    """One utterance, reduced to what a profile needs."""

    timed: Timed
    f0_hz: np.ndarray
    loudness_db: float
    signature: np.ndarray
    style: str = ""


def signature_of(cepstrum: np.ndarray, f0_hz: np.ndarray, segments: Segments) -> np.ndarray:
    """The sonorants' mean spectrum and the pitch level: enough to tell trained voices apart."""
    sonorant = segments.per_frame(segments.classes == SONORANT)
    spectrum = (cepstrum[sonorant] if sonorant.any() else cepstrum)[:, SIGNATURE_CEPSTRA].mean(
        axis=0
    )
    return np.r_[spectrum, PitchProfile.fit([f0_hz]).level]


@dataclass(frozen=True)
class Prosody:
    pitch: PitchProfile
    rhythm: RhythmProfile

    @classmethod
    def fit(cls, utterances: Sequence[Heard], norms: RhythmModel | TimingNorms) -> "Prosody":
        pitch = PitchProfile.fit([one.f0_hz for one in utterances])
        return cls(pitch, as_rhythm_model(norms).fit([one.timed for one in utterances]))


@dataclass(frozen=True)
class VoiceProfile:
    prosody: Prosody
    loudness_db: float
    signature: np.ndarray
    styles: dict[str, Prosody] = field(default_factory=dict)

    @classmethod
    def fit(cls, utterances: Sequence[Heard], norms: RhythmModel | TimingNorms) -> "VoiceProfile":
        styles = sorted({one.style for one in utterances} - {""})
        return cls(
            Prosody.fit(utterances, norms),
            float(np.median([one.loudness_db for one in utterances])),
            np.mean([one.signature for one in utterances], axis=0),
            {
                style: Prosody.fit([one for one in utterances if one.style == style], norms)
                for style in styles
            },
        )


@dataclass(frozen=True)
class CorpusProfile:
    codebook: Codebook
    norms: TimingNorms
    signature_spread: np.ndarray  # how much a signature varies between one voice's utterances
    voices: dict[str, VoiceProfile]

    def nearest_voice(self, signature: np.ndarray) -> tuple[str, float]:
        """The voice, and its distance: about 1 for an utterance of that voice itself."""
        distances = {
            name: float(
                np.sqrt(np.mean(((signature - voice.signature) / self.signature_spread) ** 2))
            )
            for name, voice in self.voices.items()
        }
        nearest = min(distances, key=distances.__getitem__)
        return nearest, distances[nearest]
