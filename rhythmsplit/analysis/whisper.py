"""The first layers of Whisper's encoder, run straight from its safetensors.

`transformers` pads every clip to 30 s. On the clip alone, the encoder is many times as fast.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.utils.native import compiled

FFT_SIZE, MEL_HOP = 400, 160
STRIDE = 2 * MEL_HOP
GAIN = 0.05  # Whisper hears the level, so a standardised wave is brought to that of usual speech.
RANGE_BELS = 8.0
TINY = 1e-12
# Without VNNI, a CPU adds two products in 16 bits, and 2 * 255 * 64 is the most that fits.
LARGEST_WEIGHT = 64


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
        weights: Mapping[str, Tensor],
        config: dict[str, Any],
        layer: int,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.heads, self.layer = config["encoder_attention_heads"], layer
        self.dtype = dtype if dtype.is_floating_point else torch.float32
        self.weights: dict[str, Tensor] = {}
        for key, weight in weights.items():
            part, _, name = key.removeprefix("model.").partition(".")
            is_later = name.startswith("layers.") and int(name.split(".")[1]) >= layer
            if part == "encoder" and not is_later:
                self.weights[name] = weight.to(device, self.dtype)
        filters = slaney_filters(config["num_mel_bins"])
        self.filters = torch.tensor(filters, dtype=torch.float32, device=device)
        self.window = torch.hann_window(FFT_SIZE, device=device)
        ends = "proj.weight", "fc1.weight", "fc2.weight"
        names = [name.removesuffix(".weight") for name in self.weights if name.endswith(ends)]
        self.linears = {
            name: _linear(
                self.weights.pop(f"{name}.weight"), self.weights.get(f"{name}.bias"), dtype
            )
            for name in names
        }
        # A missing weight raises now.
        self(torch.linspace(-1, 1, SAMPLE_RATE // 20, device=device))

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
        normed = self.norm(hidden, f"{name}.self_attn_layer_norm")
        parts = (self.linears[f"{name}.self_attn.{part}_proj"](normed) for part in "qkv")
        query, key, value = (
            part.unflatten(1, (self.heads, -1))[None].transpose(1, 2) for part in parts
        )
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2)
        hidden = hidden + self.linears[f"{name}.self_attn.out_proj"](attended.reshape_as(hidden))
        wide = self.linears[f"{name}.fc1"](self.norm(hidden, f"{name}.final_layer_norm"))
        return hidden + self.linears[f"{name}.fc2"](functional.gelu(wide))

    def norm(self, hidden: Tensor, name: str) -> Tensor:
        gain, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return functional.layer_norm(hidden, gain.shape, gain, bias)


def _linear(weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    if dtype != torch.int8:
        return partial(functional.linear, weight=weight, bias=bias)

    return Int8Linear(weight, bias)


class Int8Linear:
    """A linear layer in 8-bit integers, which x86 CPUs multiply two to four times as fast."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        # Large inputs, which small weights give away, are turned half way down.
        balance = torch.from_numpy(np.einsum("oi,oi->i", weight, weight)).pow(0.25).clamp_min(TINY)
        weight = weight / balance
        scale = weight.amax(dim=1).maximum(-weight.amin(dim=1)).clamp_min(TINY) / LARGEST_WEIGHT
        whole = weight.div_(scale[:, None]).round_()
        bias = torch.zeros_like(scale) if bias is None else bias
        self.multiply, self.balance = _multiplier(whole.to(torch.int8)), balance.numpy()
        self.columns = torch.stack([scale, whole.sum(dim=1) * scale, bias]).numpy()

    def __call__(self, hidden: Tensor) -> Tensor:
        """Maps (frames, channels). Each frame is scaled by its own range."""
        whole, lows, steps = _quantise(hidden.contiguous().numpy(), self.balance)
        products = self.multiply(torch.from_numpy(whole))
        return torch.from_numpy(_restore(products.numpy(), lows, steps, self.columns))


def _multiplier(weight: Tensor) -> Callable[[Tensor], Tensor]:
    """Rows of unsigned bytes times `weight.T`. torch's own product is fast only with VNNI."""
    if torch.cpu.get_capabilities().get("avx512_vnni"):
        return lambda rows: torch._int_mm(rows, weight.T)
    packed = torch.ops.onednn.qlinear_prepack(weight, None)
    scale, zero = torch.ones(1), torch.zeros(1, dtype=torch.long)
    return lambda rows: torch.ops.onednn.qlinear_pointwise(
        rows, 1.0, 0, packed, scale, zero, None, 1.0, 0, torch.float32, "none", [], ""
    )


@compiled(fastmath=True)
def _quantise(values: np.ndarray, balance: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count, width = values.shape
    whole = np.empty((count, width), np.uint8)
    lows, steps = np.empty(count, np.float32), np.empty(count, np.float32)
    row = np.empty(width, np.float32)
    bits = row.view(np.int32)
    for index in range(count):
        window, out = values[index], whole[index]
        for n in range(width):
            row[n] = window[n] * balance[n]
        # Searching the floats' bit patterns compiles to vector code; comparing floats does not.
        # Unsigned, the largest is the lowest negative number; signed, the highest positive one.
        top, bottom = np.int32(0), np.uint32(0x80000000)
        for n in range(width):
            top, bottom = max(top, bits[n]), max(bottom, np.uint32(bits[n]))
        low, high = np.uint32(bottom).view(np.float32), np.int32(top).view(np.float32)
        lows[index], steps[index] = low, np.maximum(high - low, TINY) / 255
        gain = np.float32(1) / steps[index]
        for n in range(width):
            out[n] = np.int32((row[n] - low) * gain + np.float32(0.5))
    return whole, lows, steps


@compiled(fastmath=True)
def _restore(
    products: np.ndarray, lows: np.ndarray, steps: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    output = np.empty(products.shape, np.float32)
    scale, sums, bias = columns[0], columns[1], columns[2]
    for index in range(len(products)):
        row, out, low, step = products[index], output[index], lows[index], steps[index]
        for n in range(len(row)):
            out[n] = np.float32(row[n]) * step * scale[n] + low * sums[n] + bias[n]
    return output
