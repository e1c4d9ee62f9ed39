"""The default model: how it trains, and the voices that it speaks in."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.data.collator import Batch
from rhythmsplit.data.needs import Drawn, Item, Needs
from rhythmsplit.features.makers import Maker
from rhythmsplit.features.waves import synthesis_makers
from rhythmsplit.models.base import ParameterGroup, Sizes, Validation, weighted_mean
from rhythmsplit.models.decoders import add_pitch
from rhythmsplit.models.default.adaptation import Sample, fit_voice
from rhythmsplit.models.default.network import (
    DECODER_LAYERS,
    DefaultSettings,
    EnvelopeDecoder,
    mix_rows,
)
from rhythmsplit.models.default.timbre import Blend, Timbre
from rhythmsplit.models.masks import get_mask_from_lengths, masked_mean
from rhythmsplit.models.pooling import pool_and_repeat
from rhythmsplit.models.synthesis.losses import WaveLosses
from rhythmsplit.models.synthesis.stages import (
    ADVERSARIAL_STAGE,
    ENVELOPE_STAGE,
    WAVE_BATCH_SHARE,
    add_excitation,
    parameters_within,
    show_wave,
    stage_shares,
    synthesise_batch,
    wave_groups,
)
from rhythmsplit.models.world_target import WORLD_KINDS
from rhythmsplit.rhythm.pitch_model import PitchProfile
from rhythmsplit.utils.warm_start import VoiceAxis

WORLD_STEPS, LEARNED_STEPS = 1200, 3000
NEW_VOICE_WIDENING = 0.15  # A voice fitted to little speech is blurred more than a trained one.


def prepare_item(settings: DefaultSettings, item: Item, drawn: Drawn) -> None:
    # Noise is drawn here, from the item's own seed, so no step depends on how a batch is divided.
    add_pitch(item, drawn)
    extras = item["extras"]
    if drawn.is_training:
        noise = drawn.rng.standard_normal((len(extras["pitch"]), settings.bottleneck), np.float32)
        extras["content_noise"] = settings.noise * noise
        if settings.code_dropout and (channels := item["cd_real"].shape[1]) > settings.bottleneck:
            kept = drawn.rng.random(channels) >= settings.code_dropout
            extras["channel_gain"] = kept.astype(np.float32) / (1 - settings.code_dropout)
    if settings.synthesiser == "learned":
        add_excitation(item, drawn, settings.sample_rate)


class Decoded(NamedTuple):
    hidden: Tensor  # (batch, frames, width)
    output: Tensor  # (batch, frames, 61)
    voice: Tensor  # (batch, voice_size)
    error: Tensor  # (batch, frames)


class DefaultModel(EnvelopeDecoder):
    """It learns WORLD's envelope first. A learned synthesiser then trains in two more stages."""

    Settings: ClassVar[type] = DefaultSettings
    CONVERSION_SETTINGS: ClassVar[tuple[str, ...]] = ("widening",)
    ASSUMED_SETTINGS: ClassVar = {"synthesiser": "world", "code_dropout": 0.0, "bursts": False}
    LEARNS_VOICES = True
    TRAINING_ONLY: ClassVar[tuple[str, ...]] = ("losses.",)
    ABLATIONS: ClassVar = {"no resampling": {"pooled_rate": 0.0}}

    def __init__(self, settings: DefaultSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        if self.synthesiser:
            self.losses = WaveLosses(self.voice_size, settings.sample_rate)

    @classmethod
    def needs(cls, settings: DefaultSettings) -> Needs:
        return Needs(
            kinds=(*WORLD_KINDS, "f0", *(maker.kind for maker in cls.makers(settings))),
            half_codes=True,
            segmented_rate=settings.pooled_rate,
            perturbed_rate=settings.perturbed_rate,
            prepare=partial(prepare_item, settings),
        )

    @classmethod
    def makers(cls, settings: DefaultSettings) -> list[Maker]:
        return synthesis_makers(settings.sample_rate) if settings.synthesiser == "learned" else []

    @classmethod
    def renderer(cls, settings: DefaultSettings) -> str:
        return "wave" if settings.synthesiser == "learned" else "world"

    @classmethod
    def sample_rate(cls, settings: DefaultSettings) -> int:
        return settings.sample_rate

    @classmethod
    def usual_steps(cls, settings: DefaultSettings) -> int:
        return LEARNED_STEPS if settings.synthesiser == "learned" else WORLD_STEPS

    def stages(self) -> dict[str, float]:
        if not self.synthesiser:
            return {ENVELOPE_STAGE: 1.0}
        return stage_shares(self.settings.spectral_share, self.settings.adversarial_share)

    def parameter_groups(self, stage: str) -> list[ParameterGroup]:
        if stage == ENVELOPE_STAGE:
            return [ParameterGroup(parameters_within(self, "bottleneck", *DECODER_LAYERS))]
        # The bottleneck stays as it is, since it is what hides the source.
        return wave_groups(self, DECODER_LAYERS, stage)

    def batch_share(self, stage: str) -> float:
        return 1.0 if stage == ENVELOPE_STAGE else WAVE_BATCH_SHARE

    def voice_axes(self) -> dict[str, VoiceAxis]:
        names = (name for name in self.state_dict() if name.endswith(("voices", "bandwidths_hz")))
        return dict.fromkeys(names, VoiceAxis())

    def decode_batch(self, batch: Batch, content: Tensor, mask: Tensor, stage: str) -> Decoded:
        """The batch's first frames, as many as `content` has."""
        span, extras = np.s_[:, : content.shape[1]], batch.extras
        if self.synthesiser and stage != ENVELOPE_STAGE:
            self.synthesiser.note_bandwidths(batch.speaker, extras["bandwidth"])
        hidden = self.hidden(
            content, extras["pitch"][span], mix_rows(batch.spk_emb, self.voices), mask
        )
        output = self.output(hidden).float()
        error = self.frame_error(output, self.target_of(batch)[span])
        return Decoded(hidden, output, batch.spk_emb, error)

    def _losses(self, batch: Batch, stage: str) -> tuple[Tensor, dict[str, Tensor]]:
        """The stage's output, which is WORLD frames or a wave, and its (batch,) losses."""
        extras, settings = batch.extras, self.settings
        codes = batch.cd_real
        if "channel_gain" in extras:
            codes = codes * extras["channel_gain"][:, None, : codes.shape[2]]
        content = self.content(codes)
        if "content_noise" in extras:
            # Pooling makes the content stand still for a while, as it does in slowed speech.
            content = pool_and_repeat(content, batch.num_rep_sync) + extras["content_noise"]
        span = np.s_[:, : None if stage == ENVELOPE_STAGE else settings.synthesis_frames]
        mask = get_mask_from_lengths(batch.len_real, content.shape[1])[span]
        hidden, output, voice, error = self.decode_batch(batch, content[span], mask, stage)
        envelope = masked_mean(error, mask)
        if stage == ENVELOPE_STAGE or not self.synthesiser:
            return output, {"loss": envelope}

        rows = mix_rows(voice, self.synthesiser.voices)
        wave, real = synthesise_batch(
            self.synthesiser, hidden, self.envelope_of(output), rows, extras, mask
        )
        # Validation leaves the discriminators out: their losses do not fall as speech improves.
        judged_as = voice.detach() if stage == ADVERSARIAL_STAGE and self.training else None
        parts = {"envelope": envelope} | self.losses(wave, real, extras["bandwidth"], judged_as)
        weights = {"adversarial": settings.adversarial_weight, "matching": settings.matching_weight}
        loss = sum(weights.get(name, 1.0) * part for name, part in parts.items())
        return wave, {"loss": loss, **parts}

    def forward(self, batch: Batch, stage: str) -> dict[str, Tensor]:
        losses = self._losses(batch, stage)[1]
        return {name: weighted_mean(part, batch) for name, part in losses.items()}

    def validate(self, batch: Batch, stage: str) -> Validation:
        output, losses = self._losses(batch, stage)
        figures = {name: part.mean() for name, part in losses.items()}
        if stage == ENVELOPE_STAGE:
            return self.show(figures, output, batch)
        return show_wave(figures, output, batch.extras, self.losses, self.settings.sample_rate)

    def timbre(self, row: int, pitch: PitchProfile) -> Timbre:
        return Timbre.trained(self, row, pitch)

    def blend(self, timbres: Sequence[Any], weights: Sequence[float]) -> Blend:
        return Blend(timbres, weights)

    def representations(self, clip: Analysis) -> dict[str, Tensor]:
        return {"bottleneck": self.content(self.tensor(clip.codes))[0]}

    def adapt(
        self, examples: Sequence[Analysis], pitch: PitchProfile, steps: int
    ) -> "DefaultModel":
        sample, settings, weights = Sample(self, examples, pitch), self.settings, self.state_dict()
        row = sample.nearest_voice()
        if self.synthesiser:
            settings = replace(settings, widening=min(2.0, settings.widening + NEW_VOICE_WIDENING))
        with torch.random.fork_rng(devices=[]):
            model = type(self)(settings, Sizes(1, self.sizes.code_size)).to(self.device)
        model.load_state_dict(
            weights | {name: weights[name][row][None] for name in self.voice_axes()}
        )
        fit_voice(model, sample, row, steps)
        return model.eval()
