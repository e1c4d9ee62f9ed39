"""A new voice's waves, and the excitation that a synthesiser needs to match them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.excitation import locked_pulse_train
from rhythmsplit.features.waves import bandwidth_hz, samples_of
from rhythmsplit.models.synthesis.synthesiser import Excitation, Synthesiser, draw_excitation

RANGE_DB = 35.0  # Quieter frames hold more of the room than of the voice.
NARROWEST_HZ = 3400.0  # a telephone's


class Recorded:
    """Each clip is brought to a loudness of 0 dB."""

    def __init__(
        self, clips: Sequence[Analysis], synthesiser: Synthesiser, rng: np.random.Generator
    ) -> None:
        def joined(arrays: list[np.ndarray]) -> Tensor:
            return torch.from_numpy(np.concatenate(arrays)).to(synthesiser.voices)

        self.synthesiser, rate, waves, drawn = synthesiser, synthesiser.rate, [], []
        for clip in clips:
            wave = samples_of(clip, rate)
            pulses = locked_pulse_train(wave.ravel(), clip.f0, rate).reshape(wave.shape)
            waves.append(wave * 10 ** (-clip.loudness_db / 20))
            drawn.append(draw_excitation(clip.f0, pulses, rng))
        self.sources = [joined([one[name] for one in drawn]) for name in Excitation._fields]
        self.is_loud = joined([one.level > one.loudness_db - RANGE_DB for one in clips])[:, None]
        self.wave = joined(waves) * self.is_loud
        # A band that the recording lacks is no part of the voice.
        self.top_hz = max(bandwidth_hz(wave, rate, NARROWEST_HZ) for wave in waves)

    def beside(
        self, hidden: Tensor, envelope: Tensor, voice: Tensor, at: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The synthesiser's wave and the real one, at the (batch, frames) places `at`."""
        excitation = Excitation(*(source[at] for source in self.sources))
        made = self.synthesiser(hidden, envelope, voice, excitation)
        return (made.view_as(self.wave[at]) * self.is_loud[at]).flatten(1), self.wave[at].flatten(1)
