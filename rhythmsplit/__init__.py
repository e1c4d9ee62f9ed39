"""Split speech into content, timbre, pitch and rhythm, and change any of the last three."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.moved import MovedModules
from rhythmsplit.registry import load_plugins, register

if TYPE_CHECKING:
    from rhythmsplit.config import Precision
    from rhythmsplit.conversion.converter import Converter
    from rhythmsplit.conversion.result import Conversion
    from rhythmsplit.conversion.retimer import Retimer

__version__ = "0.1.0"
__all__ = ["RhythmSplitError", "__version__", "convert", "load", "load_plugins", "register"]

sys.meta_path.append(MovedModules())


@overload
def load(run: None = None, *, settings: Mapping[str, Any] | None = None) -> "Retimer": ...


@overload
def load(run: str | Path, **options: Any) -> "Converter": ...


def load(  # type: ignore[misc]  # The overloads leave the keywords to this signature.
    run: str | Path | None = None,
    *,
    device: str = "auto",
    precision: "Precision" = "auto",
    vocoder: str | Path = "",
    vocoder_config: str | Path = "",
    plugin: str | Path | Iterable[str | Path] = (),
    settings: Mapping[str, Any] | None = None,
) -> "Retimer":
    """Open a run's exported model for converting.

    Args:
        run: the run's folder, or its `model` folder. With none, what is returned changes speed,
            duration, timing and pitch, and downloads nothing.
        device: auto, cpu, cuda, cuda:N or mps.
        precision: of the teacher.
        vocoder: for models that write a mel: "griffin-lim", a run that trained a vocoder, or a
            HiFi-GAN generator checkpoint.
        vocoder_config: HiFi-GAN's JSON, if it does not lie beside the checkpoint.
        plugin: the files or modules that define any parts which are not built in.
        settings: replacements for those that act when converting, as {"rhythm.habit_weight": 0}.
    """
    load_plugins(plugin)
    if run is None:
        from rhythmsplit.config import Config
        from rhythmsplit.config_file import with_values
        from rhythmsplit.conversion.retimer import Retimer

        return Retimer(with_values(Config(), settings) if settings else None)

    from rhythmsplit.conversion.converter import Converter
    from rhythmsplit.models.bundle import load_bundle

    bundle = load_bundle(run).with_settings(settings or {})
    return Converter(bundle, device, precision, vocoder, vocoder_config)


def convert(audio: Any, **options: Any) -> "Conversion":
    """Change a recording's speed, duration, timing or pitch, with no model.

    Args:
        audio: a path, a file's bytes, or (samples, sample rate).
        **options: `speed`, `pitch_shift`, `duration`, `timing` with `timing_from`, `strength` and
            `output_rate`.
    """
    return load().convert(audio, **options)
