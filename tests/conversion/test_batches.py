"""Converting whole corpora."""

import json
import shutil

import pytest
import soundfile
from helpers import median_f0, semitones, the_error

from rhythmsplit.audio.reader import load_audio
from rhythmsplit.conversion.corpora import batch
from rhythmsplit.corpus.generated import VOICES
from rhythmsplit.corpus.layouts import find_corpus


@pytest.fixture
def data(unseen, tmp_path):
    return shutil.copytree(unseen, tmp_path / "data")


def rows_in(folder):
    return [json.loads(line) for line in (folder / "manifest.jsonl").read_text().splitlines()]


def test_a_list_gives_a_manifest_with_its_columns(data, tmp_path, command):
    (data / "list.csv").write_text(
        "path,speaker,text,start_s,end_s,Age,duration\n"
        'low/100.wav,ben,"Go, on",,,0041,9\nhigh/100.wav,anna,,0.2,0.7,7,9\nnone.wav,anna,,,,,\n'
    )
    status, printed = command(
        "convert", data / "list.csv", "--speed", 0.5, "--out", tmp_path / "out"
    )
    assert status == 1 and "none.wav: no such file" in printed
    whole, span = rows_in(tmp_path / "out")
    wanted = {
        "path": "low/100.wav",
        "speaker": "ben",
        "text": "Go, on",
        "Age": "0041",
        "speed": 0.5,
    }
    assert whole.items() >= wanted.items()
    assert span["duration"] == pytest.approx(1, abs=0.02) and span["source_start_s"] == 0.2
    again = find_corpus(tmp_path / "out").sources
    assert [(source.speaker, source.end_s) for source in again] == [("ben", None), ("anna", None)]
    assert soundfile.info(again[1].path).duration == pytest.approx(1, abs=0.02)


def test_a_kaldi_folder_and_transcripts_are_carried_over(data, tmp_path, command):
    (kaldi := tmp_path / "kaldi").mkdir()
    (kaldi / "wav.scp").write_text(f"u {data}/low/100.wav\n")
    (kaldi / "text").write_text("u go on\n")
    (data / "low/100.txt").write_text("go on")
    for number, folder in enumerate((kaldi, data / "low")):
        assert command("convert", folder, "--speed", 2, "--out", tmp_path / str(number))[0] == 0
        assert rows_in(tmp_path / str(number))[0]["text"] == "go on"


def test_several_targets_and_seeded_ranges_are_recorded(run, data, tmp_path, command):
    def augment(name, *more):
        ranges = ["--speed", "0.7:1.4", "--pitch-shift", "-3:3", "--aspects", "pitch,timbre"]
        options = ["--model", run, "--to", "low", "--to", "high", *ranges, *more]
        assert command("convert", data / "mid", *options, "--out", tmp_path / name)[0] == 0
        return rows_in(tmp_path / name)

    rows = augment("a")
    assert rows == augment("b") != augment("c", "--seed", 1)
    assert len({row["speed"] for row in rows}) == 4
    for row in rows:
        made, source = (load_audio(tmp_path / "a" / row[key]) for key in ("path", "source"))
        assert row["path"].startswith(row["to"]) and 0.7 <= row["speed"] <= 1.4
        assert len(source) / len(made) == pytest.approx(row["speed"], rel=0.03)
        shift = semitones(median_f0(made), VOICES[row["to"]].f0_hz)
        assert shift == pytest.approx(row["pitch_shift"], abs=1.5)


def test_an_interrupted_batch_goes_on_and_a_change_is_made_again(
    data, tmp_path, command, monkeypatch
):
    convert_file, made, allowed = batch._convert_file, [], [3]

    def counted(job, task, *rest):
        if len(made) >= allowed[0]:
            raise KeyboardInterrupt
        made.append(task.out)
        convert_file(job, task, *rest)

    def convert(speed):
        return command("convert", data, "--speed", speed, "--out", tmp_path / "out")[0]

    monkeypatch.setattr(batch, "_convert_file", counted)
    assert convert(2) == 130
    allowed[0] = 99
    assert convert(2) == 0 and len(made) == len(set(made)) == 6
    shutil.copy(data / "low/100.wav", data / "low/101.wav")
    (tmp_path / "out/mid/100.wav").unlink()
    assert convert(2) == 0 and len(made) == 8
    assert convert(3) == 0 and len(made) == 14


def test_another_manifest_is_not_overwritten(data, tmp_path, command):
    (tmp_path / "manifest.jsonl").write_text("mine")
    status, printed = command("convert", data, "--speed", "1:2", "--out", tmp_path)
    assert status == 2 and "manifest.jsonl" in the_error(printed)
    assert (tmp_path / "manifest.jsonl").read_text() == "mine"
