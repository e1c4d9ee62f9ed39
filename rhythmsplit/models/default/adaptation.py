"""Fitting the default model to a new voice: from seconds of a reference, or minutes to enrol.

The speech goes through the decoder as the nearest trained voice. A ridge regression moves the
output layer toward what was missed: a little with little speech, and further with more. Then the
decoder and the synthesiser train on through the waveform, for a few small steps.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.level import loudness_db
from rhythmsplit.models.default.network import DECODER_LAYERS, EnvelopeDecoder
from rhythmsplit.models.synthesis.losses import WaveLosses
from rhythmsplit.models.synthesis.recorded import Recorded
from rhythmsplit.rhythm.pitch_model import PitchProfile
from rhythmsplit.utils.progress import progress

RIDGE = 3000.0
# Quieter frames hold more of the room than of the voice.
ENVELOPE_RANGE_DB = 30.0
BATCH_SIZE, CROP_FRAMES = 10, 32
LAYER_RATE, VOICE_RATE = 4e-4, 7e-3  # A voice's own few numbers move furthest.


class Sample:
    """All of a new voice's speech, frame by frame, as `model` takes it."""

    @torch.no_grad()
    def __init__(
        self, model: EnvelopeDecoder, examples: Sequence[Analysis], pitch: PitchProfile
    ) -> None:
        self.model, self.clips = model, examples
        self.content = model.content(self.joined([example.codes for example in examples]))
        self.pitch = self.joined([pitch.decoder_input(clip.f0) for clip in self.clips])
        self.target = torch.cat([model.target_from(clip) for clip in self.clips])
        self.level_db = self.joined([clip.level - loudness_db(clip.level) for clip in self.clips])
        self.is_loud = self.level_db > -ENVELOPE_RANGE_DB

    def joined(self, arrays: Sequence[np.ndarray]) -> Tensor:
        return self.model.tensor(np.concatenate(arrays))[0]

    @torch.no_grad()
    def as_voice(self, row: int) -> tuple[Tensor, Tensor]:
        """A trained voice's last layer for this speech, and what it misses of the loud frames."""
        model = self.model
        hidden = model.hidden(self.content[None], self.pitch[None], model.voices[row][None])[0]
        missed = (self.target - model.output(hidden))[self.is_loud]
        missed[:, 0] -= missed[:, 0].mean()  # The recording's gain is no part of the voice.
        return hidden, missed

    def nearest_voice(self) -> int:
        misses = (self.as_voice(row)[1] for row in range(len(self.model.voices)))
        return int(
            np.argmin([float(self.model.frame_error(m, m.mean(dim=0)).mean()) for m in misses])
        )


def fit_voice(model: EnvelopeDecoder, sample: Sample, row: int, steps: int) -> None:
    """Change `model`, whose one voice is a copy of `row` of the sample's model, in place."""
    hidden, missed = sample.as_voice(row)
    # On the CPU, because MPS cannot multiply over more than 32,767 frames.
    states = functional.pad(hidden[sample.is_loud], (0, 1), value=1.0).cpu()
    penalty = RIDGE * torch.eye(states.shape[1])
    penalty[-1, -1] = 1  # Even a moment of speech shows the mean.
    correction = torch.linalg.solve(states.T @ states + penalty, states.T @ missed.cpu())
    correction = correction.to(model.device)
    model.requires_grad_(False)
    model.output.weight.add_(correction[:-1].T)
    model.output.bias.add_(correction[-1])
    target = sample.target.clone()
    target[:, 0] -= (target - model.output(hidden))[sample.is_loud][:, 0].mean()
    _train(model, sample, target, steps)


@torch.enable_grad()
def _train(model: EnvelopeDecoder, sample: Sample, target: Tensor, steps: int) -> None:
    rng, frames, device = np.random.default_rng(0), min(CROP_FRAMES, len(target)), model.device

    def crops(count: int) -> tuple[Tensor, Tensor]:
        starts = torch.from_numpy(rng.integers(len(target) - frames + 1, size=(count, 1)))
        at = (starts + torch.arange(frames)).to(device)
        noise = model.tensor(rng.normal(0, model.settings.noise, sample.content[at].shape))[0]
        return model.hidden(sample.content[at] + noise, sample.pitch[at], model.voices), at

    def beside(hidden: Tensor, at: Tensor) -> tuple[Tensor, Tensor]:
        envelope = model.envelope_of(model.output(hidden))
        return recorded.beside(hidden, envelope, recorded.synthesiser.voices, at)

    if model.synthesiser:
        recorded = Recorded(sample.clips, model.synthesiser, rng)
        made, real = beside(*crops(3 * BATCH_SIZE))
        gain = made.norm() / (real.norm() + 1e-9)
        top_hz = torch.full((BATCH_SIZE,), recorded.top_hz, device=device)
        with torch.random.fork_rng(devices=[]):
            losses = WaveLosses(1, model.synthesiser.rate).to(device)
    groups: dict[float, list[Tensor]] = {LAYER_RATE: [], VOICE_RATE: []}
    for name, weight in model.named_parameters():
        if name.startswith((*DECODER_LAYERS, "synthesiser")):
            is_voice = name.endswith(("voices", "synthesiser.output.bias"))
            groups[VOICE_RATE if is_voice else LAYER_RATE].append(weight.requires_grad_())
    listed = [{"params": weights} for weights in groups.values()]
    optimiser = torch.optim.Adam(listed, betas=(0.8, 0.99), fused=True)
    for step in progress(range(steps), "Fitting the voice", unit="step"):
        for options, rate in zip(optimiser.param_groups, groups, strict=True):
            options["lr"] = rate * (1 - step / steps)
        hidden, at = crops(BATCH_SIZE)
        loss = (model.frame_error(model.output(hidden), target[at]) * sample.is_loud[at]).mean()
        if model.synthesiser:
            made, real = beside(hidden, at)
            loss = loss + losses(made, gain * real, top_hz)["spectral"].mean()
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    model.requires_grad_(False)
