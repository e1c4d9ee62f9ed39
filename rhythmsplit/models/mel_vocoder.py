"""A small learned map from a mel to WORLD's parameters: sound from a mel with no download."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rhythmsplit.audio import world
from rhythmsplit.config import Depth, Width
from rhythmsplit.data.collator import Batch
from rhythmsplit.data.needs import Drawn, Item, Needs
from rhythmsplit.models.base import NUM_BANDS, Sizes, Validation, weighted_mean
from rhythmsplit.models.layers import ConvNextBlock
from rhythmsplit.models.masks import get_mask_from_lengths, masked_mean
from rhythmsplit.models.world_target import WORLD_KINDS, WORLD_SIZE, WorldPredictor

F0_BINS = 64
LOG_F0 = np.linspace(np.log(55.0), np.log(600.0), F0_BINS, dtype=np.float32)
BIN_WIDTH = float(LOG_F0[1] - LOG_F0[0])
WIDENING = 1.15


@dataclass(frozen=True)
class MelVocoderSettings:
    width: Width = 160
    blocks: Depth = 4


def _blur(item: Item, drawn: Drawn) -> None:
    """Models write mels whose harmonics are smeared, so the vocoder trains on such mels too."""
    if drawn.is_training and drawn.rng.random() < 0.6:
        distance = np.subtract.outer(*[np.arange(NUM_BANDS, dtype=np.float32)] * 2)
        spread = np.exp(-0.5 * (distance / drawn.rng.uniform(0.3, 1.8)) ** 2)
        item["sp_real"] = np.einsum("tb,bc->tc", item["sp_real"], spread / spread.sum(axis=0))


class MelVocoder(WorldPredictor):
    Settings = MelVocoderSettings

    mel_moments: Tensor
    log_f0: Tensor

    def __init__(self, settings: MelVocoderSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.add_moments("mel", NUM_BANDS)
        self.register_buffer("log_f0", torch.tensor(LOG_F0), persistent=False)
        self.input = nn.Linear(2 * NUM_BANDS, settings.width)
        self.blocks = nn.ModuleList(
            ConvNextBlock(settings.width, 5) for _ in range(settings.blocks)
        )
        self.output = nn.Linear(settings.width, WORLD_SIZE + 1 + F0_BINS)

    @classmethod
    def needs(cls, settings: MelVocoderSettings) -> Needs:
        return Needs(kinds=(*WORLD_KINDS, "f0"), codes=False, prepare=_blur)

    def _predict(self, mel: Tensor, mask: Tensor | None = None) -> tuple[Tensor, ...]:
        """Standardised WORLD frames, the voicing logit, and logits over log F0."""
        mel = (mel - self.mel_moments[0]) / self.mel_moments[1]
        ripple = 3 * (
            mel - functional.avg_pool1d(mel, 5, 1, 2, count_include_pad=False)
        )  # harmonics
        hidden = self.input(torch.cat([mel, ripple], dim=-1))
        for block in self.blocks:
            hidden = block(hidden, None if mask is None else mask[..., None])
        return self.output(hidden).float().split([WORLD_SIZE, 1, F0_BINS], dim=-1)

    def _losses(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        mask = get_mask_from_lengths(batch.len_real, batch.sp_real.shape[1])
        output, voicing, pitch = self._predict(batch.sp_real, mask)
        f0_hz = batch.extras["f0"]
        distance = (f0_hz.clamp(min=1).log()[..., None] - self.log_f0) / BIN_WIDTH
        near = torch.softmax(-distance.square(), dim=-1)
        flags = functional.binary_cross_entropy_with_logits(
            voicing[..., 0], (f0_hz > 0).float(), reduction="none"
        )
        parts = {
            "envelope": masked_mean(self.frame_error(output, self.target_of(batch)), mask),
            "voicing": masked_mean(flags, mask),
            "f0": masked_mean(-(near * pitch.log_softmax(dim=-1)).sum(dim=-1), f0_hz > 0),
        }
        parts["loss"] = parts["envelope"] + 0.2 * (parts["voicing"] + parts["f0"])
        return output, {name: weighted_mean(part, batch) for name, part in parts.items()}

    def forward(self, batch: Batch, stage: str) -> dict[str, Tensor]:
        return self._losses(batch)[1]

    def validate(self, batch: Batch, stage: str) -> Validation:
        output, figures = self._losses(batch)
        return self.show(figures, output, batch)

    @torch.inference_mode()
    def vocode(self, mel: np.ndarray, f0_hz: np.ndarray | None = None) -> np.ndarray:
        """On the contour `f0_hz`, or else on the one that the mel shows."""
        output, voicing, pitch = (part[0] for part in self._predict(self.tensor(mel).clamp(0, 1)))
        if f0_hz is None:
            f0_hz = (self._likeliest_f0(pitch) * (voicing[:, 0] > 0)).cpu().numpy()
        return world.synthesise(self.to_world(output, f0_hz, WIDENING))

    def _likeliest_f0(self, logits: Tensor) -> Tensor:
        """The mean around the likeliest bin, judged over five frames so that octaves hold still."""
        probabilities = logits.softmax(dim=-1)
        peak = self.log_f0[functional.avg_pool1d(probabilities.T, 5, 1, 2).argmax(dim=0)]
        near = (probabilities + 1e-9) * ((self.log_f0 - peak[:, None]).abs() < 4.5 * BIN_WIDTH)
        return (near @ self.log_f0 / near.sum(dim=-1)).exp()
