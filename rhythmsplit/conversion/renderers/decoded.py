"""Rendering through a decoder: the codes are retimed as planned, and spoken in the new voice."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from rhythmsplit import registry
from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio import world
from rhythmsplit.audio.frames import (
    HOP,
    SAMPLE_RATE,
    frames_to_samples,
    interpolate,
    interpolate_cubic,
    nearest,
    resample,
)
from rhythmsplit.conversion.planning.plan import Plan
from rhythmsplit.conversion.renderers.base import Renderer, Setup
from rhythmsplit.conversion.renderers.dynamics import follow_dynamics
from rhythmsplit.conversion.renderers.vocoders import choose_vocoder
from rhythmsplit.conversion.request import Request
from rhythmsplit.conversion.result import Rendered
from rhythmsplit.errors import ConfigError
from rhythmsplit.models.abilities import Abilities
from rhythmsplit.models.base import Model
from rhythmsplit.utils.devices import release_shapes

MAX_LOG_GAIN = 3.5  # 30 dB


class DecoderRenderer(Renderer):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.device, model = setup.device, setup.bundle.model
        own = model.renderer(model.settings)
        if not isinstance(self, registry.find("renderer", own)):
            raise ConfigError(
                f"The {setup.bundle.name} model writes for the {own} renderer. "
                "Leave conversion.renderer empty."
            )

    @abstractmethod
    def sound(self, decoded: Any, f0_hz: np.ndarray) -> np.ndarray:
        """The wave, from what the model's timbre decoded."""

    def mel_of(self, decoded: Any) -> np.ndarray | None:
        return None

    def render(self, analysis: Analysis, plan: Plan, request: Request) -> Rendered:
        assert request.timbre, "the retimer renders the source's own timbre"
        timing, rate = plan.timing, request.abilities.sample_rate
        codes = interpolate_cubic(analysis.codes, timing.positions)
        if not analysis.speech.all():
            codes[timing.inserted] = analysis.codes[~analysis.speech].mean(axis=0)
        decoded = request.timbre.decode(codes, plan.f0_hz, request.options.remove)
        wave, mel = self.sound(decoded, plan.f0_hz), self.mel_of(decoded)
        release_shapes(self.device)
        if (strength := request.options.strength_of("timbre")) != 1:
            wave = _at_strength(wave, rate, analysis, plan, strength)
        wave = wave[
            : max(1, frames_to_samples(len(timing) - 1 + len(analysis.wave) % HOP / HOP, rate))
        ]
        if request.options.remove != "content":  # The dynamics would give some of it back.
            wave = follow_dynamics(wave, rate, analysis, timing)
        wave = plan.at_loudness(wave, analysis, rate)
        segments = timing.retimed(analysis.segments)
        return Rendered(wave, segments, plan.f0_hz, model_mel=mel, sample_rate=rate)


def _at_strength(
    wave: np.ndarray, rate: int, analysis: Analysis, plan: Plan, strength: float
) -> np.ndarray:
    """Filter the new voice's envelope part of the way back to the source's, or further from it."""
    from scipy import signal  # slow to import

    made = world.extract_envelope(resample(wave, rate, SAMPLE_RATE), plan.f0_hz)
    change = (strength - 1) * (made - interpolate(analysis.envelope, plan.timing.positions))
    log_gain = (change[:, 1:] @ world.envelope_basis()[1:] / 2).clip(-MAX_LOG_GAIN, MAX_LOG_GAIN)
    hop = frames_to_samples(1, rate)
    stft = signal.ShortTimeFFT(signal.get_window("hann", 2 * hop), hop, rate, mfft=4 * hop)
    spectra = stft.stft(np.pad(wave, (0, hop)))
    gain = np.exp(
        nearest(nearest(log_gain, np.arange(spectra.shape[1])).T, np.arange(len(spectra)))
    )
    return stft.istft(spectra * gain)[: len(wave)].astype(np.float32)


class WorldRenderer(DecoderRenderer):
    def sound(self, decoded: world.WorldFrames, f0_hz: np.ndarray) -> np.ndarray:
        return world.synthesise(decoded)


class DirectRenderer(DecoderRenderer):
    def sound(self, decoded: np.ndarray, f0_hz: np.ndarray) -> np.ndarray:
        return decoded


class MelRenderer(DecoderRenderer):
    """The vocoder is given the planned F0, so the mel need not have it right."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.vocoder = choose_vocoder(setup)

    @classmethod
    def abilities_with(cls, model: type[Model], settings: Any) -> Abilities:
        return replace(super().abilities_with(model, settings), needs_vocoder=True)

    def vocode(self, mel: np.ndarray) -> np.ndarray:
        return self.vocoder(mel)

    def sound(self, decoded: np.ndarray, f0_hz: np.ndarray) -> np.ndarray:
        return self.vocoder(decoded, f0_hz)

    def mel_of(self, decoded: np.ndarray) -> np.ndarray:
        return decoded
