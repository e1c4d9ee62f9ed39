"""The models by name. A new model is one module and one line here."""

import importlib
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from rhythmsplit.config import Config
from rhythmsplit.config_types import build
from rhythmsplit.errors import ConfigError, suggestion
from rhythmsplit.models.base import Model

# Imported on demand, so that converting with one model never pays for the others' libraries.
MODELS = {
    "default": "rhythmsplit.models.default:DefaultModel",
    "speechsplit": "rhythmsplit.models.speechsplit.model:SpeechSplit",
    "autopst": "rhythmsplit.models.autopst.model:AutoPst",
    "sea": "rhythmsplit.models.sea:Sea",
    "mel_vocoder": "rhythmsplit.models.mel_vocoder:MelVocoder",
}


def resolve_model(section: Mapping[str, Any]) -> tuple[str, type[Model], Any]:
    """The name, the class and the typed settings that a config's `model` section describes."""
    options = dict(section)
    name = str(options.pop("name", None) or "default").lower()
    if name not in MODELS:
        raise ConfigError(
            f"Unknown model.name {name!r}.{suggestion(name, MODELS)} Models: {', '.join(MODELS)}."
        )
    module, _, attribute = MODELS[name].partition(":")
    kind = getattr(importlib.import_module(module), attribute)
    return name, kind, build(kind.Settings, options, "model")


def with_model_defaults(config: Config) -> Config:
    """`config` with its `model` section checked, typed and complete."""
    name, _, settings = resolve_model(config.model)
    return replace(config, model={"name": name, **asdict(settings)})
