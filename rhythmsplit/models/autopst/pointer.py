"""A pointer into the codes, which tells the decoder where to attend. The paper has none.

In training it is known from the codes' durations. The decoder learns how far it moves in a frame,
which drives it when converting, and its reaching the last code is the stop.
"""

import torch
from torch import Tensor
from torch.nn import functional

# In codes from the pointer. The heads take these in turn: behind, here, next and ahead.
CENTRES, WIDTHS = (-1.0, 0.3, 1.2, 2.8), (1.5, 0.6, 0.6, 1.5)
MIN_ADVANCE = 0.05  # codes a frame, so that it cannot stall


def true_pointer(durations: Tensor, num_frames: int) -> Tensor:
    """(batch, num_frames + 1): the codes passed as each frame begins. Padding lasts 0 frames."""
    starts = durations.cumsum(dim=1) - durations
    frames = torch.arange(num_frames + 1, device=durations.device)[:, None]
    passed = (frames - starts[:, None]) / durations[:, None].clamp(min=1e-3)
    return (passed.clamp(0, 1) * (durations[:, None] > 0)).sum(dim=2)


def attention_bias(pointer: Tensor, mask: Tensor, heads: int) -> Tensor:
    """(batch, heads, steps, memory) from a (batch, steps) pointer. The speaker is always near."""
    centres, widths = (
        torch.tensor([values[head % len(values)] for head in range(heads)], device=mask.device)
        for values in (CENTRES, WIDTHS)
    )
    middles = torch.arange(mask.shape[1] - 1, device=mask.device) + 0.5
    distance = (middles - pointer[:, None, :, None] - centres[:, None, None]) / widths[
        :, None, None
    ]
    # The floor keeps the softmax out of subnormal numbers, which are slow on a CPU.
    bias = functional.pad((-0.5 * distance.square()).clamp(min=-30), (1, 0))
    return bias.masked_fill(~mask[:, None, None], -torch.inf)
