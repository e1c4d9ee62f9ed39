"""The default model speaking as one voice, or as a blend of several."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rhythmsplit.audio.frames import sharpen
from rhythmsplit.audio.world import WorldFrames
from rhythmsplit.models.default.network import EnvelopeDecoder, mix_rows
from rhythmsplit.models.synthesis.postfilter import widened
from rhythmsplit.models.synthesis.synthesiser import Excitation
from rhythmsplit.rhythm.pitch_model import PitchProfile

SHARPENING = 0.4  # Regression smears onsets. More than this costs likeness.


@dataclass(frozen=True)
class Timbre:
    model: EnvelopeDecoder
    voice: Tensor  # (1, voices): how much of each trained voice it is
    pitch: PitchProfile  # the decoder hears F0 as a score within this

    @classmethod
    def trained(cls, model: EnvelopeDecoder, row: int, pitch: PitchProfile) -> "Timbre":
        return cls(model, model.tensor(np.eye(len(model.voices))[row]), pitch)

    def decode(
        self, codes: np.ndarray, f0_hz: np.ndarray, remove: str = ""
    ) -> WorldFrames | np.ndarray:
        return Blend((self,), (1.0,)).decode(codes, f0_hz, remove)

    def predict(
        self, codes: np.ndarray, f0_hz: np.ndarray, remove: str, excitation: Excitation | None
    ) -> tuple[Tensor, ...]:
        """The decoder's output; and with a synthesiser, its controls, bandwidth and contour."""
        model = self.model
        codes_in = model.tensor(codes) * (remove != "content")
        voice = (
            torch.ones_like(self.voice) / len(model.voices) if remove == "timbre" else self.voice
        )
        pitch = model.tensor(self.pitch.decoder_input(f0_hz))
        hidden = model.hidden(model.content(codes_in), pitch, mix_rows(voice, model.voices))
        output = model.output(hidden[0])
        if not (model.synthesiser and excitation):
            return (output,)
        controls = model.synthesiser.controls(
            hidden, mix_rows(voice, model.synthesiser.voices), excitation
        )
        return output, controls, voice[0] @ model.synthesiser.bandwidths_hz, excitation.contour


@dataclass(frozen=True)
class Blend:
    """One voice, or the weighted mean of what several predict."""

    timbres: Sequence[Any]  # each with a `model`, and a `predict` like that of `Timbre`
    weights: Sequence[float]

    @torch.inference_mode()
    def decode(
        self, codes: np.ndarray, f0_hz: np.ndarray, remove: str = ""
    ) -> WorldFrames | np.ndarray:
        """(frames, channels) codes and a contour as a wave, or with no synthesiser for WORLD."""
        model = self.timbres[0].model
        synthesiser = model.synthesiser
        widening = float(
            np.dot([one.model.settings.widening for one in self.timbres], self.weights)
        )
        excitation = synthesiser.excitation_for(f0_hz) if synthesiser else None
        predicted = [timbre.predict(codes, f0_hz, remove, excitation) for timbre in self.timbres]
        weights = model.tensor(np.array(self.weights))
        output, *rest = (
            mix_rows(weights, torch.stack(parts)[:, None])[0, 0]
            for parts in zip(*predicted, strict=True)
        )
        if not (synthesiser and excitation):
            frames = model.to_world(output, f0_hz, widening)
            return replace(frames, envelope=sharpen(frames.envelope, SHARPENING))
        controls, bandwidth_hz, contour = rest
        excitation = excitation._replace(contour=contour)
        envelope = model.tensor(widened(model.envelope_of(output).cpu().numpy(), f0_hz, widening))
        return (
            synthesiser.sound(envelope, controls, excitation, float(bandwidth_hz))[0].cpu().numpy()
        )
