"""`Wav2Vec2Layers` with its large products in 8 bits."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rhythmsplit.features.int8 import Int8Linear
from rhythmsplit.features.wav2vec2 import Wav2Vec2Layers, conv_name

POSITIONS = "encoder.pos_conv_embed.conv"
ROWS_AT_ONCE = 192  # of a convolution, so that its intermediates stay in the cache


class Int8Layers(Wav2Vec2Layers):
    def _rearrange(self) -> None:
        super()._rearrange()
        weights, self.convolutions = self.weights, {}
        for index, stride in enumerate(self.config["conv_stride"][1:], start=1):
            weight = weights.pop(conv_name(index)).float().permute(0, 2, 3, 1)
            examples = self._first_outputs() if index == 1 else None
            self.convolutions[index] = Int8Linear(
                weight.flatten(1), None, weight.shape[2], stride, examples
            )
        self.position_spectra = self._position_spectra()
        names = [
            name.removesuffix(".weight")
            for name, weight in weights.items()
            if weight.ndim == 2 and name.startswith(("encoder.layers.", "feature_projection."))
        ]
        self.linears = {
            name: Int8Linear(weights.pop(f"{name}.weight").float(), weights[f"{name}.bias"].float())
            for name in names
        }

    def _position_spectra(self) -> Tensor:
        """(real and imaginary, bins, groups, inputs, outputs), over twice the kernel's length."""
        weight = self.weights.pop(f"{POSITIONS}.weight")[:, :, 0]
        _, inputs, kernel = weight.shape
        taps = weight.unflatten(0, (-1, inputs)).permute(3, 0, 2, 1).contiguous()
        # As a product, the transform lands in this order at once. An FFT would need a slow copy.
        transform = torch.view_as_real(torch.fft.rfft(torch.eye(kernel).flip(0), 2 * kernel))
        return torch.tensordot(transform.permute(2, 1, 0), taps, 1)

    def _positions(self, hidden: Tensor) -> Tensor:
        """By overlap-save, which takes under half the time with a kernel of 128 frames."""
        _, bins, groups, *_ = self.position_spectra.shape
        kernel, length = bins - 1, len(hidden)
        padded = functional.pad(hidden.T, (kernel // 2, kernel - kernel // 2 + -length % kernel))
        spectra = torch.view_as_real(torch.fft.rfft(padded.unfold(1, 2 * kernel, kernel)))
        rows = spectra.unflatten(0, (groups, -1)).permute(3, 0, 4, 2, 1).flatten(2, 3)
        (rr, ir), (ri, ii) = ((rows @ part).chunk(2, dim=2) for part in self.position_spectra)
        mixed = torch.complex(rr - ii, ri + ir).permute(1, 3, 2, 0).flatten(0, 1)
        positions = torch.fft.irfft(mixed)[..., kernel - 1 : -1].flatten(1).T[:length]
        return functional.gelu(positions + self.weights[f"{POSITIONS}.bias"])

    def _first_outputs(self, count: int = 1024) -> Tensor:
        """What the first layer makes of noise of many colours and levels, each of unit length.

        Its hundreds of channels follow from a few samples. The next layer relies on their
        cancelling, so plain rounding there would cost more than in all the other layers together.
        """
        rng, norm = np.random.default_rng(0), "feature_extractor.conv_layers.0.layer_norm"
        brown, white = rng.standard_normal((2, count, self.first_filter.shape[1]))
        noise = brown.cumsum(axis=1) * rng.random((count, 1)) + white * rng.random((count, 1)) ** 2
        hidden = torch.from_numpy(noise) @ self.first_filter.double().T
        hidden *= torch.logspace(-2, 0.5, count)[:, None] / hidden.std(dim=0)
        hidden = hidden * self.weights[f"{norm}.weight"] + self.weights[f"{norm}.bias"]
        return functional.normalize(functional.gelu(hidden), dim=1)

    def _convolve(self, taps: Tensor, first_filter: Tensor, first_bias: Tensor) -> Tensor:
        def layer(index: int, start: int, end: int) -> Tensor:
            """Some frames of one layer, from only the frames below that they need."""
            if index == 0:
                return functional.gelu(functional.linear(taps[start:end], first_filter, first_bias))
            conv, pieces = self.convolutions[index], []
            for first in range(start, end, ROWS_AT_ONCE):
                last = min(first + ROWS_AT_ONCE, end) - 1
                below = layer(index - 1, first * conv.stride, last * conv.stride + conv.kernel)
                pieces.append(functional.gelu(conv(below)))
            return torch.cat(pieces)

        length = len(taps)
        for conv in self.convolutions.values():
            length = (length - conv.kernel) // conv.stride + 1
        return layer(len(self.convolutions), 0, length)

    def _linear(self, hidden: Tensor, name: str) -> Tensor:
        return self.linears[name](hidden)
