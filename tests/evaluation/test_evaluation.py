import json
import shutil
from types import SimpleNamespace

import nbformat
import numpy as np
import pytest
import soundfile
from helpers import ROOT, TINY, TINY_DEFAULT, median_f0, the_error
from nbclient import NotebookClient

from rhythmsplit.audio.files import load_audio
from rhythmsplit.cli.main import main
from rhythmsplit.corpus.generated import VOICES, VOWELS
from rhythmsplit.corpus.source import Source
from rhythmsplit.evaluation.experiments.running import CLAIMS, weigh
from rhythmsplit.evaluation.experiments.study import Study
from rhythmsplit.evaluation.experiments.tempo import choose_speakers
from rhythmsplit.evaluation.metrics import value_of
from rhythmsplit.evaluation.scorers import NaturalnessPredictor, relative_of
from rhythmsplit.labels.files import read_tiers

NO_SCORERS = ["--skip", "recogniser", "aligner", "naturalness", "speaker"]


def result_in(folder):
    return json.loads((folder / "results.json").read_text())


@pytest.fixture(scope="module")
def experiments(run, unseen, tmp_path_factory):
    folder = tmp_path_factory.mktemp("experiments")
    options = ["--model", run, "--data", unseen, "--sentences", 1, "--out", folder]
    options += ["--skip", "recogniser"]
    assert main(["reproduce", "all", *map(str, options)]) == 0
    return folder


@pytest.fixture(scope="module")
def evaluated(run, unseen, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluated")
    options = ["--model", run, "--data", unseen, "--out", folder, *NO_SCORERS]
    assert main(["evaluate", *map(str, options)]) == 0
    return folder


def test_evaluate_puts_the_model_between_source_and_target(evaluated):
    figures = result_in(evaluated)["figures"]
    for name in ("mcd_db", "gpe", "length_error_s", "obstruent_distance_ms"):
        ours, source, target = (
            figures[name][system] for system in ("converted", "source", "target")
        )
        assert target["value"] == pytest.approx(0, abs=1e-3) and ours["value"] < source["value"], (
            name
        )
        assert (ours["n"], ours["sentences"], ours["low"]) == (12, 2, None)
    assert figures["rdd"]["source"]["value"] < 0 < figures["rdd"]["converted"]["value"]
    rates = [figures["speaking_rate"][system]["value"] for system in ("converted", "target")]
    assert rates[0] == pytest.approx(rates[1], rel=0.3)
    assert figures["boundary_recall"]["source"]["value"] > 0.5
    assert figures["real_time_factor"]["converted"]["value"] > 0
    assert figures["wer"]["converted"] == {"missing": "the recogniser was skipped"}
    assert len((evaluated / "cases.csv").read_text().splitlines()) == 1 + 3 * 12


def test_an_evaluation_records_how_it_was_made(evaluated, run):
    result = result_in(evaluated)
    assert (result["model"]["path"], result["model"]["steps"]) == (str(run), 400)
    assert result["data"]["recordings"] == 6 and result["options"]["language"] == "en"
    assert result["scorers"]["speaker"].startswith("none") and "torch" in result["versions"]


def test_converted_speech_has_the_targets_syllable_rate(evaluated, unseen):
    """The generated readings' own labels give the truth, in which each vowel is a syllable."""
    rates = []
    for path in unseen.rglob("*.labels.txt"):
        spoken = [one for one in read_tiers(path)["labels"] if not one.is_silence]
        vowels = sum(one.label in VOWELS for one in spoken)
        rates.append(vowels / sum(one.end_s - one.start_s for one in spoken))
    figure = result_in(evaluated)["figures"]["syllable_rate"]
    assert figure["converted"]["value"] == pytest.approx(np.mean(rates), rel=0.3)


def test_noise_is_predicted_less_natural_than_speech(shared):
    speech = load_audio(shared / "speech/vctk-fast-slow/p245/p245_010.flac")
    noise = np.random.default_rng(0).normal(0, speech.std(), len(speech)).astype(np.float32)
    clean, noisy = map(NaturalnessPredictor().predict, (speech, speech + noise))
    assert 1 <= noisy < 3 < clean <= 5


def test_another_systems_output_is_scored_by_a_speaker_model(unseen, tmp_path, command):
    shutil.copytree(unseen / "low", tmp_path / "perfect/low/high")
    options = ["--outputs", tmp_path / "perfect", "--data", unseen, "--out", tmp_path / "out"]
    assert command("evaluate", *options, *NO_SCORERS[:-1])[0] == 0
    figures = result_in(tmp_path / "out")["figures"]
    for name, perfect, unconverted in (("identified", 100, 0), ("eer", 0, 100)):
        assert [figures[name][system]["value"] for system in ("converted", "source")] == [
            perfect,
            unconverted,
        ]
    assert figures["length_error_s"]["converted"]["value"] == 0
    assert "missing" in figures["real_time_factor"]["converted"]


def test_a_list_of_pairs_is_converted_in_one_shot(run, unseen, tmp_path, command):
    low, high = (sorted((unseen / voice).glob("*.wav")) for voice in ("low", "high"))
    pairs = tmp_path / "pairs.csv"
    pairs.write_text(f"Source;Reference\n{low[0]};{high[1]}\n{high[0]};{low[1]}\n", "utf-8-sig")
    options = ["--model", run, "--pairs", pairs, "--out", tmp_path / "out", *NO_SCORERS[:-1]]
    assert command("evaluate", *options)[0] == 0
    similarity = result_in(tmp_path / "out")["figures"]["sim_target"]
    assert similarity["converted"]["value"] > similarity["source"]["value"]
    made = (tmp_path / "out/converted").rglob("*.wav")
    found, wanted = (
        sorted(median_f0(load_audio(p)) for p in ps) for ps in (made, (low[1], high[1]))
    )
    assert found == pytest.approx(wanted, rel=0.12)

    for rows, cause in (
        (f"{low[0]},", "line 2: not a pair"),
        (f"{low[0]},{high[1]},../up.wav", "line 2: its output"),
        (f"{low[0]},{high[1]}\n" * 2, "line 3: its output"),
    ):
        pairs.write_text(f"source,reference,output\n{rows}")
        assert cause in the_error(command("evaluate", *options)[1])


def test_the_recogniser_that_is_the_teachers_relative_is_named():
    assert "behind wer is" in relative_of({"model": "openai/whisper-base"})
    assert "behind wer_ctc is" in relative_of({"model": "microsoft/WavLM-base"})
    assert relative_of({"name": "cepstrum"}) == ""


def test_the_experiments_show_what_the_model_does(experiments):
    done = [path.parent for path in experiments.glob("*/results.json")]
    rows = {folder.name: result_in(folder)["rows"] for folder in done}
    assert {"timbre, untrained", "rhythm, no network"} < {
        row["asked for"] for row in rows["aspects"]
    }
    for row in (row for row in rows["aspects"] if "," not in row["asked for"]):
        for aspect in ("rhythm", "pitch", "timbre"):
            assert (row[f"{aspect} moved, %"] > 50) == (aspect in row["asked for"])
    assert rows["pitch"][2]["GPE, %"] < 5 < 50 < rows["pitch"][0]["GPE, %"]
    assert (
        rows["removal"][3]["F0 spread, semitones"] < rows["removal"][0]["F0 spread, semitones"] / 2
    )
    assert rows["fast-slow"][0]["mean RDD"] < 0 < rows["fast-slow"][1]["mean RDD"]
    assert 0.3 <= rows["abnormal-rhythm"][0]["error before, s"] <= 0.82
    for name in ("fast-slow", "abnormal-rhythm"):
        assert {"no rhythm model", "one uniform stretch"} < {row["system"] for row in rows[name]}
    record = result_in(experiments / "fast-slow")
    assert record["notes"][0] == "Fast: high. Slow: low." and len(record["data"]["sha256"]) == 64


def test_all_experiments_resume_and_say_why_one_was_not_run(experiments, run, unseen, command):
    options = ["--model", run, "--data", unseen, "--sentences", 1, "--out", experiments]
    options += ["--skip", "recogniser"]
    before = (experiments / "pitch/results.json").stat().st_mtime_ns
    status, printed = command("reproduce", "all", *options)
    assert status == 0 and (experiments / "pitch/results.json").stat().st_mtime_ns == before
    assert "not run: Ablations train" in printed and "not shown at this size" in printed
    assert 'href="fast-slow/report.html"' in (experiments / "report.html").read_text()


@pytest.mark.parametrize(
    ("gaps", "holds"),
    [([-1, -1.2] * 3, "yes"), ([1, 1.2] * 3, "no"), ([1, -1.2] * 3, "not shown at this size")],
)
def test_a_claim_holds_only_if_its_paired_interval_says_so(gaps, holds):
    def cases(values):
        return {"length error, s": {n: (str(n), 10 * n + one, 1) for n, one in enumerate(values)}}

    controls = dict.fromkeys(["untrained", "one uniform stretch"], cases([5] * 6))
    result = {"samples": {"unconverted": cases([0] * 6), "ours": cases(gaps), **controls}}
    assert weigh(CLAIMS["fast-slow"][0], result)["holds"] == holds


def test_a_doubled_stretch_of_real_speech_is_repaired(shared, tmp_path, command):
    """Cepstral codes stand still in every vowel, so this needs the pretrained teacher."""
    untrained = ["train.steps=1", "model.synthesiser=world", "features.perturbed_share=0"]
    options = ["--data", shared / "speech/vctk-fast-slow", "--out", tmp_path, *untrained]
    options += ["--skip", "recogniser"]
    status, printed = command("reproduce", "abnormal-rhythm", *options)
    if "cannot download" in printed:
        pytest.skip("the pretrained teacher cannot be downloaded")
    assert status == 0
    removed = {
        row["system"]: row.get("added time removed, %") for row in result_in(tmp_path)["rows"]
    }
    assert removed["default"] >= 60 and removed["no rhythm model"] == pytest.approx(0, abs=5)


def test_word_errors_are_counted_against_each_sources_text(unseen, tmp_path):
    panel = SimpleNamespace(transcribe_waves=lambda items, read: ["one too three"])
    said, textless = (
        Source("a.wav", "a", "a", text=text) for text in ("One, two, three, four", "")
    )
    spoken = {"said": (said, np.zeros(1)), "textless": (textless, np.zeros(1))}
    (samples,) = Study(unseen, tmp_path, scorers=panel).word_errors(spoken).values()
    assert list(samples) == ["said"] and value_of(samples) == 50


def test_no_fold_trains_on_a_sentence_that_it_tests(corpus, tmp_path):
    folds = Study(corpus, tmp_path, num_folds=3, train_only=["007"]).folds()
    for fold in folds:
        assert not {source.name for source in fold.train} & {source.name for source in fold.test}
    tested = sorted(source.name for fold in folds for source in fold.test)
    assert tested == [f"{n:03}" for n in range(12) if n != 7 for _ in VOICES]


@pytest.mark.parametrize("name", ["styles", "ablations"])
def test_an_experiment_trains_only_what_is_missing(corpus, tmp_path, command, name):
    for voice in ("low", "high"):
        shutil.copytree(
            corpus / voice, tmp_path / "data" / voice, ignore=shutil.ignore_patterns("00[0-4]*")
        )
    arguments = [
        "reproduce",
        name,
        "--data",
        tmp_path / "data",
        "--out",
        tmp_path / "out",
        "--train-only",
        "011",
        *TINY,
        *TINY_DEFAULT,
        *(["--seeds", 2] if name == "ablations" else []),
    ]
    assert command(*arguments)[0] == 0
    first = result_in(tmp_path / "out")
    status, printed = command(*arguments)
    assert status == 0 and "Training" not in printed and result_in(tmp_path / "out") == first
    assert first["rows"][1]["mean RDD"] > 0 and ("imposed" in printed) == (name == "styles")
    seeds = {config["seed"] for config in first["configs"].values()}
    assert seeds == ({0, 1} if name == "ablations" else {0})
    status, printed = command(*arguments, "--folds", 2)
    assert status == 2 and "other recordings" in the_error(printed)


@pytest.mark.parametrize("name", ["segmentation", "convert", "experiments"])
def test_notebooks_run(run, experiments, monkeypatch, name):
    notebook = nbformat.read(ROOT / f"notebooks/{name}.ipynb", 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    monkeypatch.setenv("RHYTHMSPLIT_RUN", str(run))
    monkeypatch.setenv("RHYTHMSPLIT_RESULTS", str(experiments))
    NotebookClient(
        notebook, timeout=300, resources={"metadata": {"path": ROOT / "notebooks"}}
    ).execute()
    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert sum("image/png" in data for data in shown) >= 3


def test_silence_round_a_recording_does_not_make_its_speaker_slow(unseen, tmp_path):
    data = shutil.copytree(unseen, tmp_path / "data")
    fastest, _, slowest = sorted(VOICES, key=lambda name: VOICES[name].stretch)
    for path in (data / fastest).glob("*.wav"):
        wave, rate = soundfile.read(path)
        soundfile.write(path, np.pad(wave, 2 * rate), rate)
    assert choose_speakers(Study(data, tmp_path / "out")) == ([fastest], [slowest])
