"""The base model's settings. Those that it shares with the default model mean the same."""

from dataclasses import dataclass
from typing import Annotated, Literal

from rhythmsplit.config import Between, Depth, Share, Width
from rhythmsplit.models.default.network import DefaultSettings


@dataclass(frozen=True)
class BaseSettings(DefaultSettings):
    bottleneck: Width = 128
    width: Width = 224
    blocks: Depth = 6
    kernel: Annotated[int, Between(1, 63)] = 5
    perturbed_rate: Share = 0.6
    widening: Annotated[float, Between(0.5, 2)] = 1.3
    sample_rate: Literal[16_000] = 16_000
    synthesiser_width: Width = 160
    synthesiser_blocks: Depth = 3
    bursts: bool = True
    voice_size: Annotated[int, Between(4, 4096)] = 128
    reference_frames: Annotated[int, Between(2, 4096)] = 160
    new_voice_rate: Share = 0.6
    keeps_voices: bool = True
    quiet_db: Annotated[float, Between(0, 70)] = 45.0
    decay_db: Annotated[float, Between(0, 20)] = 9.0
