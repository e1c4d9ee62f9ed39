"""Which model and layer `auto` means for the `ssl` teacher."""

from dataclasses import replace
from typing import Any

from rhythmsplit.config import Config
from rhythmsplit.config_file import load_config
from rhythmsplit.features.store import read_recipes
from rhythmsplit.models.bundle import find_model_folder, load_bundle
from rhythmsplit.pretrained import locate
from rhythmsplit.utils.checkpoints import load_checkpoint, load_newest
from rhythmsplit.utils.run_folder import RunFolder

WHISPER, WHISPER_LAYER, WHISPER_DEPTH = "openai/whisper-base", 5, 6
WAV2VEC2, WAV2VEC2_LAYER = "facebook/wav2vec2-base-960h", 6


def with_chosen_teacher(config: Config, is_new: bool = False) -> Config:
    """Weights and features are of use only with their own teacher, so that one comes first."""
    model, layer = config.features.ssl_model, config.features.ssl_layer
    if "auto" not in (model, layer):
        return config
    earlier = {} if is_new else _teacher_of_run(RunFolder.of(config))
    earlier = earlier or _teacher_of(config.train.warm_start)
    if model == "auto":
        # A config of an earlier release may name a deep layer alone, and mean wav2vec2's.
        is_deep = layer != "auto" and layer > WHISPER_DEPTH
        model = earlier.get("model", WAV2VEC2 if is_deep else WHISPER)
    if layer == "auto":
        usual = WHISPER_LAYER if "whisper" in model.lower() else WAV2VEC2_LAYER
        layer = earlier["layer"] if earlier.get("model") == model else usual
    return replace(config, features=replace(config.features, ssl_model=model, ssl_layer=layer))


def _named_by(features: dict[str, Any]) -> dict[str, Any]:
    named = {"model": features["ssl_model"], "layer": features["ssl_layer"]}
    return named if features["teacher"] == "ssl" and "auto" not in named.values() else {}


def _teacher_of_run(run: RunFolder) -> dict[str, Any]:
    if run.config.exists():
        return _named_by(vars(load_config(run.config).features))
    spec = read_recipes(run).get("teacher", {})
    return spec if spec.get("name") == "ssl" else {}


def _teacher_of(warm_start: str) -> dict[str, Any]:
    if not warm_start:
        return {}
    path = locate(warm_start)
    if find_model_folder(path):
        spec = load_bundle(path).teacher
        return spec if spec["name"] == "ssl" else {}
    state = (
        load_checkpoint(path) if path.suffix == ".pt" else load_newest(RunFolder(path).checkpoints)
    )
    return _named_by(state["config"]["features"]) if state else {}
