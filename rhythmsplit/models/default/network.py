"""The default model's network: codes and pitch in, one voice's envelope out, all at once."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.config import Amount, Between, Depth, Share, Width
from rhythmsplit.errors import ConfigError
from rhythmsplit.models.base import Sizes
from rhythmsplit.models.decoders import DecoderInput, WorldDecoder
from rhythmsplit.models.layers import ConvNextBlock
from rhythmsplit.models.synthesis.synthesiser import Synthesiser
from rhythmsplit.models.world_target import WORLD_SIZE

DECODER_LAYERS = ("input", "voices", "blocks", "output")  # those past the bottleneck


@dataclass(frozen=True)
class DefaultSettings:
    bottleneck: Width = 64
    width: Width = 192
    blocks: Depth = 5
    kernel: Annotated[int, Between(1, 63)] = 7
    noise: Amount = 0.1
    code_dropout: Annotated[float, Between(0, 0.9)] = 0.1
    pooled_rate: Share = 0.1
    perturbed_rate: Share = 0.8
    widening: Annotated[float, Between(0.5, 2)] = 1.25
    synthesiser: Literal["learned", "world"] = "learned"
    sample_rate: Literal[16_000, 24_000, 48_000] = 16_000
    synthesiser_width: Width = 128
    synthesiser_blocks: Depth = 2
    bursts: bool = False
    synthesis_frames: Annotated[int, Between(2, 100_000)] = 48
    spectral_share: Annotated[float, Between(0, 0.45)] = 0.15
    adversarial_share: Annotated[float, Between(0, 0.95)] = 0.45
    adversarial_weight: Amount = 1.0
    matching_weight: Amount = 1.0

    def __post_init__(self) -> None:
        if self.kernel % 2 == 0:
            raise ConfigError(f"model.kernel must be odd, not {self.kernel}. Add one.")
        if self.synthesiser == "world" and self.sample_rate != SAMPLE_RATE:
            raise ConfigError(
                f"model.sample_rate={self.sample_rate} needs model.synthesiser=learned. "
                "Change one of them."
            )
        if not 0 < self.spectral_share + self.adversarial_share < 1:
            raise ConfigError(
                "model.spectral_share and model.adversarial_share must add up to between 0 and 1. "
                "Change one of them."
            )


def mix_rows(weights: Tensor, table: Tensor) -> Tensor:
    """Rows by (batch, voices) weights. The gradient of indexing would add up in no fixed order."""
    return (weights @ table.flatten(1)).unflatten(1, table.shape[1:])


class EnvelopeDecoder(WorldDecoder):
    """A voice is a vector that weighs the rows of `voices`: here one-hot, or a blend."""

    PITCH_CHANNELS: ClassVar[int] = 2

    def __init__(self, settings: DefaultSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.bottleneck = nn.Linear(sizes.code_size, settings.bottleneck)
        self.input = nn.Linear(settings.bottleneck + self.PITCH_CHANNELS, settings.width)
        self.voices = nn.Parameter(
            torch.zeros(self.voice_size, settings.blocks, 2 * settings.width)
        )
        self.blocks = nn.ModuleList(
            ConvNextBlock(settings.width, settings.kernel) for _ in range(settings.blocks)
        )
        self.output = nn.Linear(settings.width, WORLD_SIZE)
        self.synthesiser = None
        if settings.synthesiser == "learned":
            shape = settings.width, settings.synthesiser_width, settings.synthesiser_blocks
            self.synthesiser = Synthesiser(
                *shape, self.voice_size, settings.sample_rate, settings.bursts
            )

    @property
    def voice_size(self) -> int:
        return self.sizes.num_voices

    def content(self, codes: Tensor) -> Tensor:
        """(batch, frames, bottleneck): the codes with the voice squeezed out."""
        kind = codes.device.type
        is_cast = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
        narrow = self.bottleneck(codes if is_cast else codes.float())
        return functional.layer_norm(narrow, narrow.shape[-1:])

    def hidden(
        self, content: Tensor, pitch: Tensor, voice: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        """The last layer's input. `voice` is (batch, blocks, 2 * width), rows of `voices`."""
        hidden = self.input(torch.cat([content, pitch.to(content.dtype)], dim=-1))
        real = None if mask is None else mask[..., None].to(hidden.dtype)
        for index, block in enumerate(self.blocks):
            hidden = block(hidden, real, voice[:, index])
        return functional.layer_norm(hidden, hidden.shape[-1:])

    def decode(self, inputs: DecoderInput) -> Tensor:
        content, voice = self.content(inputs.codes), mix_rows(inputs.voice, self.voices)
        return self.output(self.hidden(content, inputs.pitch, voice))
