"""A model of your own: the teacher's codes in, a mel out.

python main.py --plugin examples/own_model.py --config examples/own_model.yaml --data voices
python main.py convert me.wav --plugin examples/own_model.py --model runs/own --to anna --out a.wav
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rhythmsplit import register
from rhythmsplit.audio.mel import NUM_BANDS
from rhythmsplit.models.base import Sizes
from rhythmsplit.models.decoders import DecoderInput, MelDecoder


@dataclass(frozen=True)
class OwnSettings:
    """The keys of the config's `model` section."""

    width: int = 96
    bottleneck: int = 32
    layers: int = 3


@register("model", "own")
class OwnModel(MelDecoder):
    Settings = OwnSettings

    def __init__(self, settings: OwnSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.bottleneck = nn.Linear(sizes.code_size, settings.bottleneck)
        self.input = nn.Linear(settings.bottleneck + 2, settings.width)
        self.voices = nn.Linear(sizes.num_voices, settings.width, bias=False)
        self.layers = nn.ModuleList(
            nn.Conv1d(settings.width, settings.width, 5, padding="same")
            for _ in range(settings.layers)
        )
        self.output = nn.Linear(settings.width, NUM_BANDS)

    def decode(self, inputs: DecoderInput) -> Tensor:
        """(batch, frames, 80). When converting, the codes and pitch arrive already retimed."""
        content = self.bottleneck(inputs.codes).tanh()
        hidden = self.input(torch.cat([content, inputs.pitch], dim=-1))
        voice = self.voices(inputs.voice)[:, None]
        for layer in self.layers:
            hidden = hidden + layer((hidden + voice).relu().mT).mT
        return 0.4 + 0.1 * self.output(hidden)  # The mel is about 0.4, give or take 0.2.
