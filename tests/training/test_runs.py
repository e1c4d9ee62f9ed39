"""Running again, copying a run, and sharing a store."""

import logging
import os
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numba
import numpy as np
import pytest
import soundfile
import torch
from helpers import (
    RATE,
    ROOT,
    TINY,
    TINY_DEFAULT,
    small_config,
    the_error,
    tiny_config,
    tiny_network,
    tone,
)

import rhythmsplit
from rhythmsplit.config_file import load_config
from rhythmsplit.corpus.manifest import read_manifest
from rhythmsplit.data.makers import Maker, code_makers
from rhythmsplit.data.store import FeatureStore, load
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.training.checkpoints import list_checkpoints
from rhythmsplit.training.pipeline import open_run
from rhythmsplit.utils.native import compiled
from solver import train

QUICK = [*TINY, *TINY_DEFAULT, "report_clips=0"]


@pytest.fixture
def begun(unseen, tmp_path, command):
    """A finished run of six steps, and its own copy of a corpus."""
    data, run = shutil.copytree(unseen, tmp_path / "data"), tmp_path / "run"
    assert command("--data", data, "--out", run, *QUICK)[0] == 0
    return data, run


def last_step(run):
    return max(list_checkpoints(run / "checkpoints"))


def test_new_clips_are_learned_or_it_is_said_that_they_are_not(begun, corpus, command):
    data, run = begun
    shutil.copy(corpus / "low/000.wav", data / "low")
    # A new clip that is held out changes nothing that is learned, and rightly brings no warning.
    again = ["--data", data, "--out", run, *QUICK, "data.validation_share=0"]
    for _ in range(2):
        assert "no step is left to learn them. Raise train.steps" in command(*again)[1]
    assert "Raise" not in command(*again, "train.steps=8")[1]
    assert "have changed" not in command(*again, "train.steps=8")[1]


def test_a_copied_run_trains_where_it_lies(begun, tmp_path, command):
    copy = shutil.copytree(begun[1], tmp_path / "copy")
    assert command("--config", copy / "config.yaml", "train.steps=8")[0] == 0
    assert (last_step(begun[1]), last_step(copy)) == (6, 8)


def test_a_moved_demo_takes_its_corpus_along(tmp_path):
    (tmp_path / "manifest.jsonl").touch()
    (tmp_path / "config.yaml").write_text(
        "out: runs/demo\ndata: {corpora: [{path: runs/demo/demo/piper}]}"
    )
    config = load_config(tmp_path / "config.yaml")
    assert (config.out, config.data.corpora[0].path) == (str(tmp_path), f"{tmp_path}/demo/piper")


def test_a_run_goes_on_with_its_own_corpus_and_a_refusal_changes_nothing(begun, command):
    data, run = begun
    assert command("--out", run, "train.steps=7")[0] == 0
    assert command("--config", "hparams", "--out", run, *QUICK, "train.steps=8")[0] == 0
    assert last_step(run) == 8 and not (run / "demo").exists()
    manifest = (run / "manifest.jsonl").read_bytes()
    (data / "mid").rename(data / "other")
    status, printed = command("--out", run)
    assert status == 2 and "other voices" in the_error(printed)
    assert (run / "manifest.jsonl").read_bytes() == manifest


def test_more_steps_reach_the_vocoder_and_a_kept_teacher_is_named(unseen, tmp_path, caplog):
    more = [
        "features.teacher=sea",
        "sea.encoder_width=16",
        "sea.decoder_width=16",
        "vocoder.steps=9",
    ]
    for steps in (2, 4):
        run = train(small_config("autopst", unseen, tmp_path, *more, f"train.steps={steps}"))
    assert (last_step(run.teacher), last_step(run.vocoder)) == (2, 4)
    assert "The SEA teacher keeps its 2 steps" in caplog.text


def test_the_split_has_its_own_seed(corpus, configure):
    def held_out(name, *overrides):
        with open_run(configure("data.validation_share=0.3", *overrides, name=name)) as pipeline:
            return {u.id for u in pipeline.prepare() if u.split == "validation"}

    assert held_out("a") == held_out("b", "seed=1") != held_out("c", "data.split_seed=1")


def test_too_many_voices_for_the_one_hot_are_refused(unseen, tmp_path):
    with pytest.raises(RhythmSplitError, match="no room for 3 voices"):
        train(small_config("sea", unseen, tmp_path, "model.speaker_size=2"))


def stored(config, kind):
    with open_run(config) as pipeline:
        utterances = pipeline.prepare()
    return pipeline.run, load(FeatureStore.of(pipeline.run), kind, utterances[0])


def test_a_shared_store_keeps_corpora_and_teachers_apart(tmp_path):
    tiny_network("wav2vec2", tmp_path / "teacher")
    store, runs = f"features.store={tmp_path / 'store'}", {}
    for hz in (120, 240):
        (tmp_path / f"{hz}/anna").mkdir(parents=True)
        soundfile.write(tmp_path / f"{hz}/anna/1.wav", tone(hz), RATE)
        os.utime(tmp_path / f"{hz}/anna/1.wav", (1, 1))  # as an archive leaves them
        runs[hz, 20] = stored(tiny_config(tmp_path / str(hz), tmp_path / f"run{hz}", store), "f0")[
            0
        ]
    ssl = [
        "features.teacher=ssl",
        f"features.ssl_model={tmp_path / 'teacher'}",
        "features.ssl_layer=1",
    ]
    runs[120, 32] = stored(tiny_config(tmp_path / "120", tmp_path / "ssl", store, *ssl), "code")[0]
    for (hz, channels), run in runs.items():
        (utterance,) = read_manifest(run.manifest)
        f0_hz, codes = (load(FeatureStore.of(run), kind, utterance) for kind in ("f0", "code"))
        assert np.median(f0_hz) == pytest.approx(hz, rel=0.02) and codes.shape[1] == channels


def test_a_pretrained_teacher_trains_converts_and_is_held_to(unseen, tmp_path, caplog):
    network = tiny_network("wav2vec2", teacher := tmp_path / "teacher")
    ssl = ["features.teacher=ssl", f"features.ssl_model={teacher}", "features.ssl_layer=2"]

    def config(*more):
        return tiny_config(unseen, tmp_path / "run", *ssl, *more)

    run = train(config("precision=bfloat16"))
    assert rhythmsplit.load(run.root).convert(unseen / "mid/100.wav", "low").wave.any()
    with caplog.at_level(logging.INFO):
        train(config("precision=float32"))
    assert "6 recordings made" in caplog.text
    with pytest.raises(RhythmSplitError, match="ssl_revision=main, not v2"):
        train(config("features.ssl_revision=v2"))
    next(network.parameters()).data += 1
    network.save_pretrained(teacher)
    with pytest.raises(RhythmSplitError, match="weights have since changed"):
        train(config())


def test_codes_stored_with_no_precision_serve_unless_one_is_asked_for():
    teacher = SimpleNamespace(spec={"name": "ssl"}, dtype=torch.float32)
    released = Maker("code", teacher.spec, None).recipe
    for precision, is_used in (("auto", True), ("float32", False)):
        assert code_makers(teacher, 0, 1, precision)[0].accepts(released, None) is is_used


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
def test_sigterm_to_the_whole_group_saves_first(corpus, prepared, tmp_path):
    arguments = [sys.executable, "main.py", "--data", corpus, "--out", tmp_path, *QUICK]
    arguments += [f"features.store={prepared.out}/features", "num_workers=2", "train.steps=99999"]
    arguments += ["train.validate_every=5", "checkpoints.every=99999"]
    with subprocess.Popen(arguments, cwd=ROOT, start_new_session=True) as process:
        while not (tmp_path / "checkpoints/best.pt").exists():
            assert process.poll() is None
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGTERM)
        assert process.wait(120) == 130
    assert last_step(tmp_path) >= 5


def test_loops_compile_where_no_cache_can_be_written():
    scope = {}
    exec("def doubled(value): return 2 * value", scope)  # It has no file to keep a cache beside.
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(cache=True)(scope["doubled"])
    assert compiled()(scope["doubled"])(4) == 8
