"""From a config's names to a model, its typed settings and its renderer."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rhythmsplit import registry
from rhythmsplit.config import Config
from rhythmsplit.config_file import config_to_dict
from rhythmsplit.config_types import build
from rhythmsplit.models.abilities import Abilities
from rhythmsplit.models.base import Model

MODELS = registry.PARTS["model"]


def resolve_model(section: Mapping[str, Any]) -> tuple[str, type[Model], Any]:
    """The name, the class and the typed settings that a config's `model` section describes."""
    options = dict(section)
    name = str(options.pop("name", None) or "default").lower()
    kind = registry.find("model", name, "model.name")
    return name, kind, build(kind.Settings, options, "model")


def with_model_defaults(config: Config) -> Config:
    """`config` with its parts known to exist, and its `model` section typed and complete."""
    name, kind, settings = resolve_model(config.model)
    if config.train.steps == "auto":
        config = replace(config, train=replace(config.train, steps=kind.usual_steps(settings)))
    features = replace(config.features, teacher=config.features.teacher.strip().lower())
    model = {"name": name, **config_to_dict(settings)}
    return check_parts(replace(config, features=features, model=model))


def check_parts(config: Config) -> Config:
    registry.check("teacher", config.features.teacher, "features.teacher")
    registry.check("segmenter", config.rhythm.segmenter, "rhythm.segmenter")
    registry.check("rhythm model", config.rhythm.model, "rhythm.model")
    registry.check("renderer", config.conversion.retimer, "conversion.retimer")
    if config.conversion.renderer:
        registry.check("renderer", config.conversion.renderer, "conversion.renderer")
    return config


def find_renderer(kind: type[Model], settings: Any, config: Config) -> Any:
    """The renderer's class; None for a model that converts nothing by itself."""
    name = config.conversion.renderer or kind.renderer(settings)
    return registry.find("renderer", name) if name else None


def abilities_of(config: Config) -> Abilities | None:
    """What the model that `config` trains will be able to do."""
    _, kind, settings = resolve_model(config.model)
    renderer = find_renderer(kind, settings, config)
    return renderer.abilities_with(kind, settings) if renderer else None
