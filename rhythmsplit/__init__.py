"""Split speech into content, timbre, pitch and rhythm, and change any of the last three."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.moved import MovedModules
from rhythmsplit.registry import load_plugins, register

if TYPE_CHECKING:
    from rhythmsplit.config import Precision
    from rhythmsplit.conversion.converter import Converter

__version__ = "0.1.0"
__all__ = ["RhythmSplitError", "__version__", "load", "load_plugins", "register"]

sys.meta_path.append(MovedModules())


def load(
    run: str | Path,
    *,
    device: str = "auto",
    precision: "Precision" = "auto",
    vocoder: str | Path = "",
    vocoder_config: str | Path = "",
    plugin: str | Path | Iterable[str | Path] = (),
    settings: Mapping[str, Any] | None = None,
) -> "Converter":
    """Open a run's exported model for converting.

    Args:
        run: the run's folder, or its `model` folder.
        device: auto, cpu, cuda, cuda:N or mps.
        precision: of the teacher.
        vocoder: for models that write a mel: "griffin-lim", a run that trained a vocoder, or a
            HiFi-GAN generator checkpoint.
        vocoder_config: HiFi-GAN's JSON, if it does not lie beside the checkpoint.
        plugin: the files or modules that define any parts which are not built in.
        settings: replacements for those that act when converting, as {"rhythm.habit_weight": 0}.
    """
    from rhythmsplit.conversion.converter import Converter
    from rhythmsplit.models.bundle import load_bundle

    load_plugins(plugin)
    bundle = load_bundle(run).with_settings(settings or {})
    return Converter(bundle, device, precision, vocoder, vocoder_config)
