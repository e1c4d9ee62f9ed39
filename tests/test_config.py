import contextlib
import re
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

import pytest
import yaml
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st

from rhythmsplit.config import Config
from rhythmsplit.config_file import (
    build,
    config_to_dict,
    flatten,
    load_config,
    packaged_configs,
    save_config,
)
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.models.base import with_model_defaults

KEYS = sorted(flatten(config_to_dict(with_model_defaults(Config()))))


def read(folder, text, *overrides):
    (folder / "c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return with_model_defaults(load_config(folder / "c.yaml", overrides))


def test_hparams_holds_every_key_with_its_default_and_a_comment():
    text = (ROOT / "hparams.yaml").read_text()
    assert sorted(flatten(yaml.safe_load(text))) == KEYS
    assert with_model_defaults(load_config("hparams")) == with_model_defaults(Config())
    assert all(" # " in line for line in text.splitlines() if re.match(r" *\w+: +[^ #]", line))


@pytest.mark.parametrize("name", packaged_configs())
def test_packaged_configs_survive_saving(name, tmp_path):
    config = with_model_defaults(load_config(name))
    save_config(config, tmp_path / "saved.yaml")
    assert with_model_defaults(load_config(tmp_path / "saved.yaml")) == config


def test_values_follow_their_declared_type(tmp_path):
    text = "train: {learning_rate: 1e-4, steps: 0017}\ndata:\n  exclude: [0017, 84_121123, no]\n"
    config = read(tmp_path, text, "out=007", "train.log_every=1e3", "loader.pad_to_max=Yes")
    assert (config.train.learning_rate, config.train.steps, config.train.log_every) == (
        1e-4,
        17,
        1000,
    )
    assert config.data.exclude == ("0017", "84_121123", "no")
    assert config.out == "007" and config.loader.pad_to_max is True


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_editors(tmp_path, encoding):
    config = read(tmp_path, "out: café\r\ntrain:\r\n  steps: 5\t# five\r\n".encode(encoding))
    assert (config.out, config.train.steps) == ("café", 5)


def test_model_keys_hold_whichever_side_of_the_name_they_stand():
    for overrides in (
        ["model.width=32", "model.name=autopst"],
        ["model.name=autopst", "model.width=32"],
    ):
        assert load_config("hparams", overrides).model == {"name": "autopst", "width": "32"}


def test_the_authors_names_are_understood(tmp_path):
    config = read(tmp_path, "meta_file: a.meta\nfeat_dir_2: cep\nsamplier: 3\n")
    assert (config.data.meta_file, config.data.feat_dir_2, config.loader.samplier) == (
        "a.meta",
        "cep",
        3,
    )


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}x]\n" for n in range(9))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("train: {step: 5}", "Did you mean 'train.steps'"),
        ("learning_rate: 0.1", "'train.learning_rate'"),
        ("model: {widht: 5}", "Did you mean 'model.width'"),
        ("model: {name: autopts}", "Did you mean 'autopst'"),
        ("train: {steps: many}", "train.steps must be a whole number"),
        ("train: {steps: 1.5}", "whole number"),
        ("train: {steps: -1}", "from 1 to"),
        ("train: {learning_rate: nan}", "must be a number"),
        ("features: {teacher: sll}", "Did you mean 'ssl'"),
        ("seed: 1\nseed: 2", "line 2 repeats 'seed'"),
        ("train: 5", "group of settings"),
        ("seed: [", "not valid YAML"),
        ("train:\n\tsteps: 5", "not tabs"),
        ("train:\n  steps:\u00a05", "line 2 has a no-break space"),
        ("seed: !!python/object/apply:os.getcwd []", "plain value"),
        ("version: 99", "newer RhythmSplit"),
        ("seed: " + "[" * 500, "limit"),
        (BOMB, "limit"),
        ("#" * 2**21, "limit"),
    ],
    ids=lambda value: value[:25],
)
def test_bad_settings_get_one_line(tmp_path, text, said):
    with pytest.raises(RhythmSplitError, match=re.escape(said)) as caught:
        read(tmp_path, text)
    assert "\n" not in str(caught.value)


@given(st.text(" \n\t:-[]{}&*!#\"'|>?ae1.=<"), st.sampled_from(KEYS), st.text("[]{}:,a1e.- "))
def test_any_text_is_read_or_refused(tmp_path_factory, text, key, value):
    for content, overrides in ((text, ()), (f"{key}: {text}", ()), ("", (f"{key}={value}",))):
        with contextlib.suppress(RhythmSplitError):
            assert isinstance(read(tmp_path_factory.getbasetemp(), content, *overrides).seed, int)


class Shape(Enum):
    ROUND = "round"


@dataclass(frozen=True)
class Plain:
    width: int = 96
    rate: float | None = None
    sizes: list[int] = field(default_factory=list)
    pair: tuple[int, float] = (1, 1.0)
    folder: Path = Path()
    shape: Shape = Shape.ROUND


def test_settings_may_have_plain_python_types():
    text = {"width": "1e2", "rate": "none", "sizes": "3", "pair": ["2", ".5"], "folder": "a"}
    built = build(Plain, text | {"shape": "Round"})
    assert built == Plain(100, None, [3], (2, 0.5), Path("a"))
    assert build(Plain, config_to_dict(built)) == built
    with pytest.raises(RhythmSplitError, match=r"model\.width must be a whole number, not 'wide'"):
        build(Plain, {"width": "wide"}, "model")
