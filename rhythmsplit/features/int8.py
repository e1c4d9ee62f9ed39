"""A linear layer in 8-bit integers, for CPUs that multiply those four times as fast as floats."""

import numba
import numpy as np
import torch
from torch import Tensor

TINY = 1e-12


class Int8Linear:
    """Maps frames to frames, or windows of `kernel` frames every `stride` as a convolution does.

    `weight` is (outputs, kernel * channels). Each window is scaled by its own range.
    """

    def __init__(
        self, weight: Tensor, bias: Tensor | None = None, kernel: int = 1, stride: int = 1
    ) -> None:
        # Inputs that run large have small weights, so evening out the weights evens out both.
        balance = weight.square().sum(dim=0).pow(0.25).clamp_min(TINY)
        weight = weight / balance
        scale = weight.abs().amax(dim=1).clamp_min(TINY) / 127
        whole = weight.div_(scale[:, None]).round_()
        bias = torch.zeros_like(scale) if bias is None else bias
        self.weight, self.balance = whole.to(torch.int8).T, balance.numpy()
        self.columns = torch.stack([scale, whole.sum(dim=1) * scale, bias]).numpy()
        self.kernel, self.stride = kernel, stride

    def __call__(self, hidden: Tensor) -> Tensor:
        count = (len(hidden) - self.kernel) // self.stride + 1
        values = hidden.contiguous().numpy().ravel()
        whole, lows, steps = _quantise(values, count, self.stride * hidden.shape[1], self.balance)
        products = torch._int_mm(torch.from_numpy(whole), self.weight)
        return torch.from_numpy(_restore(products.numpy(), lows, steps, self.columns))


@numba.njit(cache=True, nogil=True, fastmath=True)
def _quantise(
    values: np.ndarray, count: int, hop: int, balance: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    width = len(balance)
    whole = np.empty((count, width), np.uint8)
    lows, steps = np.empty(count, np.float32), np.empty(count, np.float32)
    row = np.empty(width, np.float32)
    bits = row.view(np.int32)
    for index in range(count):
        window, out = values[index * hop : index * hop + width], whole[index]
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


@numba.njit(cache=True, nogil=True, fastmath=True)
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
