"""The conversion network: codes, pitch and a voice in, that voice's envelope out, all at once.

A voice is a vector. It is a row of a table, or else the encoder makes it from a reference, whose
frames the network then attends to as well."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.config import Amount, Between, Depth, Share, Width
from rhythmsplit.errors import ConfigError
from rhythmsplit.models.base import Sizes
from rhythmsplit.models.decoders import WORLD_SIZE
from rhythmsplit.models.layers import ConvNextBlock, mix_rows, normalised

HEADS = 4
PITCH_SIZE, ROOM_SIZE = 3, 2
ATTENTION_EVERY = 3  # blocks
KEPT_FRAMES = 512  # of each voice, to attend to
ROOM_CENTRE_DB, ROOM_SPREAD_DB = (35.0, 8.0), (10.0, 2.0)


@dataclass(frozen=True)
class DefaultSettings:
    bottleneck: Width = 64
    width: Width = 192
    blocks: Depth = 5
    kernel: Annotated[int, Between(1, 63)] = 7
    noise: Amount = 0.1
    code_dropout: Annotated[float, Between(0, 0.9)] = 0.1
    pooled_rate: Share = 0.1
    perturbed_rate: Share = 0.8
    widening: Annotated[float, Between(0.5, 2)] = 1.25
    synthesiser: Literal["learned", "world"] = "learned"
    sample_rate: Literal[16_000, 24_000, 48_000] = 16_000
    synthesiser_width: Width = 128
    synthesiser_blocks: Depth = 2
    bursts: bool = False
    refiner: Annotated[int, Between(0, 256)] = 0
    voice_size: Annotated[int, Between(0, 4096)] = 0
    reference_frames: Annotated[int, Between(2, 4096)] = 80
    new_voice_rate: Share = 0.0
    keeps_voices: bool = True
    quiet_db: Annotated[float, Between(0, 70)] = 45.0
    decay_db: Annotated[float, Between(0, 20)] = 9.0
    synthesis_frames: Annotated[int, Between(2, 100_000)] = 48
    spectral_share: Annotated[float, Between(0, 0.45)] = 0.15
    adversarial_share: Share = 0.45
    adversarial_weight: Amount = 1.0
    matching_weight: Amount = 1.0

    def __post_init__(self) -> None:
        if self.kernel % 2 == 0:
            raise ConfigError(f"model.kernel must be odd, not {self.kernel}. Add one.")
        if self.voice_size % HEADS:
            raise ConfigError(f"model.voice_size must be a multiple of {HEADS}. Round it.")
        is_narrow = self.synthesiser == "world" or self.voice_size or self.refiner
        if self.sample_rate != SAMPLE_RATE and is_narrow:
            raise ConfigError(
                f"model.sample_rate={self.sample_rate} needs model.synthesiser=learned, "
                "model.voice_size=0 and model.refiner=0. Change them, or the rate."
            )
        if not 0 < self.spectral_share + self.adversarial_share <= 1:
            raise ConfigError(
                "model.spectral_share and model.adversarial_share must add up to between 0 and 1. "
                "Change one of them."
            )


class Embedding(NamedTuple):
    """A voice. One from the table has only its vector."""

    vector: Tensor  # (batch, voice size), of about unit length
    mean: Any = None  # (batch, 1, 61), which the network's output is added to
    memory: Any = None  # (batch, frames, voice size + 61), to attend to
    room: Any = None  # (batch, 2), as `room_of` measures it


class ReferenceEncoder(nn.Module):
    def __init__(self, content_size: int, pitch_size: int, size: int) -> None:
        super().__init__()
        self.first = nn.Linear(content_size + WORLD_SIZE + pitch_size, size)
        self.second = nn.Linear(size, size)
        self.summary = nn.Linear(size + 2 * WORLD_SIZE + pitch_size, 2 * size)
        self.vector = nn.Linear(2 * size, size)

    def forward(self, content: Tensor, world: Tensor, pitch: Tensor, room: Tensor) -> Embedding:
        """Takes loud frames of one voice, in any order, as (batch, frames, channels)."""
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
        frames = normalised(frames)
        memory = torch.cat([frames, (world - mean).to(frames.dtype)], dim=-1)
        return Embedding(functional.normalize(vector.float(), dim=-1), mean, memory, room)


class ReferenceAttention(nn.Module):
    """Each frame fetches how the reference sounded where it said something similar."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, size)
        self.key_and_value = nn.Linear(size + WORLD_SIZE, 2 * size)
        self.output = nn.Linear(size, width)

    def forward(self, hidden: Tensor, memory: Tensor) -> Tensor:
        query = self.query(normalised(hidden))
        query, key, value = (
            part.unflatten(-1, (HEADS, -1)).transpose(1, 2)
            for part in (query, *self.key_and_value(memory).chunk(2, dim=-1))
        )
        weights = (query @ key.mT * query.shape[-1] ** -0.5).softmax(dim=-1)
        return hidden + self.output((weights @ value).transpose(1, 2).flatten(2))


class ConversionNetwork(nn.Module):
    """With a `voice_size` it has an encoder, and buffers for the voices that it has encoded."""

    vectors: Tensor
    means: Tensor
    memories: Tensor
    rooms: Tensor

    def __init__(self, settings: DefaultSettings, sizes: Sizes) -> None:
        super().__init__()
        width, size = settings.width, settings.voice_size
        self.bottleneck = nn.Linear(sizes.code_size, settings.bottleneck)
        self.input = nn.Linear(settings.bottleneck + (PITCH_SIZE + ROOM_SIZE if size else 2), width)
        self.voices = nn.Parameter(
            torch.zeros(size or sizes.num_voices, settings.blocks, 2 * width)
        )
        self.blocks = nn.ModuleList(
            ConvNextBlock(width, settings.kernel) for _ in range(settings.blocks)
        )
        self.output = nn.Linear(width, WORLD_SIZE)
        self.encoder = ReferenceEncoder(settings.bottleneck, PITCH_SIZE, size) if size else None
        places = range(1, settings.blocks - 1, ATTENTION_EVERY) if size else ()
        self.attention = nn.ModuleDict({str(n): ReferenceAttention(width, size) for n in places})
        if size:
            self.voicing = nn.Linear(width, 1)  # finds the voiced frames that the F0 tracker misses
            count = sizes.num_voices if settings.keeps_voices else 0
            self.register_buffer("vectors", torch.zeros(count, size))
            self.register_buffer("means", torch.zeros(count, 1, WORLD_SIZE))
            self.register_buffer("memories", torch.zeros(count, KEPT_FRAMES, size + WORLD_SIZE))
            self.register_buffer("rooms", torch.zeros(count, ROOM_SIZE))

    def content(self, codes: Tensor) -> Tensor:
        """(batch, frames, bottleneck): the teacher's codes with the voice squeezed out."""
        kind = codes.device.type
        is_cast = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
        return normalised(self.bottleneck(codes if is_cast else codes.float()))

    def embedding(self, row: int) -> Embedding:
        """One of the voices that it keeps, as a batch of one."""
        if not self.encoder:
            return Embedding(torch.eye(len(self.voices), device=self.voices.device)[row][None])
        kept = self.vectors, self.means, self.memories, self.rooms
        return Embedding(*(part[row][None] for part in kept))

    def forward(
        self, content: Tensor, pitch: Tensor, voice: Embedding, mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The last layer's input, and the (batch, frames, 61) standardised WORLD frames.

        `pitch` is (batch, frames, 3), from `pitch_input`. `mask` is True on real frames.
        """
        inputs = [content, pitch[..., :2]]
        if self.encoder:
            centre, spread = map(pitch.new_tensor, (ROOM_CENTRE_DB, ROOM_SPREAD_DB))
            room = ((voice.room - centre) / spread)[:, None].expand(*pitch.shape[:2], -1)
            inputs = [content, pitch, room]
        hidden = self.input(torch.cat([part.to(content.dtype) for part in inputs], dim=-1))
        real = None if mask is None else mask[..., None].to(hidden.dtype)
        styles = mix_rows(voice.vector, self.voices)
        for index, block in enumerate(self.blocks):
            hidden = block(hidden, real, styles[:, index])
            if str(index) in self.attention:
                hidden = self.attention[str(index)](hidden, voice.memory)
        hidden = normalised(hidden)
        output = self.output(hidden).float()
        return hidden, output + voice.mean if self.encoder else output
