"""What a run starts from, where its config says `auto`."""

import logging

import pytest
from stored.conversions import KINDS

from rhythmsplit import registry
from rhythmsplit.config_file import load_config
from rhythmsplit.data.store import write_recipes
from rhythmsplit.models.bundle import load_bundle
from rhythmsplit.training.start import resolve_config
from rhythmsplit.utils.run_folder import RunFolder

WAV2VEC2 = "facebook/wav2vec2-base-960h"


def resolved(tmp_path, *overrides, config="hparams"):
    return resolve_config(load_config(config, [f"out={tmp_path}", *overrides]))


def test_the_default_config_fine_tunes_the_base_model_with_its_very_teacher(tmp_path):
    config, base = resolved(tmp_path), load_bundle("base")
    assert (config.train.warm_start, config.train.steps) == ("base", 700)
    assert config.model["width"] == base.model.settings.width and config.model["voice_size"]
    assert config.features.ssl_revision == base.teacher["revision"]


@pytest.mark.parametrize(
    "override",
    ["features.teacher=sea", "features.ssl_layer=4", "model.width=64", "model.sample_rate=48000"],
)
def test_what_the_base_model_cannot_serve_trains_from_scratch_and_says_so(
    tmp_path, caplog, override
):
    caplog.set_level(logging.INFO, "rhythmsplit")
    config = resolved(tmp_path, override)
    assert (config.train.warm_start, config.train.steps, config.model["voice_size"]) == (
        "",
        3000,
        0,
    )
    assert (
        f"from scratch, because the base model has another {override.split('=')[0]}" in caplog.text
    )


def test_one_setting_trains_from_scratch(tmp_path):
    assert resolved(tmp_path, "train.warm_start=none").train.warm_start == ""


def test_a_warm_start_gives_its_shape(tmp_path):
    assert resolved(tmp_path, f"train.warm_start={KINDS}/quick").model["width"] == 16


@pytest.mark.parametrize(
    ("model", "layer"), [("microsoft/wavlm-base", 6), ("openai/whisper-tiny", 3)]
)
def test_each_teacher_has_a_layer_of_its_own(tmp_path, model, layer):
    features = resolved(tmp_path, f"features.ssl_model={model}").features
    assert (features.ssl_layer, features.ssl_revision) == (layer, "main")


def test_features_that_were_made_with_wav2vec2_keep_it(tmp_path):
    teacher = {"name": "ssl", "model": WAV2VEC2, "layer": 6, "revision": "abc"}
    write_recipes(RunFolder(tmp_path), teacher=teacher)
    features = resolved(tmp_path).features
    assert (features.ssl_model, features.ssl_layer, features.ssl_revision) == (WAV2VEC2, 6, "abc")


def test_configs_of_earlier_releases_keep_their_meaning(tmp_path):
    (tmp_path / "a.yaml").write_text("features: {ssl_layer: 9}\nrhythm: {tempo_gain: 1}")
    assert resolved(tmp_path, config=tmp_path / "a.yaml").features.ssl_model == WAV2VEC2
    (tmp_path / "b.yaml").write_text("model: {name: base, width: 32}")
    model = resolved(tmp_path, config=tmp_path / "b.yaml").model
    assert (model["name"], model["width"], model["voice_size"]) == ("default", 32, 128)


def test_a_variant_of_a_model_keeps_the_configs_settings(monkeypatch):
    monkeypatch.setitem(registry.PARTS["model"], "variant", registry.find("model", "autopst"))
    assert load_config("autopst-small", ["model.name=variant"]).model["width"] == "128"
