"""Averaging frames over segments, and repeating the averages back."""

import numpy as np
import torch
from torch import Tensor


def pool(codes: np.ndarray, num_rep: np.ndarray) -> np.ndarray:
    """Average (frames, channels) over each segment, from floor(start) to ceil(end) - 1."""
    ends = np.cumsum(num_rep, dtype=np.float64)
    first, last = np.floor(ends - num_rep).astype(int), np.ceil(ends).astype(int)
    totals = np.zeros((len(codes) + 1, codes.shape[1]))
    np.cumsum(codes, axis=0, dtype=np.float64, out=totals[1:])
    return ((totals[last] - totals[first]) / (last - first)[:, None]).astype(codes.dtype)


def _membership(num_rep: Tensor, num_frames: int) -> Tensor:
    """(batch, segments, frames), True where a frame lies in a segment. Padding has no frames."""
    ends = num_rep.float().cumsum(dim=1)[..., None]
    frames = torch.arange(num_frames, device=num_rep.device)
    lengths = num_rep[..., None]
    return (frames >= (ends - lengths).floor()) & (frames < ends.ceil()) & (lengths > 0)


def pool_batch(codes: Tensor, num_rep: Tensor) -> Tensor:
    """`pool` for (batch, frames, channels) and padded (batch, segments). Padding stays zero."""
    inside = _membership(num_rep, codes.shape[1]).to(codes.dtype)
    return (inside @ codes) / inside.sum(dim=2, keepdim=True).clamp(min=1)


def pool_and_repeat(codes: Tensor, num_rep_sync: Tensor) -> Tensor:
    """Replace each frame by its segment's average. Frames past the last segment become zero."""
    inside = _membership(num_rep_sync, codes.shape[1]).to(codes.dtype)
    return inside.transpose(1, 2) @ pool_batch(codes, num_rep_sync)
