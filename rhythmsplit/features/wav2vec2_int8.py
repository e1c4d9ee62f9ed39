"""`Wav2Vec2Layers` with its large products in 8 bits."""

import torch
from torch import Tensor
from torch.nn import functional

from rhythmsplit.features.int8 import Int8Linear
from rhythmsplit.features.wav2vec2 import Wav2Vec2Layers, conv_name

ROWS_AT_ONCE = 192  # of a convolution, so that its intermediates stay in the cache


class Int8Layers(Wav2Vec2Layers):
    def _rearrange(self) -> None:
        super()._rearrange()
        weights, self.convolutions = self.weights, {}
        for index, stride in enumerate(self.config["conv_stride"][1:], start=1):
            weight = weights.pop(conv_name(index)).float().permute(0, 2, 3, 1)
            self.convolutions[index] = Int8Linear(weight.flatten(1), None, weight.shape[2], stride)
        names = [
            name.removesuffix(".weight")
            for name, weight in weights.items()
            if weight.ndim == 2 and name.startswith(("encoder.layers.", "feature_projection."))
        ]
        self.linears = {
            name: Int8Linear(weights.pop(f"{name}.weight").float(), weights[f"{name}.bias"].float())
            for name in names
        }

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
