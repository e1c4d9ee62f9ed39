"""Sound from a mel: a network reads its envelope and F0, and a synthesiser or WORLD speaks them."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rhythmsplit.audio import world
from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.config import Between, Depth, Width
from rhythmsplit.data.collator import Batch
from rhythmsplit.data.needs import Drawn, Item, Needs
from rhythmsplit.features.makers import Maker
from rhythmsplit.features.waves import synthesis_makers
from rhythmsplit.models.base import NUM_BANDS, ParameterGroup, Sizes, Validation, weighted_mean
from rhythmsplit.models.layers import ConvNextBlock
from rhythmsplit.models.masks import get_mask_from_lengths, masked_mean
from rhythmsplit.models.synthesis import stages
from rhythmsplit.models.synthesis.losses import WaveLosses
from rhythmsplit.models.synthesis.postfilter import widened
from rhythmsplit.models.synthesis.synthesiser import Synthesiser
from rhythmsplit.models.world_target import WORLD_KINDS, WORLD_SIZE, WorldPredictor

F0_BINS = 64
LOG_F0 = np.linspace(np.log(55.0), np.log(600.0), F0_BINS, dtype=np.float32)
BIN_WIDTH = float(LOG_F0[1] - LOG_F0[0])
LAYERS = ("input", "blocks", "output")
SYNTHESISER_WIDTH, SYNTHESISER_BLOCKS = 160, 3  # the base model's, from which it starts
SPECTRAL_SHARE, ADVERSARIAL_SHARE, SYNTHESIS_FRAMES = 0.08, 0.42, 48


@dataclass(frozen=True)
class MelVocoderSettings:
    width: Width = 160
    blocks: Depth = 4
    synthesiser: Literal["learned", "world"] = "world"
    widening: Annotated[float, Between(0.5, 2)] = 1.15


def _prepare(settings: MelVocoderSettings, item: Item, drawn: Drawn) -> None:
    """Models write mels whose harmonics are smeared, so the vocoder trains on such mels too."""
    if drawn.is_training and drawn.rng.random() < 0.6:
        distance = np.subtract.outer(*[np.arange(NUM_BANDS, dtype=np.float32)] * 2)
        spread = np.exp(-0.5 * (distance / drawn.rng.uniform(0.3, 1.8)) ** 2)
        item["sp_real"] = np.einsum("tb,bc->tc", item["sp_real"], spread / spread.sum(axis=0))
    if settings.synthesiser == "learned":
        stages.add_excitation(item, drawn)


class MelVocoder(WorldPredictor):
    Settings = MelVocoderSettings
    CONVERSION_SETTINGS = ("widening",)
    ASSUMED_SETTINGS: ClassVar = {"synthesiser": "world"}
    TRAINING_ONLY = ("losses.",)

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
        self.synthesiser = None
        if settings.synthesiser == "learned":
            shape = settings.width, SYNTHESISER_WIDTH, SYNTHESISER_BLOCKS
            self.synthesiser = Synthesiser(*shape, 1, SAMPLE_RATE, bursts=True)
            self.losses = WaveLosses(1, SAMPLE_RATE)

    @classmethod
    def needs(cls, settings: MelVocoderSettings) -> Needs:
        kinds = (*WORLD_KINDS, "f0", *(maker.kind for maker in cls.makers(settings)))
        return Needs(kinds=kinds, codes=False, prepare=partial(_prepare, settings))

    @classmethod
    def makers(cls, settings: MelVocoderSettings) -> list[Maker]:
        return synthesis_makers(SAMPLE_RATE) if settings.synthesiser == "learned" else []

    def stages(self) -> dict[str, float]:
        if not self.synthesiser:
            return super().stages()
        return stages.stage_shares(SPECTRAL_SHARE, ADVERSARIAL_SHARE)

    def parameter_groups(self, stage: str) -> list[ParameterGroup]:
        if stage != stages.ENVELOPE_STAGE:
            return stages.wave_groups(self, LAYERS, stage)
        inner = stages.parameters_within(self, "input", "blocks") if self.synthesiser else []
        matrices = [value for value in inner if value.ndim == 2]
        return [ParameterGroup(stages.parameters_within(self, *LAYERS), matrices=matrices)]

    def batch_share(self, stage: str) -> float:
        return 1.0 if stage == stages.ENVELOPE_STAGE else stages.WAVE_BATCH_SHARE

    def keep_voices(self, speech_of: object) -> bool:
        return False

    def arrays(self, prefix: str = "") -> dict[str, np.ndarray]:
        """With a synthesiser in 16 bits, which halves what the package and every run carry."""
        kind = np.float16 if self.synthesiser else np.float32
        return {name: array.astype(kind) for name, array in super().arrays(prefix).items()}

    def _predict(self, mel: Tensor, mask: Tensor | None = None) -> tuple[Tensor, ...]:
        """The last block's output; standardised WORLD frames; logits of voicing and of log F0."""
        mel = (mel - self.mel_moments[0]) / self.mel_moments[1]
        ripple = 3 * (
            mel - functional.avg_pool1d(mel, 5, 1, 2, count_include_pad=False)
        )  # harmonics
        hidden = self.input(torch.cat([mel, ripple], dim=-1))
        for block in self.blocks:
            hidden = block(hidden, None if mask is None else mask[..., None])
        outputs = self.output(hidden).float().split([WORLD_SIZE, 1, F0_BINS], dim=-1)
        return functional.layer_norm(hidden, hidden.shape[-1:]), *outputs

    def _losses(self, batch: Batch, stage: str) -> tuple[Tensor, dict[str, Tensor]]:
        """The stage's output, which is WORLD frames or a wave, and its losses."""
        span = np.s_[:, : None if stage == stages.ENVELOPE_STAGE else SYNTHESIS_FRAMES]
        mask = get_mask_from_lengths(batch.len_real, batch.sp_real.shape[1])[span]
        hidden, output, voicing, pitch = self._predict(batch.sp_real[span], mask)
        f0_hz = batch.extras["f0"][span]
        distance = (f0_hz.clamp(min=1).log()[..., None] - self.log_f0) / BIN_WIDTH
        near = torch.softmax(-distance.square(), dim=-1)
        flags = functional.binary_cross_entropy_with_logits(
            voicing[..., 0], (f0_hz > 0).float(), reduction="none"
        )
        parts = {
            "envelope": masked_mean(self.frame_error(output, self.target_of(batch)[span]), mask),
            "voicing": masked_mean(flags, mask),
            "f0": masked_mean(-(near * pitch.log_softmax(dim=-1)).sum(dim=-1), f0_hz > 0),
        }
        loss = parts["envelope"] + 0.2 * (parts["voicing"] + parts["f0"])
        if self.synthesiser and stage != stages.ENVELOPE_STAGE:
            inputs = hidden, self.envelope_of(output), self.synthesiser.voices
            output, real = stages.synthesise_batch(self.synthesiser, *inputs, batch.extras, mask)
            is_judged = stage == stages.ADVERSARIAL_STAGE and self.training
            voice = real.new_ones(len(real), 1) if is_judged else None
            heard = self.losses(output, real, batch.extras["bandwidth"], voice)
            parts, loss = parts | heard, loss + sum(heard.values())
        parts["loss"] = loss
        return output, {name: weighted_mean(part, batch) for name, part in parts.items()}

    def forward(self, batch: Batch, stage: str) -> dict[str, Tensor]:
        return self._losses(batch, stage)[1]

    def validate(self, batch: Batch, stage: str) -> Validation:
        output, figures = self._losses(batch, stage)
        if stage == stages.ENVELOPE_STAGE:
            return self.show(figures, output, batch)
        return stages.show_wave(figures, output, batch.extras, self.losses, SAMPLE_RATE)

    @torch.inference_mode()
    def vocode(self, mel: np.ndarray, f0_hz: np.ndarray | None = None) -> np.ndarray:
        """On the contour `f0_hz`, or else on the one that the mel shows."""
        hidden, output, voicing, pitch = self._predict(self.tensor(mel).clamp(0, 1))
        if f0_hz is None:
            f0_hz = (self._likeliest_f0(pitch[0]) * (voicing[0, :, 0] > 0)).cpu().numpy()
        synthesiser, widening = self.synthesiser, self.settings.widening
        if not synthesiser:
            return world.synthesise(self.to_world(output[0], f0_hz, widening))
        envelope = self.tensor(widened(self.envelope_of(output[0]).cpu().numpy(), f0_hz, widening))
        excitation = synthesiser.excitation_for(f0_hz)
        return synthesiser(hidden, envelope, synthesiser.voices, excitation)[0].cpu().numpy()

    def _likeliest_f0(self, logits: Tensor) -> Tensor:
        """The mean around the likeliest bin, judged over five frames so that octaves hold still."""
        probabilities = logits.softmax(dim=-1)
        peak = self.log_f0[functional.avg_pool1d(probabilities.T, 5, 1, 2).argmax(dim=0)]
        near = (probabilities + 1e-9) * ((self.log_f0 - peak[:, None]).abs() < 4.5 * BIN_WIDTH)
        return (near @ self.log_f0 / near.sum(dim=-1)).exp()
