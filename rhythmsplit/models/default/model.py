"""The default model: how it trains, and the voices that it speaks in."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import numpy as np
from torch import Tensor

from rhythmsplit.data.collator import Batch
from rhythmsplit.data.needs import Drawn, Item, Needs
from rhythmsplit.models.base import Sizes
from rhythmsplit.models.decoders import Example, add_pitch
from rhythmsplit.models.default.adaptation import fine_tune
from rhythmsplit.models.default.network import DefaultSettings, EnvelopeDecoder
from rhythmsplit.models.default.timbre import MatchedTimbre, Timbre
from rhythmsplit.models.masks import get_mask_from_lengths, masked_mean
from rhythmsplit.models.world_target import WORLD_KINDS
from rhythmsplit.rhythm.pitch_model import PitchProfile
from rhythmsplit.rhythm.pooling import pool_and_repeat
from rhythmsplit.utils.warm_start import VoiceAxis


def _prepare(settings: DefaultSettings, item: Item, drawn: Drawn) -> None:
    add_pitch(item, drawn)
    extras = item["extras"]
    if drawn.is_training:
        # Drawn here, from the item's own seed, so that no step depends on how a batch is divided.
        noise = drawn.rng.standard_normal((len(extras["pitch"]), settings.bottleneck), np.float32)
        extras["noise"] = settings.noise * noise


class DefaultModel(EnvelopeDecoder):
    Settings = DefaultSettings
    CONVERSION_SETTINGS = ("widening",)
    LEARNS_VOICES = True
    ABLATIONS: ClassVar = {"no resampling": {"pooled_rate": 0.0}}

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

    def _predict(self, batch: Batch) -> tuple[Tensor, Tensor]:
        mask = get_mask_from_lengths(batch.len_real, batch.cd_real.shape[1])
        content = self.content(batch.cd_real)
        if "noise" in batch.extras:
            # Pooling makes the content stand still for a while, as it does in slowed speech.
            content = pool_and_repeat(content, batch.num_rep_sync) + batch.extras["noise"]
        voice = self.voice_of(batch.spk_emb)
        output = self.output(self.hidden(content, batch.extras["pitch"], voice, mask)).float()
        return output, masked_mean(self.frame_error(output, self.target_of(batch)), mask)

    def timbre(self, row: int, pitch: PitchProfile) -> Timbre:
        return Timbre.trained(self, row, pitch)

    def match(self, reference: Example, pitch: PitchProfile) -> Timbre:
        return MatchedTimbre.of(self, reference, pitch)

    def adapt(self, examples: Sequence[Example], pitch: PitchProfile, steps: int) -> "DefaultModel":
        model = type(self)(self.settings, Sizes(1, self.sizes.code_size)).to(self.device)
        model.load_state_dict(self.state_dict() | {"voices": self.voices.mean(dim=0, keepdim=True)})
        fine_tune(model, examples, pitch, steps)
        return model.eval()
