"""From frames of a reference to a voice: a vector, a mean envelope, and frames to attend to."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from rhythmsplit.models.world_target import WORLD_SIZE

HEADS = 4


class Reference(NamedTuple):
    """Loud frames of one voice in any order, as (batch, frames, channels)."""

    content: Tensor
    world: Tensor  # standardised, as the decoder writes it
    pitch: Tensor  # as `pitch_input` gives it


class Embedding(NamedTuple):
    vector: Tensor  # (batch, voice_size), of about unit length
    mean: Tensor  # (batch, 1, 61), which the decoder's output is added to
    memory: Tensor  # (batch, frames, voice_size + 61)


class ReferenceEncoder(nn.Module):
    def __init__(self, content_size: int, pitch_size: int, size: int) -> None:
        super().__init__()
        self.first = nn.Linear(content_size + WORLD_SIZE + pitch_size, size)
        self.second = nn.Linear(size, size)
        self.summary = nn.Linear(size + 2 * WORLD_SIZE + pitch_size, 2 * size)
        self.vector = nn.Linear(2 * size, size)

    def forward(self, reference: Reference) -> Embedding:
        content, world, pitch = reference
        mean = world.mean(dim=1, keepdim=True)
        frames = self.first(torch.cat([content, world - mean, pitch], dim=-1))
        frames = frames + self.second(functional.gelu(frames))
        statistics = [
            functional.gelu(frames).mean(dim=1),
            mean[:, 0],
            world.std(dim=1, correction=0) - 1,
            pitch.mean(dim=1),
        ]
        vector = self.vector(functional.gelu(self.summary(torch.cat(statistics, dim=-1))))
        frames = functional.layer_norm(frames, frames.shape[-1:])
        memory = torch.cat([frames, (world - mean).to(frames.dtype)], dim=-1)
        return Embedding(functional.normalize(vector.float(), dim=-1), mean, memory)


class ReferenceAttention(nn.Module):
    """Each frame fetches how the reference sounded where it said something similar."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, size)
        self.key_and_value = nn.Linear(size + WORLD_SIZE, 2 * size)
        self.output = nn.Linear(size, width)

    def forward(self, hidden: Tensor, memory: Tensor) -> Tensor:
        query = self.query(functional.layer_norm(hidden, hidden.shape[-1:]))
        query, key, value = (
            part.unflatten(-1, (HEADS, -1)).transpose(1, 2)
            for part in (query, *self.key_and_value(memory).chunk(2, dim=-1))
        )
        weights = (query @ key.mT * query.shape[-1] ** -0.5).softmax(dim=-1)
        return hidden + self.output((weights @ value).transpose(1, 2).flatten(2))
