"""The authors' checkpoints, vocoder and feature folders, as stand-ins in their layouts."""

import json
import pickle
import runpy

import numpy as np
import pytest
import torch
from helpers import RATE, Runs, small_config, the_error
from torch.nn.utils.parametrizations import weight_norm

import rhythmsplit
from rhythmsplit.audio.hifigan import HifiGan, load_hifigan
from rhythmsplit.audio.mel import SPEECHSPLIT_OFFSET
from rhythmsplit.audio.reader import load_audio
from rhythmsplit.features.clip import Clip
from rhythmsplit.models.bundle import load_bundle
from rhythmsplit.models.speechsplit.inputs import own_scale, pitch_bins, pitch_scores
from rhythmsplit.models.speechsplit.networks import one_hot_bins
from solver import train

HIFIGAN = {
    "resblock": "1",
    "upsample_rates": [8, 8, 4],
    "upsample_kernel_sizes": [16, 16, 8],
    "upsample_initial_channel": 16,
    "resblock_kernel_sizes": [3, 5],
    "resblock_dilation_sizes": [[1, 3], [1, 3]],
    "sampling_rate": 16_000,
}


@pytest.fixture
def imported(shared, tmp_path, command):
    """Imports stand-in checkpoints under names that tell nothing. Gives the model and an oracle."""
    stand_in = runpy.run_path(str(shared / "oracles/weights.py"))["stand_in_weights"]

    def make(oracle, *models):
        paths = [tmp_path / f"{number}.ckpt" for number in range(len(models))]
        for path, model in zip(paths, models, strict=True):
            torch.save({"model": {k: torch.tensor(v) for k, v in stand_in(model).items()}}, path)
        assert command("import", *paths, "--out", tmp_path / "run")[0] == 0
        arrays = np.load(shared / f"oracles/{oracle}.npz")
        return load_bundle(tmp_path / "run").model, {
            k: torch.tensor(v)[None] for k, v in arrays.items()
        }

    return make


def assert_within(tolerance, ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=0, check_dtype=False)


def test_speechsplit_matches_its_oracle_and_takes_any_length(imported, unseen, tmp_path):
    model, oracle = imported("speechsplit", "speechsplit_pitch", "speechsplit_generator")
    bins = pitch_bins(pitch_scores(oracle["f0_hz"][0].numpy()))
    assert np.pad(bins, (0, 192 - len(bins))).tolist() == oracle["f0_bins"][0].tolist()
    pitch = one_hot_bins(oracle["f0_bins"].long())
    mel = model.generator(oracle["content_mel"], pitch, oracle["rhythm_mel"], oracle["speaker"])
    assert_within(1e-4, mel, oracle["mel_out"])
    assert_within(1e-4, model.pitch_converter(oracle["rhythm_mel"], pitch), oracle["pitch_logits"])
    converter, wave = (
        rhythmsplit.load(tmp_path / "run"),
        np.tile(load_audio(unseen / "mid/100.wav"), 2),
    )
    assert converter.voices == [str(number) for number in range(82)]
    assert len(converter.convert((wave, RATE), "81").mel) == len(wave) // 256 + 1 > 192


def test_sea_matches_its_oracle(imported):
    model, oracle = imported("sea", "sea")
    codes = model.encoder(oracle["cepstrum"])
    assert_within(1e-3, codes, oracle["codes"])
    assert_within(1e-3, model.decoder(codes, oracle["speaker"]), oracle["mel_out"])


def test_autopst_matches_its_oracle_and_finds_its_companions(imported, tmp_path):
    statistics = (np.full(80, 0.5), np.full(80, 2.0), np.eye(80))
    (tmp_path / "mfcc_stats.pkl").write_bytes(pickle.dumps(statistics))
    (tmp_path / "spk2emb_82.pkl").write_bytes(pickle.dumps({"p231": np.eye(82)[4]}))
    model, oracle = imported("autopst", "autopst")
    codes = model.code_encoder(oracle["cepstrum"])
    assert_within(1e-3, codes, oracle["codes"])
    memory = model.memory(codes, torch.tensor([codes.shape[1]]), oracle["speaker"])
    output, _ = model.generate(*memory, torch.tensor([24]), obey_stop=False)
    assert_within(1e-3, output[..., 1:], oracle["mel_out"])
    assert_within(1e-3, output[..., 0], oracle["stop_logits"])
    assert model.cepstrum_moments[:, 0].tolist() == [0.5, 2.0]
    assert load_bundle(tmp_path / "run").voices[3:6] == ["3", "p231", "5"]


@pytest.mark.parametrize("name", ["G.ckpt", "mfcc_stats.pkl"])
def test_a_file_that_would_run_code_is_refused(tmp_path, command, name):
    payload = {"model": Runs(tmp_path / "ran")}
    with (tmp_path / name).open("wb") as file:
        (pickle.dump if name.endswith(".pkl") else torch.save)(payload, file)
    status, printed = command("import", tmp_path / name, "--out", tmp_path / "run")
    assert status == 2 and name in the_error(printed) and not (tmp_path / "ran").exists()


def test_a_hifigan_checkpoint_with_random_weights(corpus, prepared, unseen, tmp_path):
    generator, mel = HifiGan(HIFIGAN), np.random.default_rng(0).random((9, 80))
    for layer in list(generator.modules()):
        if hasattr(layer, "kernel_size"):
            weight_norm(layer).parametrizations.weight.original0.data *= 1.5
    weights = {
        name.replace("parametrizations.weight.original0", "weight_g").replace(
            "parametrizations.weight.original1", "weight_v"
        ): tensor
        for name, tensor in generator.state_dict().items()
    }
    torch.save({"generator": weights}, path := tmp_path / "g_0001")
    (tmp_path / "config.json").write_text(json.dumps(HIFIGAN))
    np.testing.assert_allclose(load_hifigan(path).vocode(mel), generator.vocode(mel), atol=1e-5)
    run = train(
        small_config("sea", corpus, tmp_path / "run", f"features.store={prepared.out}/features")
    )
    result = rhythmsplit.load(run.root, vocoder=path).convert(unseen / "mid/100.wav", "low")
    assert np.corrcoef(result.wave, generator.vocode(result.mel))[0, 1] > 0.99
    (tmp_path / "config.json").write_text(json.dumps(HIFIGAN | {"sampling_rate": 22_050}))
    with pytest.raises(rhythmsplit.RhythmSplitError, match="22050 Hz"):
        load_hifigan(path)


@pytest.mark.parametrize("name", ["autopst", "speechsplit"])
def test_a_prepared_folder_trains_as_it_is(unseen, tmp_path, name):
    root, listed = tmp_path / "assets", []
    for voice in ("low", "high"):
        listed.append([voice, np.zeros(82, np.float32), f"{voice}/100.npy", f"{voice}/101.npy"])
        for file in listed[-1][2:]:
            clip = Clip(load_audio((unseen / file).with_suffix(".wav")))
            arrays = {"spmel": own_scale(clip.mel), "raptf0": pitch_scores(clip.f0)}
            if name == "autopst":
                arrays = {
                    "v-sp-mel": clip.mel,
                    "v-cep-mel": clip.cepstrum,
                    "v-teacher": clip.cepstrum[:, :8],
                }
            for folder, array in arrays.items():
                (root / folder / voice).mkdir(parents=True, exist_ok=True)
                np.save(root / folder / file, array)
    (root / ("train.meta" if name == "autopst" else "spmel/train.pkl")).write_bytes(
        pickle.dumps(listed)
    )
    run = train(small_config(name, root, tmp_path / "run"))
    stored = np.load(run.store / "mel/high/101.npy")
    audible = (clip.mel > 0) & (clip.mel < 1 - SPEECHSPLIT_OFFSET)
    np.testing.assert_allclose(stored[audible], clip.mel[audible], atol=1e-5)
    assert rhythmsplit.load(run.root).convert(unseen / "low/100.wav", "high").wave.size
