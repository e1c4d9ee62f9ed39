"""AutoPST's two training stages, and its conversion at any length."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from rhythmsplit.audio.frames import FRAME_S, SAMPLE_RATE
from rhythmsplit.audio.pauses import split_at_pauses
from rhythmsplit.config import ASPECTS, Amount, Between, Depth, Share, Whole, Width
from rhythmsplit.data.collator import Batch
from rhythmsplit.data.needs import Drawn, Item, Needs
from rhythmsplit.errors import ConfigError
from rhythmsplit.features.clip import Clip
from rhythmsplit.models.autopst.attention import calc_attention_coverage, calc_avgmax_attention
from rhythmsplit.models.autopst.transformer import Decoder, Encoder, Shape
from rhythmsplit.models.base import (
    NUM_BANDS,
    MelModel,
    MelRequest,
    MelResult,
    Sizes,
    Validation,
    mel_sound,
)
from rhythmsplit.models.layers import MaskedEncoder, join
from rhythmsplit.models.masks import get_mask_from_lengths
from rhythmsplit.rhythm.pooling import pool_and_repeat, pool_batch
from rhythmsplit.rhythm.resampling import random_positions, resample
from rhythmsplit.utils.warm_start import VoiceAxis

ALIGNED_STAGE, FREE_STAGE = "stage1", "stage2"
NUM_CEPSTRA = 14
PADDING_IN_LOSS = 10
GUIDE_WIDTH = 0.1
MISSED_STOP = "AutoPST missed its stop"


@dataclass(frozen=True)
class AutoPstSettings:
    encoder_width: Width = 512
    encoder_depth: Depth = 5
    code_size: Width = 4
    width: Width = 256
    heads: Depth = 8
    feed_forward: Width = 1024
    layers: Depth = 4
    dropout: Share = 0.1
    speaker_size: Whole = 0
    first_stage_share: Share = 0.5
    resampling: Literal["similarity", "random", "none"] = "similarity"
    guided_attention: Amount = 0.0
    reduction: Annotated[int, Between(1, 16)] = 1
    frame_dropout: Share = 0.0
    end_code: bool = False
    piece_length_s: Annotated[float, Between(0.5, 30)] = 2.0
    most_stretch: Annotated[float, Between(1, 10)] = 2.0
    stop_threshold: Share = 0.48

    def __post_init__(self) -> None:
        if self.width % (2 * self.heads):
            raise ConfigError("model.width must be a multiple of twice model.heads. Change one.")


def _draw_positions(item: Item, drawn: Drawn) -> None:
    positions = random_positions(len(item["sp_real"]), drawn.rng)
    item["extras"] |= {"positions": positions, "num_positions": len(positions)}


class AutoPst(MelModel):
    Settings = AutoPstSettings
    ASPECTS_TO_VOICE = frozenset(ASPECTS)
    CONVERSION_SETTINGS = ("end_code", "piece_length_s", "most_stretch", "stop_threshold")
    ABLATIONS: ClassVar = {
        "random resampling": {"resampling": "random"},
        "no resampling": {"resampling": "none"},
        "one stage": {"first_stage_share": 0.0},
    }

    def __init__(self, settings: AutoPstSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        shape = Shape(
            settings.width, settings.heads, settings.feed_forward, settings.layers, settings.dropout
        )
        self.code_encoder = MaskedEncoder(
            NUM_CEPSTRA,
            settings.encoder_width,
            settings.encoder_depth,
            settings.code_size,
            kernel=5,
            last_relu=False,
        )
        self.encoder = Encoder(settings.code_size + self.speaker_size, shape)
        self.speaker = nn.Linear(self.speaker_size, settings.width)
        self.decoder = Decoder(NUM_BANDS, (1 + NUM_BANDS) * settings.reduction, shape)

    @classmethod
    def needs(cls, settings: AutoPstSettings) -> Needs:
        return Needs(
            codes=settings.resampling == "similarity",
            num_cepstra=NUM_CEPSTRA,
            speaker_size=settings.speaker_size,
            reduction=settings.reduction,
            # A decoder that only ever saw full crops would stop by counting, not by listening.
            varied_crops=True,
            prepare=_draw_positions if settings.resampling == "random" else None,
        )

    def stages(self) -> dict[str, float]:
        return {
            ALIGNED_STAGE: self.settings.first_stage_share,
            FREE_STAGE: 1 - self.settings.first_stage_share,
        }

    def trainable(self, stage: str) -> list[nn.Parameter]:
        frozen = stage == FREE_STAGE and self.settings.first_stage_share > 0
        return [
            value
            for name, value in self.named_parameters()
            if not (frozen and name.startswith("code_encoder."))
        ]

    def voice_axes(self) -> dict[str, VoiceAxis]:
        return {
            "encoder.input.linear.weight": VoiceAxis(1, self.settings.code_size),
            "speaker.weight": VoiceAxis(1),
        }

    def memory(self, codes: Tensor, lengths: Tensor, speaker: Tensor) -> tuple[Tensor, Tensor]:
        """What the decoder attends to, the speaker first, and its mask."""
        encoded = self.encoder(join(codes, speaker), get_mask_from_lengths(lengths, codes.shape[1]))
        memory = torch.cat([self.speaker(speaker)[:, None].to(encoded.dtype), encoded], dim=1)
        return memory, get_mask_from_lengths(lengths + 1, memory.shape[1])

    def teacher_forced(
        self, mel: Tensor, memory: Tensor, mask: Tensor, weights: list[Tensor] | None = None
    ) -> Tensor:
        """(batch, frames, 81): the stop logit and the mel, each step having seen the real past."""
        step = self.settings.reduction
        previous = functional.pad(mel[:, step - 1 : -1 : step], (0, 0, 1, 0))
        if self.training and self.settings.frame_dropout:
            previous = previous * (
                torch.rand_like(previous[..., :1]) >= self.settings.frame_dropout
            )
        elif self.settings.frame_dropout:
            kept = [self._is_fed_back(step) for step in range(previous.shape[1])]
            previous = previous * previous.new_tensor(kept)[:, None]
        return self.decoder(previous, memory, mask, weights=weights).reshape(
            len(mel), -1, 1 + NUM_BANDS
        )

    def _is_fed_back(self, step: int) -> bool:
        """Outside training, frames are dropped evenly. With none dropped, it would not stop."""
        rate = self.settings.frame_dropout
        return math.ceil((step + 1) * rate) == math.ceil(step * rate)

    def generate(
        self,
        memory: Tensor,
        mask: Tensor,
        limits: Tensor,
        *,
        obey_stop: bool = True,
        cached: bool = True,
    ) -> tuple[Tensor, Tensor]:
        """Free-running (batch, frames, 81), and each item's length: its stop, else its limit."""
        steps = math.ceil(int(limits.max()) / self.settings.reduction)
        caches = self.decoder.start(memory, steps) if cached else None
        previous, outputs, lengths = [memory.new_zeros(len(memory), 1, NUM_BANDS)], [], limits
        for step in range(steps):
            if cached:
                output = self.decoder(previous[-1], memory, mask, caches, step)
            else:
                output = self.decoder(torch.cat(previous, dim=1), memory, mask)[:, -1:]
            outputs.append(output.reshape(len(memory), -1, 1 + NUM_BANDS))
            previous.append(outputs[-1][:, -1:, 1:] * self._is_fed_back(step + 1))
            if obey_stop:
                stops, first = (
                    (outputs[-1][..., 0].sigmoid() > self.settings.stop_threshold).int().max(dim=1)
                )
                lengths = torch.where(
                    stops > 0, lengths.minimum(step * self.settings.reduction + first), lengths
                )
                if (lengths <= (step + 1) * self.settings.reduction).all():
                    break
        return torch.cat(outputs, dim=1), lengths

    def _training_codes(self, batch: Batch, stage: str) -> tuple[Tensor, Tensor]:
        """The codes as the stage presents them, and their lengths, with the all-zero last one."""
        codes = self.code_encoder(
            batch.cep_real, get_mask_from_lengths(batch.len_real, batch.cep_real.shape[1])
        )
        if self.settings.resampling == "similarity":
            if stage == ALIGNED_STAGE:
                return pool_and_repeat(codes, batch.num_rep_sync), batch.len_real + 1
            return pool_batch(codes, batch.num_rep), batch.len_short + 1
        if self.settings.resampling == "random" and stage == FREE_STAGE:
            lengths = batch.extras["num_positions"]
            codes = functional.pad(resample(codes, batch.extras["positions"]), (0, 0, 0, 1))
            return codes * get_mask_from_lengths(lengths, codes.shape[1])[..., None], lengths + 1
        return codes, batch.len_real + 1

    def _losses(
        self, batch: Batch, stage: str, weights: list[Tensor] | None
    ) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        codes, lengths = self._training_codes(batch, stage)
        output = self.teacher_forced(
            batch.sp_real, *self.memory(codes, lengths, batch.spk_emb), weights
        )
        width, importance = output.shape[1], batch.loss_weight[:, None]
        counted = get_mask_from_lengths(batch.len_real + PADDING_IN_LOSS, width)
        errors = (output[..., 1:] - batch.sp_real).square().sum(dim=-1)
        is_padding = ~get_mask_from_lengths(batch.len_real, width)
        parts = {
            "mel": (errors * counted * importance).sum() / counted.sum(),
            "stop": functional.binary_cross_entropy_with_logits(
                output[..., 0], is_padding.float(), importance
            ),
        }
        if weights and self.settings.guided_attention:
            parts["guide"] = self.settings.guided_attention * self._off_diagonal(
                weights[-1], lengths, batch.len_real
            )
        return output, lengths, {"loss": torch.stack(list(parts.values())).sum(), **parts}

    def _off_diagonal(self, attention: Tensor, lengths: Tensor, frames: Tensor) -> Tensor:
        steps = frames // self.settings.reduction + 1
        down = torch.arange(attention.shape[1], device=attention.device) / steps[:, None]
        across = (torch.arange(attention.shape[2], device=attention.device) - 1) / lengths[:, None]
        near = torch.exp(-0.5 * ((down[:, :, None] - across[:, None]) / GUIDE_WIDTH).square())
        real = get_mask_from_lengths(steps, attention.shape[1])
        return ((attention * (1 - near)).sum(dim=2) * real).sum() / real.sum()

    def forward(self, batch: Batch, stage: str) -> dict[str, Tensor]:
        return self._losses(batch, stage, [] if self.settings.guided_attention else None)[2]

    def validate(self, batch: Batch, stage: str) -> Validation:
        weights: list[Tensor] = []
        output, lengths, figures = self._losses(batch, stage, weights)
        attention, steps = weights[-1][..., 1:], (batch.len_real - 1) // self.settings.reduction + 1
        figures["avgmax_attention"] = calc_avgmax_attention(attention, lengths, steps)
        figures["attention_coverage"] = calc_attention_coverage(attention, lengths, steps)
        frames = batch.len_real[0]
        pictures = {
            "real": batch.sp_real[0, :frames],
            "predicted": output[0, :frames, 1:],
            "alignment": attention[0, : steps[0], : lengths[0]],
        }
        return Validation(figures, pictures, mel_sound(pictures["predicted"]))

    @torch.inference_mode()
    def convert(self, request: MelRequest) -> MelResult:
        windows = list(split_at_pauses([request.clip.wave], self.settings.piece_length_s))
        pieces = [self.cepstra_of(Clip(window.wave), NUM_CEPSTRA)[0] for window in windows]
        lengths = torch.tensor([len(piece) for piece in pieces], device=self.device)
        cepstra = functional.pad(pad_sequence(pieces, batch_first=True), (0, 0, 0, 1))
        codes = self.code_encoder(cepstra, get_mask_from_lengths(lengths, cepstra.shape[1]))
        memory, mask = self.memory(
            codes, lengths + self.settings.end_code, self.one_hot(request.voice, len(pieces))
        )
        limits = (lengths * self.settings.most_stretch).long() + PADDING_IN_LOSS
        output, ends = self.generate(memory, mask, limits)
        warnings = [
            f"{MISSED_STOP} on the piece at {window.start / SAMPLE_RATE:.1f} s, which was cut "
            f"after {limit * FRAME_S:.1f} s."
            for window, end, limit in zip(windows, ends.tolist(), limits.tolist(), strict=True)
            if end == limit
        ]
        mel = torch.cat(
            [frames[: max(1, end), 1:] for frames, end in zip(output, ends.tolist(), strict=True)]
        )
        return MelResult(mel.cpu().numpy(), warnings)
