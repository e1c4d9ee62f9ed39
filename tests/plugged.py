"""One part of every kind, as a researcher's plugin would define them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from rhythmsplit import register
from rhythmsplit.audio.frames import HOP
from rhythmsplit.conversion.renderers.base import Renderer
from rhythmsplit.conversion.result import Rendered
from rhythmsplit.models.decoders import WaveDecoder, WorldDecoder
from rhythmsplit.prosody.rhythm_models import RhythmModel
from rhythmsplit.prosody.time_map import TimeMap


@dataclass(frozen=True)
class Settings:
    width: int = 8


class Linear:
    Settings = Settings

    def __init__(self, settings, sizes):
        super().__init__(settings, sizes)
        self.layers = nn.Sequential(
            nn.Linear(sizes.code_size + 2, settings.width), nn.Linear(settings.width, self.OUTPUTS)
        )

    def decode(self, inputs):
        return self.layers(torch.cat([inputs.codes, inputs.pitch], dim=-1))


@register("model", "to_world")
class ToWorld(Linear, WorldDecoder):
    OUTPUTS = 61


@register("model", "to_wave")
class ToWave(Linear, WaveDecoder):
    OUTPUTS = HOP


@register("teacher", "bands")
class Bands:
    @property
    def spec(self):
        return {"name": "bands"}

    def encode(self, clip):
        return clip.mel[:, ::8] - clip.mel[:, ::8].mean(axis=0)


@register("segmenter", "grid")
class Grid:
    def boundaries_s(self, recording):
        return np.arange(0.072, len(recording.wave) / 16_000, 0.08)


@register("rhythm model", "lengths")
class Lengths(RhythmModel):
    def measure(self, recordings):
        return {"frames": float(np.mean([len(timed.pace) for timed in recordings]))}

    def retime(self, timed, source, target):
        stretch = target.measures["frames"] / source.measures["frames"]
        return TimeMap.of_durations(timed.segments, stretch * timed.segments.frames)


@register("renderer", "hum")
class Hum(Renderer):
    def render(self, analysis, plan, request):
        f0_hz = np.repeat(plan.f0_hz, HOP)
        wave = 0.1 * np.sin(2 * np.pi * np.cumsum(f0_hz) / 16_000, dtype=np.float32)
        return Rendered(wave, plan.timing.retimed(analysis.segments), plan.f0_hz)
