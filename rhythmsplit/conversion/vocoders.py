"""Choosing what turns a model's mel into sound."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.models.base import MelModel
from rhythmsplit.models.bundle import Bundle, load_part
from rhythmsplit.models.mel_vocoder import MelVocoder


def choose_vocoder(
    bundle: Bundle, choice: str | Path, config: str | Path, device: torch.device
) -> Callable[[np.ndarray], np.ndarray]:
    """From a front-end mel to a wave: the chosen one, else the run's own, else Griffin-Lim."""
    assert isinstance(bundle.model, MelModel)
    learned = bundle.parts.get("vocoder") if not choice else None
    if choice and choice != "griffin-lim":
        if Path(choice).is_file():
            from rhythmsplit.audio.hifigan import load_hifigan

            generator, offset = (
                load_hifigan(Path(choice), Path(config) if config else None).to(device),
                bundle.model.MEL_OFFSET,
            )
            return lambda mel: generator.vocode(mel + offset)
        if not Path(choice).is_dir():
            raise RhythmSplitError(
                f"{choice}: no such vocoder. "
                f"Give griffin-lim, a run, or a HiFi-GAN generator checkpoint."
            )
        learned = load_part(choice, "mel_vocoder")
    if learned and isinstance(learned.model, MelVocoder):
        return learned.model.to(device).vocode
    from rhythmsplit.audio.griffin_lim import griffin_lim

    return griffin_lim
