"""The shipped labeller, and fine-tuning it."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soxr
import torch
from helpers import RATE, the_error
from scipy import signal

import rhythmsplit
from rhythmsplit.analysis import labeller
from rhythmsplit.analysis import segmentation as result
from rhythmsplit.analysis.labeller import load_labeller
from rhythmsplit.audio import world
from rhythmsplit.audio.files import load_audio
from rhythmsplit.labels.files import textgrid
from rhythmsplit.models.bundle import load_bundle, load_part
from rhythmsplit.models.labeller.examples import LABELS, NUCLEUS_FLAG, marks_of
from rhythmsplit.pretrained import locate


def scores(shared, name, folder):
    rhythmsplit.measure(shared / "speech" / name, out=folder)
    scorer = [shared / "tools/boundaries.py", folder, "--labels", shared / "speech" / name]
    return json.loads(subprocess.check_output([sys.executable, *scorer]))


def test_timit_agrees_with_its_labels(shared, tmp_path):
    found = scores(shared, "timit", tmp_path)
    assert found["f1"] >= 80.5 and found["syllable_f1"] >= 88 and found["count_error"] <= 6
    assert found["vowel_accuracy"] > 82.2  # what spectral change and loudness peaks score
    for name, floor in {
        "articulation_rate": 80,
        "percent_v": 72,
        "delta_c": 50,
        "npvi_v": 48,
    }.items():
        assert found["measures"][name]["r"] >= floor


def test_segment_np_cuts_segments_of_a_phones_size(shared, tmp_path):
    rhythmsplit.measure(timit := shared / "speech/timit", out=tmp_path, method="segment_np")
    scorer = [shared / "tools/boundaries.py", tmp_path, "--labels", timit, "--tier", "units"]
    found = json.loads(subprocess.check_output([sys.executable, *scorer]))
    assert found["f1"] > 60.2 and found["r_value"] > 63  # what it scores on cepstra


def test_other_languages_and_learners_agree_with_theirs(shared, tmp_path):
    found = scores(shared, "languages", tmp_path / "languages")
    assert found["f1"] >= 72 and found["vowel_accuracy"] >= 85.5 and found["count_error"] <= 13.5
    assert scores(shared, "learners/test", tmp_path / "learners")["count_error"] <= 27


def test_a_held_vowel_is_not_many_syllables(shared):
    assert 1 <= len(rhythmsplit.segment(shared / "faults/held-vowel.flac").syllables) <= 2


def whispered(wave):
    frames = world.analyse(wave)
    return world.synthesise(
        world.WorldFrames(0 * frames.f0_hz, frames.envelope, frames.aperiodicity)
    )


CHANGES = {
    "slow": lambda wave: rhythmsplit.convert((wave, RATE), speed=0.6).wave,
    "fast": lambda wave: rhythmsplit.convert((wave, RATE), speed=1.25).wave,
    "a child's throat": lambda wave: soxr.resample(wave, 5, 4),
    "a whisper": whispered,
    "noise at 10 dB": lambda wave: (
        wave + np.random.default_rng(0).normal(0, wave.std() / 10**0.5, len(wave))
    ),
    "a telephone": lambda wave: signal.sosfilt(
        signal.butter(8, (300, 3400), "band", fs=RATE, output="sos"), wave
    ),
    "40 dB quieter": lambda wave: wave / 100,
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_syllables_of_changed_speech_are_still_counted(shared, change):
    paths = sorted((shared / "speech/timit").rglob("*.flac"))[::6]
    real = rhythmsplit.measure(*(path.with_suffix(".phn") for path in paths)).overall
    found = [rhythmsplit.segment((CHANGES[change](load_audio(path)), RATE)) for path in paths]
    assert sum(len(one.syllables) for one in found) == pytest.approx(
        real["num_syllables"], rel=0.15
    )


def test_numpy_gives_what_torch_learned(unseen):
    wave = load_audio(unseen / "mid/100.wav")
    found = load_labeller("labeller")(wave)
    centres = (np.arange(2 * len(found.boundary)) * 80 - 40).clip(0, len(wave))
    inputs = torch.tensor(labeller.inputs_of(labeller.band_powers(wave, centres)))
    logits = load_part("labeller", "labeller").model.logits(inputs[None])[0]
    np.testing.assert_allclose(found.phones, logits[:, 2:].softmax(-1), atol=1e-4)
    np.testing.assert_allclose(
        np.c_[found.boundary, found.nucleus], logits[:, :2].sigmoid(), atol=1e-4
    )
    assert sum(path.stat().st_size for path in locate("labeller").iterdir()) < 1e6


def test_a_long_recordings_samples_are_not_kept(unseen, monkeypatch):
    path = unseen / "mid/100.wav"
    kept = rhythmsplit.segment(path)
    monkeypatch.setattr(result, "MAX_KEPT_S", 1)
    unkept = rhythmsplit.segment(path)
    assert unkept.audio == path and unkept.tiers == kept.tiers
    np.testing.assert_array_equal(unkept.wave, kept.wave)
    np.testing.assert_array_equal(unkept.f0_hz, rhythmsplit.load().analyse(path).f0)


def test_a_users_labels_become_targets(tmp_path):
    phones = [(1.1, 1.2, "\u0283"), (1.2, 1.25, "y"), (1.25, 1.4, "\u0259"), (1.5, 1.6, "m")]
    (tmp_path / "a.TextGrid").write_text(
        textgrid({"phones": phones, "syllables": [(1.1, 1.4, "1")]}), "utf-8"
    )
    marks = marks_of(tmp_path / "a.TextGrid", 1.0, 50).ravel()
    found = {int(ms): LABELS[marks[ms] % NUCLEUS_FLAG - 1] for ms in np.flatnonzero(marks)}
    assert found == {
        0: "SIL",
        100: "consonant",
        200: "vowel",
        250: "vowel",
        400: "SIL",
        500: "M",
        600: "SIL",
    }
    assert np.flatnonzero(marks > NUCLEUS_FLAG).tolist() == [250]


def test_fine_tuning_learns_a_users_corrections(corpus, unseen, run, tmp_path, command):
    """This user calls every fricative a sonorant."""
    labels, tuned, clip = tmp_path / "labels", tmp_path / "tuned", unseen / "mid/100.wav"
    assert command("segment", corpus, "--out", labels)[0] == 0
    for grid in labels.rglob("*.TextGrid"):
        grid.write_text(grid.read_text().replace("obstruent", "sonorant"))
    (labels / "low/000.TextGrid").unlink()
    settings = [
        f"model.labels={labels}",
        "train.steps=60",
        "train.batch_size=8",
        "train.learning_rate=0.003",
    ]
    status, printed = command(
        "--config", "labeller-tune", "--data", corpus, "--out", tuned, *settings
    )
    assert status == 1 and "000.wav: it has no phones" in printed

    def labels_of(segmentation):
        return {phone.label for phone in segmentation.phones}

    own = rhythmsplit.segment(clip, method=tuned)
    assert "obstruent" in labels_of(rhythmsplit.segment(clip)) - labels_of(own)
    for model in (None, run):
        chosen = rhythmsplit.load(model, settings={"segmentation.labeller": str(tuned)})
        assert rhythmsplit.segment(clip, chosen).phones == own.phones
    assert command("segment", clip, "--method", tuned, "--out", tmp_path / "a.TextGrid")[0] == 0
    assert "obstruent" not in (tmp_path / "a.TextGrid").read_text()


def test_a_run_keeps_the_labeller_that_it_was_trained_with(run, unseen, tmp_path, monkeypatch):
    stored = load_bundle(run).parts["labeller"].model.arrays()
    assert stored.keys() == load_labeller("labeller").weights.keys()
    monkeypatch.setattr(labeller, "locate", lambda _: tmp_path)  # as if the package had none
    assert rhythmsplit.segment(unseen / "mid/100.wav", rhythmsplit.load(run)).syllables


def test_another_model_is_no_labeller(run, unseen, tmp_path, command):
    damaged = shutil.copytree(locate("labeller"), tmp_path / "damaged")
    (damaged / "model.safetensors").write_bytes(b"half")
    for method in (run, damaged, tmp_path / "absent"):
        status, printed = command("segment", unseen, "--method", method, "--out", tmp_path / "out")
        assert status == 2 and "no labeller here" in the_error(printed)
