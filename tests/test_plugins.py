import json
import os
import pickle
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import ROOT, TINY, median_f0, semitones, the_error

import data_loader
import rhythmsplit
from rhythmsplit.audio.files import load_audio
from rhythmsplit.config import Config
from rhythmsplit.corpus.generated import VOICES
from rhythmsplit.data.utterances import SharedArrays
from rhythmsplit.errors import RhythmSplitError

EXAMPLE, PLUGGED = ROOT / "examples/own_model.py", ROOT / "tests/plugged.py"


def python(*arguments, cwd, **environment):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    return done.returncode, done.stdout + done.stderr


@pytest.fixture(scope="module")
def own_run(corpus, prepared, tmp_path_factory):
    """The worked example, trained by a program of its own, outside the checkout."""
    folder = tmp_path_factory.mktemp("own")
    options = ["--plugin", EXAMPLE, "--config", EXAMPLE.with_suffix(".yaml"), "--data", corpus]
    settings = [*TINY, "train.steps=120", "vocoder.steps=120", "train.batch_size=8"]
    store = f"features.store={prepared.out}/features"
    status, printed = python("-m", "rhythmsplit", *options, *settings, store, cwd=folder)
    assert status == 0, printed
    return folder / "runs/own"


@pytest.mark.parametrize("vocoder", ["", "griffin-lim"])
def test_the_example_model_follows_the_rhythm_and_pitch_plan(own_run, unseen, vocoder):
    converter = rhythmsplit.load(own_run, plugin=EXAMPLE, vocoder=vocoder)
    result = converter.convert(unseen / "high/100.wav", "low", from_voice="high", pitch_shift=5)
    assert result.length_s > 1.3 * result.source.length_s
    assert semitones(median_f0(result.wave), VOICES["low"].f0_hz) == pytest.approx(5, abs=1.5)
    assert result.mel.shape == (len(result.f0_hz), 80)


def test_the_example_model_is_evaluated_and_reproduces(own_run, unseen, tmp_path, command):
    options = ["--plugin", EXAMPLE, "--model", own_run, "--data", unseen]
    skipped = ["--limit", 2, "--skip", "recogniser", "aligner", "speaker"]
    assert command("evaluate", *options, "--out", tmp_path / "scores", *skipped)[0] == 0
    quick = ["--sentences", 1, "--skip", "recogniser"]
    for name in ("fast-slow", "removal"):
        assert command("reproduce", name, *options, "--out", tmp_path / name, *quick)[0] == 0
    rows = json.loads((tmp_path / "fast-slow/results.json").read_text())["rows"]
    assert next(row for row in rows if row["system"] == "own")["mean RDD"] > 0


def test_a_run_needs_its_plugin_and_never_imports_it(own_run, unseen, tmp_path):
    model = shutil.copytree(own_run / "model", tmp_path / "model")
    (tmp_path / "own.py").write_text("open('ran', 'w')")
    convert = ["-m", "rhythmsplit", "convert", unseen / "mid/100.wav", "--model", model]
    convert += ["--to", "low", "--out", "out.wav"]
    status, printed = python(*convert, cwd=tmp_path)
    assert status == 2 and "--plugin" in the_error(printed) and "damaged" not in printed
    assert not (tmp_path / "ran").exists()

    installed = tmp_path / "own_model-1.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: own_model\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[rhythmsplit.plugins]\nown = own_model\n")
    shutil.copy(EXAMPLE, tmp_path)
    assert python(*convert, cwd=tmp_path)[0] == 0 and load_audio(tmp_path / "out.wav").any()


@pytest.mark.parametrize("name", ["to_world", "to_wave"])
def test_parts_of_every_kind_train_resume_and_convert(corpus, unseen, tmp_path, command, name):
    parts = ["features.teacher=bands", "rhythm.segmenter=grid", "rhythm.model=lengths"]
    options = ["--plugin", PLUGGED, "--data", corpus, "--out", tmp_path, *TINY, *parts]
    assert command(*options, f"model.name={name}")[0] == 0
    status, printed = command(*options, f"model.name={name}", "train.steps=8")
    assert status == 0 and "from step 6" in printed
    converter, source = rhythmsplit.load(tmp_path), unseen / "high/100.wav"
    result = converter.convert(source, "low", from_voice="high")
    truth = VOICES["low"].stretch / VOICES["high"].stretch
    assert result.length_s / result.source.length_s == pytest.approx(truth, rel=0.1)
    assert set(result.source.segments.frames[:-1]) == {5}
    assert converter.analyse(source).codes.shape[1] == 10


def test_a_plugins_renderer_and_segmenter_serve_a_stored_model(run, unseen):
    converter = rhythmsplit.load(run, plugin=PLUGGED, settings={"conversion.renderer": "hum"})
    wave = converter.convert(unseen / "mid/100.wav", "low").wave
    assert np.abs(wave).max() == pytest.approx(0.1, abs=1e-3)
    segments = rhythmsplit.segment(unseen / "mid/100.wav", converter, method="grid").segments
    assert set(segments.frames[:-1]) == {5}
    unmeasured = rhythmsplit.load(run, settings={"rhythm.model": "lengths"})
    with pytest.raises(RhythmSplitError, match="training did not measure"):
        unmeasured.convert(unseen / "mid/100.wav", "low")


def test_a_bad_plugin_gets_one_line(tmp_path, command):
    (tmp_path / "clash.py").write_text("import rhythmsplit\nrhythmsplit.register('model', 'sea')")
    for plugin, said in (("clash.py", "built-in"), ("missing.py", "missing.py")):
        status, printed = command("--plugin", tmp_path / plugin, "init", "--out", tmp_path / "a")
        assert status == 2 and said in the_error(printed)


def test_settings_that_act_when_converting_are_overridden_at_load(run, converter, unseen):
    source = unseen / "high/100.wav"
    cheap, dear = (
        rhythmsplit.load(
            run, settings={"rhythm.segmenter": "units", "segmentation.boundary_price": price}
        )
        for price in (1, 30)
    )
    assert len(dear.analyse(source).segments) < len(cheap.analyse(source).segments)
    narrow = rhythmsplit.load(run, settings={"features.f0_max_hz": 150, "model.widening": "1"})
    assert narrow.analyse(source).f0_hz.max() < 200 < converter.analyse(source).f0_hz.max()
    assert narrow.bundle.model.settings.widening == 1
    with pytest.raises(RhythmSplitError, match="does not act when converting"):
        rhythmsplit.load(run, settings={"model.width": 8})


def test_the_example_loop_learns(corpus, tmp_path):
    status, printed = python(ROOT / "examples/own_loop.py", corpus, "run", cwd=tmp_path)
    losses = [float(line.split()[-1]) for line in printed.splitlines() if line.startswith("step")]
    assert status == 0 and losses[-1] < losses[0] / 2


@pytest.fixture
def hparams(tmp_path):
    """Folders as the AutoPST repository prepares them: three speakers, of 70 to 130 frames."""
    rng, speakers = np.random.default_rng(0), []
    for number, frames in enumerate((70, 100, 130)):
        speakers.append([f"p{number}", np.eye(82, dtype=np.float32)[9 * number], f"{number}.npy"])
        for folder, width in (("a", 80), ("b", 80), ("c", 8)):
            (tmp_path / folder).mkdir(exist_ok=True)
            np.save(tmp_path / folder / f"{number}.npy", rng.normal(size=(frames, width)))
    (tmp_path / "train.meta").write_bytes(pickle.dumps(speakers))
    folders = {f"feat_dir_{n}": str(tmp_path / name) for n, name in enumerate("abc", start=1)}
    sizes = {"max_len_pad": 128, "batch_size": 3, "samplier": 4, "num_workers": 0}
    return SimpleNamespace(meta_file=tmp_path / "train.meta", shuffle=False, **folders, **sizes)


@pytest.mark.parametrize("num_workers", [0, 1])
def test_the_loader_takes_the_authors_call(hparams, num_workers):
    hparams.num_workers = num_workers
    loader = data_loader.get_loader(hparams)
    batches = list(loader)
    assert len(loader) == len(batches) == 4 and isinstance(loader.dataset.arrays, SharedArrays)
    mel, cepstra, codes, num_rep, num_rep_sync, frames, short, short_sync, speaker = batches[0]
    assert frames.tolist() == num_rep.sum(1).tolist() == num_rep_sync.sum(1).tolist()
    assert frames.tolist() == [70, 100, 128] and speaker.argmax(1).tolist() == [0, 9, 18]
    assert (mel.shape, codes.shape) == (
        (3, 129, 80),
        (3, 129, 8),
    ) and 0 <= mel.min() < mel.max() <= 1
    assert short.equal((num_rep > 0).sum(1)) and short_sync.equal((num_rep_sync > 0).sum(1))
    np.testing.assert_allclose(
        cepstra[0, :70], np.load(f"{hparams.feat_dir_2}/0.npy")[:, :14], 1e-6
    )
    alone = data_loader.MyCollator(hparams)([data_loader.Utterances(hparams)[1]])
    assert len(alone) == 9 and torch.equal(alone[0][0], mel[1, :101])


@pytest.mark.parametrize("hparams", [Config(), SimpleNamespace(batch_size=4)])
def test_the_loader_says_when_no_corpus_is_named(hparams):
    with pytest.raises(RhythmSplitError, match="No corpus is named"):
        data_loader.get_loader(hparams)
