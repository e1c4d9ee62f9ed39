"""Telling real frames from padding."""

import torch
from torch import Tensor


def get_mask_from_lengths(lengths: Tensor, width: int | None = None) -> Tensor:
    """(batch, width), True on real frames. Without `width`, a GPU has to be waited for."""
    if width is None:
        width = int(lengths.max())
    return torch.arange(width, device=lengths.device) < lengths[:, None]


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Each item's mean over its real frames: (batch, frames) to (batch,)."""
    return (values * mask).sum(dim=1) / mask.sum(dim=1).clamp(min=1)
