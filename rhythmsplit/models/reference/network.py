"""The base model's network: the default decoder, which also attends to a reference."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rhythmsplit.models.base import Sizes
from rhythmsplit.models.default.network import EnvelopeDecoder, mix_rows
from rhythmsplit.models.reference.encoder import Embedding, ReferenceAttention, ReferenceEncoder
from rhythmsplit.models.reference.settings import BaseSettings
from rhythmsplit.models.world_target import WORLD_SIZE

PITCH_SIZE, ROOM_SIZE = 3, 2
ATTENTION_EVERY = 3  # blocks
KEPT_FRAMES = 512  # of each voice, to attend to
ROOM_CENTRE_DB, ROOM_SPREAD_DB = (35.0, 8.0), (10.0, 2.0)


class ReferenceDecoder(EnvelopeDecoder):
    """The buffers hold what the encoder made of each voice that it keeps."""

    PITCH_CHANNELS = PITCH_SIZE + ROOM_SIZE
    vectors: Tensor
    means: Tensor
    memories: Tensor
    rooms: Tensor

    def __init__(self, settings: BaseSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        size = settings.voice_size
        self.encoder = ReferenceEncoder(settings.bottleneck, PITCH_SIZE, size)
        places = range(1, settings.blocks - 1, ATTENTION_EVERY)
        self.attention = nn.ModuleDict(
            {str(index): ReferenceAttention(settings.width, size) for index in places}
        )
        self.voicing = nn.Linear(settings.width, 1)
        count = sizes.num_voices if settings.keeps_voices else 0
        self.register_buffer("vectors", torch.zeros(count, size))
        self.register_buffer("means", torch.zeros(count, 1, WORLD_SIZE))
        self.register_buffer("memories", torch.zeros(count, KEPT_FRAMES, size + WORLD_SIZE))
        self.register_buffer("rooms", torch.zeros(count, ROOM_SIZE))

    @property
    def voice_size(self) -> int:
        return self.settings.voice_size

    def embedding_of(self, row: int) -> Embedding:
        return Embedding(self.vectors[row][None], self.means[row][None], self.memories[row][None])

    def speak(
        self,
        content: Tensor,
        pitch: Tensor,
        room: Tensor,
        voice: Embedding,
        mask: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The last layer's input, and the (batch, frames, 61) output. `room` is (batch, 2)."""
        room = (room - room.new_tensor(ROOM_CENTRE_DB)) / room.new_tensor(ROOM_SPREAD_DB)
        inputs = content, pitch, room[:, None].expand(*pitch.shape[:2], -1)
        hidden = self.input(torch.cat([part.to(content.dtype) for part in inputs], dim=-1))
        real = None if mask is None else mask[..., None].to(hidden.dtype)
        rows = mix_rows(voice.vector, self.voices)
        for index, block in enumerate(self.blocks):
            hidden = block(hidden, real, rows[:, index])
            if str(index) in self.attention:
                hidden = self.attention[str(index)](hidden, voice.memory)
        hidden = functional.layer_norm(hidden, hidden.shape[-1:])
        return hidden, self.output(hidden).float() + voice.mean
