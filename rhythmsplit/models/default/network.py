"""The default model's decoder: codes and pitch in, one voice's WORLD frames out, all at once."""

from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor, nn
from torch.nn import functional

from rhythmsplit.config import Amount, Between, Depth, Share, Width
from rhythmsplit.errors import ConfigError
from rhythmsplit.models.base import Sizes
from rhythmsplit.models.decoders import DecoderInput, WorldDecoder
from rhythmsplit.models.layers import ConvNextBlock
from rhythmsplit.models.world_target import WORLD_SIZE


@dataclass(frozen=True)
class DefaultSettings:
    bottleneck: Width = 64
    width: Width = 192
    blocks: Depth = 5
    kernel: Annotated[int, Between(1, 63)] = 7
    noise: Amount = 0.1
    pooled_rate: Share = 0.1
    perturbed_rate: Share = 0.8
    widening: Annotated[float, Between(0.5, 2)] = 1.2

    def __post_init__(self) -> None:
        if self.kernel % 2 == 0:
            raise ConfigError(f"model.kernel must be odd, not {self.kernel}. Add one.")


class EnvelopeDecoder(WorldDecoder):
    def __init__(self, settings: DefaultSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.bottleneck = nn.Linear(sizes.code_size, settings.bottleneck)
        self.input = nn.Linear(settings.bottleneck + 2, settings.width)
        self.voices = nn.Parameter(
            torch.zeros(sizes.num_voices, settings.blocks, 2 * settings.width)
        )
        self.blocks = nn.ModuleList(
            ConvNextBlock(settings.width, settings.kernel) for _ in range(settings.blocks)
        )
        self.output = nn.Linear(settings.width, WORLD_SIZE)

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

    def voice_of(self, weights: Tensor) -> Tensor:
        """Rows of `voices` by (batch, voices) weights. Indexing's gradient has no fixed order."""
        return (weights @ self.voices.flatten(1)).unflatten(1, self.voices.shape[1:])

    def decode(self, inputs: DecoderInput) -> Tensor:
        content, voice = self.content(inputs.codes), self.voice_of(inputs.voice)
        return self.output(self.hidden(content, inputs.pitch, voice))
