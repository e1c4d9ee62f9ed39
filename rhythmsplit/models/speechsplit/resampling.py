"""SpeechSplit's random resampling, which hides rhythm by stretching piece after piece."""

import numpy as np
import torch
from torch import Tensor

PIECE_FRAMES = (19, 31)
STRETCH = (0.5, 1.5)
NOWHERE = -1.0


def random_positions(length: int, rng: np.random.Generator, width: int | None = None) -> np.ndarray:
    """Where each output frame reads a sequence of `length`. `width` cuts, or pads with NOWHERE."""
    pieces, start = [], 0
    while start < length:
        size, factor = rng.integers(*PIECE_FRAMES, endpoint=True), rng.uniform(*STRETCH)
        pieces.append(start + np.arange(np.ceil(size * factor)) / factor)
        start += int(size)
    positions = np.concatenate(pieces).astype(np.float32)
    positions = positions[positions <= length - 1][:width]
    return np.pad(
        positions, (0, (width or len(positions)) - len(positions)), constant_values=NOWHERE
    )


def resample(frames: Tensor, positions: Tensor) -> Tensor:
    """Read (batch, frames, channels) at (batch, positions), linearly. NOWHERE reads as zero."""
    grid = torch.arange(frames.shape[1], device=frames.device)
    weights = (1 - (positions[..., None] - grid).abs()).clamp(min=0)
    return weights.to(frames.dtype) @ frames
