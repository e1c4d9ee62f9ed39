"""The network that shapes the filters, from a decoder's last layer and its envelope."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rhythmsplit.audio.excitation import pulse_train
from rhythmsplit.audio.frames import HOP, SAMPLE_RATE
from rhythmsplit.audio.pitch import fill_unvoiced
from rhythmsplit.models.layers import ConvNextBlock, without_autocast
from rhythmsplit.models.synthesis.filters import STEPS, SourceFilter

KERNEL = 5
LATENT_CHANNELS = 16
MIDDLE_F0_HZ = 170.0
BURST_KNOTS = 4  # gains of the noise in a step: one every 2 ms


class Excitation(NamedTuple):
    """All that the synthesiser takes beside the decoder's output, as (batch, frames, channels)."""

    pulses: Tensor  # a frame's samples as its channels
    noise: Tensor  # likewise
    contour: Tensor  # log F0 with its gaps filled, and the voicing flag
    latent: Tensor  # noise, from which the network may make up what the codes do not say


def draw_excitation(
    f0_hz: np.ndarray, pulses: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """One item's fields of `Excitation`, around its (frames, hop) `pulses`."""
    log_f0 = 2 * np.log(fill_unvoiced(f0_hz, MIDDLE_F0_HZ) / MIDDLE_F0_HZ)
    return {
        "pulses": pulses,
        "noise": rng.standard_normal(pulses.shape, np.float32),
        "contour": np.array([log_f0, f0_hz > 0], np.float32).T,
        "latent": rng.standard_normal((len(f0_hz), STEPS * LATENT_CHANNELS), np.float32),
    }


def _per_step(frames: Tensor) -> Tensor:
    following = torch.cat([frames[:, 1:], frames[:, -1:]], dim=1)
    steps = [torch.lerp(frames, following, step / STEPS) for step in range(STEPS)]
    return torch.stack(steps, dim=2).flatten(1, 2)


class Synthesiser(nn.Module):
    bandwidths_hz: Tensor  # (voices,) the widest that each was trained on

    def __init__(
        self, inputs: int, width: int, blocks: int, num_voices: int, rate: int, bursts: bool = False
    ) -> None:
        """With `bursts` it also shapes the noise in time, more finely than its filters can."""
        super().__init__()
        self.rate, self.filter = rate, SourceFilter(rate)
        self.input = nn.Linear(inputs, STEPS * width)
        self.source_input = nn.Linear(3 + LATENT_CHANNELS, width)
        self.voices = nn.Parameter(torch.zeros(num_voices, blocks, 2 * width))
        self.register_buffer("bandwidths_hz", torch.full((num_voices,), SAMPLE_RATE / 2))
        self.blocks = nn.ModuleList(ConvNextBlock(width, KERNEL) for _ in range(blocks))
        self.num_controls = [*self.filter.num_knots, 1, BURST_KNOTS if bursts else 0]
        self.output = nn.Linear(width, sum(self.num_controls))
        for parameter in self.output.parameters():
            nn.init.zeros_(parameter)  # It starts as a plain vocoder of the decoder's envelope.

    def excitation_for(self, f0_hz: np.ndarray) -> Excitation:
        """For converting: a batch of one, with the same noise every time."""
        pulses = pulse_train(f0_hz, self.rate).reshape(-1, HOP * self.rate // SAMPLE_RATE)
        arrays = draw_excitation(f0_hz, pulses, np.random.default_rng(0)).values()
        return Excitation(*(torch.from_numpy(a)[None].to(self.voices.device) for a in arrays))

    def note_bandwidths(self, speakers: Tensor, bandwidths_hz: Tensor) -> None:
        self.bandwidths_hz.scatter_reduce_(0, speakers, bandwidths_hz, "amax")

    def controls(self, hidden: Tensor, voice: Tensor, excitation: Excitation) -> Tensor:
        """(batch, steps, controls). `voice` is (batch, blocks, 2 * width), rows of `voices`."""
        log_f0, voiced = _per_step(excitation.contour).split(1, dim=-1)
        latent = excitation.latent.reshape(len(hidden), -1, LATENT_CHANNELS)
        source = self.source_input(torch.cat([log_f0, log_f0.square(), voiced, latent], dim=-1))
        hidden = self.input(hidden).view_as(source) + source
        for index, block in enumerate(self.blocks):
            hidden = block(hidden, None, voice[:, index])
        return self.output(functional.layer_norm(hidden, hidden.shape[-1:])).float()

    def sound(
        self,
        envelope: Tensor,
        controls: Tensor,
        excitation: Excitation,
        top_hz: float | None = None,
    ) -> Tensor:
        """(batch, samples), from a (batch, frames, 60) envelope that `controls` correct."""
        knots, noise_knots, voicing, bursts = controls.split(self.num_controls, dim=-1)
        noise = excitation.noise.flatten(1)
        if bursts.numel():
            gains = (2 * bursts.tanh()).exp().flatten(1)[:, None]
            noise = noise * functional.interpolate(gains, noise.shape[1], mode="linear")[:, 0]
        voiced = _per_step(excitation.contour[..., 1:])
        with without_autocast(controls.device):
            return self.filter(
                torch.cat([_per_step(envelope.float()), knots], dim=-1),
                noise_knots,
                torch.sigmoid(8 * (voiced - 0.4) + 3 * voicing),
                excitation.pulses.flatten(1).float(),
                noise,
                top_hz,
            )

    def forward(
        self, hidden: Tensor, envelope: Tensor, voice: Tensor, excitation: Excitation
    ) -> Tensor:
        return self.sound(envelope, self.controls(hidden, voice, excitation), excitation)
