"""A new voice for the base model: the encoder hears it, and then a fit of any length refines it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.models.default.network import mix_rows
from rhythmsplit.models.reference import items
from rhythmsplit.models.reference.encoder import Embedding, Reference
from rhythmsplit.models.reference.network import KEPT_FRAMES, ReferenceDecoder
from rhythmsplit.models.synthesis.recorded import Recorded
from rhythmsplit.rhythm.pitch_model import PitchProfile
from rhythmsplit.utils.devices import choose_dtype
from rhythmsplit.utils.progress import progress

BATCH_SIZE, CROP_FRAMES, ATTENDED_FRAMES = 4, 40, 96
VECTOR_RATE, MEAN_RATE, LAYER_RATE = 8e-3, 8e-3, 1.2e-3


class Sample:
    """All of a voice's speech, frame by frame, as `model` takes it."""

    @torch.no_grad()
    def __init__(
        self, model: ReferenceDecoder, clips: Sequence[Analysis], pitch: PitchProfile
    ) -> None:
        def joined(arrays: list[np.ndarray]) -> Tensor:
            return model.tensor(np.concatenate(arrays))[0]

        self.clips = clips
        self.content = model.content(joined([clip.codes for clip in clips]))
        self.pitch = joined([items.pitch_input(clip.f0, pitch) for clip in clips])
        self.world = model.standardise(
            joined([items.at_usual_loudness(clip.envelope, clip.level) for clip in clips]),
            joined([clip.aperiodicity for clip in clips]),
        )
        self.is_loud = joined([items.is_loud(clip.level) for clip in clips])
        self.loud = self.is_loud.nonzero()[:, 0]
        self.room = model.tensor(np.median([items.room_of(clip.level) for clip in clips], axis=0))
        frames = (part[self.loud][None] for part in (self.content, self.world, self.pitch))
        self.voice: Embedding = model.encoder(Reference(*frames))


@torch.no_grad()
def keep_voice(model: ReferenceDecoder, row: int, sample: Sample) -> None:
    vector, mean, memory = (part[0] for part in sample.voice)
    model.vectors[row], model.means[row], model.rooms[row] = vector, mean, sample.room[0]
    model.memories[row] = memory[np.arange(KEPT_FRAMES) * len(memory) // KEPT_FRAMES]


@torch.enable_grad()
def fit_voice(model: ReferenceDecoder, sample: Sample, steps: int) -> None:
    """Train the one voice of `model`, and its layers, on the sample's envelope and wave."""
    rng, device = np.random.default_rng(0), model.device
    layers = [*model.blocks.parameters(), *model.output.parameters()]
    if synthesiser := model.synthesiser:
        layers += [*synthesiser.blocks.parameters(), *synthesiser.output.parameters()]
        recorded, losses = Recorded(sample.clips, synthesiser, rng), model.get_submodule("losses")
        top_hz = torch.full((BATCH_SIZE,), recorded.top_hz, device=device)
    groups: list[Sequence[Tensor]] = [[model.vectors], [model.means], layers]
    rates = VECTOR_RATE, MEAN_RATE, LAYER_RATE
    optimiser = torch.optim.Adam(
        [{"params": [one.requires_grad_() for one in group]} for group in groups],
        betas=(0.8, 0.99),
        fused=True,
    )
    dtype, frames = choose_dtype(device), min(CROP_FRAMES, len(sample.world))
    for step in progress(range(steps), "Fitting the voice", unit="step"):
        for options, rate in zip(optimiser.param_groups, rates, strict=True):
            options["lr"] = rate * (1 - step / steps)
        starts = rng.integers(len(sample.world) - frames + 1, size=(BATCH_SIZE, 1))
        at = torch.from_numpy(starts + np.arange(frames)).to(device)
        # A crop would find its own envelope in the memory, so it attends only to frames elsewhere.
        distances = (sample.loud - at[:, frames // 2, None]).abs().clamp_max(frames)
        order = (distances + model.tensor(rng.random(distances.shape))[0]).argsort(descending=True)
        voice = model.embedding_of(0)._replace(
            memory=sample.voice.memory[0, order[:, :ATTENDED_FRAMES]]
        )
        with torch.autocast(device.type, torch.bfloat16, dtype == torch.bfloat16):
            hidden, output = model.speak(sample.content[at], sample.pitch[at], sample.room, voice)
            loss = (model.frame_error(output, sample.world[at]) * sample.is_loud[at]).mean()
            if synthesiser:
                rows = mix_rows(voice.vector, synthesiser.voices)
                made, real = recorded.beside(hidden, model.envelope_of(output), rows, at)
                real = real * 10 ** (items.LOUDNESS_DB / 20)
                loss = loss + losses(made, real, top_hz)["spectral"].mean()
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    for weight in (model.vectors, model.means, *layers):
        weight.requires_grad_(False)
