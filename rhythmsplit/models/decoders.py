"""Models that turn codes into sound frame for frame, and so follow a plan of timing and pitch."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio import world
from rhythmsplit.data.batches import Batch, Drawn, Example, Needs
from rhythmsplit.data.makers import FULL_SCALE, Maker, wave_maker
from rhythmsplit.models.base import Model, Sizes, Validation, mel_sound, weighted_mean
from rhythmsplit.models.layers import get_mask_from_lengths, masked_mean, without_autocast
from rhythmsplit.prosody.pitch import PitchProfile, blend_records

WORLD_KINDS = ("envelope", "aperiodicity")
WORLD_SIZE = world.ENVELOPE_SIZE + world.APERIODICITY_SIZE


class WorldTarget(NamedTuple):
    """The scale of a model's output: 60 standardised envelope coefficients, then aperiodicity."""

    mean: Tensor  # (61,)
    deviation: Tensor

    @staticmethod
    def add_to(model: Model) -> None:
        model.add_moments("envelope", world.ENVELOPE_SIZE)
        model.add_moments("aperiodicity", world.APERIODICITY_SIZE)

    @classmethod
    def of(cls, model: Model) -> "WorldTarget":
        return cls(*torch.cat([model.get_buffer(f"{kind}_moments") for kind in WORLD_KINDS], dim=1))

    def standardise(self, envelope: Tensor, aperiodicity: Tensor) -> Tensor:
        return (torch.cat([envelope, aperiodicity], dim=-1) - self.mean) / self.deviation

    def of_batch(self, batch: Batch) -> Tensor:
        return self.standardise(batch.extras["envelope"], batch.extras["aperiodicity"])

    def envelope(self, output: Tensor) -> Tensor:
        """WORLD's 60 coefficients, from the standardised output."""
        return (output.float() * self.deviation + self.mean)[..., : world.ENVELOPE_SIZE]

    def frame_error(self, output: Tensor, target: Tensor) -> Tensor:
        """(batch, frames): L1, each coefficient weighted by the root of its deviation."""
        weights = self.deviation[: world.ENVELOPE_SIZE].sqrt()
        weights = torch.cat([weights, weights[1:2] / 2])  # The aperiodicity is in other units.
        return ((output - target).abs() * (weights / weights.sum())).sum(dim=-1)

    def frames(self, output: Tensor, f0_hz: np.ndarray, widening: float = 1) -> world.WorldFrames:
        """One item's (frames, 61) output as WORLD frames.

        Regression blurs formants, so all but the level and the tilt are widened about their mean.
        """
        values = (output * self.deviation + self.mean).cpu().numpy()
        envelope, detail = values[:, : world.ENVELOPE_SIZE], values[:, 2 : world.ENVELOPE_SIZE]
        detail += (widening - 1) * (detail - detail.mean(axis=0))
        return world.WorldFrames(f0_hz, envelope, values[:, world.ENVELOPE_SIZE :])

    def show(self, figures: dict[str, Tensor], output: Tensor, batch: Batch) -> Validation:
        """The figures, with the first item's real and predicted log spectra and its sound."""
        first = np.s_[0, : batch.len_real[0]]
        basis = self.mean.new_tensor(world.envelope_basis()[:, ::4])
        f0_hz = batch.extras["f0"][first].cpu().numpy()
        with without_autocast(basis.device):
            real, predicted = batch.extras["envelope"][first], self.envelope(output[first])
            pictures = {"real": real @ basis, "predicted": predicted @ basis}
        return Validation(
            figures, pictures, lambda: world.synthesise(self.frames(output[first], f0_hz))
        )


class DecoderInput(NamedTuple):
    codes: Tensor  # (batch, frames, sizes.code_size)
    f0_hz: Tensor  # (batch, frames), 0 where unvoiced
    pitch: Tensor  # (batch, frames, 2): log F0 as a score within the voice, and the voicing flag
    voice: Tensor  # (batch, sizes.num_voices), one-hot


class Timbre(Protocol):
    """A decoder, speaking as one voice."""

    def decode(self, codes: np.ndarray, f0_hz: np.ndarray, remove: str = "") -> Any:
        """What its model's renderer takes, from (frames, channels) codes and (frames,) F0."""


def add_pitch(item: Example, drawn: Drawn) -> None:
    item["extras"]["pitch"] = drawn.pitch.decoder_input(item["extras"]["f0"])


class Decoder(Model):
    """Write `decode`. The loss is then L1 against the real frames, unless you write `forward`."""

    TARGET_KINDS: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def needs(cls, settings: Any) -> Needs:
        return Needs(
            kinds=(*cls.TARGET_KINDS, "f0"), segmented_rate=0, perturbed_rate=0.8, prepare=add_pitch
        )

    @abstractmethod
    def decode(self, inputs: DecoderInput) -> Tensor:
        """(batch, frames, channels), with as many frames as the codes have."""

    @abstractmethod
    def target_of(self, batch: Batch) -> Tensor:
        """What `decode` should give."""

    @abstractmethod
    def finish(self, output: Tensor, f0_hz: np.ndarray) -> Any:
        """One item's (frames, channels) output in the form that the renderer takes."""

    def inputs_of(self, batch: Batch) -> DecoderInput:
        return DecoderInput(batch.cd_real, batch.extras["f0"], batch.extras["pitch"], batch.spk_emb)

    def frame_error(self, output: Tensor, target: Tensor) -> Tensor:
        """(batch, frames)."""
        return (output - target).abs().mean(dim=-1)

    def _predict(self, batch: Batch) -> tuple[Tensor, Tensor]:
        output = self.decode(self.inputs_of(batch)).float()
        mask = get_mask_from_lengths(batch.len_real, output.shape[1])
        return output, masked_mean(self.frame_error(output, self.target_of(batch)), mask)

    def forward(self, batch: Batch, stage: str) -> dict[str, Tensor]:
        return {"loss": weighted_mean(self._predict(batch)[1], batch)}

    def validate(self, batch: Batch, stage: str) -> Validation:
        output, errors = self._predict(batch)
        return self.show({"loss": errors.mean()}, output, batch)

    def show(self, figures: dict[str, Tensor], output: Tensor, batch: Batch) -> Validation:
        """The figures, with the first item's real and predicted frames and its sound."""
        length = batch.len_real[0]
        pictures = {"real": self.target_of(batch)[0, :length], "predicted": output[0, :length]}
        return Validation(figures, pictures, self.sound_of(pictures["predicted"]))

    def sound_of(self, output: Tensor) -> Callable[[], np.ndarray] | None:
        return None

    def timbre(self, row: int, pitch: PitchProfile) -> Timbre:
        """The trained voice `row`, whose usual pitch is `pitch`."""
        return TrainedTimbre(self, np.eye(self.sizes.num_voices)[row], pitch)

    def blend(self, timbres: Sequence[Any], weights: Sequence[float]) -> Timbre:
        """A mixture of what `timbre` returned. The weights add up to 1."""
        voice = np.average([timbre.voice for timbre in timbres], axis=0, weights=weights)
        return TrainedTimbre(
            self, voice, blend_records([timbre.pitch for timbre in timbres], weights)
        )

    def adapt(self, examples: Sequence[Analysis], pitch: PitchProfile, steps: int) -> "Decoder":
        """Optional, with LEARNS_VOICES: a copy of the model whose one voice is a new one."""
        raise NotImplementedError


@dataclass(frozen=True)
class TrainedTimbre:
    model: Decoder
    voice: np.ndarray  # (voices,): how much of each trained voice it is
    pitch: PitchProfile

    @torch.inference_mode()
    def decode(self, codes: np.ndarray, f0_hz: np.ndarray, remove: str = "") -> Any:
        count = self.model.sizes.num_voices
        voice = np.full(count, 1 / count) if remove == "timbre" else self.voice
        if remove == "content":
            codes = np.zeros_like(codes)
        arrays = codes, f0_hz, self.pitch.decoder_input(f0_hz), voice
        output = self.model.decode(DecoderInput(*map(self.model.tensor, arrays)))
        return self.model.finish(output[0].float(), f0_hz)


class MelDecoder(Decoder):
    """Writes the 80-band mel, from 0 to 1. A vocoder is trained beside it."""

    RENDERER = "mel"

    def target_of(self, batch: Batch) -> Tensor:
        return batch.sp_real

    def finish(self, output: Tensor, f0_hz: np.ndarray) -> np.ndarray:
        return output.cpu().numpy()

    def sound_of(self, output: Tensor) -> Callable[[], np.ndarray]:
        return mel_sound(output)


class WorldDecoder(Decoder):
    """Writes WORLD's 60 envelope coefficients and its aperiodicity, standardised."""

    RENDERER = "world"
    TARGET_KINDS = WORLD_KINDS

    def __init__(self, settings: Any, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        WorldTarget.add_to(self)

    def target_of(self, batch: Batch) -> Tensor:
        return WorldTarget.of(self).of_batch(batch)

    def frame_error(self, output: Tensor, target: Tensor) -> Tensor:
        return WorldTarget.of(self).frame_error(output, target)

    def show(self, figures: dict[str, Tensor], output: Tensor, batch: Batch) -> Validation:
        return WorldTarget.of(self).show(figures, output, batch)

    def finish(self, output: Tensor, f0_hz: np.ndarray) -> world.WorldFrames:
        return WorldTarget.of(self).frames(output, f0_hz)


class WaveDecoder(Decoder):
    """Writes samples: 256 a frame, at 16 kHz."""

    RENDERER = "wave"
    TARGET_KINDS = ("wave",)

    @classmethod
    def makers(cls, settings: Any) -> list[Maker]:
        return [wave_maker()]

    def target_of(self, batch: Batch) -> Tensor:
        return batch.extras["wave"] / FULL_SCALE

    def finish(self, output: Tensor, f0_hz: np.ndarray) -> np.ndarray:
        return output.flatten().cpu().numpy()

    def sound_of(self, output: Tensor) -> Callable[[], np.ndarray]:
        return lambda: output.flatten().cpu().numpy()
