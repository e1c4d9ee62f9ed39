"""The first layers of Whisper's encoder, run straight from its safetensors.

`transformers` pads every clip to 30 s. On the clip alone, the encoder is many times as fast.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional

from rhythmsplit.audio.frames import SAMPLE_RATE

FFT_SIZE, MEL_HOP = 400, 160
STRIDE = 2 * MEL_HOP
GAIN = 0.05  # Whisper hears the level, so a standardised wave is brought to that of usual speech.
RANGE_BELS = 8.0


def slaney_filters(num_bands: int) -> np.ndarray:
    """(bins, bands), as librosa has them. Importing it would take longer than a conversion."""
    mels = np.linspace(0, 15 + 27 * np.log(SAMPLE_RATE / 2000) / np.log(6.4), num_bands + 2)
    edges_hz = np.where(mels < 15, 200 / 3 * mels, 1000 * 6.4 ** ((mels - 15) / 27))
    hz = np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE)
    triangles = [np.interp(hz, edges_hz[n : n + 3], (0, 2, 0)) for n in range(num_bands)]
    return np.array(triangles).T / (edges_hz[2:] - edges_hz[:-2])


class WhisperLayers:
    """Maps a standardised wave (samples,) to hidden state `layer`, (frames, channels)."""

    def __init__(
        self,
        weights: Path,
        config: dict[str, Any],
        layer: int,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.heads, self.layer = config["encoder_attention_heads"], layer
        self.dtype = dtype if dtype.is_floating_point else torch.float32
        self.weights: dict[str, Tensor] = {}
        with safe_open(weights, "pt") as file:
            for key in file.keys():  # noqa: SIM118 (not a dict)
                part, _, name = key.removeprefix("model.").partition(".")
                is_later = name.startswith("layers.") and int(name.split(".")[1]) >= layer
                if part == "encoder" and not is_later:
                    self.weights[name] = file.get_tensor(key).to(device, self.dtype)
        filters = slaney_filters(config["num_mel_bins"])
        self.filters = torch.tensor(filters, dtype=torch.float32, device=device)
        self.window = torch.hann_window(FFT_SIZE, device=device)
        names = [
            name
            for name in self.weights
            if name.endswith(("proj.weight", "fc1.weight", "fc2.weight"))
        ]
        self.linears = {
            name.removesuffix(".weight"): _linear(
                self.weights.pop(name), self.weights.get(name.replace(".weight", ".bias")), dtype
            )
            for name in names
        }

    def __call__(self, wave: Tensor) -> Tensor:
        hidden = self.log_mel(GAIN * wave).T.to(self.dtype)
        for name, stride in (("conv1", 1), ("conv2", 2)):
            weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
            hidden = functional.gelu(functional.conv1d(hidden, weight, bias, stride, padding=1))
        hidden = self.weights["embed_positions.weight"][: hidden.shape[1]] + hidden.T
        for index in range(self.layer):
            hidden = self._block(hidden, f"layers.{index}")
        return hidden

    def log_mel(self, wave: Tensor) -> Tensor:
        """(frames, bands), of whole windows only."""
        spectra = torch.fft.rfft(wave.unfold(0, FFT_SIZE, MEL_HOP) * self.window)
        bels = (spectra.abs().square() @ self.filters).clamp_min(1e-10).log10()
        return bels.maximum(bels.max() - RANGE_BELS) / 4 + 1

    def _block(self, hidden: Tensor, name: str) -> Tensor:
        normed = self._norm(hidden, f"{name}.self_attn_layer_norm")
        query, key, value = (
            self.linears[f"{name}.self_attn.{part}_proj"](normed)
            .reshape(1, len(hidden), self.heads, -1)
            .transpose(1, 2)
            for part in "qkv"
        )
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2)
        hidden = hidden + self.linears[f"{name}.self_attn.out_proj"](attended.reshape_as(hidden))
        wide = self.linears[f"{name}.fc1"](self._norm(hidden, f"{name}.final_layer_norm"))
        return hidden + self.linears[f"{name}.fc2"](functional.gelu(wide))

    def _norm(self, hidden: Tensor, name: str) -> Tensor:
        gain, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return functional.layer_norm(hidden, gain.shape, gain, bias)


def _linear(weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    if dtype != torch.int8:
        return partial(functional.linear, weight=weight, bias=bias)
    from rhythmsplit.features.int8 import Int8Linear  # It imports numba.

    return Int8Linear(weight, bias)
