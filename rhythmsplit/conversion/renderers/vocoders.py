"""Choosing what turns a model's mel into sound."""

from dataclasses import replace
from pathlib import Path
from typing import Protocol, cast

import numpy as np

from rhythmsplit.audio import world
from rhythmsplit.audio.griffin_lim import griffin_lim
from rhythmsplit.conversion.renderers.base import Setup
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.models.bundle import load_part
from rhythmsplit.pretrained import locate

VOICED_APERIODICITY_DB = -6.0


class Vocoder(Protocol):
    def __call__(self, mel: np.ndarray, f0_hz: np.ndarray | None = None) -> np.ndarray:
        """A 16 kHz wave from a (frames, 80) mel, on the contour `f0_hz` or else the mel's own."""


def choose_vocoder(setup: Setup) -> Vocoder:
    """The chosen one, else the run's own, else Griffin-Lim."""
    bundle, choice, config, device = setup.bundle, setup.vocoder, setup.vocoder_config, setup.device
    learned = bundle.parts.get("vocoder") if not choice else None
    if choice and choice != "griffin-lim":
        if locate(choice).is_file():
            from rhythmsplit.audio.hifigan import load_hifigan

            generator = load_hifigan(Path(choice), Path(config) if config else None).to(device)
            return lambda mel, f0_hz=None: generator.vocode(mel + bundle.model.MEL_OFFSET)
        if not locate(choice).is_dir():
            raise RhythmSplitError(
                f"{choice}: no such vocoder. "
                f"Give vocoder, griffin-lim, a run, or a HiFi-GAN generator checkpoint."
            )
        learned = load_part(choice, "mel_vocoder")
    if learned:
        return cast(Vocoder, learned.model.to(device).vocode)

    return _griffin_lim_on_f0


def _griffin_lim_on_f0(mel: np.ndarray, f0_hz: np.ndarray | None = None) -> np.ndarray:
    wave = griffin_lim(mel)
    if f0_hz is None:
        return wave
    frames = world.analyse(wave[:-1])
    # A frame that was left rough would stay noise, whatever F0 it were given.
    aperiodicity = np.minimum(frames.aperiodicity, VOICED_APERIODICITY_DB)
    return world.synthesise(replace(frames, f0_hz=f0_hz, aperiodicity=aperiodicity))
