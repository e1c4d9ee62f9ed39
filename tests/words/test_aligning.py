"""Words from a transcript, or from the user's labels."""

import csv
import shutil

import numpy as np
import pytest
import soundfile
from helpers import RATE, the_error

import rhythmsplit
from rhythmsplit.analysis.measures import measure_words
from rhythmsplit.analysis.pronouncing import Lexicon
from rhythmsplit.labels.files import read_tiers, textgrid
from rhythmsplit.labels.tiers import Interval


@pytest.fixture(scope="module")
def timit(shared):
    paths = sorted((shared / "speech/timit").rglob("*.flac"))
    return {path: read_tiers(path.with_suffix(".wrd"))["words"] for path in paths}


def text_of(words):
    return " ".join(word.label for word in words)


def test_word_edges_agree_with_timits(timit):
    gaps_s = []
    for path, real in list(timit.items())[::3]:
        found = rhythmsplit.segment(path, text=text_of(real)).words
        assert text_of(found) == text_of(real)
        gaps_s += [abs(a[n] - b[n]) for a, b in zip(found, real, strict=True) for n in (0, 1)]
    assert np.mean(np.array(gaps_s) <= 0.02) >= 0.62 and np.mean(np.array(gaps_s) <= 0.05) >= 0.87


@pytest.mark.parametrize(
    ("written", "text", "phones"),
    [
        ("“Quiet!”", "Quiet", "K W AY AH T"),
        ("DON\u2019T,", "DON\u2019T", "D OW N T"),
        ("21st", "21st", "T W EH N T IY F ER S T"),
        ("(1906)", "1906", "N AY N T IY N OW S IH K S"),
        ("$2.", "$2", "T UW D AA L ER Z"),
        ("cafe\u0301", "café", "K AE F EY"),
    ],
)
def test_text_is_read_as_people_write_it(written, text, phones):
    (word,) = Lexicon().words_of(written)
    assert (
        word.text == text and tuple(phones.split()) in word.pronunciations and not word.is_guessed
    )


def test_an_unknown_word_is_named_and_may_be_given(timit, tmp_path, command):
    path, real = next((path, real) for path, real in timit.items() if "greasy" in text_of(real))
    arguments = [path, "--align", "--text", text_of(real).replace("greasy", "greezie")]
    status, printed = command("segment", *arguments, "--out", tmp_path / "a.TextGrid")
    assert status == 0 and "greezie" in printed and "--lexicon" in printed
    assert "greezie" in text_of(read_tiers(tmp_path / "a.TextGrid")["words"])
    (tmp_path / "own.dict").write_text("GREEZIE  G R IY1 Z IY0\n")
    arguments += ["--lexicon", tmp_path / "own.dict", "--out", tmp_path / "b.json"]
    status, printed = command("segment", *arguments)
    assert status == 0 and "greezie" not in printed
    assert "G R IY Z IY" in text_of(read_tiers(tmp_path / "b.json")["phone_names"])
    (tmp_path / "own.dict").write_text("greezie g r i z i\n")
    assert "line 1" in the_error(command("segment", *arguments)[1])


def test_a_corpus_gets_a_table_of_words_and_a_misfit_is_reported(timit, tmp_path, command):
    (first, real), (second, _) = list(timit.items())[:2]
    (tmp_path / "in/ann").mkdir(parents=True)
    shutil.copy(first, tmp_path / "in/ann/a.flac")
    shutil.copy(second, tmp_path / "in/ann/b.flac")
    lines = f"ann/a.flac\t{text_of(real)}\nann/b.flac\tSeven big foxes jumped over my fence.\n"
    (tmp_path / "in/transcripts.tsv").write_text(lines)
    status, printed = command("segment", tmp_path / "in", "--align", "--out", tmp_path / "out")
    assert status == 1 and "b.flac: its transcript does not fit" in printed
    rows, (clip,) = (
        list(csv.DictReader((tmp_path / "out" / name).open()))
        for name in ("words.csv", "clips.csv")
    )
    assert [row["word"] for row in rows] == text_of(real).split()
    assert text_of(real).startswith("she had your dark suit in greasy wash water all year")
    assert [int(row["syllables"]) for row in rows] == [1, 1, 1, 1, 1, 1, 2, 1, 2, 1, 1]
    assert clip["num_syllables"] == "13"


def test_any_languages_words_come_from_its_textgrid(unseen, tmp_path):
    shutil.copy(unseen / "mid/100.wav", tmp_path / "a.wav")
    phones = [(0.2, 0.3, "ʂ"), (0.3, 0.5, "a"), (0.5, 0.6, "r"), (0.6, 0.9, "ɨ")]
    (tmp_path / "a.TextGrid").write_text(
        textgrid({"Word": [(0.2, 0.9, "=szary")], "phones": phones})
    )
    tables = rhythmsplit.measure(tmp_path / "a.wav", words=True, out=tmp_path / "out")
    assert [(row["word"], row["syllables"]) for row in tables.words] == [("=szary", 2)]
    assert tables.overall["percent_v"] == pytest.approx(100 * 5 / 7)
    assert "'=szary" in (tmp_path / "out/words.csv").read_text()


def test_a_words_measures_are_the_known_ones():
    times_s = np.arange(200) * 0.016
    f0_hz = 200 * 2 ** (6 * (times_s - 1) / 12) * (times_s < 2)
    words = [Interval(0.5, 1.5, "rising"), Interval(2.25, 3, "whispered")]
    rising, whispered = measure_words(words, words, f0_hz, np.full(200, -20.0))
    wanted = {"f0_mean_st": 12, "f0_range_st": 5.4, "f0_slope_st_per_s": 6, "level_db": -20}
    assert {key: rising[key] for key in wanted} == pytest.approx(wanted, abs=0.15)
    assert (rising["pause_after_s"], whispered["pause_after_s"], whispered["f0_mean_st"]) == (
        0.75,
        None,
        None,
    )


def test_silence_fits_no_transcript(tmp_path, command):
    soundfile.write(tmp_path / "a.wav", np.zeros(RATE), RATE)
    arguments = [tmp_path / "a.wav", "--align", "--text", "hello", "--out", tmp_path / "a.TextGrid"]
    assert "does not fit" in the_error(command("segment", *arguments)[1])
