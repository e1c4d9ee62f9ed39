"""The default model: the conversion network and its synthesiser, as the Solver trains them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.data.batches import Batch, Needs
from rhythmsplit.models.base import Sizes, VoiceAxis
from rhythmsplit.models.converter.items import in_another_voice, prepare_item
from rhythmsplit.models.converter.network import ConversionNetwork, DefaultSettings, Embedding
from rhythmsplit.models.converter.voices import Blend, KeptVoice, VoiceSample, fit_voice
from rhythmsplit.models.decoders import WORLD_KINDS
from rhythmsplit.models.layers import masked_mean, pool_and_repeat
from rhythmsplit.models.synthesis.synthesiser import Synthesiser
from rhythmsplit.models.synthesis.training import (
    ENVELOPE_STAGE,
    EnvelopeModel,
    Prediction,
    WaveLosses,
)
from rhythmsplit.prosody.pitch import PitchProfile

WORLD_STEPS, LEARNED_STEPS, FINE_TUNING_STEPS = 1200, 3000, 700
VOICING_WEIGHT = 0.1
NEW_VOICE_WIDENING = 0.15  # A table's voice that is fitted to little speech is blurred more.


class DefaultModel(EnvelopeModel):
    Settings = DefaultSettings
    CONVERSION_SETTINGS = ("widening", "quiet_db", "decay_db")
    SHAPE_SETTINGS = (
        *("bottleneck", "width", "blocks", "kernel", "voice_size"),
        *("synthesiser_width", "synthesiser_blocks", "bursts", "refiner"),
    )
    LEARNS_VOICES = True
    ABLATIONS: ClassVar = {"no resampling": {"pooled_rate": 0.0}}
    network: ConversionNetwork

    def __init__(self, settings: DefaultSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.network, self.synthesiser = ConversionNetwork(settings, sizes), None
        self.loss_weights = {
            "voicing": VOICING_WEIGHT,
            "adversarial": settings.adversarial_weight,
            "matching": settings.matching_weight,
        }
        if settings.synthesiser == "learned":
            shape = settings.width, settings.synthesiser_width, settings.synthesiser_blocks
            voice_size, rate = len(self.network.voices), settings.sample_rate
            self.synthesiser = Synthesiser(
                *shape, voice_size, rate, settings.bursts, settings.refiner
            )
            self.losses = WaveLosses(voice_size, rate, settings.refiner)
        if settings.voice_size:  # It keeps its discriminators, which fine-tuning starts with.
            self.uses_muon, self.export_dtype, self.TRAINING_ONLY = True, np.float16, ()

    @classmethod
    def needs(cls, settings: DefaultSettings) -> Needs:
        return Needs(
            kinds=(*WORLD_KINDS, "f0", "level", *(maker.kind for maker in cls.makers(settings))),
            half_codes=True,
            segmented_rate=settings.pooled_rate,
            perturbed_rate=settings.perturbed_rate,
            prepare=partial(prepare_item, settings),
        )

    @classmethod
    def renderer(cls, settings: DefaultSettings) -> str:
        return "wave" if settings.synthesiser == "learned" else "world"

    @classmethod
    def sample_rate(cls, settings: DefaultSettings) -> int:
        return settings.sample_rate

    @classmethod
    def usual_steps(cls, settings: DefaultSettings) -> int:
        if settings.synthesiser == "world":
            return WORLD_STEPS
        # Only a synthesiser that is trained already can do without the spectral stage.
        return LEARNED_STEPS if settings.spectral_share else FINE_TUNING_STEPS

    def voice_axes(self) -> dict[str, VoiceAxis]:
        names = (name for name in self.state_dict() if name.endswith(("voices", "bandwidths_hz")))
        return {} if self.network.encoder else dict.fromkeys(names, VoiceAxis())

    def predict(self, batch: Batch, mask: Tensor, stage: str) -> Prediction:
        network, extras, span = self.network, batch.extras, np.s_[:, : mask.shape[1]]
        codes = batch.cd_real
        if "channel_gain" in extras:
            codes = codes * extras["channel_gain"][:, None, : codes.shape[2]]
        content = network.content(codes)
        if "content_noise" in extras:
            # Pooling makes the content stand still for a while, as it does in slowed speech.
            content = pool_and_repeat(content, batch.num_rep_sync) + extras["content_noise"]

        def frames(prefix: str, span: tuple[slice, slice]) -> tuple[Tensor, Tensor]:
            *real, pitch = (extras[prefix + name][span] for name in (*WORLD_KINDS, "pitch"))
            if network.encoder and stage == ENVELOPE_STAGE:  # No wave goes with a made-up voice.
                return in_another_voice(self.target, real, pitch, extras)
            return self.target.standardise(*real), pitch

        voice, (wanted, pitch) = Embedding(batch.spk_emb), frames("", span)
        if network.encoder:
            reference = np.s_[:, : self.settings.reference_frames]
            spoken = network.content(extras["reference_codes"][reference])
            voice = network.encoder(spoken, *frames("reference_", reference), extras["room"][:, :2])
        elif self.synthesiser and stage != ENVELOPE_STAGE:
            self.synthesiser.note_bandwidths(batch.speaker, extras["bandwidth"])
        hidden, output = network(content[span], pitch, voice, mask)
        errors = {"envelope": self.target.frame_error(output, wanted)}
        if network.encoder:
            logits, is_voiced = network.voicing(hidden)[..., 0].float(), extras["f0"][span] > 0
            errors["voicing"] = functional.binary_cross_entropy_with_logits(
                logits, is_voiced.float(), reduction="none"
            )
        losses = {name: masked_mean(error, mask) for name, error in errors.items()}
        return Prediction(hidden, output, voice.vector, losses)

    def keep_voices(self, speech_of: Callable[[int], Sequence[Analysis]]) -> bool:
        if not self.network.encoder:
            return True
        for row in range(len(self.network.vectors)):
            clips = speech_of(row)
            VoiceSample(self, clips, PitchProfile.fit([one.f0 for one in clips])).keep_as(row)
        return self.settings.keeps_voices

    def representations(self, clip: Analysis) -> dict[str, Tensor]:
        content, f0_hz = self.network.content(self.tensor(clip.codes))[0], self.tensor(clip.f0).T
        arrays = {"content": content, "bottleneck": content, "pitch": f0_hz}
        if self.network.encoder:
            sample = VoiceSample(self, [clip], PitchProfile.fit([clip.f0]))
            arrays["voice"] = sample.embedding.vector[0]
        return arrays

    def decode_codes(self, codes: Mapping[str, np.ndarray], timbre: Blend) -> Any:
        """The content code sets the length, and the pitch, in Hz, is stretched evenly to it."""
        length, f0_hz = len(codes["content"]), codes["pitch"][:, 0]
        return timbre.speak(
            self.tensor(codes["content"]), f0_hz[np.arange(length) * len(f0_hz) // length]
        )

    def timbre(self, row: int, pitch: PitchProfile) -> Blend:
        """The kept voice `row`, whose usual pitch is `pitch`."""
        return Blend([KeptVoice(self, row, pitch)], [1.0])

    def blend(self, timbres: Sequence[Blend], weights: Sequence[float]) -> Blend:
        return Blend([timbre.voices[0] for timbre in timbres], weights)

    def adapt(
        self, examples: Sequence[Analysis], pitch: PitchProfile, steps: int
    ) -> "DefaultModel":
        """A copy of the model, whose one voice is fitted to the examples."""
        sample, weights = VoiceSample(self, examples, pitch), self.state_dict()
        settings, row = replace(self.settings, keeps_voices=True), 0
        if not self.network.encoder:
            row = sample.nearest_voice()
            if self.synthesiser:
                settings = replace(
                    settings, widening=min(2, settings.widening + NEW_VOICE_WIDENING)
                )
        with torch.random.fork_rng(devices=[]):
            model = type(self)(settings, Sizes(1, self.sizes.code_size)).to(self.device)
        weights |= {name: weights[name][row][None] for name in self.voice_axes()}
        weights |= dict(model.network.named_buffers("network"))
        model.eval().requires_grad_(False).load_state_dict(weights)
        sample.model = model
        fit_voice(sample, steps)
        return model
