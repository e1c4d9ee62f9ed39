"""A linear layer in 8-bit integers, which x86 CPUs multiply two to four times as fast as floats."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from rhythmsplit.utils.compiling import compiled

TINY = 1e-12
# Without VNNI, a CPU adds two products in 16 bits, and 2 * 255 * 64 is the most that fits.
LARGEST_WEIGHT = 64
DAMPING = 1e-3


class Int8Linear:
    """Maps frames to frames, or windows of `kernel` frames every `stride` as a convolution does.

    `weight` is (outputs, kernel * channels). Each window is scaled by its own range. With
    `examples` of input frames, the weights are rounded so that their errors cancel on such frames.
    """

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None = None,
        kernel: int = 1,
        stride: int = 1,
        examples: Tensor | None = None,
    ) -> None:
        # Large inputs are turned half way down. Without examples, small weights give them away.
        if examples is None:
            balance = (
                torch.from_numpy(np.einsum("oi,oi->i", weight, weight)).pow(0.25).clamp_min(TINY)
            )
        else:
            balance = examples.norm(dim=0).clamp_min(TINY).rsqrt().float().repeat(kernel)
        weight = weight / balance
        scale = weight.amax(dim=1).maximum(-weight.amin(dim=1)).clamp_min(TINY) / LARGEST_WEIGHT
        weight.div_(scale[:, None])
        if examples is None:
            whole = weight.round_()
        else:
            width = examples.shape[1]
            whole = _round_for(examples * balance[:width], weight.view(-1, width)).view_as(weight)
        bias = torch.zeros_like(scale) if bias is None else bias
        self.multiply, self.balance = _multiplier(whole.to(torch.int8)), balance.numpy()
        self.columns = torch.stack([scale, whole.sum(dim=1) * scale, bias]).numpy()
        self.kernel, self.stride = kernel, stride

    def __call__(self, hidden: Tensor) -> Tensor:
        count = (len(hidden) - self.kernel) // self.stride + 1
        values = hidden.contiguous().numpy().ravel()
        whole, lows, steps = _quantise(values, count, self.stride * hidden.shape[1], self.balance)
        products = self.multiply(torch.from_numpy(whole))
        return torch.from_numpy(_restore(products.numpy(), lows, steps, self.columns))


def _round_for(examples: Tensor, weight: Tensor) -> Tensor:
    """Round input by input, passing each error to the inputs that move with it, as GPTQ does."""
    # In doubles, so that no rounding hangs on the order in which threads add.
    moments = examples.double().T @ examples.double()
    moments.diagonal().add_(DAMPING * moments.diagonal().mean())
    spread = torch.linalg.cholesky(torch.linalg.inv(moments), upper=True)
    spread = spread / spread.diagonal()[:, None]
    inputs = weight.T.double().contiguous()
    errors = torch.zeros_like(inputs)
    for index, row in enumerate(inputs):
        wanted = row + spread[:index, index] @ errors[:index]
        row.copy_(wanted.round().clamp(-LARGEST_WEIGHT, LARGEST_WEIGHT))
        errors[index] = row - wanted
    return inputs.T.float().contiguous()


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
