import pytest

from rhythmsplit.config_file import load_config, save_config
from rhythmsplit.training.teacher_choice import WAV2VEC2, WHISPER, with_chosen_teacher


def chosen(*overrides):
    features = with_chosen_teacher(load_config(None, overrides)).features
    return features.ssl_model, features.ssl_layer


@pytest.mark.parametrize(
    ("override", "teacher"),
    [
        ("seed=0", (WHISPER, 5)),
        ("features.ssl_layer=9", (WAV2VEC2, 9)),
        ("features.ssl_model=microsoft/wavlm-base", ("microsoft/wavlm-base", 6)),
    ],
)
def test_a_new_run_takes_whisper_unless_it_names_another(tmp_path, override, teacher):
    assert chosen(f"out={tmp_path}", override) == teacher


def test_a_run_that_began_with_wav2vec2_keeps_it(tmp_path):
    earlier = load_config(None, [f"features.ssl_model={WAV2VEC2}", "features.ssl_layer=6"])
    save_config(earlier, tmp_path / "config.yaml")
    assert chosen(f"out={tmp_path}") == (WAV2VEC2, 6)
