"""Joining a long recording's converted windows without a seam."""

from dataclasses import replace

import numpy as np

from rhythmsplit.audio.frames import SAMPLE_RATE, frames_to_samples
from rhythmsplit.audio.pauses import Window
from rhythmsplit.conversion.result import Rendered
from rhythmsplit.rhythm.timing import Timing


class Seams:
    """Trims each converted window to its own part, fading in from the context of the one before."""

    def __init__(self, rate: int = SAMPLE_RATE, length_s: float | None = None) -> None:
        """The whole is at `rate`, and if `length_s` is given, lasts exactly that."""
        self.rate, self.samples_left = rate, None if length_s is None else round(length_s * rate)
        self.overhang: np.ndarray | None = None

    def join(self, speech: Rendered, window: Window, timing: Timing | None) -> Rendered:
        """`timing` is what `speech` follows, if it follows any."""
        rate = self.rate
        speech = replace(speech, wave=speech.wave_at(rate), sample_rate=rate)
        start, end = timing.own_frames(window) if timing else (0, len(speech.f0_hz))
        own = speech.between(start, end)
        wave, fade = own.wave.copy(), frames_to_samples(1, rate)
        if self.overhang is not None:
            length = min(fade, len(wave))
            falling = np.linspace(1, 0, length, dtype=np.float32)
            wave[:length] += falling * (self.overhang[:length] - wave[:length])
        after = speech.wave[frames_to_samples(end, rate) :][:fade]
        # A model that hears no context leaves no overhang: its last samples, mirrored, stand in.
        self.overhang = np.pad(np.r_[after, wave[::-1][:fade]], (0, fade))
        if self.samples_left is not None:
            wave = wave[: self.samples_left]
            self.samples_left -= len(wave)
            wave = np.pad(wave, (0, self.samples_left if window.is_last else 0))
        mel = None if speech.model_mel is None else speech.model_mel[start:end]
        return Rendered(wave, own.segments, own.f0_hz, mel, speech.warnings, sample_rate=rate)
