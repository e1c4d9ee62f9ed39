"""The one value that holds what is known of a stretch of speech."""

import numpy as np
import pytest
import safetensors.numpy
import torch

import rhythmsplit
from rhythmsplit.audio.pitch import track_f0
from rhythmsplit.training.checkpoints import load_newest
from rhythmsplit.training.start import read_donor


@pytest.mark.parametrize("has_model", [False, True])
def test_the_units_and_the_phones_agree_on_the_pauses(converter, unseen, has_model):
    for path in sorted(unseen.rglob("*.wav")):
        tiers = rhythmsplit.segment(path, converter if has_model else None, method="units").tiers
        pauses = [
            [one[:2] for one in tiers[name] if one.is_silence] for name in ("classes", "phones")
        ]
        np.testing.assert_allclose(*pauses, atol=1e-5)


def test_f0_is_tracked_once_and_alike_with_a_model_and_without(converter, unseen, monkeypatch):
    path, calls = unseen / "mid/100.wav", []
    monkeypatch.setattr(
        "rhythmsplit.analysis.analysis.track_f0", lambda *given: calls.append(1) or track_f0(*given)
    )
    contours = [rhythmsplit.segment(path).f0_hz, converter.convert(path, "low").source.f0_hz]
    assert len(calls) == 2
    np.testing.assert_array_equal(*contours)


def test_an_export_leaves_out_the_discriminators_and_a_warm_start_has_them(run):
    exported = safetensors.numpy.load_file(run / "model/model.safetensors")
    assert not [name for name in exported if "discriminators" in name]
    name, trained = (
        "losses.discriminators.0.input.weight",
        load_newest(run / "checkpoints")["model"],
    )
    assert torch.equal(read_donor(str(run)).weights[name], trained[name])
