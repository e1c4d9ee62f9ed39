"""What earlier releases stored still opens. Each folder is a tiny run on generated voices."""

import json
import shutil
from dataclasses import replace
from functools import partial

import pytest
from helpers import ROOT, colour, median_f0

import rhythmsplit
from rhythmsplit.analysis.teachers import CepstrumTeacher
from rhythmsplit.config_file import load_config
from rhythmsplit.features.makers import code_makers, signal_makers
from rhythmsplit.features.store import FeatureStore
from rhythmsplit.training.solver import Solver

STORED = ROOT / "tests/stored"
# What each release itself made of low/100.wav as "high": length, F0, and the start of its colour.
# The colour is with the rhythm kept, since in so short a clip it hangs on each frame's place.
SPOKEN = {
    "0.1.0": (0.912, 240.9, [3.211, -0.946, 0.478, -0.153]),
    "0.2.0": (1.6, 242.5, [2.923, -0.878, 0.445, -0.206]),
    "0.3.0": (1.696, 242.2, [2.953, -0.869, 0.453, -0.208]),
}


@pytest.mark.parametrize("release", SPOKEN)
def test_a_stored_model_speaks_as_it_did(release, unseen):
    convert = partial(rhythmsplit.load(STORED / release).convert, from_voice="low", to="high")
    result, in_time = (convert(unseen / "low/100.wav", aspects=a) for a in (None, "pitch,timbre"))
    length_s, f0_hz, start = SPOKEN[release]
    assert (result.length_s, median_f0(result.wave)) == pytest.approx((length_s, f0_hz), rel=0.02)
    assert colour(in_time.wave)[:4] == pytest.approx(start, abs=0.05)


@pytest.mark.parametrize("release", SPOKEN)
def test_a_stored_run_trains_on_from_its_features_and_checkpoint(release, tmp_path):
    run = shutil.copytree(STORED / release, tmp_path / "run")
    config = load_config(run / "config.yaml", [f"out={run}"])
    solver = Solver(replace(config, train=replace(config.train, steps=config.train.steps + 2)))
    assert solver.progress.step == config.train.steps
    solver.train()
    assert solver.progress.step == config.train.steps + 2


def test_a_run_from_before_the_learned_synthesiser_goes_on_with_world(tmp_path):
    run = shutil.copytree(STORED / "0.1.0", tmp_path / "run")
    for steps in (22, 24):
        asked = [f"out={run}", f"train.steps={steps}", "model.synthesiser=learned"]
        solver = Solver(load_config(run / "config.yaml", asked))
        assert solver.train().settings.synthesiser == "world" and solver.progress.step == steps


@pytest.mark.parametrize("release", SPOKEN)
def test_stored_features_are_not_made_again(release):
    store, makers = (
        FeatureStore(STORED / release / "features"),
        [*signal_makers(), *code_makers(CepstrumTeacher(), 0)],
    )
    records = store.records().values()
    assert records and all(
        maker.accepts(record["kinds"][maker.kind], None) for record in records for maker in makers
    )


@pytest.mark.parametrize("release", SPOKEN)
def test_info_describes_a_stored_run(release, command):
    about = json.loads(command("info", STORED / release, "--json")[1])
    assert (about["model"], about["steps"], about["sample_rate"]) == ("default", 20, 16_000)
    assert [(voice["name"], voice["minutes"] > 0) for voice in about["voices"]] == [
        ("high", True),
        ("low", True),
    ]
