"""The default model: codes and pitch in, one voice's WORLD envelope out, all frames at once."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rhythmsplit.config import Amount, Between, Depth, Share, Width
from rhythmsplit.data.collator import Batch
from rhythmsplit.data.needs import Drawn, Item, Needs
from rhythmsplit.errors import ConfigError
from rhythmsplit.models.base import Sizes, Validation, weighted_mean
from rhythmsplit.models.layers import ConvNextBlock
from rhythmsplit.models.world_target import WORLD_KINDS, WORLD_SIZE, WorldPredictor
from rhythmsplit.rhythm.pooling import pool_and_repeat
from rhythmsplit.utils.masks import get_mask_from_lengths, masked_mean
from rhythmsplit.utils.warm_start import VoiceAxis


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


def _prepare(settings: DefaultSettings, item: Item, drawn: Drawn) -> None:
    extras = item["extras"]
    extras["pitch"] = drawn.pitch.decoder_input(extras["f0"])
    if drawn.is_training:
        # Drawn here, from the item's own seed, so that no step depends on how a batch is divided.
        noise = drawn.rng.standard_normal((len(extras["pitch"]), settings.bottleneck), np.float32)
        extras["noise"] = settings.noise * noise


class DefaultModel(WorldPredictor):
    Settings = DefaultSettings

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

    @classmethod
    def needs(cls, settings: DefaultSettings) -> Needs:
        return Needs(
            kinds=(*WORLD_KINDS, "f0"),
            half_codes=True,
            segmented_rate=settings.pooled_rate,
            perturbed_rate=settings.perturbed_rate,
            prepare=partial(_prepare, settings),
        )

    def voice_axes(self) -> dict[str, VoiceAxis]:
        return {"voices": VoiceAxis()}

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

    def _predict(self, batch: Batch) -> tuple[Tensor, Tensor]:
        mask = get_mask_from_lengths(batch.len_real, batch.cd_real.shape[1])
        content = self.content(batch.cd_real)
        if "noise" in batch.extras:
            # Pooling makes the content stand still for a while, as it does in slowed speech.
            content = pool_and_repeat(content, batch.num_rep_sync) + batch.extras["noise"]
        # A product, because the gradient of indexing adds up in no fixed order.
        voice = (batch.spk_emb @ self.voices.flatten(1)).unflatten(1, self.voices.shape[1:])
        output = self.output(self.hidden(content, batch.extras["pitch"], voice, mask)).float()
        return output, masked_mean(self.frame_error(output, self.target_of(batch)), mask)

    def forward(self, batch: Batch, stage: str) -> dict[str, Tensor]:
        return {"loss": weighted_mean(self._predict(batch)[1], batch)}

    def validate(self, batch: Batch, stage: str) -> Validation:
        output, errors = self._predict(batch)
        return self.show({"loss": errors.mean()}, output, batch)
