"""The base model: it speaks in the voice of whatever reference it hears."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.data.collator import Batch
from rhythmsplit.data.needs import Needs
from rhythmsplit.models.base import ParameterGroup, Sizes
from rhythmsplit.models.default.model import Decoded, DefaultModel
from rhythmsplit.models.reference import items
from rhythmsplit.models.reference.adaptation import Sample, fit_voice, keep_voice
from rhythmsplit.models.reference.encoder import Reference
from rhythmsplit.models.reference.network import ReferenceDecoder
from rhythmsplit.models.reference.settings import BaseSettings
from rhythmsplit.models.reference.timbre import ReferenceTimbre
from rhythmsplit.models.synthesis.stages import ENVELOPE_STAGE
from rhythmsplit.rhythm.pitch_model import PitchProfile
from rhythmsplit.utils.warm_start import VoiceAxis

VOICING_WEIGHT = 0.1


class BaseModel(ReferenceDecoder, DefaultModel):
    Settings = BaseSettings
    CONVERSION_SETTINGS = ("widening", "quiet_db", "decay_db")
    ASSUMED_SETTINGS: ClassVar = {}
    TRAINING_ONLY = ()  # Fine-tuning starts with the discriminators too.

    @classmethod
    def needs(cls, settings: Any) -> Needs:
        needs = super().needs(settings)
        prepare = partial(items.prepare_with_reference, settings)
        return replace(needs, kinds=(*needs.kinds, "level"), prepare=prepare)

    def parameter_groups(self, stage: str) -> list[ParameterGroup]:
        if stage != ENVELOPE_STAGE:
            return super().parameter_groups(stage)
        named = {
            name: value
            for name, value in self.named_parameters()
            if not name.startswith(("synthesiser", "losses"))
        }
        inner = ("bottleneck", "input", "blocks", "attention", "encoder")
        matrices = [v for name, v in named.items() if v.ndim == 2 and name.startswith(inner)]
        return [ParameterGroup(list(named.values()), matrices=matrices)]

    def voice_axes(self) -> dict[str, VoiceAxis]:
        return {}

    def arrays(self, prefix: str = "") -> dict[str, np.ndarray]:
        """In 16 bits, which halves what the package carries."""
        return {name: array.astype(np.float16) for name, array in super().arrays(prefix).items()}

    def decode_batch(self, batch: Batch, content: Tensor, mask: Tensor, stage: str) -> Decoded:
        own, heard = np.s_[:, : content.shape[1]], np.s_[:, : self.settings.reference_frames]
        extras = batch.extras

        def frames(prefix: str, span: tuple[slice, slice]) -> tuple[Tensor, Tensor]:
            envelope, aperiodicity, pitch = (
                extras[prefix + name][span] for name in ("envelope", "aperiodicity", "pitch")
            )
            if stage != ENVELOPE_STAGE:  # No wave goes with a made-up voice.
                return self.standardise(envelope, aperiodicity), pitch
            with torch.autocast(self.device.type, enabled=False):
                world = self.standardise(
                    envelope @ self.tensor(items.warps())[0, extras["warp"]], aperiodicity
                )
            count = items.EQUALISER_COEFFICIENTS
            world[..., 1 : 1 + count] += extras["equaliser"][:, None, :count]
            octaves = items.MAX_WARP_OCTAVES * (extras["warp"] / (items.NUM_WARPS // 2) - 1)
            return world, pitch + octaves[:, None, None] * pitch.new_tensor([0, 0, 2])

        target, pitch = frames("", own)
        voice = self.encoder(
            Reference(self.content(extras["reference_codes"][heard]), *frames("reference_", heard))
        )
        hidden, output = self.speak(content, pitch, extras["room"][:, :2], voice, mask)
        voicing = functional.binary_cross_entropy_with_logits(
            self.voicing(hidden)[..., 0].float(), (extras["f0"][own] > 0).float(), reduction="none"
        )
        error = self.frame_error(output, target) + VOICING_WEIGHT * voicing
        return Decoded(hidden, output, voice.vector, error)

    def keep_voices(self, speech_of: Callable[[int], Sequence[Analysis]]) -> bool:
        for row in range(len(self.vectors)):
            clips = speech_of(row)
            keep_voice(self, row, Sample(self, clips, PitchProfile.fit([one.f0 for one in clips])))
        return self.settings.keeps_voices

    def representations(self, clip: Analysis) -> dict[str, Tensor]:
        sample = Sample(self, [clip], PitchProfile.fit([clip.f0]))
        return {"bottleneck": sample.content, "voice": sample.voice.vector[0]}

    def timbre(self, row: int, pitch: PitchProfile) -> Any:
        return ReferenceTimbre(self, row, pitch)

    def adapt(self, examples: Sequence[Analysis], pitch: PitchProfile, steps: int) -> "BaseModel":
        settings, sizes = replace(self.settings, keeps_voices=True), Sizes(1, self.sizes.code_size)
        with torch.random.fork_rng(devices=[]):
            model = type(self)(settings, sizes).to(self.device).eval().requires_grad_(False)
        kept = {name: getattr(model, name) for name in ("vectors", "means", "memories", "rooms")}
        model.load_state_dict(self.state_dict() | kept)
        sample = Sample(model, examples, pitch)
        keep_voice(model, 0, sample)
        if steps:
            fit_voice(model, sample, steps)
        return model
