"""Rendering through a decoder: the codes are retimed as planned, and spoken in the new voice."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from rhythmsplit.audio import world
from rhythmsplit.audio.frames import (
    HOP,
    SAMPLE_RATE,
    frames_to_samples,
    interpolate_cubic,
    resample,
)
from rhythmsplit.conversion.analysis import Analysis
from rhythmsplit.conversion.dynamics import follow_dynamics
from rhythmsplit.conversion.prosody import Plan
from rhythmsplit.conversion.renderers.base import Renderer, Setup
from rhythmsplit.conversion.renderers.vocoders import choose_vocoder
from rhythmsplit.conversion.request import Request
from rhythmsplit.conversion.result import Rendered
from rhythmsplit.models.abilities import Abilities
from rhythmsplit.models.base import Model


class DecoderRenderer(Renderer):
    @abstractmethod
    def sound(self, decoded: Any, f0_hz: np.ndarray) -> np.ndarray:
        """The wave, from what the model's timbre decoded."""

    def mel_of(self, decoded: Any) -> np.ndarray | None:
        return None

    def render(self, analysis: Analysis, plan: Plan, request: Request) -> Rendered:
        timing, mel, rate = plan.timing, None, request.abilities.sample_rate
        if request.timbre:
            codes = interpolate_cubic(analysis.codes, timing.positions)
            if not analysis.timed.speech.all():
                codes[timing.inserted] = analysis.codes[~analysis.timed.speech].mean(axis=0)
            decoded = request.timbre.decode(codes, plan.f0_hz, request.options.remove)
            wave, mel = self.sound(decoded, plan.f0_hz), self.mel_of(decoded)
        else:
            own = analysis.clip.world.at(timing.positions)
            wave = resample(world.synthesise(replace(own, f0_hz=plan.f0_hz)), SAMPLE_RATE, rate)
        wave = wave[
            : max(1, frames_to_samples(len(timing) - 1 + len(analysis.wave) % HOP / HOP, rate))
        ]
        if request.options.remove != "content":  # The dynamics would give some of it back.
            wave = follow_dynamics(wave, rate, analysis, timing)
        wave = plan.at_loudness(wave, analysis, rate)
        segments = timing.retimed(analysis.segments)
        return Rendered(wave, segments, plan.f0_hz, model_mel=mel, sample_rate=rate)


class WorldRenderer(DecoderRenderer):
    def sound(self, decoded: world.WorldFrames, f0_hz: np.ndarray) -> np.ndarray:
        return world.synthesise(decoded)


class WaveRenderer(DecoderRenderer):
    def sound(self, decoded: np.ndarray, f0_hz: np.ndarray) -> np.ndarray:
        return decoded


class MelRenderer(DecoderRenderer):
    """The vocoder is given the planned F0, so the mel need not have it right."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.vocoder = choose_vocoder(
            setup.bundle, setup.vocoder, setup.vocoder_config, setup.device
        )

    @classmethod
    def abilities_with(cls, model: type[Model], settings: Any) -> Abilities:
        return replace(super().abilities_with(model, settings), needs_vocoder=True)

    def vocode(self, mel: np.ndarray) -> np.ndarray:
        return self.vocoder(mel)

    def sound(self, decoded: np.ndarray, f0_hz: np.ndarray) -> np.ndarray:
        return self.vocoder(decoded, f0_hz)

    def mel_of(self, decoded: np.ndarray) -> np.ndarray:
        return decoded
