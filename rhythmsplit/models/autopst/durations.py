"""How many frames each resampled code lasts in a voice. The paper leaves that to attention."""

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH, KERNEL, DILATIONS = 64, 5, (1, 2, 4, 8)  # 61 codes: about a second
TEMPO_GAIN = 8.0  # lets a new voice find its tempo in a few dozen steps


class DurationHead(nn.Module):
    """The voice adds one number to every log duration, so that it cannot be ignored."""

    def __init__(self, code_size: int, speaker_size: int) -> None:
        super().__init__()
        self.input, self.output = nn.Linear(code_size, WIDTH), nn.Linear(WIDTH, 1)
        self.layers = nn.ModuleList(
            nn.Conv1d(WIDTH, WIDTH, KERNEL, padding="same", dilation=step) for step in DILATIONS
        )
        self.tempi = nn.Parameter(torch.zeros(speaker_size))
        for parameter in self.output.parameters():
            nn.init.zeros_(parameter)

    def forward(self, codes: Tensor, mask: Tensor, speaker: Tensor) -> Tensor:
        """(batch, codes) log durations."""
        hidden = self.input(codes)
        for layer in self.layers:
            normed = functional.layer_norm(hidden, hidden.shape[-1:]) * mask[..., None]
            hidden = hidden + functional.gelu(layer(normed.mT).mT)
        own = self.output(functional.layer_norm(hidden, hidden.shape[-1:]))[..., 0].float()
        return own + TEMPO_GAIN * (speaker * self.tempi).sum(dim=1, keepdim=True)


def poisson_deviance(log_predicted: Tensor, durations: Tensor) -> Tensor:
    """It is least at the mean duration, and only means add up to the right length."""
    surprise = torch.xlogy(durations, durations) - durations * log_predicted
    return log_predicted.exp() - durations + surprise
