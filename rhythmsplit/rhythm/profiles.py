"""What is measured of each voice, beside the weights: prosody, loudness and a signature."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.analysis.units import Codebook
from rhythmsplit.rhythm.durations import RhythmProfile
from rhythmsplit.rhythm.norms import TimingNorms
from rhythmsplit.rhythm.pitch_model import PitchProfile
from rhythmsplit.rhythm.rhythm_models import RhythmModel


@dataclass(frozen=True)
class Prosody:
    pitch: PitchProfile
    rhythm: RhythmProfile

    @classmethod
    def fit(cls, utterances: Sequence[Analysis], model: RhythmModel) -> "Prosody":
        return cls(PitchProfile.fit([one.f0 for one in utterances]), model.fit(utterances))

    @classmethod
    def estimate(
        cls, analysis: Analysis, model: RhythmModel, earlier: "Prosody | None"
    ) -> "Prosody":
        """An unnamed speaker's habits, from this part of the recording and all before it."""
        pitch = PitchProfile.fit([analysis.f0])
        rhythm = model.estimate(analysis, earlier.rhythm if earlier else None)
        return cls(earlier.pitch.joined(pitch) if earlier else pitch, rhythm)


@dataclass(frozen=True)
class VoiceProfile:
    prosody: Prosody
    loudness_db: float
    signature: np.ndarray
    styles: dict[str, Prosody] = field(default_factory=dict)

    @classmethod
    def fit(cls, styles: Mapping[str, Sequence[Analysis]], model: RhythmModel) -> "VoiceProfile":
        """From the voice's utterances in each style. Those that have none go by the name ""."""
        utterances = [one for own in styles.values() for one in own]
        return cls(
            Prosody.fit(utterances, model),
            float(np.median([one.loudness_db for one in utterances])),
            np.mean([one.signature for one in utterances], axis=0),
            {style: Prosody.fit(own, model) for style, own in styles.items() if style},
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
