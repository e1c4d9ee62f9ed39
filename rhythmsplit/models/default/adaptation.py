"""Fitting the default model to a new voice: from seconds of a reference, or minutes to enrol.

The speech goes through the decoder as the nearest trained voice. A ridge regression then moves the
output layer toward what was missed: a little with little speech, and further with more. Last, the
synthesiser's voice is fitted through its waveform.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rhythmsplit.audio.excitation import locked_pulse_train
from rhythmsplit.audio.level import loudness_db
from rhythmsplit.features.waves import samples_of
from rhythmsplit.models.decoders import Example
from rhythmsplit.models.default.network import EnvelopeDecoder
from rhythmsplit.models.synthesis.losses import WaveLosses
from rhythmsplit.models.synthesis.synthesiser import Excitation, Synthesiser, draw_excitation
from rhythmsplit.rhythm.pitch_model import PitchProfile
from rhythmsplit.utils.progress import progress

RIDGE = 150.0
# Quieter frames, and for the synthesiser the top band, hold more of the room than of the voice.
ENVELOPE_RANGE_DB, WAVE_RANGE_DB, WAVE_TOP_HZ = 30.0, 20.0, 4000.0
BATCH_SIZE, CROP_FRAMES, LEARNING_RATE = 10, 32, 0.01


class Sample:
    """All of a new voice's speech, frame by frame, as `model` takes it."""

    @torch.no_grad()
    def __init__(
        self, model: EnvelopeDecoder, examples: Sequence[Example], pitch: PitchProfile
    ) -> None:
        self.model, self.clips = model, [example.clip for example in examples]
        self.content = model.content(self.joined([example.codes for example in examples]))
        self.pitch = self.joined([pitch.decoder_input(clip.f0) for clip in self.clips])
        self.target = torch.cat([model.target_from(clip) for clip in self.clips])
        self.level_db = self.joined([clip.level - loudness_db(clip.level) for clip in self.clips])

    def joined(self, arrays: Sequence[np.ndarray]) -> Tensor:
        return self.model.tensor(np.concatenate(arrays))[0]

    @torch.no_grad()
    def as_voice(self, row: int) -> tuple[Tensor, Tensor]:
        """A trained voice's last layer for this speech, and what it misses of the loud frames."""
        model, loud = self.model, self.level_db > -ENVELOPE_RANGE_DB
        hidden = model.hidden(self.content[None], self.pitch[None], model.voices[row][None])[0]
        missed = (self.target - model.output(hidden))[loud]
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
    # The constant is large, so that the ridge leaves the mean unshrunk.
    states = functional.pad(hidden[sample.level_db > -ENVELOPE_RANGE_DB], (0, 1), value=10.0)
    penalty = RIDGE * torch.eye(states.shape[1], device=model.device)
    correction = torch.linalg.solve(states.T @ states + penalty, states.T @ missed)
    model.requires_grad_(False)
    model.output.weight.add_(correction[:-1].T)
    model.output.bias.add_(10 * correction[-1])
    if model.synthesiser:
        _fit_synthesiser(
            model.synthesiser, sample, hidden, model.envelope_of(model.output(hidden)), steps
        )


@torch.enable_grad()
def _fit_synthesiser(
    synthesiser: Synthesiser, sample: Sample, hidden: Tensor, envelope: Tensor, steps: int
) -> None:
    rate, rng, device = synthesiser.rate, np.random.default_rng(0), hidden.device
    waves, drawn = [], []
    for clip in sample.clips:
        wave = samples_of(clip, rate)
        pulses = locked_pulse_train(wave.ravel(), clip.f0, rate).reshape(wave.shape)
        waves.append(wave * 10 ** (-loudness_db(clip.level) / 20))
        drawn.append(draw_excitation(clip.f0, pulses, rng))
    sources = [sample.joined([one[name] for one in drawn]) for name in Excitation._fields]
    loud = (sample.level_db > -WAVE_RANGE_DB)[:, None]
    real, frames = sample.joined(waves) * loud, min(CROP_FRAMES, len(hidden))

    def crops(count: int) -> tuple[Tensor, Tensor]:
        starts = torch.from_numpy(rng.integers(len(hidden) - frames + 1, size=(count, 1)))
        at = (starts + torch.arange(frames)).to(device)
        excitation = Excitation(*(source[at] for source in sources))
        made = synthesiser(hidden[at], envelope[at], synthesiser.voices, excitation)
        return (made.view_as(real[at]) * loud[at]).flatten(1), real[at].flatten(1)

    made, wanted = crops(3 * BATCH_SIZE)
    gain = made.norm() / (wanted.norm() + 1e-9)
    with torch.random.fork_rng(devices=[]):
        losses = WaveLosses(1, rate).to(device)
    top_hz = torch.full((BATCH_SIZE,), WAVE_TOP_HZ, device=device)
    fitted = [value.requires_grad_() for value in (synthesiser.voices, synthesiser.output.bias)]
    optimiser = torch.optim.Adam(fitted)
    for step in progress(range(steps), "Fitting the voice", unit="step"):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / steps)
        made, wanted = crops(BATCH_SIZE)
        losses(made, gain * wanted, top_hz)["spectral"].mean().backward()
        optimiser.step()
        optimiser.zero_grad()
    synthesiser.requires_grad_(False)
