"""Models' own codes: getting them, decoding them, probing them, and the hooks that shape them."""

import runpy
import sys

import numpy as np
import pytest
import torch
from helpers import NARROW, ROOT, TINY, same_weights, small_config

import rhythmsplit
from rhythmsplit.audio.pitch import fill_unvoiced
from rhythmsplit.corpus.generated import VOICES
from rhythmsplit.evaluation.experiments.probing import COLUMNS, probes
from rhythmsplit.evaluation.experiments.running import ABOVE, NOT_SHOWN, Claim, weigh
from rhythmsplit.evaluation.experiments.study import Study
from rhythmsplit.evaluation.metrics import value_of
from rhythmsplit.training.checkpoints import load_newest
from solver import train


def test_each_known_code_is_found_where_it_is_and_nowhere_else(run, corpus, tmp_path, monkeypatch):
    converter, rng = rhythmsplit.load(run), np.random.default_rng(0)

    def known(_, clip):
        log_f0 = np.log(fill_unvoiced(clip.f0))
        nearest = np.abs(
            np.median(log_f0) - np.log([one.f0_hz for one in VOICES.values()])
        ).argmin()
        contour = (log_f0 - log_f0[clip.f0 > 0].mean())[:, None]
        codes = {
            "f0": contour,
            "speaker": np.eye(3)[nearest],
            "noise": rng.normal(size=(len(log_f0), 8)),
        }
        return {name: torch.tensor(code) for name, code in codes.items()}

    monkeypatch.setattr(type(converter.bundle.model), "representations", known)
    samples = probes(Study(corpus, tmp_path, converter=converter)).samples
    found = {
        row: np.array([value_of(own[column]) for column in COLUMNS]) for row, own in samples.items()
    }
    assert found["speaker"][0] > 99 and found["f0"][1] > 90
    for row, column in (("speaker", 0), ("f0", 1), ("noise", [])):
        assert np.delete(found[row] - found["chance"], column).max() < 10
    assert found["input: mel"][2] > found["chance"][2] + 15


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("default", {"content", "pitch"}),
        ("speechsplit", {"content", "rhythm", "pitch"}),
        ("autopst", {"content"}),
        ("sea", {"content"}),
    ],
)
def test_a_model_gives_its_codes_and_decodes_edited_ones(corpus, unseen, tmp_path, name, wanted):
    converter = rhythmsplit.load(train(small_config(name, corpus, tmp_path / "run")).root)
    analysis = converter.analyse(unseen / "mid/100.wav")
    codes = converter.arrays(analysis)
    assert codes.keys() & {"content", "rhythm", "pitch"} == wanted
    assert all(
        len(codes[key].times_s) == len(codes[key].values) == analysis.num_frames for key in wanted
    )
    whole = converter.decode(codes, "low")
    assert len(whole) == pytest.approx(len(analysis.wave), abs=512)
    for key in wanted:
        assert not np.array_equal(
            whole, converter.decode(codes | {key: codes[key].values[::-1].copy()}, "low")
        )
    doubled = {key: codes[key].values.repeat(2, axis=0) for key in wanted}
    assert len(converter.decode(doubled, "low")) == pytest.approx(2 * len(whole), abs=1024)
    with pytest.raises(rhythmsplit.RhythmSplitError, match="content code"):
        converter.decode(codes | {"content": np.zeros((9, 999))}, "low")


@pytest.mark.parametrize(
    ("untrained", "plain", "verdict"),
    [(10, 10, "yes"), (90, 10, f"{NOT_SHOWN}: an untrained"), (10, 95, "yes, but")],
)
def test_a_claim_must_beat_its_controls(untrained, plain, verdict):
    rows = {"ours": 90, "ours, untrained": untrained, "ours, no network": plain}
    samples = {
        row: {"x": {str(n): (str(n), value + n, 1) for n in range(8)}}
        for row, value in rows.items()
    }
    holds = weigh(Claim("", "", "x", ABOVE, 50, "ours"), {"samples": samples})["holds"]
    assert holds == verdict if verdict == "yes" else holds.startswith(verdict)


def test_an_untrained_model_gets_no_diagnosis(corpus, unseen, tmp_path, command):
    settings = "train.learning_rate=1e-9", "vocoder.steps=auto"
    run = train(small_config("speechsplit", corpus, tmp_path / "run", *settings)).root
    printed = command(
        "reproduce", "removal", "--model", run, "--data", unseen / "low", "--out", tmp_path / "out"
    )[1]
    assert printed.count("none: it speaks hardly better") == 4 and "leaks" not in printed


def test_the_example_of_hooks_ends_in_a_comparison(corpus, tmp_path, monkeypatch, capsys):
    example = ROOT / "examples/own_resampler.py"
    narrow = [f"model.{one}" for one in NARROW["autopst"][1].split()]
    arguments = [str(corpus), str(tmp_path), "--sentences=1", *TINY, *narrow]
    monkeypatch.setattr(sys, "argv", [str(example), *arguments])
    runpy.run_path(str(example), run_name="__main__")
    assert len(example.read_text().splitlines()) < 60
    assert "ours - plain" in capsys.readouterr().out
    plain, ours = (sorted(tmp_path.glob(f"{name}/runs/*")) for name in ("plain", "ours"))
    assert len(ours) == 3 and not same_weights(plain[0], ours[0])


def test_a_loss_term_joins_the_loss(corpus, tmp_path):
    @rhythmsplit.register("loss", "three")
    class Three:
        LAYER = "network.output"

        def __call__(self, output, batch):
            return 0 * output.sum() + 3

    losses = []
    for name, extra in (("plain", "[]"), ("more", "[three]")):
        config = small_config(
            "default", corpus, tmp_path / name, f"train.extra_losses={extra}", "train.log_every=1"
        )
        losses.append(
            load_newest(train(config).checkpoints)["progress"]["curves"]["main/train/loss"][0][1]
        )
    assert losses[1] - losses[0] == pytest.approx(3, abs=1e-4)
