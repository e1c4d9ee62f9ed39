"""Label files as Praat, aligners and editors really write them."""

import re

import numpy as np
import pytest
import soundfile
from helpers import RATE, the_error, tone
from matplotlib import font_manager

import rhythmsplit
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.labels.files import read_tiers, textgrid
from rhythmsplit.labels.tiers import Interval, cut, tier_of

ARPABET = "B AH0 N AE1 S IY1 T UW0"


def phones(labels=ARPABET):
    """Each lasts 0.1 s, and every other one is a vowel: a %V of 50."""
    return tier_of(np.arange(len(labels.split()) + 1) / 10, labels.split())


PLAIN = textgrid({"phones": phones()})
SHORT = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n0.8\n<exists>\n1\n' + "\n".join(
    re.findall(r"= (.*?) *$", PLAIN.partition("item [1]")[2], re.MULTILINE)
)


def with_times(form):
    return re.sub(r"(?<=xm.. = )\S+", lambda time: form(float(time[0])), PLAIN)


def measured(tmp_path, content, **options):
    path = tmp_path / "a.TextGrid"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return rhythmsplit.measure(path, **options)


READ = {
    "plain": PLAIN,
    "short": SHORT,
    "negative times": with_times(lambda time: f"{time - 0.35:.2f}"),
    "exponents": with_times(lambda time: f"{time:e}"),
    "no last newline": PLAIN.rstrip(),
    "blank lines": PLAIN.replace("\n", "\n\n"),
    "UTF-16": PLAIN.replace("\n", "\r\n").encode("utf-16"),
    "a capital": textgrid({"finer": phones("x " * 20), "Phones": phones()}),
    "X-SAMPA": textgrid({"phones": phones("tS @ N { S O: r\\ aI")}),
    "the IPA": textgrid({"phones": phones("t\u0283 \u0259 \u014b \u00e6 s o\u02d0 j ai")}),
    "Kaldi's": textgrid({"phones": phones("B_B AH0_I N_I AE1_E S_B IY1_E T_B UW0_E")}),
    "c and v": textgrid({"phones": phones("c v c v c v c v")}),
    "spoken noise": textgrid({"phones": phones(f"{ARPABET} spn")}),
}


@pytest.mark.parametrize("form", READ)
def test_every_form_gives_the_same_measures(tmp_path, form):
    row = measured(tmp_path, READ[form]).overall
    assert row["percent_v"] == pytest.approx(50) and row["num_syllables"] == 4


REFUSED = {
    "unknown: '#7'": textgrid({"phones": phones("c v c v #7 v")}),
    "'banana', 'seat'": textgrid({"words": phones("banana seat")}),
    "cut short": PLAIN[: PLAIN.index("intervals [8]")],
    "binary form.*Save as text file": b"ooBinaryFile\x08TextGrid\x00",
    "chronological form.*Save as text file": '"Praat chronological TextGrid text file"\n0 1\n',
    "Latin-1.*UTF-8": PLAIN.replace("AE1", "\u00e6").encode("latin-1"),
    "overlaps": PLAIN.replace("xmin = 0.3", "xmin = 0.25"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_measured_is_refused(tmp_path, cause):
    with pytest.raises(RhythmSplitError, match=f"a.TextGrid: .*{cause}"):
        measured(tmp_path, REFUSED[cause])


def test_listed_vowels_match_with_any_stress(tmp_path):
    assert measured(tmp_path, PLAIN, vowels=["AH", "AE"]).overall["percent_v"] == pytest.approx(25)


def test_each_speakers_tier_gets_a_row(tmp_path):
    tiers = {"anna - words": phones("so"), "anna - phones": phones()}
    rows = measured(
        tmp_path, textgrid(tiers | {"ben - phones": cut(phones("S T R IY1"), 0, 9, 5)})
    ).speakers
    assert {row["speaker"]: row["percent_v"] for row in rows} == pytest.approx(
        {"anna": 50, "ben": 25}
    )


@pytest.mark.parametrize("suffix", ["TextGrid", "txt", "json"])
def test_our_own_labels_measure_as_their_recording_does(unseen, tmp_path, suffix):
    result = rhythmsplit.segment(unseen / "mid/100.wav")
    result.save(tmp_path / f"a.{suffix}")
    read = rhythmsplit.measure(tmp_path / f"a.{suffix}").overall
    assert read["percent_v"] == pytest.approx(result.measures()["percent_v"])


@pytest.fixture
def tones(tmp_path):
    """From 0.2 to 0.6 s, and from 1 to 1.4 s."""
    gap = np.zeros(RATE // 5)
    wave = np.r_[gap, tone(120, 0.4), gap, gap, tone(200, 0.4), gap]
    soundfile.write(tmp_path / "in.wav", wave, RATE)
    return tmp_path / "in.wav"


def sounding_s(wave):
    """Where each sound starts and ends."""
    is_loud = np.abs(wave[: len(wave) // 160 * 160]).reshape(-1, 160).max(axis=1) > 0.05
    return np.flatnonzero(np.diff(np.r_[0, is_loud, 0])) / 100


TIMINGS = {
    "to.wrd": "4800 9600 one\n12800 20800 two\n",
    "to.txt": "0.300000\t0.600000\tone\n\\\t0\t8000\n0.800000\t1.300000\ttwo\n",
    "to.srt": "1\n00:00:00,300 --> 00:00:00,600\neins\n\n2\n00:00:00,800 --> 00:00:01,300\nzwei\n",
    "to.vtt": "WEBVTT\n\n00:00.300 --> 00:00.600 line:0\neins\n\n00:00.800 --> 00:01.300\nzwei\n",
}


@pytest.mark.parametrize("name", TIMINGS)
def test_a_timing_comes_in_any_format(tones, tmp_path, name):
    (tmp_path / "from.txt").write_text("0.2 0.6 one\n1 1.4 two\n")
    (tmp_path / name).write_text(TIMINGS[name])
    result = rhythmsplit.convert(tones, timing_from=tmp_path / "from.txt", timing=tmp_path / name)
    np.testing.assert_allclose(sounding_s(result.wave), [0.3, 0.6, 0.8, 1.3], atol=0.03)


def test_a_long_slot_is_not_filled_by_dragging_its_line(tones, tmp_path):
    (tmp_path / "from.txt").write_text("0.2 0.6 one\n1 1.4 two\n")
    (tmp_path / "to.vtt").write_text("00:00.2 --> 00:02.5\neins\n\n00:03.0 --> 00:03.4\nzwei\n")
    slots = rhythmsplit.convert(
        tones, timing_from=tmp_path / "from.txt", timing=tmp_path / "to.vtt"
    )
    np.testing.assert_allclose(sounding_s(slots.wave), [0.2, 0.8, 3, 3.4], atol=0.04)


def test_intervals_with_no_label_move_too(tones, tmp_path):
    for name, edges_s in (("from", [0, 0.2, 0.6, 1, 1.6]), ("to", [0, 0.2, 0.9, 1.1, 1.7])):
        grid = textgrid({"words": tier_of(np.array(edges_s), [""] * 4)})
        (tmp_path / f"{name}.TextGrid").write_text(grid)
    options = {"timing_from": tmp_path / "from.TextGrid", "timing": tmp_path / "to.TextGrid"}
    wave = rhythmsplit.convert(tones, **options).wave
    np.testing.assert_allclose(sounding_s(wave), [0.2, 0.9, 1.1, 1.5], atol=0.03)


def test_points_are_kept_and_retimed(tones, tmp_path, command):
    tiers = {"words": [(0.2, 1.6, 'say "two"')], "tones": [(0.4, 0.4, "H*"), (1.2, 1.2, "L%")]}
    tones.with_suffix(".TextGrid").write_text(textgrid(tiers))
    assert (
        command("convert", tones, "--speed", 0.5, "--labels", "--out", tmp_path / "o.wav")[0] == 0
    )
    written = read_tiers(tmp_path / "o.TextGrid")
    assert [one.label for one in written["tones"]] == ["H*", "L%"]
    np.testing.assert_allclose(
        [one[:2] for one in written["tones"]], [[0.8] * 2, [2.4] * 2], atol=0.02
    )
    assert written["words"][1].label == 'say "two"'


def test_letters_that_no_font_has_get_a_warning(tones, tmp_path, monkeypatch, caplog):
    latin = [one for one in font_manager.fontManager.ttflist if one.name == "DejaVu Sans"]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", latin)
    more = {"words": [Interval(0.2, 1.4, "\u4f60\u597d")]}
    rhythmsplit.segment(tones).save(tmp_path / "a.png", more=more)
    assert "No font here has the letters" in caplog.text


def test_a_figure_of_a_few_samples_is_refused(tones, tmp_path, command):
    options = ["--start", 0.3, "--end", 0.3001, "--out", tmp_path / "a.png"]
    status, printed = command("segment", tones, *options)
    assert status == 2 and "Give a range" in the_error(printed)
