"""The HiFi-GAN generator (Kong, Kim and Bae, 2020), for checkpoints that a user supplies.

Its attributes carry the names that those checkpoints use.
"""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rhythmsplit.audio.frames import HOP, SAMPLE_RATE
from rhythmsplit.audio.mel import NUM_BANDS
from rhythmsplit.errors import RhythmSplitError, first_line
from rhythmsplit.utils.checkpoints import unwrapped
from rhythmsplit.utils.files import read_text
from rhythmsplit.utils.pickles import load_tensors

SLOPE = 0.1


class ResidualBlock(nn.Module):
    """Type "1" follows each dilated convolution with a plain one; type "2" does not."""

    def __init__(self, width: int, kernel: int, dilations: list[int], paired: bool) -> None:
        super().__init__()
        layout = (
            {"convs1": dilations, "convs2": [1] * len(dilations)}
            if paired
            else {"convs": dilations}
        )
        for name, rates in layout.items():
            self.add_module(
                name,
                nn.ModuleList(
                    nn.Conv1d(width, width, kernel, dilation=rate, padding="same") for rate in rates
                ),
            )

    def forward(self, hidden: Tensor) -> Tensor:
        for chain in zip(*(group.children() for group in self.children()), strict=True):
            change = hidden
            for conv in chain:
                change = conv(functional.leaky_relu(change, SLOPE))
            hidden = hidden + change
        return hidden


class HifiGan(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        width = config["upsample_initial_channel"]
        self.conv_pre = nn.Conv1d(NUM_BANDS, width, 7, padding=3)
        self.ups, self.resblocks = nn.ModuleList(), nn.ModuleList()
        for rate, kernel in zip(
            config["upsample_rates"], config["upsample_kernel_sizes"], strict=True
        ):
            self.ups.append(
                nn.ConvTranspose1d(width, width // 2, kernel, rate, (kernel - rate) // 2)
            )
            width //= 2
            for size, dilations in zip(
                config["resblock_kernel_sizes"], config["resblock_dilation_sizes"], strict=True
            ):
                self.resblocks.append(
                    ResidualBlock(width, size, dilations, str(config["resblock"]) == "1")
                )
        self.conv_post = nn.Conv1d(width, 1, 7, padding=3)

    def forward(self, mel: Tensor) -> Tensor:
        """(batch, frames, 80) to (batch, samples)."""
        hidden, blocks = self.conv_pre(mel.transpose(1, 2)), iter(self.resblocks)
        count = len(self.resblocks) // len(self.ups)
        for upsample in self.ups:
            hidden = upsample(functional.leaky_relu(hidden, SLOPE))
            hidden = sum(next(blocks)(hidden) for _ in range(count)) / count
        return self.conv_post(functional.leaky_relu(hidden))[:, 0].tanh()

    @torch.inference_mode()
    def vocode(self, mel: np.ndarray) -> np.ndarray:
        return (
            self(
                torch.as_tensor(mel, dtype=torch.float32, device=self.conv_pre.weight.device)[None]
            )[0]
            .cpu()
            .numpy()
        )


def load_hifigan(checkpoint: Path, config_path: Path | None = None) -> HifiGan:
    state = load_tensors(checkpoint)
    beside = [checkpoint.with_suffix(".json"), checkpoint.with_name("config.json")]
    config_path = config_path or next(filter(Path.is_file, beside), None)
    if config_path is None:
        raise RhythmSplitError(
            f"{checkpoint}: no config.json beside it. Name its JSON with --vocoder-config."
        )
    try:
        config = json.loads(read_text(config_path))
        made_for = (
            config.get("sampling_rate", SAMPLE_RATE),
            math.prod(config["upsample_rates"]),
            config.get("num_mels", NUM_BANDS),
        )
        if made_for != (SAMPLE_RATE, HOP, NUM_BANDS):
            raise RhythmSplitError(
                "{}: this vocoder is for {} Hz, hop {} and {} bands. ".format(
                    config_path, *made_for
                )
                + f"Use one for the model's mel: {SAMPLE_RATE} Hz, hop {HOP}, {NUM_BANDS} bands."
            )
        generator = HifiGan(config)
        generator.load_state_dict(_without_weight_norm(unwrapped(state.get("generator", state))))
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise RhythmSplitError(
            f"{checkpoint}: not a HiFi-GAN generator that fits {config_path} "
            f"({first_line(error)}). Give the matching pair."
        ) from None
    return generator.eval()


def _without_weight_norm(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    for gain_key, direction_key in (
        ("weight_g", "weight_v"),
        ("parametrizations.weight.original0", "parametrizations.weight.original1"),
    ):
        for layer in [name.removesuffix(gain_key) for name in weights if name.endswith(gain_key)]:
            gain, direction = weights.pop(layer + gain_key), weights.pop(layer + direction_key)
            weights[f"{layer}weight"] = gain * direction / direction.norm(dim=(1, 2), keepdim=True)
    return weights
