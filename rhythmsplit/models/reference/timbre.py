"""The base model speaking as a voice that it keeps."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.audio.world import WorldFrames
from rhythmsplit.models.default.network import mix_rows
from rhythmsplit.models.default.timbre import Blend
from rhythmsplit.models.reference.encoder import Embedding
from rhythmsplit.models.reference.items import pitch_input
from rhythmsplit.models.reference.network import ReferenceDecoder
from rhythmsplit.models.synthesis.synthesiser import Excitation
from rhythmsplit.rhythm.pitch_model import PitchProfile


@dataclass(frozen=True)
class ReferenceTimbre:
    model: ReferenceDecoder
    row: int
    pitch: PitchProfile

    def decode(
        self, codes: np.ndarray, f0_hz: np.ndarray, remove: str = ""
    ) -> WorldFrames | np.ndarray:
        return Blend((self,), (1.0,)).decode(codes, f0_hz, remove)

    def predict(
        self, codes: np.ndarray, f0_hz: np.ndarray, remove: str, excitation: Excitation | None
    ) -> tuple[Tensor, ...]:
        """As the default model's. It also voices the frames that the F0 tracker seems to miss."""
        model = self.model
        room = model.tensor(np.array([model.settings.quiet_db, model.settings.decay_db]))
        if remove == "timbre":
            kept = model.vectors, model.means, model.memories
            voice = Embedding(*(part.new_zeros(1, *part.shape[1:]) for part in kept))
        else:
            voice, room = model.embedding_of(self.row), room.maximum(model.rooms[self.row])
        content = model.content(model.tensor(codes) * (remove != "content"))
        pitch = model.tensor(pitch_input(f0_hz, self.pitch))
        hidden, output = model.speak(content, pitch, room, voice)
        if not (model.synthesiser and excitation):
            return (output[0],)
        log_f0, voiced = excitation.contour.split(1, dim=-1)
        if f0_hz.any():
            voiced = voiced.maximum(model.voicing(hidden) > 0)
        excitation = excitation._replace(contour=torch.cat([log_f0, voiced], dim=-1))
        rows = mix_rows(voice.vector, model.synthesiser.voices)
        controls = model.synthesiser.controls(hidden, rows, excitation)
        return output[0], controls, output.new_tensor(SAMPLE_RATE / 2), excitation.contour
