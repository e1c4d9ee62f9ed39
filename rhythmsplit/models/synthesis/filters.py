"""Filtering pulses and noise frame by frame. All of it is differentiable, and none is learned."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rhythmsplit.audio import world
from rhythmsplit.audio.frames import HOP, SAMPLE_RATE

STEPS = 2  # filters a frame: one every 8 ms
OVERLAP = 4  # A filtered piece lasts this many steps, which leaves room for its ringing.
HARMONIC_KNOTS, NOISE_KNOTS = 80, 32  # up to 8 kHz; a wider band has more, at the same spacing
# Where an untrained synthesiser starts: a voiced frame's noise against its harmonics, and the
# slope past the top of the envelope, which was measured at 16 kHz.
VOICED_NOISE_HZ, VOICED_NOISE_DB = (0, 3000, 8000), (-30, -10, -2)
ENVELOPE_TOP_HZ, TOP_SLOPE_DB_PER_KHZ = 7200, -1.5
ROLL_OFF_HZ = 150.0  # for each 8.7 dB
DB = np.log(10) / 20  # in natural logs of amplitude


def triangles(hz: np.ndarray, count_to_8_khz: int) -> np.ndarray:
    """(knots, bins): linear interpolation between knots that are evenly spaced in mels."""
    place = np.log1p(hz / 700) / np.log1p(SAMPLE_RATE / 2 / 700) * (count_to_8_khz - 1)
    knots = np.arange(np.ceil(place[-1] - 1e-6) + 1)
    return np.maximum(0, 1 - np.abs(place - knots[:, None]))


def _minimum_phase(log_amplitude: np.ndarray) -> np.ndarray:
    cepstrum = np.fft.irfft(log_amplitude)
    half = cepstrum.shape[-1] // 2
    cepstrum[..., 1:half] *= 2
    cepstrum[..., half + 1 :] = 0
    return np.fft.rfft(cepstrum).imag


class SourceFilter(nn.Module):
    """Both the log amplitude and the minimum phase are linear in the envelope and the knots."""

    amplitude: Tensor
    phase: Tensor
    noise_amplitude: Tensor
    voiced_noise: Tensor
    top_slope: Tensor
    window: Tensor
    taper: Tensor
    hz: Tensor

    def __init__(self, rate: int) -> None:
        super().__init__()
        self.hop = hop = HOP * rate // SAMPLE_RATE // STEPS
        self.lead = hop // 2  # of silence before a piece, for what a filter's edges send backward
        hz = np.fft.rfftfreq(OVERLAP * hop, 1 / rate)
        top_hz = SAMPLE_RATE / 2 if rate == SAMPLE_RATE else ENVELOPE_TOP_HZ
        bins = (hz.clip(max=top_hz) * world.FFT_SIZE / SAMPLE_RATE).astype(int)
        amplitude = np.r_[world.envelope_basis()[:, bins] / 2, triangles(hz, HARMONIC_KNOTS)]
        # Untapered, each piece would end in a step, and the steps would buzz at 125 Hz.
        rise, fall = np.hanning(3 * hop // 4)[: 3 * hop // 8], np.hanning(2 * hop)[hop:]
        constants = {
            "hz": hz,
            "amplitude": amplitude,
            "phase": _minimum_phase(amplitude),
            "noise_amplitude": triangles(hz, NOISE_KNOTS),
            "voiced_noise": DB * np.interp(hz, VOICED_NOISE_HZ, VOICED_NOISE_DB),
            "top_slope": DB * TOP_SLOPE_DB_PER_KHZ * (hz - top_hz).clip(0) / 1000,
            "window": np.hanning(2 * hop + 1)[:-1],
            "taper": np.r_[rise, np.ones(OVERLAP * hop - len(rise) - len(fall)), fall],
        }
        for name, values in constants.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)
        self.num_knots = len(amplitude) - world.ENVELOPE_SIZE, len(self.noise_amplitude)
        self.noise_gain = (rate / SAMPLE_RATE) ** 0.5  # for one spectral density at any rate

    def forward(
        self,
        shape: Tensor,
        noise_knots: Tensor,
        voicing: Tensor,
        pulses: Tensor,
        noise: Tensor,
        top_hz: float | None = None,
    ) -> Tensor:
        """(batch, samples) from (batch, steps, ...) filters and (batch, samples) sources.

        `shape` is WORLD's coded envelope followed by the harmonic knots; `voicing` is from 0 to 1.
        Nothing sounds above any `top_hz`.
        """
        log_amplitude = shape @ self.amplitude + self.top_slope
        if top_hz:
            log_amplitude = log_amplitude - ((self.hz - top_hz) / ROLL_OFF_HZ).clamp(0, 20)
        log_noise = log_amplitude + noise_knots @ self.noise_amplitude + voicing * self.voiced_noise
        phase = shape.detach() @ self.phase
        rotation = torch.complex(phase.cos(), phase.sin())
        harmonic, noisy = (
            torch.view_as_real(self._spectra(source) * rotation)
            for source in (pulses, self.noise_gain * noise)
        )
        spectra = harmonic * (log_amplitude.exp() * voicing)[..., None]
        spectra = torch.addcmul(spectra, noisy, log_noise.exp()[..., None])
        pieces = torch.fft.irfft(torch.view_as_complex(spectra)) * self.taper
        parts = pieces.unflatten(2, (OVERLAP, self.hop)).unbind(2)
        added = [functional.pad(part, (0, 0, n, OVERLAP - 1 - n)) for n, part in enumerate(parts)]
        return sum(added[1:], added[0]).flatten(1)[:, self.hop + self.lead :][:, : pulses.shape[1]]

    def _spectra(self, source: Tensor) -> Tensor:
        hop = self.hop
        pieces = functional.pad(source, (hop, 0)).unfold(1, 2 * hop, hop) * self.window
        return torch.fft.rfft(functional.pad(pieces, (self.lead, (OVERLAP - 2) * hop - self.lead)))
