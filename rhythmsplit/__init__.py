"""Split speech into content, timbre, pitch and rhythm, and change any of the last three."""

from pathlib import Path
from typing import TYPE_CHECKING

from rhythmsplit.errors import RhythmSplitError

if TYPE_CHECKING:
    from rhythmsplit.config import Precision
    from rhythmsplit.conversion.converter import Converter

__version__ = "0.1.0"
__all__ = ["RhythmSplitError", "__version__", "load"]


def load(
    run: str | Path,
    *,
    device: str = "auto",
    precision: "Precision" = "auto",
    vocoder: str | Path = "",
    vocoder_config: str | Path = "",
) -> "Converter":
    """Open a run's exported model for converting.

    `vocoder` matters only to models that write a mel: "griffin-lim", a run that trained a vocoder,
    or a HiFi-GAN generator checkpoint, whose JSON is `vocoder_config` or else lies beside it.
    """
    from rhythmsplit.conversion.converter import Converter
    from rhythmsplit.models.bundle import load_bundle

    return Converter(load_bundle(run), device, precision, vocoder, vocoder_config)
